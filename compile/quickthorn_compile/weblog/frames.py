"""Access logs and tables of requests as a table of `request` features, for `train`, `compare` and `evaluate`."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from quickthorn.config.values import parse_network
from quickthorn.errors import InputError
from quickthorn.model import BENIGN
from quickthorn.site import Network
from quickthorn.weblog import names
from quickthorn.weblog.columns import Columns
from quickthorn.weblog.proxies import address_of
from quickthorn.weblog.reader import LogReader
from quickthorn.weblog.records import Layout, from_record, layout_of
from quickthorn_compile.data.cells import is_text, parse_times
from quickthorn_compile.data.files import first_bytes, read_tables
from quickthorn_compile.data.labels import label_columns
from quickthorn_compile.data.names import find_column
from quickthorn_compile.data.reading import Reading
from quickthorn_compile.labels import ROUNDING_S, LabelledFile, labelled_files, names_one_of
from quickthorn_compile.weblog.logs import holds_logs, log_batches

log = logging.getLogger(__name__)

CLIENT, TIME, LABEL, IDENTITY = "client_ip", "time", "label", "request_id"
_NAMES_A_TARGET = re.compile(rb"ur[il]|path|request|^PAR1", re.IGNORECASE)


def read_requests(paths: list[Path], reading: Reading) -> pd.DataFrame | None:
    """None if the data is neither access logs nor a table with a URL and a method in each row."""
    proxies = list(map(parse_network, reading.proxies))
    if logs := [path for path in paths if holds_logs(path)]:
        if reading.input not in (None, "request"):
            raise InputError(
                f"{logs[0]} is about web requests, and the model's input is {reading.input}: "
                "use one whose input is request, such as `quickthorn calibrate LOG` makes"
            )
        frame = _from_logs(labelled_files(paths), proxies)
        _split_by_client(frame, reading)
    elif reading.input in (None, "request") and all(map(_may_hold_requests, paths)):
        table = read_tables(paths)
        layout = layout_of(tuple(name for name, column in table.items() if is_text(column) or _is_measure(name)))
        if not (layout.line or (layout.target and (layout.method or reading.input))):
            return table
        frame = _from_table(table, layout, reading, proxies)
    else:
        return None
    if getattr(reading, "epsilon", None):  # one request would change many rows, which the budget does not allow for
        frame = frame.drop(columns=[*names.HISTORY, *names.RATIOS, "requests_per_s"])
    frame.attrs["input"] = "request"
    return frame


def _may_hold_requests(path: Path) -> bool:
    return path.is_file() and bool(_NAMES_A_TARGET.search(first_bytes(path)))


def _is_measure(name: str) -> bool:
    layout = layout_of((name,))
    return any((layout.status, layout.size, layout.time))


def _features(columns: Columns, features: Sequence[str]) -> pd.DataFrame:
    frame = pd.DataFrame(
        {
            name: pd.Series([word or None for word in columns.words(name)], dtype="str")
            if name in names.WORDS + names.DIGESTS
            else columns.numbers(name).astype(np.float64)
            for name in features
        }
    )
    clients = pd.Series([client or None for client in columns.clients], dtype="str")
    return frame.assign(**{CLIENT: clients, TIME: [request.time_s for request in columns.requests]})


def _from_logs(files: Sequence[LabelledFile], proxies: Sequence[Network]) -> pd.DataFrame:
    """What a log with attacks has besides them is unlabelled, unless there is no other benign traffic."""
    rest = None if any(not file.attacks for file in files) else BENIGN
    if rest:
        log.info("No log is listed as benign, so every request outside the labelled attacks is taken for benign.")
    parts = []
    for file in files:
        if batches := [_features(batch.columns, names.REQUEST_FEATURES) for batch in log_batches(file.path, proxies)]:
            part = pd.concat(batches, ignore_index=True)
            parts.append(part.assign(**{LABEL: _labels(part, file, rest)}))
    if not parts:
        raise InputError(f"{files[0].path} holds no request")
    return pd.concat(parts, ignore_index=True)


def _split_by_client(frame: pd.DataFrame, reading: Reading) -> None:
    """One client's requests share its history, so they should not lie on both sides of a split."""
    if frame[CLIENT].groupby(frame[LABEL].dropna() == BENIGN).nunique().min() > 1:
        frame.attrs["group"] = CLIENT
    elif getattr(reading, "folds", 0) and not (reading.group or reading.time):
        log.warning("With one attacker or one benign client, the folds cannot go by client, so the scores flatter")


def _labels(frame: pd.DataFrame, file: LabelledFile, rest: str | None) -> pd.Series:
    """A log does not say which server was asked, so an attack's targets play no part."""
    labels = pd.Series([rest if file.attacks else BENIGN] * len(frame), dtype="str")
    for attack in file.attacks:
        belongs = frame[TIME].between(attack.start_s - ROUNDING_S, attack.end_s + ROUNDING_S)
        if attack.sources:
            clients = frame[CLIENT].unique()
            belongs &= frame[CLIENT].isin([each for each in clients if names_one_of(address_of(each), attack.sources)])
        if not belongs.any():
            log.warning("No request of %s is from the sources and the time of its %s", file.name, attack.kind)
        labels[belongs] = attack.kind
    return labels


def _from_table(table: pd.DataFrame, layout: Layout, reading: Reading, proxies: Sequence[Network]) -> pd.DataFrame:
    """The table's other columns are dropped, since the agent could not compute them."""
    records = table[[name for name in layout if name]]
    if layout.time and is_text(table[layout.time]) and not table[layout.time].str.contains(r"/[A-Za-z]{3}/").any():
        records = records.assign(**{layout.time: parse_times(table[layout.time])})
    requests = [from_record(record, layout) for record in records.to_dict("records")]
    if layout.body:
        for request, body in zip(requests, table[layout.body].fillna(""), strict=True):
            request.body = body
    in_time_order = np.argsort([request.time_s for request in requests], kind="stable")
    features = names.REQUEST_FEATURES + (names.FORM_FEATURES if layout.body and reading.bodies else ())
    columns = LogReader(proxies).columns([requests[row] for row in in_time_order])
    frame = _features(columns, features).set_axis(in_time_order).sort_index()
    asked = [find_column(name, table.columns) for name in (reading.label, reading.group) if name]
    labels = label_columns(table.head(0) if getattr(reading, "epsilon", None) else table)  # no row may choose columns
    frame = frame.assign(**{name: table[name] for name in (*labels, *asked)})
    if not layout.time:
        frame[IDENTITY] = pd.factorize(pd.Series([(each.method, each.target, each.body) for each in requests]))[0]
        frame.attrs["identity"] = IDENTITY
    return frame
