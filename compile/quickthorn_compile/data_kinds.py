"""What the files given as DATA hold, for the commands that take any kind."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal
from zipfile import is_zipfile

from quickthorn.errors import InputError
from quickthorn.recording import is_recording
from quickthorn_compile.labels import is_labels_file, read_labels

Kind = Literal["captures", "tables"]


def kind_of(paths: Sequence[Path]) -> Kind:
    """Access logs count as tables, and a labels file as what it lists."""
    kinds: dict[Kind, Path] = {"captures" if _holds_captures(path) else "tables": path for path in paths}
    if len(kinds) > 1:
        raise InputError(f"DATA mixes captures ({kinds['captures']}) and tables ({kinds['tables']}): give one kind")
    return next(iter(kinds))


def _holds_captures(path: Path) -> bool:
    if path.is_dir():
        return False
    if is_labels_file(path):
        from quickthorn_compile.weblog.logs import lists_logs

        return not lists_logs(path)
    if is_recording(path):
        raise InputError(f"{path} is a recording, which only `quickthorn calibrate` reads: give a capture")
    return _is_capture(path)


def _is_capture(path: Path) -> bool:
    from quickthorn.sources.capture_formats import PCAP_MAGICS, PCAPNG_MAGIC
    from quickthorn_compile.data.files import first_bytes

    return first_bytes(path, 4) in (*PCAP_MAGICS, PCAPNG_MAGIC)


def check_output(output: Path, inputs: Sequence[Path]) -> None:
    """Refuse, before the work starts, a file that cannot be written that the command reads, or that holds data."""
    if output.is_dir() or not output.parent.is_dir():
        raise InputError(f"cannot write {output}: name a file in a folder that exists")
    listed = [file.path for path in inputs if output.exists() and is_labels_file(path) for file in read_labels(path)]
    if output.resolve() in [path.resolve() for path in (*inputs, *listed)]:
        raise InputError(f"{output} is one of the inputs: name another file to write")
    if output.is_file() and not is_zipfile(output) and _holds_traffic(output):  # a bundle is a zip
        raise InputError(f"{output} holds traffic or labels, which would be lost: name another file to write")


def _holds_traffic(path: Path) -> bool:
    return is_labels_file(path) or is_recording(path) or _is_capture(path)
