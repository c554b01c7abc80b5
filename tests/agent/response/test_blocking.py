"""Real nftables on a router that bridges and does NAT, in network namespaces."""

import json
import signal
import socket
import subprocess
import sys

import pytest

from quickthorn.response.host import read_resolvers, survey_host
from quickthorn.response.nftables import Firewall
from quickthorn.response.policy import Block
from quickthorn.response.settings import MAX_DURATION_S
from tests.support.agent import running_agent
from tests.support.broker import Broker, wait_for
from tests.support.namespaces import Network
from tests.support.rule_model import build_rule_bundle

ROUTER, FIRST, SECOND, OUTSIDE = "192.168.77.1", "192.168.77.40", "192.168.77.41", "198.51.100.1"


@pytest.fixture
def home():
    with Network() as network:
        yield network.home()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return build_rule_bundle(tmp_path_factory.mktemp("model") / "rule.qtm")


def reaches(host, address):
    """A closed port answers at once, unless a packet is dropped."""
    with host.entered(), socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as probe:
        probe.settimeout(0.2)
        try:
            probe.connect((address, 9))
        except (ConnectionRefusedError, TimeoutError) as error:
            return isinstance(error, ConnectionRefusedError)
    return True


def mac_of(host, interface="eth0"):
    return json.loads(host.run("ip", "-json", "link", "show", interface))[0]["address"]


def attempts_received(host):
    names, values = (line.split() for line in host.run("cat", "/proc/net/snmp").splitlines() if line.startswith("Tcp:"))
    return int(values[names.index("InSegs")])


def configure(folder, model, url=None, **blocking):
    settings = {"interfaces": ["br0"], "models": [str(model)], "mqtt": {"url": url}, "blocking": blocking}
    (folder / "config.yaml").write_text(json.dumps(settings))
    return "-c", folder / "config.yaml"


def test_a_block_stops_the_sweep_spares_a_bystander_and_expires_without_the_agent(home, model, tmp_path):
    router, first, second, outside = home
    with running_agent(tmp_path, *configure(tmp_path, model, duration="6s"), namespace=router) as agent:
        agent.wait_for_log("Watching")
        first.sweep(OUTSIDE, range(1, 201))
        assert attempts_received(outside) > 30
        agent.wait_for_log(f"Blocked {FIRST} at {mac_of(first)}")
        agent.process.kill()
    before = [attempts_received(host) for host in (router, second, outside)]
    for target in (ROUTER, SECOND, OUTSIDE):
        first.sweep(target, range(1, 51))
    assert [attempts_received(host) for host in (router, second, outside)] == before
    assert (reaches(second, OUTSIDE), reaches(second, ROUTER), reaches(first, OUTSIDE)) == (True, True, False)
    wait_for(lambda: reaches(first, OUTSIDE) and reaches(first, SECOND))


def test_a_dry_run_only_tells_and_a_reload_switches_it_on_and_lifts_a_block(home, model, tmp_path):
    """Both sweeps stay between two bridge ports, so the router has to ask for each sender's MAC."""
    router, first, second, _ = home
    with Broker(tmp_path, namespace=router) as broker:
        heard, arguments = broker.subscribe(), configure(tmp_path, model, broker.url, dry_run=True)
        with running_agent(tmp_path, *arguments, namespace=router) as agent:
            agent.wait_for_log("Connected")
            first.sweep(SECOND, range(1, 201))
            agent.wait_for_log(f"Dry run: Blocked {FIRST}")
            assert (reaches(first, SECOND), "quickthorn" in router.run("nft", "list", "tables")) == (True, False)

            configure(tmp_path, model, broker.url, dry_run=False)
            agent.process.send_signal(signal.SIGHUP)
            agent.wait_for_log("dry_run has changed")
            second.sweep(FIRST, range(1001, 1201))
            agent.wait_for_log(f"INFO: Blocked {SECOND}")
            assert not reaches(second, FIRST)

            configure(tmp_path, model, broker.url, never=[SECOND])
            agent.process.send_signal(signal.SIGHUP)
            agent.wait_for_log(f"Unblocked {SECOND}")
            assert reaches(second, FIRST)
            agent.stop()
        wait_for(lambda: len(heard.payloads("/blocks")) >= 4)
    assert router.run("nft", "list", "tables") == "table ip nat\n"
    assert [(each["action"], each["address"], each["dry_run"]) for each in heard.json("/blocks")] == [
        ("blocked", FIRST, True),
        ("lifted", FIRST, True),
        ("blocked", SECOND, False),
        ("lifted", SECOND, False),
    ]


