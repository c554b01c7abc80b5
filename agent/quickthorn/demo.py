"""The whole path on one machine: a synthetic capture, the real agent, an embedded broker and a subscriber."""

import asyncio
import json
import logging
import socket
import subprocess
import sys
import tempfile
import threading
import warnings
from pathlib import Path
from typing import Any

import msgspec
from amqtt.broker import Broker

from quickthorn.alert import Alert
from quickthorn.config.mqtt import MqttConfig
from quickthorn.errors import QuickthornError
from quickthorn.outputs.connection import Connection, Message
from quickthorn.outputs.stdout import readable, wants_colour
from quickthorn.synthetic import home_network, write_capture
from quickthorn.synthetic.home import HOME_ATTACKS, HOME_DEVICES

GATEWAY = "demo"


def run_demo() -> None:
    logging.getLogger("amqtt").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", module="amqtt")
    with tempfile.TemporaryDirectory(prefix="quickthorn-demo-") as folder:
        _show_cost(asyncio.run(_with_broker(Path(folder))))


async def _with_broker(folder: Path) -> dict[str, Any]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    anonymous = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
    broker = Broker({"listeners": {"default": {"type": "tcp", "bind": address}}, "plugins": anonymous})
    await broker.start()
    try:
        return await asyncio.to_thread(_replay, folder, MqttConfig(url=f"mqtt://{address}"))
    finally:
        await broker.shutdown()


def _replay(folder: Path, settings: MqttConfig) -> dict[str, Any]:
    """Print the alerts as a subscriber gets them, and return the agent's summary."""
    capture, config, summary = (folder / name for name in ("home.pcap", "config.yaml", "summary.json"))
    packets = write_capture(capture, home_network())
    config.write_text(json.dumps({"gateway": GATEWAY, "devices": HOME_DEVICES, "mqtt": {"url": settings.url}}))
    kinds = ", ".join(kind for kind, *_ in HOME_ATTACKS)
    print(f"Replaying a synthetic home network: {len(HOME_DEVICES)} devices, {packets:,} packets, attacks: {kinds}.")
    print(f"A subscriber to {settings.topic(GATEWAY, 'alerts')} on {settings.address} gets:\n", flush=True)
    ended = threading.Event()
    with Connection(settings, "demo-subscriber") as subscriber:
        subscriber.subscribe(settings.topic(GATEWAY, "alerts"), _show_alert)
        subscriber.subscribe(settings.topic(GATEWAY, "telemetry"), lambda _: ended.set())
        subscriber.publish(settings.topic(GATEWAY, "subscriber"), b"ready")  # acknowledged after the subscriptions
        subscriber.flush(settings.timeout)
        # A process of its own, so that the cost is the agent's alone.
        command = [sys.executable, "-m", "quickthorn", "run", "-c", config, "-r", capture, "--summary", summary]
        agent = subprocess.run(list(map(str, command)), capture_output=True, text=True)
        if agent.returncode:
            raise QuickthornError(f"the demo's agent failed: {agent.stderr.strip().rpartition(chr(10))[2]}")
        ended.wait(settings.timeout)
    return dict(json.loads(summary.read_bytes()))


def _show_alert(message: Message) -> None:
    print(readable(msgspec.json.decode(message.payload, type=Alert), wants_colour()), flush=True)


def _show_cost(summary: dict[str, Any]) -> None:
    print(
        f"\n{summary['incidents']} incidents in {summary['packets']:,} packets and {summary['flows']:,} flows cost:",
        f"  CPU time     {summary['cpu_seconds']:.2f} s, start-up included",
        f"  inference    {summary['inference_seconds'] * 1000:.1f} ms",
        f"  peak memory  {summary['peak_rss_bytes'] / 1e6:.0f} MB",
        "\nTry your own traffic: `quickthorn run -r CAPTURE`, or as root `quickthorn run -i INTERFACE`.",
        sep="\n",
    )
