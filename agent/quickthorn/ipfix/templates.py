"""Templates, which say where a record keeps each value (RFC 7011 for IPFIX, RFC 3954 for NetFlow v9)."""

import struct
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

VARIABLE = 0xFFFF
FIRST_DATA_SET = 256
MAX_FIELDS = 512
REVERSE = 29305 << 16
"""Added to an element's number, it names the same value for the other direction (RFC 5103)."""

ELEMENTS: dict[str, tuple[int, ...]] = {
    "src4": (8,),
    "dst4": (12,),
    "src_hi": (27,),
    "src_lo": (),
    "dst_hi": (28,),
    "dst_lo": (),
    "src_port": (7, 180, 182),
    "dst_port": (11, 181, 183),
    "nat_dst4": (226, 40002),
    "nat_dst_port": (228, 40004),
    "proto": (4,),
    "flags": (6,),
    "icmp_type": (176, 178),
    "icmp_type_code": (32, 139),
    "packets": (2, 298, 86, 24),
    "bytes": (1, 231, 85, 23),
    "back_packets": (REVERSE | 2, 299, REVERSE | 86),
    "back_bytes": (REVERSE | 1, 232, REVERSE | 85),
    "back_flags": (REVERSE | 6,),
    "back_icmp_type_code": (REVERSE | 32, REVERSE | 139),
    "end_reason": (136,),
    "leaving": (61,),
    "came_in_by": (10,),
    "went_out_by": (14,),
    "sampler": (302, 48),
    "sampling": (34, 50),
    "taken": (305, 309),
    "skipped": (306,),
    "population": (310,),
    "start": (),
    "end": (),
}
"""The values that are read, each with the IANA elements that may hold it, the best first."""

VALUES = np.dtype([(name, "u8") for name in ELEMENTS])
COLUMNS = {name: column for column, name in enumerate(ELEMENTS)}


class Clock(IntEnum):
    """How a record tells the time."""

    NONE = 0
    UPTIME_MS = 1
    SECONDS = 2
    MILLISECONDS = 3
    NTP = 4
    BEFORE_EXPORT_US = 5


CLOCKS = (
    (152, 153, Clock.MILLISECONDS),
    (154, 155, Clock.NTP),
    (156, 157, Clock.NTP),
    (158, 159, Clock.BEFORE_EXPORT_US),
    (22, 21, Clock.UPTIME_MS),
    (150, 151, Clock.SECONDS),
)
"""The elements of a flow's start and end, the best first."""


class MalformedError(ValueError):
    """The datagram breaks its format."""


class Template(NamedTuple):
    fields: tuple[tuple[int, int], ...]
    """(element, length). An enterprise's number stands above the element's own 16 bits."""
    is_options: bool
    layout: NDArray[np.int32]
    least_bytes: int
    clock: Clock


def make_template(fields: Sequence[tuple[int, int]], is_options: bool) -> Template:
    """Of a repeated element the first counts, which in a tunnel's record is the outer header's."""
    least_bytes = sum(1 if length == VARIABLE else length for _, length in fields)
    if not least_bytes or len(fields) > MAX_FIELDS or not all(0 <= length <= VARIABLE for _, length in fields):
        raise MalformedError
    positions = {element: position for position, (element, _) in reversed(list(enumerate(fields)))}
    start, end, clock = next((each for each in CLOCKS if positions.keys() >= set(each[:2])), (-1, -1, Clock.NONE))
    names = {}
    for name, elements in (ELEMENTS | {"start": (start,), "end": (end,)}).items():
        if found := [positions[element] for element in elements if element in positions]:
            names[found[0]] = name
    layout = []
    for position, (_, length) in enumerate(fields):
        name = names.get(position, "")
        if name.endswith("_hi") and length == 16:
            layout += [(8, COLUMNS[name]), (8, COLUMNS[name] + 1)]
        elif length:
            layout.append((length, COLUMNS[name] if name and length <= 8 else -1))
    return Template(tuple(fields), is_options, np.array(layout, np.int32), least_bytes, clock)


def read_templates(body: memoryview, version: int, is_options: bool) -> Iterator[tuple[int, list[tuple[int, int]]]]:
    """The number and fields of each template in a set. Over UDP a withdrawal is ignored (RFC 7011, 8.4)."""
    words = struct.unpack_from(f">{len(body) // 2}H", body)
    at = 0
    try:
        while len(words) - at >= 2 + is_options and words[at]:
            number, count, scopes = words[at], words[at + 1], 0
            if version == 9 and is_options:  # it counts bytes, and numbers its scopes in a way of its own
                scopes = count // 4
                count = scopes + words[at + 2] // 4
            at += 3 if is_options and count else 2
            fields = []
            for position in range(count):
                element, length = words[at], words[at + 1]
                at += 2
                if version == 10 and element & 0x8000:
                    element = words[at] << 32 | words[at + 1] << 16 | element & 0x7FFF
                    at += 2
                fields.append((0 if position < scopes else element, length))
            if fields and number >= FIRST_DATA_SET:
                yield number, fields
    except IndexError:
        raise MalformedError from None


# fmt: off
NETFLOW_5 = make_template(
    [(8, 4), (12, 4), (0, 8), (2, 4), (1, 4), (22, 4), (21, 4), (7, 2), (11, 2), (0, 1), (6, 1), (4, 1), (0, 9)], False
)
# fmt: on
