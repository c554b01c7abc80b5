"""Labels files: which captures or logs hold which attacks. docs/evaluating.md describes the form."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from difflib import get_close_matches
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import yaml
from numpy.typing import NDArray

from quickthorn.errors import InputError
from quickthorn.meter.records import Packets
from quickthorn.site import Network
from quickthorn.synthetic.flows import ARP, ESP, GRE, ICMP, ICMPV6, TCP, UDP
from quickthorn.synthetic.hosts import halves

KINDS = ("flood", "amplification", "slow_dos", "scan", "brute_force")
PROTOCOLS = {"tcp": (TCP,), "udp": (UDP,), "icmp": (ICMP, ICMPV6), "gre": (GRE,), "esp": (ESP,), "arp": (ARP,)}
SUFFIXES = (".yaml", ".yml")
MAX_FILE_BYTES = 4 * 2**20
MAX_VALUES = 500_000
ROUNDING_S = 0.001
"""Labels give times to the millisecond, so a packet this close to an attack's span is inside it."""

_LATEST_S = 2**33  # the year 2242: anything later is a count of milliseconds
T = TypeVar("T")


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
        first, last = (np.array(halves(str(network[edge])), "u8") for edge in (0, -1))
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


def read_labels(path: str | Path) -> list[LabelledFile]:
    """Read a labels file. Its paths count from its own folder, and each must exist."""
    path = Path(path)
    with path.open("rb") as file:
        text = file.read(MAX_FILE_BYTES + 1)
    if len(text) > MAX_FILE_BYTES:
        raise InputError(f"{path}: a labels file may hold {MAX_FILE_BYTES >> 20} MB at most; split it")
    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line}: not valid YAML: {error.problem}") from None
    except (yaml.YAMLError, RecursionError):
        raise InputError(f"{path}: not a labels file: it must be plain YAML, in UTF-8 or UTF-16") from None
    if root is None:
        raise InputError(f"{path} is empty: list the files under 'captures:'")
    return _Reader(path).files(root)


class _Reader:
    """Works on YAML's nodes, which keep their line and their spelling: `fe80::1:2` or `no` stay as typed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._values_left = MAX_VALUES

    def files(self, root: yaml.Node) -> list[LabelledFile]:
        found: dict[Path, LabelledFile] = {}
        for listed in self._fields(root, ("captures", "logs")).values():
            for node in self._items(listed):
                file = self._file(node)
                if found.setdefault(file.path.resolve(), file) is not file:
                    raise self._error(node, f"{file.name} is listed twice; put all its attacks in one entry")
        if not found:
            raise self._error(root, "no file is listed under 'captures:'")
        return list(found.values())

    def _file(self, node: yaml.Node) -> LabelledFile:
        fields = self._fields(node, ("file", "network", "attacks"), required="file")
        name = self._value(fields["file"], str)
        path = self._value(fields["file"], self._existing_file)
        network = self._value(fields["network"], str) if "network" in fields else self._path.stem
        return LabelledFile(name, network, path, tuple(map(self._attack, self._items(fields.get("attacks")))))

    def _existing_file(self, name: str) -> Path:
        path = self._path.parent / Path(name.replace("\\", "/")).expanduser()
        if not path.is_file():
            raise ValueError(f"there is no file {path}")
        return path

    def _attack(self, node: yaml.Node) -> Attack:
        fields = self._fields(node, ("kind", "start", "end", "sources", "targets", "protocol"), required="kind")
        attack = Attack(
            self._value(fields["kind"], _kind),
            self._value(fields["start"], _seconds) if "start" in fields else -math.inf,
            self._value(fields["end"], _seconds) if "end" in fields else math.inf,
            self._networks(fields.get("sources")),
            self._networks(fields.get("targets")),
            self._value(fields["protocol"], _protocol) if "protocol" in fields else None,
        )
        if attack.end_s < attack.start_s:
            raise self._error(fields["end"], "the attack ends before it starts")
        return attack

    def _networks(self, node: yaml.Node | None) -> tuple[Network, ...]:
        return tuple(network for item in self._items(node) for network in self._value(item, _networks))

    def _fields(self, node: yaml.Node, known: tuple[str, ...], required: str | None = None) -> dict[str, yaml.Node]:
        """The keys that have a value, in lower case."""
        if not isinstance(node, yaml.MappingNode):
            raise self._error(node, f"expected an entry with '{known[0]}:'")
        fields: dict[str, yaml.Node] = {}
        for key_node, value in node.value:
            key = self._value(key_node, str.lower)
            if key not in known:
                nearest = get_close_matches(key, known, 1)
                advice = f"did you mean '{nearest[0]}'?" if nearest else f"the keys here are {', '.join(known)}"
                raise self._error(key_node, f"unknown key '{key[:80]}'; {advice}")
            if key in fields:
                raise self._error(key_node, f"'{key}' is given twice; each entry of a list starts with '- '")
            fields[key] = value
        fields = {key: value for key, value in fields.items() if not value.tag.endswith(":null")}
        if required and required not in fields:
            raise self._error(node, f"'{required}' is missing")
        return fields

    def _items(self, node: yaml.Node | None) -> list[yaml.Node]:
        """A lone value counts as a list of one."""
        if node is None:
            return []
        return list(node.value) if isinstance(node, yaml.SequenceNode) else [node]

    def _value(self, node: yaml.Node, parse: Callable[[str], T]) -> T:
        if not isinstance(node, yaml.ScalarNode):
            raise self._error(node, "expected a single value")
        self._values_left -= 1 + len(node.value) // 16
        if self._values_left < 0:
            raise self._error(node, f"more than {MAX_VALUES:,} values, counting each use of an alias")
        try:
            return parse(node.value.strip())
        except (ValueError, OSError, RuntimeError) as error:
            raise self._error(node, str(error)[:400]) from None

    def _error(self, node: yaml.Node, message: str) -> InputError:
        return InputError(f"{self._path}, line {node.start_mark.line + 1}: {message}")


def _kind(text: str) -> str:
    """One of ours however it is spelled, or else a class of the user's own."""
    plain = re.sub(r"[\s_-]+", "", text.lower())
    if plain in ("", "benign"):
        raise ValueError(f"'{text}' is no kind of attack; a benign file has no 'attacks'")
    return next((kind for kind in (*KINDS, "anomaly") if kind.replace("_", "") == plain), text)


def _seconds(text: str) -> float:
    if re.fullmatch(r"\d+(\.\d*)?", text):
        if float(text) > _LATEST_S:
            raise ValueError(f"{text} is too late for a time: give seconds since 1970, not milliseconds")
        return float(text)
    try:
        moment = datetime.fromisoformat(re.sub(r"\s*(UTC|Z)$", "Z", text.upper()))
    except ValueError:
        raise ValueError(f"'{text}' is no time: write seconds since 1970, or 2026-05-04 10:15:02+02:00") from None
    if moment.tzinfo is None:
        raise ValueError(f"'{text}' has no time zone: end it with Z for UTC, or with an offset such as +02:00")
    return moment.timestamp()


def _networks(text: str) -> list[Network]:
    try:
        return [ip_network(part, strict=False) for part in re.split(r"[\s,;]+", text.strip(",;"))]
    except ValueError:
        raise ValueError(f"'{text}' is not an address, or a network such as 192.168.1.0/24") from None


def _protocol(text: str) -> str:
    if text.lower() not in PROTOCOLS:
        raise ValueError(f"unknown protocol '{text}'; use one of {', '.join(PROTOCOLS)}")
    return text.lower()
