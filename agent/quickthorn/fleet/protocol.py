"""What `deploy` and the gateways say to each other. Every message is retained, so a gateway may come late.

GATEWAY/update          a signed Offer; GATEWAY is @all for the whole fleet
@all/pieces/HASH/N      the bundle, in pieces
GATEWAY/deployment      that gateway's Report
"""

import hashlib
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from quickthorn.config.mqtt import MqttConfig
from quickthorn.errors import InputError

VERSION = 1
PURPOSE = "model update"
EVERY_GATEWAY = "@all"
"""No gateway can have this name."""
OFFER_LEAF, REPORT_LEAF = "update", "deployment"
PIECE_BYTES = 48 * 1024
"""Hosted brokers take messages of 64 or 128 KB."""
MAX_BUNDLE_BYTES = 64 << 20
MAX_REASON = 400

State = Literal["fetching", "installed", "refused"]


class Offer(Struct, frozen=True, kw_only=True):
    version: int = VERSION
    gateway: str
    serial: Annotated[int, Meta(gt=0, lt=1 << 62)]
    """Higher than that of every earlier offer. Gateways compare it with no clock."""
    sha256: Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
    size_bytes: Annotated[int, Meta(gt=0, le=MAX_BUNDLE_BYTES)]

    def piece_topics(self, mqtt: MqttConfig) -> list[str]:
        count = -(-self.size_bytes // PIECE_BYTES)
        return [mqtt.topic(EVERY_GATEWAY, f"pieces/{self.sha256[:16]}/{number}") for number in range(count)]


class Report(Struct, frozen=True, kw_only=True):
    schema: int = 1
    offer: Annotated[str, Meta(max_length=64)]
    """The `offer_id` of the message that this answers."""
    state: State
    detail: Annotated[str, Meta(max_length=MAX_REASON)] = ""
    """The models that now run, or the reason for a refusal."""

    def saying(self, detail: object) -> "Report":
        return msgspec.structs.replace(self, detail=str(detail)[:MAX_REASON])


class _Versioned(Struct):
    version: int


def offer_id(payload: bytes) -> str:
    """Names even a message that cannot be trusted or read."""
    return hashlib.sha256(payload).hexdigest()[:16]


def read_offer(body: bytes) -> Offer:
    try:
        if (version := msgspec.json.decode(body, type=_Versioned).version) <= VERSION:
            return msgspec.json.decode(body, type=Offer)
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not an update ({error})") from None
    raise InputError(f"it is an update of version {version}, and this release reads {VERSION}: upgrade Quickthorn")


def gateway_in(topic: str, topic_filter: str) -> str:
    """The name that stands where the filter has its +."""
    return topic.split("/")[topic_filter.split("/").index("+")]


def fleet_filter(mqtt: MqttConfig, leaf: str) -> str:
    """Matches that topic of every gateway."""
    topic_filter = mqtt.topic("+", leaf)
    if not 0 < topic_filter.count("+") == topic_filter.split("/").count("+"):
        raise InputError(f"to tell gateways apart, {{gateway}} must be a whole level of the {leaf} topic")
    return topic_filter
