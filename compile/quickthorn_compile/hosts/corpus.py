"""The training set: the user's captures, those captures under harder conditions, and synthetic traffic."""

import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from quickthorn.sources.capture import read_packets
from quickthorn_compile.hosts.rows import Examples, examples_of
from quickthorn_compile.labels import LabelledFile, LabelledTraffic, attack_packets
from quickthorn_compile.scenarios import ATTACKS, BENIGN, scenario, scenarios
from quickthorn_compile.scenarios.transforms import from_midway, one_direction, overlay, with_loss

SYNTHETIC_SETS = (4, 6)
"""How many sets of the attack scenarios, and of the benign ones."""


class Lesson(NamedTuple):
    """`as_captured` is false for traffic that was made or altered. Its network is that of any real traffic in it."""

    examples: Examples
    as_captured: bool


class Teacher(Protocol):
    def __call__(
        self, traffic: LabelledTraffic, features: tuple[str, ...], rng: np.random.Generator, *, rest_is_benign: bool
    ) -> list[Examples]: ...


def lessons(
    files: Sequence[LabelledFile],
    features: tuple[str, ...],
    seed: int,
    teacher: Teacher = examples_of,
    synthetic_sets: tuple[int, int] = SYNTHETIC_SETS,
) -> Iterator[Lesson]:
    """`teacher` turns traffic into rows."""
    for file in files:
        rng = np.random.default_rng([seed, zlib.crc32(file.name.encode())])
        captured = LabelledTraffic(file.name, file.network, read_packets(file.path), file.attacks)
        yield from (Lesson(each, True) for each in teacher(captured, features, rng, rest_is_benign=False))
        for variant in _variants(captured, rng) if len(captured.packets) else ():
            yield from (
                Lesson(each, False) for each in teacher(variant, features, rng, rest_is_benign=not file.attacks)
            )
    rng = np.random.default_rng(seed)
    for families, sets in zip((ATTACKS, BENIGN), synthetic_sets, strict=True):
        for number in range(sets):
            for traffic in scenarios(families, seed * sets + number):
                yield from (Lesson(each, False) for each in teacher(traffic, features, rng, rest_is_benign=True))


def _variants(traffic: LabelledTraffic, rng: np.random.Generator) -> Iterator[LabelledTraffic]:
    yield from _impaired(traffic, rng)
    if not traffic.attacks:
        yield from _overlaid(traffic, rng)


def _impaired(traffic: LabelledTraffic, rng: np.random.Generator) -> Iterator[LabelledTraffic]:
    """Missing packets change no label."""
    packets = traffic.packets
    yield traffic._replace(packets=with_loss(packets, rng))
    if traffic.attacks:
        sent = np.any([attack_packets(packets, attack) for attack in traffic.attacks], axis=0)
        yield traffic._replace(packets=packets.compress(sent))
    else:
        yield traffic._replace(packets=one_direction(packets, outbound=True))
        yield traffic._replace(packets=one_direction(packets, outbound=False))
        yield traffic._replace(packets=from_midway(packets))


def _overlaid(benign: LabelledTraffic, rng: np.random.Generator) -> Iterator[LabelledTraffic]:
    """Synthetic attacks from and at the capture's busiest device."""
    for role in ("attacker", "victim"):
        attack = scenario(str(rng.choice(list(ATTACKS))), int(rng.integers(1 << 20, 1 << 30)))
        yield overlay(attack, benign.packets, rng, role=role)._replace(network=benign.network)
