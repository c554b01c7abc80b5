import subprocess
import tracemalloc

import pytest

from quickthorn.config.mqtt import MqttConfig
from quickthorn.errors import InputError, QuickthornError
from quickthorn.outputs.connection import Connection
from tests.support.broker import Broker, free_port, wait_for


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    """Two authorities; the first signs `broker` (for localhost) and `client`, the second `stranger`."""
    folder = tmp_path_factory.mktemp("pki")
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    leaf = "-addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE"
    for name, signer in {"ca": "", "other": "", "broker": "ca", "client": "ca", "stranger": "other"}.items():
        signing = f"-CA {signer}.pem -CAkey {signer}.key {leaf}" if signer else ""
        command = f"{request} -subj /CN={name} -keyout {name}.key -out {name}.pem {signing}"
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module")
def tls_broker(pki):
    files = (f"cafile {pki}/ca.pem", f"certfile {pki}/broker.pem", f"keyfile {pki}/broker.key")
    with Broker(pki, *files, "require_certificate true") as broker:
        yield broker


def tls_settings(broker, pki, host="localhost", ca="ca", client="client"):
    return MqttConfig(
        url=f"mqtts://{host}:{broker.port}",
        ca_file=ca and pki / f"{ca}.pem",
        cert_file=client and pki / f"{client}.pem",
        key_file=client and pki / f"{client}.key",
    )


def test_tls_with_a_client_certificate_carries_large_messages_both_ways(tls_broker, pki):
    received = []
    with Connection(tls_settings(tls_broker, pki), "a") as connection:
        connection.subscribe("big/+", received.append)
        for number in range(30):
            assert connection.publish(f"big/{number}", bytes([number]) * 100_000)
        wait_for(lambda: len(received) == 30)
    assert [message.payload for message in received] == [bytes([number]) * 100_000 for number in range(30)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ca": "other"}, "its certificate was refused .*set mqtt.ca_file"),
        ({"ca": None}, "its certificate was refused .*set mqtt.ca_file"),
        ({"host": "127.0.0.1"}, "its certificate was refused .*mismatch.*use the host name"),
        ({"client": None}, "client certificate"),
        ({"client": "stranger"}, "client certificate"),
        ({"ca": "absent"}, "mqtt.ca_file .*No such file"),
    ],
)
def test_a_refused_certificate_says_whose(tls_broker, pki, change, message):
    with pytest.raises(QuickthornError, match=message), Connection(tls_settings(tls_broker, pki, **change), "a"):
        pass


def test_a_plain_url_for_a_tls_port_gets_a_hint(tls_broker):
    with pytest.raises(QuickthornError, match="mqtts://"), Connection(MqttConfig(url=tls_broker.url), "a"):
        pass


def test_nobody_listening():
    settings = MqttConfig(url=f"mqtt://127.0.0.1:{free_port()}")
    with pytest.raises(QuickthornError, match="Connection refused"), Connection(settings, "a"):
        pass


def test_passwords(tmp_path, monkeypatch):
    subprocess.run(["mosquitto_passwd", "-b", "-c", tmp_path / "users", "pi", "right one"], check=True)
    (tmp_path / "password").write_bytes(b"right one\r\n")
    with Broker(tmp_path, f"password_file {tmp_path}/users", anonymous=False) as broker:
        by_file = MqttConfig(url=broker.url, username="pi", password_file=tmp_path / "password")
        by_environment = MqttConfig(url=broker.url, username="pi")
        monkeypatch.setenv("QUICKTHORN_MQTT_PASSWORD", "wrong one")
        with pytest.raises(InputError, match="refused the login of 'pi'") as refusal, Connection(by_environment, "a"):
            pass
        assert "wrong one" not in str(refusal.value)
        with Connection(by_file, "a") as connection:
            assert connection.connected
        monkeypatch.setenv("QUICKTHORN_MQTT_PASSWORD", "right one")
        with Connection(by_environment, "a") as connection:
            assert connection.connected


def test_subscriptions_outlive_a_restart_and_a_failing_callback(tmp_path, caplog):
    received = []
    with Broker(tmp_path) as broker, Connection(MqttConfig(url=broker.url), "a") as connection:
        connection.subscribe("a", lambda _: 1 / 0)
        connection.subscribe("a", received.append)
        broker.stop()
        wait_for(lambda: not connection.connected)
        assert not connection.publish("a", b"offline")
        broker.start()
        wait_for(lambda: connection.publish("a", b"1"))
        connection.publish("a", b"2")
        wait_for(lambda: [message.payload for message in received] == [b"1", b"2"])
    assert caplog.text.count("ZeroDivisionError") == 1


def test_a_huge_message_is_passed_over_in_little_memory(tmp_path, caplog):
    received = []
    (tmp_path / "huge").write_bytes(bytes(50_000_000))
    with Broker(tmp_path) as broker, Connection(MqttConfig(url=broker.url), "a") as connection:
        publish = ["mosquitto_pub", "-h", "127.0.0.1", "-p", str(broker.port), "-q", "1", "-r", "-t", "a"]
        subprocess.run([*publish, "-f", tmp_path / "huge"], check=True)
        tracemalloc.start()
        try:
            connection.subscribe("a", received.append)
            connection.publish("a", b"small")
            wait_for(lambda: received)
            assert tracemalloc.get_traced_memory()[1] < 12_000_000
        finally:
            tracemalloc.stop()
        assert ([message.payload for message in received], connection.session) == ([b"small"], 1)
    assert "over 1 MB" in caplog.text
