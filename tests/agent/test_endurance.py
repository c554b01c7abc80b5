"""Thirty days of packet time, in which devices come and go and attacks keep recurring."""

import gc
import tracemalloc

import numpy as np
import psutil

from quickthorn.engine import Engine
from quickthorn.meter.records import ACK, RST
from quickthorn.model import load_models
from quickthorn.synthetic.flows import DOWN, UP, dialogue, make_flows, merged
from quickthorn.synthetic.hosts import hosts, internet, numbered
from quickthorn.synthetic.protocols import arp, tcp, tcp_attempts
from quickthorn.synthetic.workloads import START_S

DAY_S, DAYS, DEVICES, FLOWS, SCANS = 86_400, 30, 300, 3000, 12


def day_of_traffic(rng, day):
    """Every device is new, by address and by MAC. Some leave connections open, and some scan."""
    start_s = START_S + day * DAY_S
    devices = numbered("10.0.0.0/8", 2 + day * DEVICES + np.arange(DEVICES))
    joining = make_flows(rng, start_s + rng.random(DEVICES) * 80_000, devices, hosts("10.0.0.1"))
    calls = make_flows(rng, start_s + rng.random(FLOWS) * 80_000, rng.choice(devices, FLOWS), internet(rng, FLOWS), 443)
    scan, port = np.divmod(np.arange(SCANS * 500), 500)
    scans = make_flows(rng, start_s + scan * 6000 + port / 250, devices[scan], devices[scan + SCANS], port + 1)
    talk = dialogue(calls, (0, UP, 300), (0, DOWN, 900))
    return merged([arp(joining), tcp(calls, talk, ending="open"), tcp_attempts(scans, reply=RST | ACK)])


def test_memory_stays_flat_for_thirty_days():
    rng, engine = np.random.default_rng(1), Engine(load_models("default"))
    closed, heap_bytes, rss_bytes = 0, [], []
    for day in range(DAYS):
        packets = day_of_traffic(rng, day)
        if day == DAYS // 3:
            tracemalloc.start()
        alerts = engine.feed(packets) + engine.advance(START_S + (day + 1) * DAY_S - 1)
        closed += sum(alert.status == "closed" for alert in alerts)
        if day in (DAYS // 2, DAYS - 1):
            gc.collect()
            heap_bytes.append(tracemalloc.get_traced_memory()[0])
            rss_bytes.append(psutil.Process().memory_info().rss)
    tracemalloc.stop()
    stats = engine.stats()
    assert closed == stats.incidents == DAYS * SCANS
    assert (stats.open_incidents, stats.flow_table_fill, stats.windows_evicted) == (0, 0, 0)
    assert heap_bytes[1] - heap_bytes[0] < 50_000
    assert rss_bytes[1] - rss_bytes[0] < 4_000_000
