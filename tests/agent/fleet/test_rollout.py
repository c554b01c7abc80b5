import json
import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from quickthorn.config.mqtt import MqttConfig
from quickthorn.config.schema import Config
from quickthorn.errors import InputError, QuickthornError
from quickthorn.fleet import installer, store, updates
from quickthorn.fleet.deploy import deploy_bundle
from quickthorn.fleet.keys import SigningKey, verify
from quickthorn.fleet.protocol import PURPOSE, Offer
from quickthorn.fleet.rollout import next_serial
from quickthorn.fleet.settings import UpdatesConfig
from tests.support.broker import Broker, wait_for
from tests.support.fleet import SimulatedGateway


def deploy(bundle, key_path, broker, *gateways, **mqtt):
    config = Config(mqtt=MqttConfig(url=broker.url, **mqtt))
    return list(deploy_bundle(str(bundle), key_path, config, gateways, 60))


def retained(broker):
    subscriber = broker.subscribe()
    subscriber.publish("end", b"end")
    wait_for(lambda: subscriber.payloads("end"))
    return {message.topic.removeprefix("quickthorn/") for message in subscriber.messages if message.retain}


def test_a_hundred_gateways_take_a_deploy_and_show_in_watch(tmp_path, cli, bundles, key, key_path, monkeypatch):
    # One process has one fault handler, and the signatures are checked in it, to save 200 trial processes.
    monkeypatch.setattr(store.Store, "blame_crashes_on", lambda *_: None)
    for module in (installer, updates):
        monkeypatch.setattr(module, "try_out", lambda offer, signer, *_: verify(PURPOSE, offer, [signer]))
    loop, stop, gateways = queue.SimpleQueue(), threading.Event(), []

    def run_loop():
        while call := loop.get():
            call()

    def keep_reporting():
        while not stop.wait(0.5):
            for gateway in gateways:
                gateway.send_telemetry()

    with Broker(tmp_path) as broker:
        config = Config(mqtt=MqttConfig(url=broker.url), updates=UpdatesConfig((key.public,)))
        statuses = broker.subscribe("quickthorn/+/status")
        gateways += [SimulatedGateway(f"pi-{n:03}", config, tmp_path / str(n), loop) for n in range(100)]
        threads = [threading.Thread(target=work) for work in (run_loop, keep_reporting)]
        for thread in threads:
            thread.start()
        try:
            wait_for(lambda: len(statuses.messages) == 100)
            lines = cli("deploy", bundles.first, "--key", key_path, "--mqtt", broker.url).stdout.splitlines()
            assert (len(lines), lines[-1]) == (102, "100 installed")
            assert deploy(bundles.second, key_path, broker, "pi-007", "pi-042")[-1] == "2 installed"
            shown = [json.loads(line) for line in cli("watch", "--mqtt", broker.url, "--json").stdout.splitlines()]
            table = cli("watch", "--mqtt", broker.url).stdout
        finally:
            stop.set()
            loop.put(None)
            for thread in threads:
                thread.join()
            with ThreadPoolExecutor(len(gateways)) as pool:
                list(pool.map(SimulatedGateway.close, gateways))
    expected = {f"pi-{n:03}": [bundles.label(bundles.second if n in (7, 42) else bundles.first)] for n in range(100)}
    assert {gateway.gateway: [model.label for model in gateway.models] for gateway in gateways} == expected
    assert {each["gateway"]: each["telemetry"]["models"] for each in shown} == expected
    assert (table.count(" online "), table.count("installed"), table.count("50 MB")) == (100, 100, 100)


def test_the_broker_keeps_only_the_bundles_that_are_still_on_offer(tmp_path, bundles, key, key_path):
    with Broker(tmp_path) as broker:
        for name in "ab":
            broker.subscribe().publish(f"quickthorn/{name}/status", b"offline", retain=True)
        counts = []
        for bundle, names in (("first", "ab"), ("second", "a"), ("second", "b"), ("first", "")):
            deploy(getattr(bundles, bundle), key_path, broker, *names)
            topics = retained(broker)
            counts.append(len({topic.split("/")[2] for topic in topics if "/pieces/" in topic}))
    assert counts == [1, 2, 1, 1]
    assert {topic for topic in topics if topic.endswith("/update")} == {"@all/update"}


def test_what_keeps_a_deploy_from_arriving_is_named(tmp_path, bundles, key, key_path):
    (tmp_path / "acl").write_text("topic read #\n")
    with Broker(tmp_path, f"acl_file {tmp_path / 'acl'}") as broker, pytest.raises(InputError, match="ACL"):
        deploy(bundles.first, key_path, broker, timeout=1)
    with Broker(tmp_path, "max_packet_size 1000") as broker:
        with pytest.raises(QuickthornError, match="must retain messages of 48 KB"):
            deploy(bundles.first, key_path, broker)
        assert retained(broker) == set()
    with Broker(tmp_path) as broker:
        for bundle, name, problem in (
            (key_path, "pi", "not a Quickthorn bundle"),
            (bundles.first, "#", "not a gateway"),
        ):
            with pytest.raises(InputError, match=problem):
                deploy(bundle, key_path, broker, name)
        assert retained(broker) == set()
        with pytest.raises(QuickthornError, match="1 unknown"):
            deploy(bundles.first, key_path, broker, "mistyped", timeout=1)


def test_a_serial_passes_our_own_from_a_fast_clock_and_ignores_a_strangers(key):
    ahead = Offer(gateway="pi", serial=1 << 50, sha256="0" * 64, size_bytes=1)
    assert next_serial([key.sign(PURPOSE, ahead)], key) == ahead.serial + 1
    assert next_serial([SigningKey.generate().sign(PURPOSE, ahead)], key) <= time.time() * 1000
