import struct
import subprocess
from contextlib import suppress
from ipaddress import ip_network

import dpkt
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quickthorn.fleet.keys import SigningKey
from quickthorn.response.policy import Block, Surroundings
from quickthorn.response.settings import BlockingConfig
from quickthorn.sdn.rules import copy_rules, drop_rules
from quickthorn.sdn.settings import ControllerConfig
from quickthorn.sdn.suspect import Suspect
from quickthorn.sdn.switch import ProtocolError, Switch
from quickthorn.sdn.warden import Warden
from tests.support.agent import make_alert

KEYS = (SigningKey.generate().public,)
CAMERA, CAMERA_MAC, OTHER_MAC = "192.168.1.40", "b8:27:eb:00:00:01", "b8:27:eb:00:00:02"


def message(kind, body=b"", version=4):
    return struct.pack(">BBHI", version, kind, len(body) + 8, 1) + body


def connected(**settings):
    switch = Switch(ControllerConfig(9, KEYS, **settings))
    switch.receive(message(0) + message(6, bytes(24)))
    return switch


def test_open_vswitch_reads_the_rules_as_they_are_meant(tmp_path):
    switch = connected(table=1, next_table=2)
    rules = [*copy_rules(Suspect("fd00::1", None, 17, 53)), *drop_rules(Block(CAMERA, CAMERA_MAC))]
    switch.hold(dict.fromkeys(rules, 65 + 1e-12), 5)
    (tmp_path / "stream").write_bytes(switch.unsent)
    parsed = subprocess.run(["ovs-ofctl", "ofp-parse", tmp_path / "stream"], capture_output=True, text=True).stdout
    for words in (
        "priority=0 actions=goto_table:2",
        "udp6,ipv6_src=fd00::1,tp_dst=53 cookie:0x717569636b74686e hard:60 actions=output:9,goto_table:2",
        "udp6,ipv6_dst=fd00::1,tp_src=53 cookie:0x717569636b74686e hard:60 actions=output:9,goto_table:2",
        f"ip,dl_src={CAMERA_MAC},nw_src={CAMERA} cookie:0x717569636b74686e hard:60 actions=drop",
    ):
        assert words in parsed


def test_ending_one_diversion_keeps_the_rules_that_another_shares():
    switch = connected()
    forth, back = (copy_rules(Suspect(*hosts, 6)) for hosts in (("::1", "::2"), ("::2", "::1")))
    switch.hold(dict.fromkeys(forth + back, 60), 0)
    switch.unsent.clear()
    switch.hold(dict.fromkeys(back, 60), 1)
    assert not switch.unsent


def test_an_older_openflow_is_refused():
    with pytest.raises(ProtocolError, match=r"1\.3"):
        Switch(ControllerConfig(9, KEYS)).receive(message(0, version=1))


@given(st.lists(st.builds(message, st.integers(0, 12), st.binary(max_size=80)) | st.binary(max_size=12), max_size=4))
def test_any_bytes_from_a_switch_end_its_connection_at_worst(pieces):
    switch, warden = connected(), a_warden()
    with suppress(ProtocolError):
        for piece in pieces:
            for frame in [piece, *switch.receive(piece)]:
                warden.neighbours.hear(frame, 0)
    assert switch.name == "0" * 16
    assert not warden.neighbours.known(0)


def a_warden(routers=(), known=(), **settings):
    around = Surroundings(neighbours=frozenset(known))
    return Warden(BlockingConfig(**settings), (ip_network("192.168.1.0/24"),), routers, lambda: around)


def decided(warden, owners, **fields):
    """The notice for a scan in the camera's name and from its MAC, on a link where `owners` answer ARP."""
    warden.take([make_alert(sender_mac=CAMERA_MAC, **fields)], 0)
    for now_s in range(5):
        if notices := warden.decide(now_s):
            return notices[0]
        while warden.questions:
            asked = dpkt.ethernet.Ethernet(warden.questions.pop())
            mac = bytes.fromhex(owners[".".join(map(str, asked.data.tpa))].replace(":", ""))
            answer = dpkt.arp.ARP(op=2, sha=mac, spa=asked.data.tpa, tha=asked.src)
            warden.neighbours.hear(
                bytes(dpkt.ethernet.Ethernet(src=mac, dst=asked.src, type=0x806, data=answer)), now_s
            )
    return None


@pytest.mark.parametrize(
    ("settings", "owners", "action", "reason"),
    [
        ({}, {CAMERA: CAMERA_MAC}, "blocked", "scan"),
        ({}, {CAMERA: OTHER_MAC}, "spared", "forged"),
        ({"never": (ip_network(CAMERA),)}, {CAMERA: CAMERA_MAC}, "spared", "blocking.never"),
        ({"routers": ["192.168.1.1"]}, {CAMERA: CAMERA_MAC, "192.168.1.1": CAMERA_MAC}, "spared", "router"),
    ],
)
def test_a_block_needs_the_links_word_and_spares_the_protected(settings, owners, action, reason):
    notice = decided(a_warden(**settings), owners)
    assert notice.action == action
    assert reason in notice.reason


@pytest.mark.parametrize(
    ("known", "action"), [([], "blocked"), ([("192.168.1.7", CAMERA_MAC), ("192.168.1.8", CAMERA_MAC)], "spared")]
)
def test_a_forger_is_not_blocked_by_a_mac_that_others_are_known_to_share(known, action):
    assert decided(a_warden(known=known), {CAMERA: CAMERA_MAC}, src_ip=None).action == action
