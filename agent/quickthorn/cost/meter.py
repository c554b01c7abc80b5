"""Measures the agent's own process."""

import re
import time
from pathlib import Path
from typing import Any

RATE_WINDOW_S = 1.0
TEMPERATURE_EVERY_S = 30.0
"""Reading every sensor of a PC takes tens of milliseconds."""
CPU_SENSORS = ("cpu", "soc", "coretemp", "k10temp")


def peak_rss_bytes() -> int:
    """psutil has no peak on Linux, and getrusage's includes what the parent process held before exec."""
    match = re.search(rb"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_bytes())
    return int(match[1]) * 1024 if match else 0


class CostMeter:
    def __init__(self) -> None:
        self._started = self._mark = (time.monotonic(), time.process_time(), 0)
        self._rates = {"cpu_percent": 0.0, "packets_per_s": 0.0}
        self._temperature: tuple[float, float | None] = (-TEMPERATURE_EVERY_S, None)

    def sample(self, packets: int, *, whole_run: bool = False) -> dict[str, Any]:
        """Rates are those since the last sample or the start. CPU is in percent of one core."""
        import psutil

        now = (time.monotonic(), time.process_time(), packets)
        since = self._started if whole_run else self._mark
        elapsed_s, cpu_s, new_packets = (after - before for after, before in zip(now, since, strict=True))
        if whole_run or elapsed_s >= RATE_WINDOW_S:
            self._mark = now
            self._rates = {
                "cpu_percent": round(100 * cpu_s / elapsed_s, 2),
                "packets_per_s": round(new_packets / elapsed_s, 1),
            }
        if now[0] - self._temperature[0] >= TEMPERATURE_EVERY_S:
            self._temperature = (now[0], cpu_temperature_c())
        return self._rates | {
            "uptime_s": round(now[0] - self._started[0], 3),
            "cpu_seconds": round(now[1], 3),
            "rss_bytes": psutil.Process().memory_info().rss,
            "peak_rss_bytes": peak_rss_bytes(),
            "temperature_c": self._temperature[1],
        }


def cpu_temperature_c() -> float | None:
    """The CPU's hottest sensor, else the hottest of any, else None."""
    import psutil

    chips = psutil.sensors_temperatures()
    of_cpu = [sensors for name, sensors in chips.items() if name.lower().startswith(CPU_SENSORS)]
    return max((round(sensor.current, 1) for sensors in of_cpu or chips.values() for sensor in sensors), default=None)
