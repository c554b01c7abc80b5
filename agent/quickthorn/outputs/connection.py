"""One MQTT connection that keeps itself up, on a thread of its own.

Each attempt gets a new paho client, which only that thread touches. So paho holds no backlog to resend, no call
races with an acknowledgement, and the reason for a failure is not swallowed.
"""

import errno
import logging
import random
import select
import socket
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from ssl import SSLError
from typing import Any, NamedTuple

from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.reasoncodes import ReasonCode

from quickthorn.config.mqtt import PASSWORD_VARIABLE, MqttConfig
from quickthorn.errors import InputError, QuickthornError
from quickthorn.outputs import tls
from quickthorn.outputs.lean_paho import Client, MQTTMessage, topic_matches_sub
from quickthorn.service.threads import Bell, guarded

log = logging.getLogger(__name__)

KEEPALIVE_S = 30
RETRY_S = (0.25, 15.0)
WINDOW = 20
"""Messages that may await their acknowledgement at once."""
MAX_QUEUED = 1000
MAX_PAYLOAD_BYTES = 1 << 20
"""A larger message from the broker is passed over."""
STRIKES = 3
"""A message is given up when the broker has hung up this often in a row, each time within BLAME_S of getting it."""
BLAME_S = 5.0
MUTE_S = 3600.0


class Message(NamedTuple):
    topic: str
    payload: bytes
    retained: bool = False


class _Outgoing(NamedTuple):
    message: Message
    done: Callable[[bool], None] | None


class _BoundedClient(Client):
    """MQTT 3.1.1 cannot tell the broker a limit, and paho would gather any message, up to 256 MB, in memory."""

    def _sock_recv(self, bufsize: int) -> bytes:
        del self._in_packet["packet"][2 * MAX_PAYLOAD_BYTES :]  # what is left is enough to acknowledge it
        return super()._sock_recv(min(bufsize, 1 << 16))


