"""Small synthetic tables for the training tests."""

import numpy as np
import pandas as pd

from quickthorn_compile.data import Reading
from quickthorn_compile.data.files import read_table
from quickthorn_compile.data.loading import from_frame

SERVICES = ["dns", "http", "mqtt", "ntp", "ssh", "tls", "telnet"]


def flows(rows=600, seed=0):
    """Benign rows, with a tenth each of floods (fast) and scans (small, to telnet), and a few gaps."""
    random = np.random.default_rng(seed)
    label = random.choice(["Benign", "flood", "scan"], rows, p=[0.8, 0.1, 0.1])
    flood, scan = label == "flood", label == "scan"
    frame = pd.DataFrame(
        {
            "rate": np.round(random.normal(100, 10, rows) + 90 * flood, 3),
            "size": np.round(random.normal(500, 40, rows) - 400 * scan, 1),
            "noise": np.round(random.lognormal(3, 1, rows), 2),
            "proto": random.choice(["tcp", "udp", "icmp"], rows),
            "service": np.where(scan & (random.random(rows) < 0.7), "telnet", random.choice(SERVICES[:-1], rows)),
            "label": label,
        }
    )
    frame.loc[random.random(rows) < 0.03, "noise"] = np.nan
    frame.loc[random.random(rows) < 0.03, "proto"] = None
    return frame


def dataset(frame, **reading):
    return from_frame(frame, Reading.parse(reading), "synthetic")


def read_text(folder, text, name="table.csv"):
    path = folder / name
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_table(path)
