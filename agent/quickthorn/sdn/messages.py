"""What the controller and the edge agent tell each other over MQTT."""

from collections.abc import Collection
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from quickthorn.alert import Alert
from quickthorn.errors import InputError
from quickthorn.fleet.keys import PublicKey, verify
from quickthorn.sdn.suspect import Suspect

DIVERSIONS, VERDICTS = "diversions", "verdicts"
PURPOSE = "verdict"
VERDICT_LIFE_S = 30
REPEAT_S = 2
"""How often a diversion with no verdict is announced again: MQTT may have lost either, or the agent restarted."""
MAX_ALERTS = 8
MAX_DIVERSION_BYTES = 1024


class Diversion(Struct, frozen=True, kw_only=True):
    """Asks the edge agent to examine a suspect for this long or this many packets. Nobody can guess the `id`."""

    schema: Literal[1] = 1
    id: str
    suspect: Suspect
    duration_s: Annotated[float, Meta(gt=0, le=3600)]
    packets: int


class Verdict(Struct, frozen=True, kw_only=True):
    """It repeats the whole diversion, so one that was given for an altered request counts for nothing."""

    schema: Literal[1] = 1
    diversion: Diversion
    alerts: tuple[Alert, ...]
    """The incidents that were found. With none, the traffic is benign."""
    packets: int
    """How many were examined, as far as they were counted: up to about `diversion.packets`."""
    expires_s: float


def read_diversion(payload: bytes) -> Diversion:
    try:
        if len(payload) <= MAX_DIVERSION_BYTES:
            return msgspec.json.decode(payload, type=Diversion)
    except (ValueError, RecursionError):
        pass
    raise InputError("passing over a message that is not a diversion of this release")


def read_verdict(payload: bytes, trusted: Collection[PublicKey], now_s: float) -> Verdict:
    """Whether its diversion is still open is for the caller to check."""
    try:
        verdict = msgspec.json.decode(verify(PURPOSE, payload, trusted)[1], type=Verdict)
    except ValueError as error:
        raise InputError(f"refused a verdict: {error}") from None
    if not now_s < verdict.expires_s:
        raise InputError("refused a verdict: it has expired. If that repeats, set the clocks of both machines")
    return verdict
