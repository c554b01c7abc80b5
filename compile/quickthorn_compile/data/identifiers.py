"""Recognises columns that say who, when or which row, and so would teach a model one lab and not one attack."""

import re
from contextlib import suppress
from ipaddress import IPv4Address

import numpy as np
import pandas as pd

from quickthorn_compile.data.cells import is_text, parse_times
from quickthorn_compile.data.names import UNNAMED, snake_case

ADDRESS = "an address"
TIME = "a time"
_END = "(src|source|dst|dest|destination|client|server|remote|local)"
_BY_NAME = {
    ADDRESS: rf"(ipv[46]_)?({_END}|s|d)_?(ip|addr|mac|oui|host)(_?addr)?(ess)?(_(dec|int))?"
    r"|(ip|mac)(_?addr(ess)?)?"
    rf"|(ip|ipv6|eth)_{_END}(_host)?|id_(orig|resp)_h|src|dst",
    "a source port": r"((l4|tcp|udp)_)?(src|source|client|s)_?(transport_)?port|port_(src|source)|src_pt|sp|id_orig_p",
    "a flow id": r"(flow|community|session|conn|connection|request)_?id|uid|uuid|tunnel_parents|tcp_stream",
    "a row index": rf"id|index|idx|no|row(_?(id|number))?|pk_?seq_?id|frame_number|{UNNAMED}(_\d+)*",
    TIME: r"ts|[sl]?time|(.*_)?time_?stamp(_.*)?|date(_?time)?|frame_time(_epoch)?|(first|last)_switched"
    r"|(flow_)?(start|end)(_?time)?(_(s|ms|milliseconds))?|started|ended|(.*_)?(first|last)_seen(_ms)?",
}
_BY_TEXT = {
    ADDRESS: r"\d{1,3}(\.\d{1,3}){3}(:\d+)?|[0-9a-fA-F]{0,4}(:[0-9a-fA-F]{0,4}){3,7}|[0-9a-fA-F]*::[0-9a-fA-F]*",
    TIME: r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ]\d{2,4}|\d\d?:\d\d)([ T,:].*)?"
    r"|[A-Za-z]{3,9} \d\d?,? \d{4}.*",
}
_EPOCH_S = (0.9e9, 2.5e9)  # 1998 to 2049
_SPREADSHEET_DAYS = (36_000, 54_500)  # the same years
_SAMPLE_ROWS = 2000
_FEWEST_ROWS = 30


def identifier_kind(column: pd.Series) -> str | None:
    """What the column identifies, going by its name and then by its values, or None for an ordinary feature."""
    name = snake_case(str(column.name))
    for kind, pattern in _BY_NAME.items():
        if re.fullmatch(pattern, name):
            return kind
    values = column.dropna()
    if is_text(values):
        return _text_kind(values)
    return _number_kind(name, values.to_numpy()) if len(values) >= _FEWEST_ROWS else None


def identifier_numbers(column: pd.Series) -> pd.Series:
    """Times and IPv4 addresses, where a user wants them as features, are numbers. Any other column stays as it is."""
    kind = identifier_kind(column) if is_text(column) else None
    if kind == TIME:
        return pd.Series(parse_times(column), column.index)
    if kind == ADDRESS:
        with suppress(ValueError):
            return column.map({text: int(IPv4Address(text)) for text in column.dropna().unique()}).astype("float64")
    return column


def _text_kind(values: pd.Series) -> str | None:
    sample = values.iloc[:: len(values) // _SAMPLE_ROWS + 1]
    for kind, pattern in _BY_TEXT.items():
        if len(sample) and sample.str.fullmatch(pattern).mean() > 0.9:
            return kind
    return None


def _number_kind(name: str, values: np.ndarray) -> str | None:
    if not np.isfinite(values).all():
        return None
    if np.mean(np.diff(values) == 1) > 0.95:
        return "a row index"
    spans = [np.multiply(_EPOCH_S, unit) for unit in (1, 1e3, 1e6, 1e9)]
    if {"day", "date"} & set(name.split("_")):
        spans.append(np.array(_SPREADSHEET_DAYS))
    return TIME if any(first < values.min() and values.max() < last for first, last in spans) else None
