"""Which device this is, and whether it ran at full speed."""

import os
import re
from pathlib import Path

import psutil

from quickthorn.bench.results import Device
from quickthorn.cost.meter import cpu_temperature_c
from quickthorn.model.library import host_target

ARM_CORES = {"0xc07": "A7", "0xc09": "A9", "0xd03": "A53", "0xd05": "A55", "0xd08": "A72", "0xd0b": "A76"}
"""ARM kernels give a part number and no name."""
PI_THROTTLING = ("under-voltage", "frequency capped", "throttled", "soft temperature limit")
"""The firmware's flags: bits 0 to 3 say that each holds now, and bits 16 to 19 that it has since boot."""


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip("\0\n ")
    except OSError:
        return ""


def cpu_name(root: Path = Path("/")) -> str:
    fields = dict(re.findall(r"^(model name|CPU part)\s*: (.+)$", _text(root / "proc/cpuinfo"), re.MULTILINE))
    core = ARM_CORES.get(fields.get("CPU part", ""))
    name = f"Cortex-{core}" if core else fields.get("model name", os.uname().machine)
    board = _text(root / "sys/firmware/devicetree/base/model")
    return f"{name} ({board})" if board else name


def heat_events(root: Path = Path("/")) -> int | None:
    """How often an x86 CPU has slowed down for heat since boot."""
    counts = [_text(path) for path in root.glob("sys/devices/system/cpu/cpu*/thermal_throttle/*_throttle_count")]
    return sum(map(int, filter(None, counts))) if counts else None


def throttling(heat_events_before: int | None, root: Path = Path("/")) -> list[str] | None:
    """Why the CPU is or was held back, or None if the device has no way to tell."""
    reports = []
    for path in root.glob("sys/devices/platform/*/*firmware/get_throttled"):
        flags = int(_text(path) or "0", 16)
        reports.append(
            [
                name if flags >> bit & 1 else f"{name} since boot"
                for bit, name in enumerate(PI_THROTTLING)
                if flags >> bit & 0x10001
            ]
        )
    if heat_events_before is not None:
        reports.append(["heat"] if heat_events(root) != heat_events_before else [])
    for policy in root.glob("sys/devices/system/cpu/cpufreq/policy0"):
        allowed_khz, fastest_khz = (int(_text(policy / f"{kind}_max_freq") or 0) for kind in ("scaling", "cpuinfo"))
        reports.append([f"limited to {allowed_khz // 1000} MHz"] if 0 < allowed_khz < fastest_khz else [])
    return [reason for report in reports for reason in report] if reports else None


def describe_device(heat_events_before: int | None) -> Device:
    """Call it straight after the work, while the CPU is as hot and as fast as it ran."""
    frequencies = psutil.cpu_freq(percpu=True)
    return Device(
        name=os.uname().nodename,
        cpu=cpu_name(),
        target=host_target(),
        cores=os.cpu_count(),
        frequency_mhz=max((round(frequency.current) for frequency in frequencies), default=0) or None,
        temperature_c=cpu_temperature_c(),
        throttling=throttling(heat_events_before),
    )