class Connection:
    """Callbacks run on the connection's thread. An error in one is logged and does no other harm.

    Nothing is carried from one connection to the next: who needs a message delivered sends it again `on_connect`.
    """

    def __init__(self, settings: MqttConfig, client_id: str, will: Message | None = None) -> None:
        self.address = settings.address
        self.on_connect: list[Callable[[], None]] = []
        self.on_failure: list[Callable[[QuickthornError], None]] = []
        self.connected = False
        self.session = 0
        """How many connections the broker has accepted."""
        self.failure: QuickthornError | None = None
        """Why it is not connected: an InputError if the login or a certificate was refused."""
        self.endpoints: tuple[str, str, int] | None = None
        """Our address, and the broker's address and port, when it was last reached."""
        self._settings, self._client_id, self._will = settings, client_id, will
        self.renew_secrets()
        self._subscriptions: list[tuple[str, Callable[[Message], None]]] = []
        self._subscribed = 0
        self._unsubscribing: list[str] = []
        self._queue: deque[_Outgoing] = deque()
        self._in_flight: dict[int, tuple[_Outgoing, float]] = {}
        self._one_at_a_time = 0
        self._suspect: tuple[object, int] = (None, 0)
        self._muted_until: dict[str, float] = {}
        self._refusal: QuickthornError | None = None
        self._changed = threading.Condition()
        self._closing = threading.Event()
        self._bell = Bell()
        self._thread = threading.Thread(target=self._keep_connected, name="mqtt", daemon=True)

    def __enter__(self) -> "Connection":
        """For commands: connect, or raise an error that says why not."""
        self.start()
        try:
            self.wait_connected()
        except QuickthornError:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self) -> None:
        """Connect in the background, and again whenever the connection is lost."""
        self._thread.start()

    def wait_connected(self) -> None:
        """Raise the reason if an attempt has failed, or there is no answer in time."""
        with self._changed:
            self._changed.wait_for(lambda: self.connected or self.failure, self._settings.timeout)
            if not self.connected:
                raise self.failure or self._error("no answer")

    def renew_secrets(self) -> None:
        """Read the password and certificates again, for the next attempt."""
        context = tls.client_context(self._settings) if self.address.tls else None
        self._credentials, self._context = self._settings.credentials(), context

    def subscribe(self, topic_filter: str, callback: Callable[[Message], None]) -> None:
        """Holds across reconnections, and reaches the broker before whatever is published after it."""
        with self._changed:
            self._subscriptions.append((topic_filter, callback))
        self._bell.ring()

    def unsubscribe(self, topic_filter: str) -> None:
        """Ends every subscription to this very filter."""
        with self._changed:
            sent = sum(each == topic_filter for each, _ in self._subscriptions[: self._subscribed])
            self._subscriptions = [entry for entry in self._subscriptions if entry[0] != topic_filter]
            self._subscribed -= sent
            if sent:
                self._unsubscribing.append(topic_filter)
        self._bell.ring()

    def publish(
        self, topic: str, payload: bytes, *, retain: bool = False, done: Callable[[bool], None] | None = None
    ) -> bool:
        """Send at QoS 1 without blocking. False means that it was not taken: offline, or far behind.

        `done` gets True on the acknowledgement, and False if the broker keeps hanging up on this very message.
        """
        with self._changed:
            if not self.connected or len(self._queue) >= MAX_QUEUED:
                return False
            if done is None and self._muted_until.get(topic, 0.0) > time.monotonic():
                return False
            self._queue.append(_Outgoing(Message(topic, payload, retain and self._settings.retain), done))
        self._bell.ring()
        return True

    def flush(self, timeout_s: float) -> bool:
        """Wait for what was published to be acknowledged. False if time ran out or the connection broke."""
        with self._changed:
            self._changed.wait_for(lambda: not self.connected or not (self._queue or self._in_flight), timeout_s)
            return self.connected and not (self._queue or self._in_flight)

    def close(self) -> None:
        self._closing.set()
        self._bell.ring()
        if self._thread.is_alive():
            self._thread.join(1)  # it may be stuck in a name look-up, which cannot be interrupted

    def _keep_connected(self) -> None:
        delay_s = RETRY_S[0]
        while not self._closing.is_set():
            began = time.monotonic()
            failure = self._attempt()
            if self.connected and (time.monotonic() - began > BLAME_S or self._in_flight):
                delay_s = RETRY_S[0]
            self._wind_up(failure)
            self._closing.wait(delay_s * random.uniform(0.75, 1.25))  # a fleet should not return in step
            delay_s = min(2 * delay_s, RETRY_S[1])

    def _attempt(self) -> QuickthornError:
        """Hold one connection for as long as it lasts, and say why it ended."""
        client = self._new_client()
        try:
            client.connect(self.address.host, self.address.port, KEEPALIVE_S)
            if isinstance(sock := client.socket(), socket.socket):
                self._serve(client, sock)
        except OSError as error:
            self._note_socket_error(error)
            if error.errno not in (errno.ENOTCONN, errno.ECONNRESET, errno.EPIPE) and not isinstance(error, SSLError):
                return self._error(error.strerror or "no answer")
        except Exception as error:  # whatever a broker sends, the next attempt must come
            return self._error(f"the connection broke ({error!r})")
        finally:
            if sock := client.socket():
                sock.close()
        if self.connected:
            return self._error("the connection was lost")
        if self.address.tls:
            hint = "is this its TLS port, and does it want a client certificate, or another one?"
        else:
            hint = "does it want TLS (mqtts://)?"
        return self._refusal or self._error(f"it ended the connection before the login; {hint}")

    def _new_client(self) -> Client:
        with self._changed:
            self._refusal, self._subscribed, self._unsubscribing = None, 0, []
        client = _BoundedClient(CallbackAPIVersion.VERSION2, self._client_id, reconnect_on_failure=False)
        client.max_inflight_messages_set(WINDOW)
        client.username_pw_set(*self._credentials)
        if self._context:
            client.tls_set_context(self._context)
        if self._will:
            client.will_set(self._will.topic, self._will.payload, 1, self._will.retained and self._settings.retain)
        client.on_connect = lambda _client, _data, _flags, reason, _properties: self._on_connack(reason)
        client.on_publish = lambda _client, _data, mid, _reason, _properties: self._on_puback(mid)
        client.on_message = lambda _client, _data, message: self._on_message(message)
        client.on_log = self._on_log
        return client

    def _serve(self, client: Client, sock: socket.socket) -> None:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.endpoints = (sock.getsockname()[0], *sock.getpeername()[:2])
        poller = select.poll()
        poller.register(self._bell, select.POLLIN)
        while not self._closing.is_set():
            self._send_queued(client)
            if client.socket() is None:
                return
            if not (self.address.tls and sock.pending()):  # type: ignore[attr-defined]
                poller.register(sock, select.POLLIN | (select.POLLOUT if client.want_write() else 0))
                poller.poll(1000 * KEEPALIVE_S / 6)
                self._bell.clear()
            if any(
                step() != MQTTErrorCode.MQTT_ERR_SUCCESS
                for step in (client.loop_read, client.loop_write, client.loop_misc)
            ):
                return
        if not (self._queue or self._in_flight):  # else just hang up, so that the broker sends the will
            client.disconnect()

    def _send_queued(self, client: Client) -> None:
        with self._changed:
            if not self.connected:
                return
            while self._unsubscribing:
                client.unsubscribe(self._unsubscribing.pop())
            for topic_filter, _ in self._subscriptions[self._subscribed :]:
                client.subscribe(topic_filter, qos=1)
            self._subscribed = len(self._subscriptions)
            while self._queue and len(self._in_flight) < (1 if self._one_at_a_time else WINDOW):
                outgoing = self._queue.popleft()
                topic, payload, retain = outgoing.message
                self._in_flight[client.publish(topic, payload, 1, retain).mid] = (outgoing, time.monotonic())

    def _on_connack(self, reason: ReasonCode) -> None:
        if reason in ("Not authorized", "Bad user name or password"):
            who = f"the login of {self._credentials[0]!r}" if self._credentials[0] else "a login without a user name"
            advice = f"check mqtt.username, and the password in mqtt.password_file or {PASSWORD_VARIABLE}"
            self._refusal = self._error(f"it refused {who}: {advice}", InputError)
        elif reason.is_failure:
            self._refusal = self._error(f"it refused the connection ({reason})")
        else:
            with self._changed:
                self.session += 1
                self.connected, self.failure = True, None
                self._changed.notify_all()
            for callback in self.on_connect:
                guarded(callback)

    def _on_puback(self, mid: int) -> None:
        outgoing, _ = self._in_flight[mid]
        if outgoing.done:
            guarded(outgoing.done, True)
        with self._changed:
            del self._in_flight[mid]
            self._one_at_a_time = max(self._one_at_a_time - 1, 0)
            if self._suspect[0] == _identity(outgoing):
                self._suspect = (None, 0)
            self._changed.notify_all()

    def _on_message(self, received: MQTTMessage) -> None:
        if len(received.payload) > MAX_PAYLOAD_BYTES:
            guarded(_refuse_size, received.topic)
            return
        message = Message(received.topic, bytes(received.payload), bool(received.retain))
        for topic_filter, callback in tuple(self._subscriptions):
            if topic_matches_sub(topic_filter, message.topic):
                guarded(callback, message)

    def _on_log(self, *_: Any) -> None:
        """Under TLS 1.3 a client certificate is refused after the handshake. paho only logs that, as it handles it."""
        if isinstance(error := sys.exception(), OSError):
            self._note_socket_error(error)

    def _note_socket_error(self, error: OSError) -> None:
        if problem := tls.refusal(error):
            self._refusal = self._error(problem, InputError)

    def _wind_up(self, failure: QuickthornError) -> None:
        with self._changed:
            unacknowledged = list(self._in_flight.values())
            self.connected, self.failure = False, failure
            self._in_flight.clear()
            self._queue.clear()
            self._changed.notify_all()
        if self._closing.is_set():
            return
        if unacknowledged:
            self._one_at_a_time = 2 * WINDOW  # enough to single out the culprit, if there is one
        if len(unacknowledged) == 1 and time.monotonic() - unacknowledged[0][1] < BLAME_S:
            self._blame(unacknowledged[0][0])
        for callback in self.on_failure:
            guarded(callback, failure)

    def _blame(self, outgoing: _Outgoing) -> None:
        suspect, strikes = self._suspect
        self._suspect = (_identity(outgoing), strikes + 1 if suspect == _identity(outgoing) else 1)
        if self._suspect[1] < STRIKES:
            return
        self._suspect = (None, 0)
        if outgoing.done:
            guarded(outgoing.done, False)
        else:
            topic = outgoing.message.topic
            log.warning("The broker hangs up on messages to %s, so none is sent there for an hour", topic)
            self._muted_until[topic] = time.monotonic() + MUTE_S

    def _error(self, problem: str, kind: type[QuickthornError] = QuickthornError) -> QuickthornError:
        return kind(f"broker {self.address}: {problem}")


def _refuse_size(topic: str) -> None:
    raise InputError(f"ignored a message of over {MAX_PAYLOAD_BYTES >> 20} MB on {topic}")


def _identity(outgoing: _Outgoing) -> object:
    """A tracked message is sent again as it was. The others, such as telemetry, differ each time but for the topic."""
    return outgoing.message if outgoing.done else outgoing.message.topic
