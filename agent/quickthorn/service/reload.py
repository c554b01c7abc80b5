"""Reads the config and the models again, while detection goes on."""

import logging
import threading
from functools import partial

from msgspec.structs import replace

from quickthorn.config.schema import Config, load_config
from quickthorn.errors import QuickthornError
from quickthorn.model import Model
from quickthorn.service.agent import Agent, configured_models
from quickthorn.service.threads import guarded
from quickthorn.text import printable

log = logging.getLogger(__name__)

FIXED_AT_START = ("gateway", "interfaces", "mqtt", "access_log", "ipfix")


class Reloader:
    """The files are read on a thread of their own, and the swap falls between two batches."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._in_turn = threading.Lock()

    def begin(self) -> None:
        threading.Thread(target=guarded, args=(self._read,), name="reload", daemon=True).start()

    def _read(self) -> None:
        agent, options = self._agent, self._agent.options
        with self._in_turn:
            try:
                config = load_config(options.config, options.mqtt)
                models = configured_models(options, config)
                if agent.connection:
                    agent.connection.renew_secrets()
            except (QuickthornError, OSError) as error:
                _refuse(error)
            else:
                agent.call_soon(partial(self._apply, config, models))

    def _apply(self, config: Config, models: list[Model]) -> None:
        running = {key: getattr(self._agent.config, key) for key in FIXED_AT_START}
        for key, value in running.items():
            if getattr(config, key) != value:
                log.warning("The change to %s takes effect at the next start", key)
        try:
            self._agent.reconfigure(replace(config, **running), models)
        except (QuickthornError, OSError) as error:
            _refuse(error)


def _refuse(error: Exception) -> None:
    log.error("Not reloaded, so all runs as before: %s", printable(str(error)))
