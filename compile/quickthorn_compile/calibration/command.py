"""`quickthorn calibrate`: one table says which code learns from which kind of data."""

import logging
from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name

from quickthorn.errors import InputError
from quickthorn.model import load_models
from quickthorn.recording import is_recording, read_recording
from quickthorn.text import printable
from quickthorn_compile.calibration.hosts import calibrate_hosts, host_detector, sample_traffic
from quickthorn_compile.codegen import ModelSource, build_bundle, read_sources
from quickthorn_compile.data_kinds import check_output, kind_of
from quickthorn_compile.evaluation.captures import with_progress
from quickthorn_compile.labels import labelled_files

log = logging.getLogger(__name__)

CALIBRATORS = {
    "captures": f"{__name__}:_from_packets",
    "tables": "quickthorn_compile.weblog.calibration:calibrate_requests",
}
"""By kind of data, the function from (paths, base bundle or None, trust, config) to the models of the site's bundle."""


def calibrate(
    paths: Sequence[Path], output: Path, base: str | None = None, *, trust: bool = False, config: Path | None = None
) -> None:
    check_output(output, [*paths, Path(base or "default")])
    others = [path for path in paths if not is_recording(path)]
    kind = kind_of(others) if others else "captures"
    if kind != "captures" and len(others) < len(paths):
        raise InputError(f"{others[0]} is neither a capture nor a recording from `run --record`")
    built = build_bundle(resolve_name(CALIBRATORS[kind])(paths, base, trust, config), output)
    labels, name = ", ".join(each.entry.label for each in built), printable(str(output))
    log.info("Wrote %s (%s). Run it with --model %s", name, printable(labels), name)


def _from_packets(paths: Sequence[Path], base: str | None, trust: bool, _: Path | None) -> list[ModelSource]:
    models = load_models(base or "default")
    host_detector(models)  # refuse a bundle that has none before any capture is read
    files = labelled_files([path for path in paths if not is_recording(path)])
    if skipped := sum(bool(file.attacks) for file in files):
        log.info("Leaving out the captures that are labelled with attacks: %d", skipped)
    periods = sample_traffic(with_progress([file for file in files if not file.attacks]), models)
    periods += [period for path in paths if is_recording(path) for period in read_recording(path)]
    return calibrate_hosts(periods, read_sources(base or "default"), models, trust=trust)
