import time

import numpy as np
import pytest

from quickthorn.meter.records import PACKET
from quickthorn.service.clock import WallClock

YEAR_S = 365 * 86400


@pytest.mark.parametrize("step_s", [5 * YEAR_S, -3600, 2])
def test_a_step_is_told_once_and_packets_from_before_it_are_moved(monkeypatch, step_s):
    clock, real_time = WallClock(), time.time
    assert clock.step_s() == 0
    packets = np.zeros(2, PACKET)
    packets["time_ns"] = (real_time() + np.array([0, step_s])) * 1e9
    monkeypatch.setattr(time, "time", lambda: real_time() + step_s)
    assert clock.now_s() == pytest.approx(real_time(), abs=0.5)
    assert (clock.step_s(), clock.step_s()) == (pytest.approx(step_s, abs=0.05), 0)
    clock.restamp(packets)
    assert packets["time_ns"] / 1e9 == pytest.approx([time.time()] * 2, abs=0.5)
