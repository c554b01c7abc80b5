"""Runs traffic through the meter, and decides which of its windows teach what.

A label says that an attack happened between some hosts, not which windows show it. Most windows that it touches
hold only a sliver of it, and calling those attacks would teach the model to fire on next to nothing. So in each
second only the narrowest windows that hold much of the attack count as attack; its other windows are left out.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from quickthorn.batch import Batch
from quickthorn.meter.host_batch import HostBatch
from quickthorn.meter.layouts import WINDOW
from quickthorn.meter.pipeline import Pipeline
from quickthorn.meter.records import PACKET, Packets
from quickthorn.meter.stations import Stations
from quickthorn.model import BENIGN
from quickthorn.site import Network, Site
from quickthorn_compile.labels import Attack, LabelledTraffic, within

Windows = NDArray[Any]
Mask = NDArray[np.bool_]

AFTERMATH_S = 900
"""How long the windows of an attack's hosts may still remember it."""
ATTACK_ROWS, BENIGN_ROWS = 60, 240
"""The most rows that are kept of one attack, and of one file's normal traffic."""


class Examples(NamedTuple):
    """The rows of one attack, or of one file's normal traffic."""

    kind: str
    name: str
    network: str
    rows: NDArray[np.float32]


def _sweep(levels: Any) -> Any:
    counts = levels["long_term"]
    return np.minimum(np.maximum(counts["peers"] * 2 / 3, counts["ports"]), 1.5 * counts["unproven"])


def _load(levels: Any) -> Any:
    counts = levels["short_term"]
    messages = np.maximum(counts["requests"], counts["pushes"]) / 3  # one TLS handshake has about three
    load = np.maximum.reduce(
        [counts["loose_packets"], counts["echoes"], np.maximum(counts["flows"], messages) - levels["held"]]
    )
    return load * (levels["one_target"] + 1) / 2


def _reflected(levels: Any) -> Any:
    never_normal = levels["reflector_port"] > 1
    answered = (levels["reflector_port"] > 0) * levels["short_term"]["datagrams"] * levels["one_target"]
    return np.maximum(np.maximum(_load(levels), answered), never_normal * levels["medium_term"]["loose_bytes"] / 250)


def _sessions(levels: Any) -> Any:
    return np.maximum(levels["long_term"]["sessions"], levels["long_term"]["ended"]) * levels["one_service"]


EXTENTS: dict[str, tuple[Callable[[Any], Any], float]] = {
    "scan": (_sweep, 20),
    "flood": (_load, 60),
    "amplification": (_reflected, 60),
    "slow_dos": (lambda levels: levels["held"] * levels["one_service"], 42),
    "brute_force": (_sessions, 9),
}
"""By kind: how much of the attack a window holds, and the least that anyone could tell from normal traffic."""
_ANY_EXTENT = (lambda levels: _load(levels) + levels["long_term"]["flows"], 0)


def meter_windows(packets: Packets) -> Windows:
    """Every window that the agent would score."""
    parts = [np.empty(0, WINDOW)]

    def keep(batch: Batch) -> None:
        assert isinstance(batch, HostBatch)
        parts.append(batch.windows.copy())

    pipeline = Pipeline(keep)
    pipeline.configure({"host": ()}, Site())
    pipeline.feed(packets)
    pipeline.finish()
    return np.concatenate(parts, dtype=WINDOW)


def examples_of(
    traffic: LabelledTraffic, features: tuple[str, ...], rng: np.random.Generator, *, rest_is_benign: bool
) -> list[Examples]:
    """`rest_is_benign` says that traffic beside the attacks is known to be normal, as it is in synthetic traffic."""
    windows = meter_windows(traffic.packets)
    chosen = []
    untouched = np.ones(len(windows), bool)
    for attack in traffic.attacks:
        during = (windows["time_s"] >= attack.start_s) & (windows["time_s"] <= attack.end_s + 1)
        chosen.append((attack.kind, _early_sample(_showing(windows, during & _between(windows, attack), attack), rng)))
        after = (windows["time_s"] >= attack.start_s) & (windows["time_s"] <= attack.end_s + AFTERMATH_S)
        untouched &= ~(after & _may_hold(windows, attack))
    if rest_is_benign or not traffic.attacks:
        chosen.append((BENIGN, _hard_sample(windows, np.flatnonzero(untouched), rng)))
    return [
        Examples(kind, traffic.name, traffic.network, HostBatch(windows.take(rows), Stations(0)).rows(features))
        for kind, rows in chosen
        if len(rows)
    ]


def _names(windows: Windows, end: str, networks: Sequence[Network]) -> Mask:
    """Whether the host that leads the window's vote at this end is one of those listed. None listed means any."""
    hosts = np.zeros(len(windows), PACKET)
    hosts["src_hi"], hosts["src_lo"] = windows[end]["hi"], windows[end]["lo"]
    return within(hosts, "src", networks) if networks else np.ones(len(windows), bool)


def _between(windows: Windows, attack: Attack) -> Mask:
    return _names(windows, "src", attack.sources) & _names(windows, "dst", attack.targets)


def _may_hold(windows: Windows, attack: Attack) -> Mask:
    """Whether any packet of the attack, or any answer to it, may have gone into the window."""
    any_src, any_dst = windows["levels"]["one_source"] == 0, windows["levels"]["one_target"] == 0
    forth = (any_src | _names(windows, "src", attack.sources)) & (any_dst | _names(windows, "dst", attack.targets))
    back = (any_src | _names(windows, "src", attack.targets)) & (any_dst | _names(windows, "dst", attack.sources))
    return np.asarray(forth | back)


def _showing(windows: Windows, candidates: Mask, attack: Attack) -> NDArray[np.intp]:
    measure, least = EXTENTS.get(attack.kind, _ANY_EXTENT)
    rows = np.flatnonzero(candidates)
    extents = measure(windows["levels"].take(rows))
    _, second = np.unique(windows["time_s"][rows], return_inverse=True)

    def highest_in_second(values: NDArray[Any]) -> NDArray[Any]:
        highest = np.zeros(len(rows))
        np.maximum.at(highest, second, values)
        return highest[second]

    holds_much = (extents >= least) & (extents >= highest_in_second(extents) / 4)
    narrowness = np.bitwise_count(windows["scope"][rows]) * holds_much
    return np.asarray(rows[holds_much & (narrowness == highest_in_second(narrowness))])


def _early_sample(rows: NDArray[np.intp], rng: np.random.Generator) -> NDArray[np.intp]:
    """The first seconds matter most, since that is when the alert is due."""
    if len(rows) <= ATTACK_ROWS:
        return rows
    odds = 1 / (np.arange(len(rows)) + ATTACK_ROWS / 2)
    return rng.choice(rows, ATTACK_ROWS, replace=False, p=odds / odds.sum())


def _hard_sample(windows: Windows, rows: NDArray[np.intp], rng: np.random.Generator) -> NDArray[np.intp]:
    """One peak makes a false incident, so keep the windows that look most like each kind, and a sample of the rest."""
    if len(rows) <= BENIGN_ROWS:
        return rows
    levels = windows["levels"].take(rows)
    peaks = [np.argsort(-measure(levels), kind="stable")[: BENIGN_ROWS // 20] for measure, _ in EXTENTS.values()]
    return np.asarray(rows[np.unique(np.concatenate([*peaks, rng.choice(len(rows), BENIGN_ROWS * 3 // 4)]))])
