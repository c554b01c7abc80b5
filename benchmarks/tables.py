"""Reading a large table beside pandas and pyarrow, and the time and peak memory of `compare` on it.

    python benchmarks/tables.py [--rows 1000000] [--folds 2] [--read-only]

The table is synthetic: 80 heavy-tailed columns, a fifth attacks, and one label in a hundred wrong, which makes the
trees grow as deep as they will.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from peers import print_table
from pyarrow import csv

COLUMNS = 80
CHUNK_ROWS = 50_000
TREES = "cart,random-forest,xgboost,lightgbm,catboost"
READERS = {
    "quickthorn load_dataset": "from quickthorn_compile.data import load_dataset; load_dataset([path])",
    "pandas.read_csv": "import pandas; pandas.read_csv(path)",
    "pyarrow.csv.read_csv": "from pyarrow import csv; csv.read_csv(path)",
}


def synthetic_chunk(random, rows):
    is_attack = random.random(rows) < 0.2
    logs = random.normal(4, 2, (COLUMNS, rows))
    logs[:12] += 2.0 * is_attack
    values = np.exp(logs)
    columns = {f"x{n}": np.round(values[n], 3) if n % 2 else values[n].astype(np.int64) for n in range(COLUMNS)}
    return pa.table(columns | {"Label": np.where(is_attack ^ (random.random(rows) < 0.01), "DDoS", "BENIGN")})


def write_table(path, rows):
    random = np.random.default_rng(0)
    with csv.CSVWriter(path, synthetic_chunk(random, 1).schema) as writer:
        for start in range(0, rows, CHUNK_ROWS):
            writer.write_table(synthetic_chunk(random, min(CHUNK_ROWS, rows - start)))


def measure(*arguments):
    """CPU seconds and peak resident memory of a Python process."""
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {arguments}")
    return [f"{usage.ru_utime + usage.ru_stime:,.1f}", f"{usage.ru_maxrss * 1024 / 1e6:,.0f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--folds", type=int, default=2, help="splits, each training on four fifths of the rows")
    parser.add_argument("--read-only", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        write_table(path, options.rows)
        title = f"{options.rows:,} rows of {COLUMNS} columns, {path.stat().st_size / 1e6:,.0f} MB of CSV"
        start = "import pathlib, sys; path = pathlib.Path(sys.argv[1]); "
        rows = [[name, *measure("-c", start + code, path)] for name, code in READERS.items()]
        if not options.read_only:
            splits = ("--split", "shuffled", "--folds", options.folds)
            command = ("-m", "quickthorn", "compare", path, "--learners", TREES, *splits, "-o", folder)
            rows.append(["quickthorn compare, five tree learners", *measure(*command)])
            results = json.loads(Path(folder, "results.json").read_text())
            fits = [[each["learner"], f"{each['fit_seconds']:.1f}", f"{each['f1']:.4f}"] for each in results]
            print_table("One fold", ["Learner", "Training, CPU s", "F1"], fits)
        print_table(title, ["", "CPU s", "Peak MB"], rows)


if __name__ == "__main__":
    main()
