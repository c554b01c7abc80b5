import signal
import threading
from contextlib import closing, contextmanager

import pytest

from quickthorn.config.mqtt import MqttConfig
from quickthorn.errors import QuickthornError
from quickthorn.outputs import echo
from quickthorn.outputs.publisher import LivePublisher, ReplayPublisher
from tests.support.agent import make_alert
from tests.support.broker import Broker, wait_for


@contextmanager
def publishing(broker, folder, kind=LivePublisher, **settings):
    with closing(kind(MqttConfig(url=broker.url, **settings), "pi", folder)) as publisher:
        publisher.start()
        publisher.connection.wait_connected()
        yield publisher


def ids(alerts):
    return [alert["id"] for alert in alerts]


def test_status_is_retained_and_ends_offline(tmp_path):
    with Broker(tmp_path) as broker:
        early = broker.subscribe()
        with publishing(broker, tmp_path):
            wait_for(lambda: early.payloads("status"))
            subscriber = broker.subscribe("quickthorn/pi/status")
        wait_for(lambda: subscriber.payloads("status") == [b"online", b"offline"])
        assert subscriber.messages[0].retain


def test_topics_and_retain_can_be_set(tmp_path):
    with Broker(tmp_path) as broker:
        subscriber = broker.subscribe()
        with publishing(
            broker, tmp_path, retain=False, base_topic="a/{gateway}", topics={"alerts": "one"}
        ) as publisher:
            publisher.send([make_alert()], lambda _: None)
            wait_for(lambda: subscriber.payloads("one"))
        assert {(message.topic, message.qos) for message in subscriber.messages} == {("one", 1), ("a/pi/status", 1)}
        late = broker.subscribe()
        late.publish("last", b"")
        assert [message.topic for message in wait_for(lambda: late.messages)] == ["last"]


def test_a_stalled_broker_holds_nothing_up_and_gets_everything_in_order(tmp_path):
    with Broker(tmp_path) as broker, publishing(broker, tmp_path) as publisher:
        subscriber, stored = broker.subscribe(), []
        broker.process.send_signal(signal.SIGSTOP)
        try:
            for number in range(1500):
                publisher.send([make_alert(number)], stored.extend)
            wait_for(lambda: len(stored) == 1500)
            assert publisher.courier.undelivered == 1500
        finally:
            broker.process.send_signal(signal.SIGCONT)
        wait_for(lambda: len(subscriber.payloads("alerts")) >= 1500 and not publisher.courier.undelivered)
        assert ids(subscriber.json()) == [alert.id for alert in stored]


def test_a_disk_that_hangs_holds_nothing_up(tmp_path):
    with Broker(tmp_path) as broker, publishing(broker, tmp_path, outbox_alerts=10) as publisher:
        disk, printed = threading.Event(), []
        publisher.courier.outbox.add = lambda _: disk.wait()
        for number in range(25):
            publisher.send([make_alert(number)], printed.extend)
        assert publisher.courier.counts()["alerts_dropped"] == len(printed) == 15
        disk.set()


def test_an_alert_that_gets_us_disconnected_is_set_aside_and_tried_again_by_the_next_run(tmp_path, caplog):
    alerts = [make_alert(number, summary="x" * (3000 if number == 2 else 10)) for number in range(5)]
    with Broker(tmp_path, "max_packet_size 2000") as broker, publishing(broker, tmp_path) as publisher:
        subscriber = broker.subscribe()
        publisher.send(alerts, lambda _: None)
        wait_for(lambda: "4-open" in ids(subscriber.json()) and not publisher.courier.undelivered)
        assert list(dict.fromkeys(ids(subscriber.json()))) == ["0-open", "1-open", "3-open", "4-open"]
        assert publisher.courier.counts()["alerts_set_aside"] == 1
        assert "set aside" in caplog.text
    with Broker(tmp_path) as broker:
        subscriber = broker.subscribe()
        with publishing(broker, tmp_path):
            wait_for(lambda: "2-open" in ids(subscriber.json()))


