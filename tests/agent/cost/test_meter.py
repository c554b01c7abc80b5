import time
from types import SimpleNamespace

import psutil
import pytest

from quickthorn.cost.meter import CostMeter, cpu_temperature_c


def test_cost_agrees_with_the_kernels_own_account():
    meter, process = CostMeter(), psutil.Process()
    began, cpu_before = time.monotonic(), sum(process.cpu_times()[:2])
    while sum(process.cpu_times()[:2]) < cpu_before + 0.2:
        pass
    cost, elapsed_s = meter.sample(1000, whole_run=True), time.monotonic() - began
    assert cost["cpu_seconds"] == pytest.approx(cpu_before + 0.2, abs=0.05)
    assert cost["cpu_percent"] == pytest.approx(20 / elapsed_s, rel=0.5)
    assert cost["packets_per_s"] == pytest.approx(1000 / cost["uptime_s"], rel=0.01)
    assert 10e6 < cost["rss_bytes"] <= cost["peak_rss_bytes"] * 1.05


@pytest.mark.parametrize(("chips", "expected"), [({}, None), ({"nvme": 70, "cpu_thermal": 48}, 48), ({"a": 30}, 30)])
def test_temperature_is_the_cpus_where_there_is_a_sensor(monkeypatch, chips, expected):
    readings = {name: [SimpleNamespace(current=value)] for name, value in chips.items()}
    monkeypatch.setattr(psutil, "sensors_temperatures", lambda: readings)
    assert cpu_temperature_c() == expected
