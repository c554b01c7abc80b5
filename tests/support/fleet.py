"""Bundles that misbehave, and a gateway that is real in all but its packet path."""

import queue
import subprocess
from types import SimpleNamespace

import msgspec

from quickthorn.fleet.updates import Updates
from quickthorn.outputs.publisher import LivePublisher
from quickthorn_compile.codegen.toolchain import ZIG
from tests.support.models import altered
from tests.support.rule_model import FEATURES


def with_native_code(bundle, path, predict_body):
    """A copy of the rule bundle whose library does something else when it is asked for scores."""
    source = path.with_suffix(".c")
    source.write_text(
        f"unsigned quickthorn_columns(void) {{ return {len(FEATURES)}; }}\n"
        "unsigned quickthorn_outputs(void) { return 1; }\n"
        f"void quickthorn_predict(const float *rows, unsigned long count, float *scores) {{ {predict_body} }}\n"
    )
    library = path.with_suffix(".so")
    subprocess.run([ZIG, "cc", "-O2", "-shared", "-fPIC", "-nostdlib", source, "-o", library], check=True)

    def swap(manifest, files):
        for member in manifest["models"][0]["libraries"].values():
            files[member["path"]] = library.read_bytes()

    return altered(bundle, path, swap)


def for_another_cpu(bundle, path):
    def relabel(manifest, _):
        (library,) = manifest["models"][0]["libraries"].values()
        manifest["models"][0]["libraries"] = {"armv7": library}

    return altered(bundle, path, relabel)


class SimulatedGateway:
    """Has its own connection, state folder and `Updates`. `loop` is a queue of calls that the test runs."""

    def __init__(self, name, config, state_dir, loop: queue.SimpleQueue):
        state_dir.mkdir(exist_ok=True)
        self.gateway, self.config, self.state_dir, self.call_soon = name, config, state_dir, loop.put
        self.swap_models(None)
        self._publisher = LivePublisher(config.mqtt, name, None)
        self.connection = self._publisher.connection
        self.publish = self.connection.publish
        self.updates = Updates(self)
        self.connection.on_connect.append(lambda: self.call_soon(self.updates.on_connect))
        self._publisher.start()

    def topic(self, leaf):
        return self.config.mqtt.topic(self.gateway, leaf)

    def subscribe(self, topic, callback):
        self.connection.subscribe(topic, lambda message: self.call_soon(lambda: callback(message)))

    def swap_models(self, models):
        self.models = models or [SimpleNamespace(label="configured@000000")]

    def send_telemetry(self):
        vitals = {"models": [model.label for model in self.models], "cpu_percent": 0.2, "rss_bytes": 50_000_000}
        self.publish(self.topic("telemetry"), msgspec.json.encode(vitals))

    def close(self):
        self.updates.close()
        self._publisher.close()
