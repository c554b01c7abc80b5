"""Tells systemd that the agent is ready, and keeps its watchdog fed (sd_notify(3))."""

import os
import socket
import time
from contextlib import suppress


class Notifier:
    """Does nothing outside systemd."""

    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._feed_every_s = int(os.environ.get("WATCHDOG_USEC", 0)) / 1e6 / 4
        self._fed = 0.0

    def send(self, state: str) -> None:
        if self._address:
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
                channel.sendto(state.encode(), socket.MSG_DONTWAIT, self._address)

    def feed_watchdog(self) -> None:
        if self._feed_every_s and time.monotonic() - self._fed >= self._feed_every_s:
            self._fed = time.monotonic()
            self.send("WATCHDOG=1")
