"""Home Assistant, EVE and Prometheus, each read as its consumer reads it."""

import json
import re
from http.client import HTTPConnection

import communityid
import jinja2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from quickthorn.outputs.eve import community_id, eve_record
from quickthorn.outputs.prometheus import METRICS
from tests.support.agent import make_alert, running_agent
from tests.support.broker import Broker, wait_for
from tests.support.namespaces import Network

PORTS = st.integers(0, 65535)


def rendered(component, payload):
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined)
    return environment.from_string(component["value_template"]).render(value_json=payload)


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    """What the three consumers get from one live agent that sees one sweep."""
    folder = tmp_path_factory.mktemp("integrations")
    with Network() as network:
        gateway, device = network.pair()
        with Broker(folder, namespace=gateway) as broker:
            subscriber = broker.subscribe()
            settings = "gateway: küche.pi\ninterfaces: eth0\nhome_assistant: true\nprometheus: true\neve_log: eve.json"
            (folder / "config.yaml").write_text(settings, encoding="utf-8")
            with running_agent(folder, "-c", folder / "config.yaml", "--mqtt", broker.url, namespace=gateway) as agent:
                agent.wait_for(lambda: subscriber.payloads("/config"))
                subscriber.publish("homeassistant/status", b"online")
                device.sweep("192.168.77.1")
                agent.wait_for(lambda: b"ON" in subscriber.payloads("/attack"))
                with gateway.entered():
                    scrape = HTTPConnection("127.0.0.1", 9464, timeout=30)
                    scrape.request("GET", "/metrics")
                    metrics = scrape.getresponse().read().decode()
                listeners = gateway.run("ss", "-Hltn", "sport", "9464")
                agent.stop()
            wait_for(lambda: b"offline" in subscriber.payloads("/status"))
    return {"mqtt": subscriber, "metrics": metrics, "listeners": listeners, "eve": (folder / "eve.json").read_text()}


def test_discovery_is_well_formed_and_sent_again_when_home_assistant_restarts(seen):
    first, second = (message for message in seen["mqtt"].messages if message.topic.endswith("/config"))
    assert re.fullmatch("homeassistant/device/[A-Za-z0-9_-]+/config", first.topic)
    discovery = json.loads(second.payload)
    assert discovery["device"]["identifiers"]
    assert discovery["origin"]["name"]
    components = discovery["components"].values()
    assert len({component["unique_id"] for component in components}) == len(components)
    topics = {discovery["availability_topic"], *(component["state_topic"] for component in components)}
    assert topics <= {message.topic for message in seen["mqtt"].messages}


def test_home_assistant_entities_get_values(seen):
    mqtt = seen["mqtt"]
    components, telemetry = mqtt.json("/config")[0]["components"], mqtt.json("/telemetry")[-1]
    assert mqtt.payloads("/attack") == [b"OFF", b"OFF", b"ON", b"OFF"]
    (event,) = filter(None, (rendered(components["incident"], alert) for alert in mqtt.json()))
    assert json.loads(event)["event_type"] == "scan"
    assert json.loads(rendered(components["incident"], mqtt.json()[0] | {"kind": "mine"}))["event_type"] == "other"
    assert {"scan", "other"} <= set(components["incident"]["event_types"])
    assert rendered(components["blind"], telemetry) == "OFF"
    assert 10 < float(rendered(components["rss_bytes"], telemetry)) < 200
    for sensor in (component for component in components.values() if component["platform"] == "sensor"):
        assert float(rendered(sensor, telemetry)) >= 0
        assert rendered(sensor, telemetry | {"replay": True}) == ""


def test_prometheus_gets_every_metric_on_loopback(seen):
    families = text_string_to_metric_families(seen["metrics"])
    values = {sample.name: sample.value for family in families for sample in family.samples}
    assert (values["quickthorn_incidents_total"], values["quickthorn_mqtt_connected"]) == (1, 1)
    assert {*values, "quickthorn_temperature_celsius"} == {f"quickthorn_{name}" for name, _ in METRICS.values()}
    assert seen["listeners"].split()[3] == "127.0.0.1:9464"


def test_the_eve_log_has_a_record_for_each_alert(seen):
    records = map(json.loads, seen["eve"].splitlines())
    assert [record["alert"]["metadata"]["id"] for record in records] == [[alert["id"]] for alert in seen["mqtt"].json()]


def test_an_eve_record_keeps_to_suricatas_form():
    record = eve_record(make_alert(src_ip="128.232.110.120", src_port=34855, dest_ip="66.35.250.204", dest_port=80))
    assert record["timestamp"] == "2026-05-04T10:15:03.120000+0000"
    assert record["community_id"] == "1:LQU9qZlK+B5F3KDmev6m5PMibrg="  # the example in its specification
    assert (record["alert"]["severity"], record["alert"]["metadata"]["score"]) == (2, ["0.99"])
    assert not {"dest_ip", "src_port", "community_id"} & eve_record(make_alert()).keys()


@given(st.sampled_from([4, 6]).flatmap(lambda v: st.tuples(*[st.ip_addresses(v=v).map(str)] * 2)), PORTS, PORTS)
def test_community_id_agrees_with_the_reference(addresses, src_port, dest_port):
    flow = communityid.FlowTuple.make_udp(*addresses, src_port, dest_port)
    assert community_id(addresses[0], src_port, addresses[1], dest_port, 17) == communityid.CommunityID().calc(flow)
