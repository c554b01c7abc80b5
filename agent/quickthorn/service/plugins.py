"""The plug-ins of one run."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from quickthorn.service.parts import Plugin
from quickthorn.service.registry import PLUGINS, load
from quickthorn.service.threads import guarded

if TYPE_CHECKING:
    from quickthorn.service.agent import Agent


class Plugins:
    def __init__(self, agent: "Agent") -> None:
        self._agent = agent
        self._open: dict[str, tuple[object, Plugin]] = {}
        self.opening: list[object] = []
        """The subscriptions of the plug-in under construction. The list is emptied when that plug-in closes."""
        self._subscriptions: dict[str, list[object]] = {}

    def __iter__(self) -> Iterator[Plugin]:
        return (plugin for _, plugin in tuple(self._open.values()))

    def open(self) -> None:
        for name in PLUGINS:
            self._open_if_wanted(name)

    def reload(self) -> None:
        """Follow a new config: open what it added or changed, close what it dropped, and tell the others.

        If one cannot be opened, its error is raised before any is dropped or told.
        """
        wanted = {name: settings(self._agent.options, self._agent.config) for name, settings in PLUGINS.items()}
        unchanged = [name for name, (settings, _) in self._open.items() if settings == wanted[name]]
        for name in PLUGINS:
            if wanted[name] and name not in unchanged:
                self._close(name)
                if (plugin := self._open_if_wanted(name)) and self._agent.connected:
                    guarded(plugin.on_connect)
        for name in PLUGINS:
            if name in unchanged:
                guarded(self._open[name][1].reload)
            elif not wanted[name]:
                self._close(name)

    def close(self) -> None:
        for name in reversed(PLUGINS):
            self._close(name)

    def _open_if_wanted(self, name: str) -> Plugin | None:
        if not (settings := PLUGINS[name](self._agent.options, self._agent.config)):
            return None
        self.opening = self._subscriptions[name] = []
        try:
            self._open[name] = (settings, load(name)(self._agent))
        finally:
            self.opening = []
        return self._open[name][1]

    def _close(self, name: str) -> None:
        self._subscriptions.pop(name, []).clear()
        if name in self._open:
            guarded(self._open[name][1].close)
            del self._open[name]
