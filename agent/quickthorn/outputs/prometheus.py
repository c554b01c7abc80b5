"""Serves the telemetry in Prometheus's text format."""

import queue
import socket
import socketserver
import threading
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler

from quickthorn.config.values import parse_endpoint
from quickthorn.errors import InputError
from quickthorn.service.agent import Agent
from quickthorn.service.parts import Plugin, Telemetry

TIMEOUT_S = 3.0
METRICS = {
    # telemetry field: metric, help. A name that ends in _total is a counter.
    "packets": ("packets_total", "Frames captured."),
    "ip_packets": ("ip_packets_total", "IP packets among them."),
    "dropped_packets": ("dropped_packets_total", "Packets that the kernel dropped because the agent was behind."),
    "malformed_packets": ("malformed_packets_total", "Packets that could not be decoded."),
    "flows": ("flows_total", "Flows seen."),
    "flow_table_fill": ("flow_table_fill_ratio", "Share of the flow table in use."),
    "host_table_fill": ("host_table_fill_ratio", "Share of the table of host windows in use."),
    "incidents": ("incidents_total", "Incidents opened."),
    "open_incidents": ("open_incidents", "Incidents that are open now."),
    "inference_seconds": ("inference_seconds_total", "Time spent in the models."),
    "cpu_seconds": ("cpu_seconds_total", "CPU time used."),
    "rss_bytes": ("resident_memory_bytes", "Memory in use."),
    "temperature_c": ("temperature_celsius", "Temperature of the CPU."),
    "blind": ("blind_sources", "Interfaces and other sources that cannot be read."),
    "mqtt_connected": ("mqtt_connected", "1 while the broker is connected."),
    "outbox_alerts": ("outbox_alerts", "Alerts that await the broker's acknowledgement."),
    "outbox_durable": ("outbox_durable", "1 while the outbox is on disk."),
    "alerts_set_aside": ("alerts_set_aside", "Alerts on which the broker keeps hanging up."),
    "alerts_dropped": ("alerts_dropped_total", "Alerts dropped from a full outbox."),
    "alerts_unconfirmed": ("alerts_unconfirmed_total", "Alerts that the broker acknowledged but did not pass on."),
}


def exposition(telemetry: Telemetry) -> str:
    lines = []
    for field, (metric, description) in METRICS.items():
        if (value := telemetry.get(field)) is not None:
            name = f"quickthorn_{metric}"
            lines += [
                f"# HELP {name} {description}",
                f"# TYPE {name} {'counter' if name.endswith('_total') else 'gauge'}",
                f"{name} {float(len(value) if isinstance(value, list) else value)}",
            ]
    return "\n".join(lines) + "\n"


class _Server(socketserver.TCPServer):
    """One request at a time, so that clients cannot make threads pile up."""

    allow_reuse_address = True

    def __init__(self, host: str, port: int, read: Callable[[], Telemetry]) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.read = read
        super().__init__((host, port), _Handler)

    def handle_error(self, request: object, client_address: object) -> None:
        """A client that misbehaves is not worth a traceback."""


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = TIMEOUT_S

    def do_GET(self) -> None:
        if self.path.partition("?")[0] != "/metrics":
            self.send_error(HTTPStatus.NOT_FOUND, "Try /metrics")
            return
        body = exposition(self.server.read()).encode()
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """A line for each scrape would be a steady write to the disk."""


class Prometheus(Plugin):
    def __init__(self, agent: Agent) -> None:
        assert agent.config.prometheus
        self._agent = agent
        listen = agent.config.prometheus.listen
        try:
            self._server = _Server(*parse_endpoint(listen), self._read)
        except OSError as error:
            raise InputError(f"prometheus.listen {listen}: {error.strerror}") from None
        threading.Thread(target=self._server.serve_forever, args=(None,), name="prometheus", daemon=True).start()

    def close(self) -> None:
        with suppress(OSError):
            self._server.socket.shutdown(socket.SHUT_RDWR)  # wakes the thread, which never polls
        self._server.shutdown()
        self._server.server_close()

    def _read(self) -> Telemetry:
        answer: queue.SimpleQueue[Telemetry] = queue.SimpleQueue()
        self._agent.call_soon(lambda: answer.put(self._agent.telemetry()))
        return answer.get(timeout=TIMEOUT_S)
