"""The training set: the user's captures, those captures under harder conditions, and synthetic traffic."""

import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from quickthorn.sources.capture import read_packets
from quickthorn_compile.hosts.rows import Examples, examples_of
from quickthorn_compile.labels import LabelledFile, LabelledTraffic, attack_packets
from quickthorn_compile.scenarios import ATTACKS, BENIGN, scenario, scenarios
from quickthorn_compile.scenarios.transforms import from_midway, one_direction, overlay, with_loss

SYNTHETIC_SETS = 3


class Lesson(NamedTuple):
    """`as_captured` is false for traffic that was made or altered. Its network is that of any real traffic in it."""

    examples: Examples
    as_captured: bool


def lessons(files: Sequence[LabelledFile], features: tuple[str, ...], seed: int) -> Iterator[Lesson]:
    for file in files:
        yield from _from_capture(file, features, np.random.default_rng([seed, zlib.crc32(file.name.encode())]))
    rng = np.random.default_rng(seed)
    for number in range(SYNTHETIC_SETS):
        for traffic in scenarios(ATTACKS | BENIGN, seed * SYNTHETIC_SETS + number):
            yield from (Lesson(each, False) for each in examples_of(traffic, features, rng, rest_is_benign=True))


def _from_capture(file: LabelledFile, features: tuple[str, ...], rng: np.random.Generator) -> Iterator[Lesson]:
    traffic = LabelledTraffic(file.name, file.network, read_packets(file.path), file.attacks)
    yield from (Lesson(each, True) for each in examples_of(traffic, features, rng, rest_is_benign=False))
    if not len(traffic.packets):
        return
    for variant in _impaired(traffic, rng):
        yield from (Lesson(each, False) for each in examples_of(variant, features, rng, rest_is_benign=False))
    for variant in [] if file.attacks else _overlaid(traffic, rng):
        yield from (Lesson(each, False) for each in examples_of(variant, features, rng, rest_is_benign=True))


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
