import re
from importlib.resources import files
from ipaddress import ip_network

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from quickthorn.config.mqtt import MqttConfig
from quickthorn.config.schema import Config, load_config
from quickthorn.config.values import parse_seconds
from quickthorn.errors import InputError
from quickthorn.service.survey import check_kinds

EXAMPLE = files("quickthorn.configs").joinpath("quickthorn.yaml").read_text()


@pytest.fixture
def load(tmp_path):
    def load(text, url=None):
        path = tmp_path / "config.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(path, url)

    return load


def test_the_example_and_an_empty_file_give_the_defaults(load):
    assert load(EXAMPLE) == load("") == load("---\n") == Config()


def test_the_example_shows_every_key_and_each_line_of_it_works(load, tmp_path):
    text = re.sub(r"(?m)^( *)# (?=[ a-z_]+:| )", r"\1", EXAMPLE)
    config = load(text)
    for key in (*Config.__struct_fields__, *MqttConfig.__struct_fields__):
        assert re.search(rf"(?m)^ *{key}:", text), key
    assert config.mqtt.ca_file == tmp_path / "ca.pem"
    assert config.ignore[0].address == ip_network("192.168.1.5/32")


def test_values_mean_what_was_typed_and_not_what_yaml_guesses(load):
    config = load("gateway: no\ndevices:\n  10:20:30:40:50:59: 007\n  B8-27-EB-00-00-01: Küche\n  FD00:0::1: nas")
    assert config.gateway == "no"
    assert config.devices == {"10:20:30:40:50:59": "007", "b8:27:eb:00:00:01": "Küche", "fd00::1": "nas"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_other_spellings_give_the_same_config(load, encoding):
    typed = "Interfaces: eth0\r\nhome-networks: 10.1.2.3/8\r\nhome_assistant: Yes\r\nprometheus: off\r\nignore:\r\n"
    assert load(typed.encode(encoding)) == load("interfaces: [eth0]\nhome_networks: [10.0.0.0/8]\nhome_assistant: {}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gateway: a\ninterface: eth0", "line 2: unknown key 'interface'; did you mean 'interfaces'?"),
        ("mqtt:\n  usrname: a", "line 2: mqtt: unknown key 'usrname'; did you mean 'username'?"),
        ("mqtt:\nurl: mqtt://a", "did you mean 'mqtt.url'? Check the indentation"),
        ("ignore:\n  - adress: 10.0.0.1", "did you mean 'address'?"),
        ("ignore:\n  - {}", "would silence everything"),
        ("ignore:\n  - port: 70000", "expected a whole number <= 65535, not '70000'"),
        ("new_in_two: 1\nversion: 2", "version 2; upgrade Quickthorn"),
        ("gateway: a\ngateway: b", "line 2: gateway is set twice"),
        ("gateway: a/#", "gateway goes into topics"),
        ("home_networks: [10.0.0.0/33]", "'10.0.0.0/33' is not an address or a network"),
        ("devices: {192.168.001.040: a}", "neither an IP address nor a MAC"),
        ("mqtt:\n\turl: a", "line 2: YAML allows no tab"),
        ("mqtt: {url: 'mqtt://a', ca_file: ca.pem}", "write mqtts://"),
        ("mqtt: {base_topic: a/+}", "is not a topic"),
        ("a: " + "[" * 5000, "nested too deeply"),
        ("#" * 300_000, "at most 256 KiB"),
        (b"gateway: K\xfcche", "not text in UTF-8"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_mistake_is_named(load, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(text)


@pytest.mark.parametrize(
    "text",
    ["mqtt: {password: hunter2}", "mqtt: {url: 'http://a:hunter2@b'}", "mqtt: mqtt://a:hunter2@b", "a: b: hunter2"],
)
def test_no_message_quotes_a_password(load, text):
    with pytest.raises(InputError) as refusal:
        load(text)
    assert "hunter2" not in str(refusal.value)


def test_the_command_line_url_wins_and_keeps_the_other_settings(load):
    mqtt = load("mqtt: {url: 'mqtt://a', username: u}", "mqtts://[::1]").mqtt
    assert (str(mqtt.address), mqtt.username) == ("mqtts://[::1]:8883", "u")


def test_the_command_line_url_cannot_switch_tls_off_unnoticed(load):
    with pytest.raises(InputError, match="write mqtts://"):
        load("mqtt: {url: 'mqtts://a', ca_file: ca.pem}", "mqtt://a")


def test_topics():
    mqtt = MqttConfig(base_topic="site/{gateway}/", topics={"alerts": "v1/devices/me"})
    assert (mqtt.topic("pi", "alerts"), mqtt.topic("+", "status")) == ("v1/devices/me", "site/+/status")


@pytest.mark.parametrize(("text", "seconds"), [("90", 90), ("0.5s", 0.5), ("1h30m", 5400), ("2 Days", 172800)])
def test_lengths_of_time(text, seconds):
    assert parse_seconds(text) == seconds


@pytest.mark.parametrize("text", ["", "0", "-1", "nan", "inf", "1,5h", "10:30", "3 months"])
def test_not_lengths_of_time(text):
    with pytest.raises(InputError):
        parse_seconds(text)


KEYS = st.sampled_from([*Config.__struct_fields__, *MqttConfig.__struct_fields__, "address", "mac", "port", "listen"])
TREES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | st.ip_addresses().map(str) | st.just("mqtt://a"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=200)
@given(
    st.dictionaries(KEYS, TREES, max_size=2).map(msgspec.json.encode) | st.text(":-[]{}&*!?|'\"#\n a1\\U") | st.binary()
)
def test_any_file_is_read_or_refused(load, content):
    try:
        assert isinstance(load(content), Config)
    except InputError as refusal:
        assert "config.yaml" in str(refusal)


def test_a_missing_space_does_not_put_the_password_in_the_message(load):
    with pytest.raises(InputError, match=r"a space must follow the colon after url$"):
        load("mqtt: {url:mqtt://pi:hunter2@a}")


def test_blocking_takes_kinds_as_typed_and_warns_of_one_that_would_never_block(load, caplog):
    config = load("blocking: {kinds: [Brute force, slow-dos, Mirai, scans]}")
    assert all(map(config.blocking.covers, ("brute_force", "slow_dos", "Mirai")))
    check_kinds(config, ["Mirai"])
    assert [message.partition(",")[0] for message in caplog.messages] == ["blocking.kinds has the kind 'scans'"]
