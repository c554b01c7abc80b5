"""A real Mosquitto on loopback, and a subscriber that is independent of the agent's own MQTT code."""

import getpass
import json
import os
import shutil
import socket
import subprocess
import threading
import time
from contextlib import nullcontext

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion


def wait_for(condition, timeout_s=30, explain=lambda: ""):
    """Poll until the condition gives something true, and return that."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {timeout_s} s in vain. {explain()}"
        time.sleep(0.02)
    return result


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Broker:
    """A context manager. `settings` are lines of mosquitto.conf that follow the listener at `url`."""

    def __init__(self, folder, *settings, namespace=None, anonymous=True):
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.log = folder / f"mosquitto-{self.port}.log"
        self._inside = namespace.entered if namespace else nullcontext
        self._subscribers = []
        self._config = folder / f"mosquitto-{self.port}.conf"
        lines = (
            f"user {getpass.getuser()}",
            f"allow_anonymous {str(anonymous).lower()}",
            "max_queued_messages 100000",
            "set_tcp_nodelay true",
            f"listener {self.port} 127.0.0.1",
            *settings,
        )
        self._config.write_text("\n".join(lines) + "\n")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        for subscriber in self._subscribers:
            subscriber.close()
        self.stop()

    def start(self):
        program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
        with self._inside(), self.log.open("w") as log:
            self.process = subprocess.Popen([program, "-c", self._config], stderr=log)
        wait_for(lambda: " running" in self.log.read_text(), explain=self.log.read_text)

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def subscribe(self, topic="#", **options):
        """Returns once the subscription holds."""
        with self._inside():
            self._subscribers.append(Subscriber(self.port, topic, **options))
        return self._subscribers[-1]


class Subscriber:
    """Keeps every message. With a `session` name, a persistent broker holds messages for it while it is away."""

    def __init__(self, port, topic, session="", login=None):
        self.messages = []
        subscribed = threading.Event()
        self.client = Client(CallbackAPIVersion.VERSION2, session, clean_session=not session)
        if login:
            self.client.username_pw_set(*login)
        self.client.reconnect_delay_set(0.1, 0.2)
        self.client.on_connect = lambda client, *_: client.subscribe(topic, qos=1)
        self.client.on_subscribe = lambda *_: subscribed.set()
        self.client.on_message = lambda _client, _data, message: self.messages.append(message)
        self.client.connect("127.0.0.1", port)
        self.client.loop_start()
        assert subscribed.wait(30)

    def payloads(self, leaf):
        """Those of the topics that end in `leaf`, in order of arrival."""
        return [message.payload for message in list(self.messages) if message.topic.endswith(leaf)]

    def json(self, leaf="/alerts"):
        return [json.loads(payload) for payload in self.payloads(leaf)]

    def publish(self, topic, payload, retain=False):
        self.client.publish(topic, payload, qos=1, retain=retain).wait_for_publish(30)

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()
