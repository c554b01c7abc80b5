"""Which features the agent can compute. A feature's revision rises whenever its meaning changes."""

from typing import TYPE_CHECKING

from quickthorn.meter.host_features import HOST_FEATURES
from quickthorn.meter.packet_features import PACKET_FEATURES
from quickthorn.weblog.names import REQUEST_FEATURES

if TYPE_CHECKING:
    from quickthorn.batch import Input
    from quickthorn.model import ModelSpec

FEATURES: dict["Input", dict[str, int]] = {
    "host": dict.fromkeys(HOST_FEATURES, 1),
    "flow": {},
    "packet": dict.fromkeys(PACKET_FEATURES, 1),
    "request": dict.fromkeys(REQUEST_FEATURES, 1),
}


def missing_features(spec: "ModelSpec") -> list[str]:
    """The model's features that the agent lacks, or defines otherwise than when the model was trained."""
    known = FEATURES[spec.input] if spec.input else {}
    return [name for name in spec.features if name not in known or spec.revisions.get(name, known[name]) != known[name]]
