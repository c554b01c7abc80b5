"""Real rings, in network namespaces with no route out."""

import json
import select
import socket
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pytest

from quickthorn.errors import InputError
from quickthorn.meter.records import PACKET, UDP, address_text, mac_text
from quickthorn.sources.ring import BLOCK_BYTES, BLOCKS, SNAP_BYTES, Ring
from tests.support.namespaces import Network

GATEWAY, DEVICE, PORT = "192.168.77.1", "192.168.77.40", 5000


@pytest.fixture
def pair():
    with Network() as network:
        yield network.pair()


def ring_in(namespace, interface="eth0"):
    with namespace.entered():
        return closing(Ring(interface))


def send(namespace, target, count, size=4):
    with namespace.entered(), socket.socket(type=socket.SOCK_DGRAM) as sender:
        for _ in range(count):
            sender.sendto(bytes(size), (target, PORT))


def datagrams(ring, until):
    """The test's own datagrams, read until there are enough of them."""
    found, deadline = np.empty(0, PACKET), time.monotonic() + 30
    while not until(len(found)):
        assert time.monotonic() < deadline, (len(found), ring.counts)
        select.select([ring], [], [], 0.2)
        ours = (packets[(packets["proto"] == UDP) & (packets["dst_port"] == PORT)] for packets in ring.read())
        found = np.concatenate([found, *ours], dtype=PACKET)
    return found


def link_of(namespace):
    return json.loads(namespace.run("ip", "-json", "-details", "link", "show", "eth0"))[0]


def test_only_headers_are_kept_and_sizes_stay_whole(pair):
    gateway, device = pair
    count = BLOCKS * BLOCK_BYTES // 1400 + 500  # more than the ring could hold whole
    with ring_in(gateway) as ring:
        began_s = time.time()
        send(device, GATEWAY, count, size=1400)
        packets = datagrams(ring, lambda found: found == count)
        assert ring.counts.dropped == ring.counts.malformed == 0
    first = packets[0]
    assert set(packets["payload_bytes"].tolist()) == {1400}
    assert address_text(int(first["src_hi"]), int(first["src_lo"])) == DEVICE
    assert mac_text(int(first["src_mac"])) == link_of(device)["address"]
    assert began_s <= first["time_ns"] / 1e9 <= time.time()


def test_the_interface_is_promiscuous_while_the_ring_is_open(pair):
    gateway, _ = pair
    with ring_in(gateway):
        assert link_of(gateway)["promiscuity"] == 1
    assert link_of(gateway)["promiscuity"] == 0


def test_every_packet_is_read_or_counted_as_dropped_and_the_ring_goes_round(pair):
    gateway, _ = pair
    count = BLOCKS * BLOCK_BYTES // SNAP_BYTES
    with ring_in(gateway, "lo") as ring, gateway.entered(), socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", PORT))  # or each would draw an ICMP error
        send(gateway, "127.0.0.1", count, size=SNAP_BYTES)
        dropped = ring.counts.dropped
        assert dropped > 0
        # Loopback shows the ring each packet twice, of which one counts.
        datagrams(ring, lambda found: found == count - (dropped + 1) // 2)
        send(gateway, "127.0.0.1", 10)
        datagrams(ring, lambda found: found == 10)
    assert ring.counts.dropped == dropped


def test_any_marks_each_packet_with_its_interface(pair):
    gateway, device = pair
    with ring_in(gateway, "any") as ring:
        send(device, GATEWAY, 1)
        send(gateway, "127.0.0.1", 1)
        assert len(set(datagrams(ring, lambda found: found == 2)["link"].tolist())) == 2


def test_a_link_that_goes_down_is_reported(pair):
    gateway, _ = pair
    with ring_in(gateway) as ring:
        gateway.ip("link set eth0 down")
        with pytest.raises(OSError, match="Network is down"):
            list(ring.read())


@pytest.mark.parametrize("name", ["wlan7", "", "a\0b", "x" * 99])
def test_a_missing_interface_is_named_beside_those_that_exist(pair, name):
    with pytest.raises(InputError, match=r"there is no interface .*: choose one of lo, .*eth0"):
        ring_in(pair[0], name)


def test_no_permission_gets_one_line(pair, tmp_path):
    command = ("setpriv", "--bounding-set=-net_raw", sys.executable, "-m", "quickthorn", "run", "-i", "eth0")
    agent = pair[0].popen(*command, "--state-dir", tmp_path, stderr=subprocess.PIPE, text=True)
    (line,) = agent.communicate(timeout=60)[1].splitlines()
    assert agent.returncode == 2
    assert "no permission to capture on eth0: run as root, or with the CAP_NET_RAW capability" in line
