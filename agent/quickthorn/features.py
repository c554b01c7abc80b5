"""Which features the agent can compute. A feature's revision rises whenever its meaning changes."""

from typing import TYPE_CHECKING

from quickthorn.meter.cic_names import CIC_FEATURES, FEATURES_2017
from quickthorn.meter.host_features import HOST_FEATURES
from quickthorn.meter.packet_features import PACKET_FEATURES
from quickthorn.weblog.names import REQUEST_FEATURES

if TYPE_CHECKING:
    from quickthorn.batch import Input
    from quickthorn.model import ModelSpec

FEATURES: dict["Input", dict[str, int]] = {
    "host": dict.fromkeys(HOST_FEATURES, 1),
    "flow": dict.fromkeys(CIC_FEATURES, 1),
    "packet": dict.fromkeys(PACKET_FEATURES, 1),
    "request": dict.fromkeys(REQUEST_FEATURES, 1),
}


def meter_names(spec: "ModelSpec") -> tuple[str, ...]:
    """What to ask the meter for: each feature's name, with `@revision` where the model has another than today's."""
    known = FEATURES[spec.input]
    revisions = {name: revision for name, revision in spec.revisions.items() if revision != known.get(name, revision)}
    return tuple(f"{name}@{revisions[name]}" if name in revisions else name for name in spec.features)


def missing_features(spec: "ModelSpec") -> list[str]:
    """The model's features that the agent lacks, or can no longer compute as they were when the model was trained."""
    known = FEATURES[spec.input]
    asked = zip(spec.features, meter_names(spec), strict=True)
    return [name for name, as_asked in asked if as_asked not in known and as_asked not in FEATURES_2017]
