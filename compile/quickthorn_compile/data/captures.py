"""Labelled captures as a table of host windows, for `compare`."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd

from quickthorn.errors import InputError
from quickthorn.model import BENIGN
from quickthorn.sources.capture import read_packets
from quickthorn_compile.data.reading import Reading
from quickthorn_compile.data_kinds import kind_of
from quickthorn_compile.hosts.recipe import DETECTOR_FEATURES
from quickthorn_compile.hosts.rows import ATTACK_ROWS, BENIGN_ROWS, Examples, examples_of
from quickthorn_compile.labels import LabelledTraffic, labelled_files

log = logging.getLogger(__name__)

_NOTE = (
    f"A row is a host window: up to {ATTACK_ROWS} of each attack, and up to {BENIGN_ROWS} of each benign capture, "
    "those most like an attack among them. `quickthorn evaluate` counts incidents."
)


def read_windows(paths: list[Path], reading: Reading) -> pd.DataFrame | None:
    """The rows that `train` takes from the captures themselves, without its synthetic and altered traffic."""
    if kind_of(paths) != "captures":
        return None
    if reading.input not in (None, "host"):
        raise InputError(
            f"{paths[0]} is about captures, which give host windows here, not {reading.input} rows: "
            "`quickthorn flows --cic` writes a table of flows"
        )
    files = labelled_files(paths)
    if not any(file.attacks for file in files):
        raise InputError(f"{paths[0]} names no attack: give a labels file that says which traffic is one")
    log.info("metering %d captures", len(files))
    features, random = tuple(DETECTOR_FEATURES), np.random.default_rng(0)
    examples: list[Examples] = []
    for file in files:
        traffic = LabelledTraffic(file.name, file.network, read_packets(file.path), file.attacks)
        examples += examples_of(traffic, features, random, rest_is_benign=False)
    if len({each.kind == BENIGN for each in examples}) < 2:
        raise InputError(f"{paths[0]} must list a benign capture, and an attack that its capture shows")
    counts = [len(each.rows) for each in examples]
    frame = pd.DataFrame(np.concatenate([each.rows for each in examples], dtype=np.float64), columns=features)
    frame["label"] = np.repeat([each.kind for each in examples], counts)
    frame["network"] = np.repeat([each.network for each in examples], counts)
    frame["capture"] = np.repeat([each.name for each in examples], counts)
    # The windows of one capture are nearly copies of each other, so they stay together even within one network.
    group, other = ("network", "capture") if frame["network"].nunique() > 1 else ("capture", "network")
    frame = frame.drop(columns=other)
    frame.attrs = {"input": "host", "group": group, "note": _NOTE}
    return frame
