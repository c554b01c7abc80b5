"""One run of the controller."""

import signal
from contextlib import ExitStack
from pathlib import Path

from quickthorn.config.schema import load_config
from quickthorn.errors import InputError


def run_controller(path: Path) -> None:
    config = load_config(path)
    if config.controller is None:
        raise InputError(f"{path} has no `controller` section, which needs at least edge_port and edge_keys")
    if config.mqtt.url is None:
        raise InputError(f"{path} has no mqtt.url, and the edge agent's verdicts come over MQTT")
    if config.blocking is not None and config.controller.routers is None:
        raise InputError(f"{path} turns blocking on: list controller.routers, which are never blocked, or write []")
    from quickthorn.sdn.controller import Controller

    with ExitStack() as cleanup:
        controller = Controller(config, config.controller, cleanup)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: controller.stop())
        controller.run()
