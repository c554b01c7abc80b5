"""The gateway's name, and the folder that holds its state."""

import fcntl
import logging
import os
import re
from contextlib import ExitStack, suppress
from pathlib import Path

from quickthorn.config.schema import Config
from quickthorn.digest import sha256
from quickthorn.errors import InputError

log = logging.getLogger(__name__)


def gateway_name(config: Config) -> str:
    """By default the host name and a suffix, since every fresh Pi is called raspberrypi."""
    if config.gateway:
        return config.gateway
    host = re.sub(r"[^\w-]", "-", os.uname().nodename.partition(".")[0])
    # Hashed, because machine-id(5) asks that the id itself be kept off the network.
    return f"{host}-{sha256(b'quickthorn' + _machine_id()).hexdigest()[:6]}"


def _machine_id() -> bytes:
    """OpenWrt has none, so there the address of a physical interface stands in."""
    hardware = (device.parent / "address" for device in sorted(Path("/sys/class/net").glob("*/device")))
    for path in (Path("/etc/machine-id"), *hardware):
        with suppress(OSError):
            if content := path.read_bytes().strip():
                return content
    return b""


def claim_state_dir(folder: Path, cleanup: ExitStack) -> Path | None:
    """The folder, locked until `cleanup` runs, or None after a warning."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        cleanup.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (FileExistsError, NotADirectoryError):
        raise InputError(f"the state folder {folder} is a file: give another with --state-dir") from None
    except OSError as error:
        reason = "another agent is using it" if isinstance(error, BlockingIOError) else error.strerror
        log.warning("Cannot keep state in %s (%s): it is kept in memory, where a restart loses it", folder, reason)
        return None
    return folder


def default_state_dir() -> Path:
    if from_systemd := os.environ.get("STATE_DIRECTORY"):
        return Path(from_systemd)
    return Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"), "quickthorn")  # noqa: PTH111
