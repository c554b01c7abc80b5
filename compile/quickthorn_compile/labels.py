"""Labels files: which captures or logs hold which attacks. docs/evaluating.md describes the form."""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from ipaddress import ip_address
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from quickthorn.alert import KINDS
from quickthorn.config.reader import read_settings
from quickthorn.config.values import Section, parse_network
from quickthorn.errors import InputError
from quickthorn.meter.records import ARP, ICMP, ICMP6, TCP, UDP, Packets, address_halves
from quickthorn.site import Network
from quickthorn.synthetic.flows import ESP, GRE

Protocol = Literal["tcp", "udp", "icmp", "gre", "esp", "arp"]
PROTOCOLS = {"tcp": (TCP,), "udp": (UDP,), "icmp": (ICMP, ICMP6), "gre": (GRE,), "esp": (ESP,), "arp": (ARP,)}
SUFFIXES = (".yaml", ".yml")
FORMAT_VERSION = 1
MAX_BYTES = 2 * 2**20
ROUNDING_S = 0.001
"""Labels give times to the millisecond, so a packet this close to an attack's span is inside it."""

_LATEST_S = 2**33  # the year 2242: anything later is a count of milliseconds


@dataclass(frozen=True)
class Attack:
    """No sources, or no targets, means any."""

    kind: str
    start_s: float = -math.inf
    end_s: float = math.inf
    sources: tuple[Network, ...] = ()
    targets: tuple[Network, ...] = ()
    protocol: str | None = None


@dataclass(frozen=True)
class LabelledFile:
    """A file with no attacks is benign. In one with attacks, the other traffic is unlabelled."""

    name: str
    network: str
    path: Path
    attacks: tuple[Attack, ...] = ()


class LabelledTraffic(NamedTuple):
    """The same in memory: a capture that was read, or synthetic traffic."""

    name: str
    network: str
    packets: Packets
    attacks: tuple[Attack, ...] = ()


def is_labels_file(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def names_one_of(address: str | None, networks: Sequence[Network]) -> bool:
    return address is not None and any(ip_address(address) in network for network in networks)


def within(packets: Packets, end: str, networks: Sequence[Network]) -> NDArray[np.bool_]:
    """Which packets have their `src` or `dst` address in one of the networks."""
    hi, lo = np.ascontiguousarray(packets[f"{end}_hi"]), np.ascontiguousarray(packets[f"{end}_lo"])
    inside = np.zeros(len(packets), bool)
    for network in networks:
        first, last = (np.array(address_halves(str(network[edge])), "u8") for edge in (0, -1))
        inside |= (first[0] <= hi) & (hi <= last[0]) & (first[1] <= lo) & (lo <= last[1])
    return inside


def attack_packets(packets: Packets, attack: Attack, *, replies: bool = False) -> NDArray[np.bool_]:
    """Which packets go from the attack's sources to its targets in its time; with `replies`, also those going back."""
    times_s = packets["time_ns"] / 1e9
    during = (attack.start_s - ROUNDING_S <= times_s) & (times_s <= attack.end_s + ROUNDING_S)
    if attack.protocol:
        during &= np.isin(packets["proto"], PROTOCOLS[attack.protocol])
    belongs = np.zeros(len(packets), bool)
    for ends in [("src", "dst"), ("dst", "src")][: 1 + replies]:
        sides = zip(ends, (attack.sources, attack.targets), strict=True)
        belongs |= np.all([during, *(within(packets, end, networks) for end, networks in sides if networks)], axis=0)
    return belongs


class _AttackEntry(Section, frozen=True):
    kind: str
    start: str = ""
    end: str = ""
    sources: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    protocol: Protocol | None = None

    def __post_init__(self) -> None:
        self.parsed()  # now, so that an error gets its line

    def parsed(self) -> Attack:
        start_s, end_s = _seconds(self.start) if self.start else -math.inf, _seconds(self.end) if self.end else math.inf
        if end_s < start_s:
            raise InputError("the attack ends before it starts")
        return Attack(_kind(self.kind), start_s, end_s, _networks(self.sources), _networks(self.targets), self.protocol)


class _FileEntry(Section, frozen=True):
    file: str
    network: str = ""
    attacks: tuple[_AttackEntry, ...] = ()


class _Labels(Section, frozen=True):
    version: int = FORMAT_VERSION
    captures: tuple[_FileEntry, ...] = ()
    logs: tuple[_FileEntry, ...] = ()


def read_labels(path: str | Path) -> list[LabelledFile]:
    """Read a labels file. Its paths count from its own folder, and each must exist."""
    path = Path(path)
    labels = read_settings(path, _Labels, FORMAT_VERSION, what="labels file", max_bytes=MAX_BYTES)
    found: dict[Path, LabelledFile] = {}
    spellings: dict[str, str] = {}  # "Lab" and "lab" must not end up on both sides of a training fold
    for entry in labels.captures + labels.logs:
        location = path.parent / os.path.expanduser(entry.file.replace("\\", "/"))  # noqa: PTH111 (Path's may raise)
        if not location.is_file():
            raise InputError(f"{path} lists {entry.file}, but there is no file {location}")
        if location.resolve() in found:
            raise InputError(f"{path} lists {entry.file} twice: put all its attacks in one entry")
        attacks = tuple(attack.parsed() for attack in entry.attacks)
        network = spellings.setdefault(entry.network.casefold(), entry.network or path.stem)
        found[location.resolve()] = LabelledFile(entry.file, network, location, attacks)
    if not found:
        raise InputError(f"{path} lists no file under 'captures:' or 'logs:'")
    return list(found.values())


def labelled_files(paths: Sequence[Path]) -> list[LabelledFile]:
    """What the labels files among the paths list. Any other path stands for itself, as a benign file."""
    listed = [read_labels(p) if is_labels_file(p) else [LabelledFile(str(p), "unlabelled", p)] for p in paths]
    found: dict[Path, LabelledFile] = {}
    for file in chain.from_iterable(listed):
        if found.setdefault(file.path.resolve(), file) is not file:
            raise InputError(f"{file.path} is given twice, by name or in a labels file: give it once")
    return list(found.values())


def _kind(text: str) -> str:
    """One of ours however it is spelled, or else a class of the user's own."""
    plain = re.sub(r"[\s_-]+", "", text.lower())
    if plain in ("", "benign"):
        raise InputError(f"'{text}' is no kind of attack; a benign file has no 'attacks'")
    return next((kind for kind in KINDS if kind.replace("_", "") == plain), text)


def _seconds(text: str) -> float:
    if re.fullmatch(r"\d+(\.\d*)?", text):
        if float(text) > _LATEST_S:
            raise InputError(f"{text} is too late for a time: give seconds since 1970, not milliseconds")
        return float(text)
    try:
        moment = datetime.fromisoformat(re.sub(r"\s*(UTC|Z)$", "Z", text.upper()))
    except ValueError:
        raise InputError(f"'{text}' is no time: write seconds since 1970, or 2026-05-04 10:15:02+02:00") from None
    if moment.tzinfo is None:
        raise InputError(f"'{text}' has no time zone: end it with Z for UTC, or with an offset such as +02:00")
    return moment.timestamp()


def _networks(listed: tuple[str, ...]) -> tuple[Network, ...]:
    """Several may share a line, with commas between them."""
    return tuple(parse_network(part) for text in listed for part in re.split(r"[\s,;]+", text.strip(",;")))
