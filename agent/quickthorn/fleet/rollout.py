"""Puts a signed bundle on the broker, and follows what each gateway makes of it."""

import hashlib
import io
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from quickthorn.config.schema import Config
from quickthorn.errors import InputError, QuickthornError
from quickthorn.fleet import protocol
from quickthorn.fleet.console import catch_up
from quickthorn.fleet.keys import SigningKey, read_envelope, verify
from quickthorn.fleet.protocol import EVERY_GATEWAY, OFFER_LEAF, PURPOSE, REPORT_LEAF, Offer
from quickthorn.fleet.roster import MAX_GATEWAYS, Gateway, Roster
from quickthorn.fleet.transfer import pieces_of
from quickthorn.model.bundle import Bundle
from quickthorn.outputs.connection import WINDOW, Connection, Message
from quickthorn.shipped import bundle_path

POLL_S = 0.2
SILENT = "check its updates.trusted_keys, and that the broker's ACL lets it read the update topics"


class Outcome(NamedTuple):
    gateway: str
    state: str
    detail: str

    @property
    def failed(self) -> bool:
        return self.state not in ("installed", "offline")


def read_bundle(location: str) -> tuple[bytes, list[str]]:
    """Its bytes, checked against its own hashes, and its models' labels. None of its code is run."""
    with bundle_path(location).open("rb") as file:
        content = file.read(protocol.MAX_BUNDLE_BYTES + 1)
    if len(content) > protocol.MAX_BUNDLE_BYTES:
        raise InputError(
            f"{location} is over {protocol.MAX_BUNDLE_BYTES >> 20} MiB: build it for fewer CPUs (--target)"
        )
    try:
        with Bundle(content) as bundle:
            bundle.verify()
            return content, [entry.label for entry in bundle.manifest.models]
    except InputError as error:
        raise InputError(f"{location}: {error}") from None


class Rollout:
    """With no `gateways` it is for the whole fleet, those that join later included."""

    def __init__(self, connection: Connection, config: Config, gateways: Sequence[str]) -> None:
        for name in gateways:
            try:
                Config(gateway=name)
            except InputError as error:
                raise InputError(f"{name!r} is not a gateway's name: {error}") from None
        if not config.mqtt.retain:
            raise InputError("deploy leaves the bundle on the broker as retained messages, and mqtt.retain is false")
        self._connection, self._config = connection, config
        self._named = list(dict.fromkeys(gateways))
        self._roster = Roster(time.monotonic)
        self._offer_ids: dict[str, str] = {}
        self._standing: dict[str, bytes] = {}
        """The offers that the broker holds, by gateway."""

    def publish(self, bundle: bytes, key: SigningKey) -> None:
        """Pieces go first, so that a gateway never sees an offer that it cannot fetch."""
        self._survey()
        mqtt, standing = self._config.mqtt, self._standing.copy()
        serial, sha256 = next_serial(standing.values(), key), hashlib.sha256(bundle).hexdigest()
        offers = [
            Offer(gateway=name, serial=serial, sha256=sha256, size_bytes=len(bundle))
            for name in self._named or [EVERY_GATEWAY]
        ]
        signed = {offer.gateway: key.sign(PURPOSE, offer) for offer in offers}
        self._offer_ids = {name: protocol.offer_id(payload) for name, payload in signed.items()}
        self._retain(zip(offers[0].piece_topics(mqtt), pieces_of(io.BytesIO(bundle)), strict=True))
        changes = signed if self._named else signed | dict.fromkeys(standing.keys() - signed.keys(), b"")
        self._retain((mqtt.topic(name, OFFER_LEAF), payload) for name, payload in changes.items())
        unused = self._pieces(standing.values()) - self._pieces((standing | changes).values())
        self._retain((topic, b"") for topic in unused)

    def outcomes(self, timeout_s: float) -> Iterator[Outcome]:
        """One for each gateway, as soon as it is known."""
        began_s, told = time.monotonic(), set[str]()
        while True:
            self._roster.changed.clear()
            waited_s, gateways = time.monotonic() - began_s, self._roster.gateways()
            names = self._named or [name for name, gateway in gateways.items() if gateway.status]
            for name in sorted(set(names) - told):
                if outcome := self._outcome(gateways.get(name, Gateway(name)), waited_s, timeout_s):
                    told.add(name)
                    yield outcome
            if told.issuperset(names):
                return
            self._roster.changed.wait(POLL_S)

    def _outcome(self, gateway: Gateway, waited_s: float, timeout_s: float) -> Outcome | None:
        name, report = gateway.name, gateway.update
        if report and report.offer != self._offer_ids[name if self._named else EVERY_GATEWAY]:
            report = None
        if report and report.state != "fetching":
            return Outcome(name, report.state, report.detail)
        if gateway.status == "offline":
            return Outcome(name, "offline", "it gets the bundle when it returns")
        if report:
            return Outcome(name, "unfinished", "it carries on: see `watch`") if waited_s > timeout_s else None
        if waited_s <= min(self._config.mqtt.timeout, timeout_s):
            return None
        if gateway.status:
            return Outcome(name, "no answer", SILENT)
        return Outcome(name, "unknown", "the broker knows no gateway of this name; one that connects gets the bundle")

    def _survey(self) -> None:
        """One topic at a time, since a broker queues only so many messages for us."""
        offers_filter = protocol.fleet_filter(self._config.mqtt, OFFER_LEAF)

        def note_offer(message: Message) -> None:
            if message.retained and len(self._standing) <= MAX_GATEWAYS and _unverified(message.payload):
                self._standing[protocol.gateway_in(message.topic, offers_filter)] = message.payload

        self._connection.subscribe(offers_filter, note_offer)
        catch_up(self._connection, self._config)
        self._connection.unsubscribe(offers_filter)
        for leaf in ("status", REPORT_LEAF):
            self._roster.listen(self._connection, self._config.mqtt, leaf)
            catch_up(self._connection, self._config)

    def _pieces(self, payloads: Iterable[bytes]) -> set[str]:
        offers = {offer.sha256: offer for offer in map(_unverified, payloads) if offer}
        return {topic for offer in offers.values() for topic in offer.piece_topics(self._config.mqtt)}

    def _retain(self, messages: Iterator[tuple[str, bytes]]) -> None:
        while batch := list(islice(messages, WINDOW)):
            acknowledged: list[bool] = []
            for topic, payload in batch:
                self._connection.publish(topic, payload, retain=True, done=acknowledged.append)
            progress = -1
            while progress < (progress := len(acknowledged)) < len(batch):  # a slow link has time for each piece
                self._connection.flush(self._config.mqtt.timeout)
            if acknowledged != [True] * len(batch):
                problem = f"it did not take the update: it must retain messages of {protocol.PIECE_BYTES >> 10} KB"
                raise QuickthornError(f"broker {self._connection.address}: {problem}. Deploy again")


def next_serial(standing: Iterable[bytes], key: SigningKey) -> int:
    """The time in milliseconds, or past this key's last offer if that came from a clock that was ahead."""
    serial = time.time_ns() // 1_000_000
    for payload in standing:
        with suppress(InputError):
            serial = max(serial, protocol.read_offer(verify(PURPOSE, payload, [key.public])[1]).serial + 1)
    return serial


def _unverified(payload: bytes) -> Offer | None:
    """Good enough to tidy up by: whoever could forge it could also delete what it names."""
    try:
        return protocol.read_offer(bytes(read_envelope(payload).body))
    except InputError:
        return None