def test_each_kind_of_block_matches_all_of_its_fields_and_no_more(home):
    router, first, second, outside = home
    for host, interface, number in ((router, "br0", 1), (first, "eth0", 40), (second, "eth0", 41)):
        host.ip(f"address add fd00::{number}/64 dev {interface} nodad")
    wait_for(lambda: reaches(first, "fd00::1") and reaches(first, ROUTER) and reaches(outside, "198.51.100.2"))
    with router.entered():
        firewall = Firewall()
    for blocks, passes in [
        ([Block(FIRST, mac_of(second)), Block("fd00::40", mac_of(second))], (True, True, True)),
        ([Block(FIRST, mac_of(first)), Block(OUTSIDE, None)], (False, True, False)),
        ([Block("fd00::40", mac_of(first))], (True, False, True)),
        ([Block("fd00::40", None)], (True, False, True)),
        ([Block(None, mac_of(first))], (False, False, True)),
        ([], (True, True, True)),
    ]:
        with router.entered():
            firewall.hold(dict.fromkeys(blocks, MAX_DURATION_S))
        assert (reaches(first, ROUTER), reaches(first, "fd00::1"), reaches(outside, "198.51.100.2")) == passes
        assert reaches(second, ROUTER)


def test_the_survey_finds_what_must_never_be_blocked(home):
    router, first, _, _ = home
    router.ip(
        "route add 203.0.113.0/24 nexthop via 198.51.100.1 nexthop via 198.51.100.3",
        "route add 2001:db8::/64 via fe80::1 dev wan table 7",
    )
    assert reaches(first, ROUTER)
    with router.entered():
        around = survey_host(["127.0.0.1"])
    assert around.routers == {OUTSIDE, "198.51.100.3", "fe80::1"}
    assert set(map(str, around.links)) - {"fe80::/64"} == {"192.168.77.0/24", "198.51.100.0/24"}
    assert (FIRST, mac_of(first)) in around.neighbours
    assert around.own_addresses > {ROUTER, "198.51.100.2"}
    assert (mac_of(router, "br0") in around.own_macs, around.brokers) == (True, {"127.0.0.1"})


def test_the_resolvers_behind_a_local_cache_are_found(tmp_path):
    (tmp_path / "etc/dnsmasq.d").mkdir(parents=True)
    (tmp_path / "etc/resolv.conf").write_text("# nameserver 10.0.0.9\nnameserver 127.0.0.1\nnameserver FE80::1%eth0\n")
    (tmp_path / "etc/dnsmasq.d/01.conf").write_text("server=192.0.2.53#5353\nserver=/lan/10.0.0.2\nserver=/local/\n")
    assert read_resolvers(tmp_path) == {"127.0.0.1", "fe80::1", "192.0.2.53", "10.0.0.2"}


def test_without_the_capability_the_start_fails_in_one_line(home, model, tmp_path):
    run = [sys.executable, "-m", "quickthorn", "run", *configure(tmp_path, model, duration=1), "--state-dir", tmp_path]
    with home[0].entered():
        command = ["setpriv", "--bounding-set=-net_admin", *run, "--duration", "1s"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2
    assert done.stderr == "quickthorn: blocking needs CAP_NET_ADMIN: grant it in the unit, or set blocking.dry_run\n"