def test_another_message_that_gets_us_disconnected_is_not_blamed_on_an_alert(tmp_path, caplog):
    with Broker(tmp_path, "max_packet_size 2000") as broker, publishing(broker, tmp_path) as publisher:
        subscriber, connection = broker.subscribe(), publisher.connection
        connection.on_connect.append(lambda: connection.publish("large", bytes(3000)))
        connection.publish("large", bytes(3000))
        publisher.send([make_alert()], lambda _: None)
        wait_for(lambda: subscriber.json() and "hangs up on messages to large" in caplog.text)
        assert publisher.courier.counts()["alerts_set_aside"] == 0


@pytest.mark.parametrize(("access", "missing"), [("read", 1), ("readwrite", 0)])
def test_an_acl_that_discards_alerts_is_noticed(tmp_path, caplog, monkeypatch, access, missing):
    monkeypatch.setattr(echo, "WAIT_S", 0.2 if missing else 20)
    (tmp_path / "acl").write_text(f"topic {access} quickthorn/#\n")
    with Broker(tmp_path, f"acl_file {tmp_path}/acl") as broker, publishing(broker, None, ReplayPublisher) as publisher:
        publisher.send([make_alert()], lambda _: None)
        publisher.finish()
        assert publisher.courier.counts()["alerts_unconfirmed"] == missing == caplog.text.count("its ACL must")


def test_a_replay_waits_for_room_rather_than_drop(tmp_path):
    alerts = [make_alert(number, "update") for number in range(200)]
    with Broker(tmp_path) as broker, publishing(broker, None, ReplayPublisher, outbox_alerts=10) as publisher:
        subscriber = broker.subscribe()
        publisher.send(alerts, lambda _: None)
        publisher.finish()
        wait_for(lambda: ids(subscriber.json()) == [alert.id for alert in alerts])


def test_a_replay_gives_up_on_a_broker_that_does_not_acknowledge(tmp_path):
    with Broker(tmp_path) as broker, publishing(broker, None, ReplayPublisher, timeout=1.0) as publisher:
        broker.process.send_signal(signal.SIGSTOP)
        try:
            publisher.send([make_alert()], lambda _: None)
            with pytest.raises(QuickthornError, match=r"no acknowledgement\. 1 alert"):
                publisher.finish()
        finally:
            broker.process.send_signal(signal.SIGCONT)


def test_alerts_still_go_out_at_once_after_the_outbox_is_damaged(tmp_path):
    with Broker(tmp_path) as broker, publishing(broker, tmp_path) as publisher:
        subscriber = broker.subscribe()
        publisher.send([make_alert(number) for number in range(5)], lambda _: None)
        wait_for(lambda: len(subscriber.json()) == 5 and not publisher.courier.undelivered)
        (tmp_path / "outbox.sqlite").write_bytes(b"not a database" * 1000)
        publisher.send([make_alert(5)], lambda _: None)
        wait_for(lambda: "5-open" in ids(subscriber.json()), timeout_s=10)


def test_a_late_will_does_not_leave_a_connected_gateway_offline(tmp_path):
    with Broker(tmp_path) as broker:
        subscriber = broker.subscribe()
        with publishing(broker, None):
            wait_for(lambda: subscriber.payloads("status"))
            subscriber.publish("quickthorn/pi/status", b"offline", retain=True)
            wait_for(lambda: len(subscriber.messages) == 3, timeout_s=10)
        subscriber.publish("last", b"")
        wait_for(lambda: subscriber.payloads("last"))
        assert subscriber.payloads("status") == [b"online", b"offline", b"online", b"offline"]


def test_two_gateways_of_one_name_are_told_so_and_the_log_goes_quiet(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("quickthorn.outputs.connection.RETRY_S", (0.05, 0.05))
    caplog.set_level("INFO")
    with Broker(tmp_path) as broker, publishing(broker, None) as first:
        with closing(LivePublisher(MqttConfig(url=broker.url), "pi", None)) as twin:
            twin.start()
            wait_for(lambda: first.connection.session > 10, timeout_s=10)
        assert caplog.text.count("does another gateway have the client id 'pi'") == 2
        assert caplog.text.count("Connected") == 10
