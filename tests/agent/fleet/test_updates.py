"""The real agent, `deploy` and Mosquitto, in a network namespace."""

import hashlib
import json
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
import psutil
import pytest

from quickthorn.config.schema import load_config
from quickthorn.fleet.keys import SigningKey
from quickthorn.fleet.protocol import PURPOSE, Offer, offer_id
from tests.support.agent import running_agent
from tests.support.broker import Broker, wait_for
from tests.support.namespaces import Network

MESSAGE_LIMIT = "message_size_limit 65536"


class Site:
    def __init__(self, folder, cli, key, broker, namespaces):
        self.folder, self.cli, self.key, self.broker = folder, cli, key, broker
        self.gateway, self.device = namespaces
        self.heard = broker.subscribe()
        self.configure(updates={"trusted_keys": [key.public]})

    def configure(self, **settings):
        base = {"gateway": "pi", "interfaces": ["eth0"], "mqtt": {"url": self.broker.url}, "telemetry_interval": 1}
        (self.folder / "config.yaml").write_text(json.dumps(base | settings))

    @contextmanager
    def agent(self):
        with running_agent(self.folder, "-c", self.folder / "config.yaml", namespace=self.gateway) as agent:
            agent.wait_for_log("Connected")
            wait_for(lambda: self.heard.payloads("/status")[-1:] == [b"online"])
            yield agent
        wait_for(lambda: self.heard.payloads("/status")[-1] == b"offline")

    def deploy(self, bundle, *arguments, status=0):
        with self.gateway.entered():
            options = ("--key", self.folder / "fleet.key", "--mqtt", self.broker.url)
            return self.cli("deploy", bundle, *options, *arguments, status=status).stdout

    def offer(self, payload):
        """Publish it as anyone with access to the broker could, and return the gateway's last word on it."""
        seen = len(self.heard.payloads("/deployment"))
        self.heard.publish("quickthorn/pi/update", payload)

        def answers():
            reports = self.heard.json("/deployment")[seen:]
            return [each for each in reports if each["offer"] == offer_id(payload) and each["state"] != "fetching"]

        return wait_for(answers)[0]

    def wait_for_model(self, name):
        seen = len(self.heard.payloads("/telemetry"))
        wait_for(lambda: any(each["models"][0].startswith(name) for each in self.heard.json("/telemetry")[seen:]))


@pytest.fixture
def site(tmp_path, cli, key):
    with Network() as network:
        namespaces = network.pair()
        with Broker(tmp_path, MESSAGE_LIMIT, namespace=namespaces[0]) as broker:
            yield Site(tmp_path, cli, key, broker, namespaces)


def test_bad_updates_are_refused_while_detection_goes_on(site, bundles, key):
    with site.agent() as agent:
        assert "1 installed" in site.deploy(bundles.first)
        old = site.heard.payloads("@all/update")[-1]
        assert bundles.label(bundles.second) in site.deploy(bundles.second, "--gateway", "pi").splitlines()[1]

        content = bundles.other_cpu.read_bytes()
        fields = {"serial": 1 << 60, "sha256": hashlib.sha256(content).hexdigest(), "size_bytes": len(content)}
        offer = Offer(gateway="pi", **fields)
        (piece,) = offer.piece_topics(load_config(None).mqtt)
        site.heard.publish(piece, bundles.crashing.read_bytes()[: len(content)], retain=True)
        for payload, problem in [
            (msgspec.json.encode(offer), "not signed"),
            (SigningKey.generate().sign(PURPOSE, offer), "not trusted"),
            (old.replace(b'"serial":', b'"serial":9'), "signature does not match"),
            (key.sign(PURPOSE, offer), "not the one that was signed"),
            (key.sign(PURPOSE, Offer(gateway="other", **fields)), "meant for the gateway other"),
            (old, "replay"),
        ]:
            answer = site.offer(payload)
            assert (answer["state"], problem in answer["detail"]) == ("refused", True), answer
        assert "no library for this CPU" in site.deploy(bundles.other_cpu, status=1)
        assert "crashed in its trial" in site.deploy(bundles.crashing, status=1)
        assert "cryptography" not in Path(f"/proc/{agent.process.pid}/maps").read_text()

        site.device.sweep("192.168.77.1")
        agent.wait_for_alert(status="open", model=bundles.label(bundles.second))
        agent.stop()
    with site.agent() as agent:
        assert bundles.label(bundles.second) in agent.log()
        assert "replay" in site.offer(old)["detail"]


def test_an_offline_gateway_catches_up_and_a_crash_rolls_it_back(site, bundles):
    with site.agent():
        site.deploy(bundles.first)
    assert "1 offline" in site.deploy(bundles.second)
    with site.agent():  # and it is killed, as by a power cut, which is no fault of the bundle's
        site.wait_for_model("second")
    with site.agent() as agent:
        assert bundles.label(bundles.second) in agent.log()
        agent.process.send_signal(signal.SIGSEGV)
        assert agent.process.wait(30) == -signal.SIGSEGV
    with site.agent() as agent:
        site.wait_for_model("first")
        assert "rolled back: the agent crashed" in site.heard.json("/deployment")[-1]["detail"]
        assert "1 installed" in site.deploy(bundles.second)

        site.configure(updates={"trusted_keys": [SigningKey.generate().public]})
        agent.process.send_signal(signal.SIGHUP)
        site.wait_for_model("default")
        agent.stop()


def test_a_bundle_of_many_pieces_arrives_and_dropping_the_section_drops_it(site, bundles):
    site.configure(models=[str(bundles.first)], updates={"trusted_keys": [site.key.public]})
    with site.agent() as agent:
        assert "1 installed" in site.deploy("default")
        site.wait_for_model("default")
        site.configure(models=[str(bundles.first)])
        agent.process.send_signal(signal.SIGHUP)
        site.wait_for_model("first")
        assert "no answer" in site.deploy(bundles.second, "--timeout", "1s", status=1)
        site.wait_for_model("first")
    assert sum("/pieces/" in message.topic and bool(message.payload) for message in site.heard.messages) > 2


def test_trusting_a_key_takes_the_offer_that_was_refused_for_it(site, bundles):
    site.configure(updates={"trusted_keys": [SigningKey.generate().public]})
    with site.agent() as agent:
        assert "not trusted" in site.deploy(bundles.first, status=1)
        site.configure(updates={"trusted_keys": [site.key.public]})
        agent.process.send_signal(signal.SIGHUP)
        site.wait_for_model("first")


def test_short_of_memory_the_kernel_would_pick_the_trial_and_the_agent_carries_on(site, bundles):
    def trial_of_the_bundle():
        with suppress(psutil.Error, OSError, ValueError):
            (child,) = psutil.Process(agent.process.pid).children()
            if "/fd/" in "".join(child.cmdline()) and int(Path(f"/proc/{child.pid}/oom_score_adj").read_text()) == 1000:
                return child
        return None

    with site.agent() as agent, ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(site.deploy, bundles.hanging, status=1)
        wait_for(trial_of_the_bundle).kill()
        assert "its trial ended early" in outcome.result()
        site.wait_for_model("default")
        agent.stop()
