"""The sentences of alerts, from real windows and whatever a model makes of them."""

import numpy as np
import pytest

from quickthorn.meter.pipeline import Pipeline
from quickthorn.site import Site
from quickthorn.synthetic.flows import UP, events, make_flows
from quickthorn.synthetic.hosts import hosts, internet, numbered
from quickthorn.synthetic.protocols import arp, pings, tcp_attempts
from quickthorn.synthetic.workloads import START_S

CAMERA, NAS = hosts("10.0.0.4"), hosts("10.0.0.5")
NEIGHBOURS = numbered("10.0.1.0/24", np.arange(101))


def flows(client, server, port=0):
    return make_flows(np.random.default_rng(1), START_S + np.arange(101) / 1000, client, server, port)


@pytest.mark.parametrize(
    ("packets", "kind", "sentence"),
    [
        (tcp_attempts(flows(CAMERA, NEIGHBOURS, 23)), "scan", "10.0.0.4 tried port 23 on 100 hosts in 1 s"),
        (tcp_attempts(flows(CAMERA, NAS, np.arange(1, 102))), "scan", "10.0.0.4 tried 100 ports on 10.0.0.5 in 1 s"),
        (arp(flows(CAMERA, NEIGHBOURS), False), "scan", "10.0.0.4 searched the local network for 100 hosts in 1 s"),
        (
            pings(flows(CAMERA, NEIGHBOURS), events(np.arange(101), 0, UP, 56), np.arange(101) == 9),
            "scan",
            "10.0.0.4 pinged 100 hosts in 1 s, and got 1 answer",
        ),
        (
            tcp_attempts(flows(internet(np.random.default_rng(1), 101), NAS, 80)),
            "flood",
            "100 addresses flooded 10.0.0.5 on port 80 with 100 SYN packets in 1 s",
        ),
    ],
    ids=["sweep", "port scan", "arp", "pings", "flood"],
)
def test_sentences(packets, kind, sentence):
    said = set()
    pipeline = Pipeline(
        lambda batch: said.update(batch.finding(row, kind).summary for row in range(len(batch.times_s)))
    )
    pipeline.configure({"host": ()}, Site())
    pipeline.feed(packets)
    pipeline.finish()
    assert said == {sentence}
