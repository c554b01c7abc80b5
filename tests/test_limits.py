"""Input past a limit of docs/limits.md gets one line, from a process that has little memory and CPU time."""

import gzip
import json
import os
import struct
import subprocess
import sys
import zipfile

import pytest

from quickthorn.recording import MAGIC
from quickthorn.shipped import bundle_path
from tests.support.access_logs import everyday, write
from tests.support.frames import pcap, pcapng
from tests.support.site_bundle import calibrated

MIB = 1 << 20
GATEWAY = ("--as=400000000", "--cpu=10")
WORKSTATION = ("--as=2500000000", "--data=1000000000", "--cpu=15")
"""Its libraries map much more than they use, so the cap that counts is the one on data."""


def bomb(start, filler, mebibytes=2048):
    """A gzip file of many members, which takes no time to make."""
    return gzip.compress(start) + gzip.compress(filler * (MIB // len(filler))) * mebibytes


def one_line(folder, caps, *arguments, status=2):
    command = ["prlimit", *caps, sys.executable, "-m", "quickthorn", *arguments]
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "1"}
    done = subprocess.run(command, cwd=folder, env=one_thread, capture_output=True, text=True, timeout=300)
    assert done.returncode == status, done.stderr[-2000:]
    (line,) = [line for line in done.stderr.splitlines() if not line.startswith("INFO: ")]
    assert len(line) < 600
    return line


def aliases(depth):
    return "[&a0 [x, x], " + ", ".join(f"&a{n + 1} [*a{n}, *a{n}]" for n in range(depth)) + "]"


CONFIGS = {
    "giant": (b"#" * (256 * 1024 + 1), "at most 256"),
    "nested": (b"ignore: " + b"[" * 200_000, "nested too deeply"),
    "aliases": (f"interfaces: {aliases(60)}".encode(), "131,072 values"),
    "aliased key": (f"devices: {{? {aliases(60)} : a}}".encode(), "expected lines"),
    "circular": (b"ignore: &a [*a]", "131,072 values"),
    "giant key": (b"? " + b"k" * 200_000 + b"\n: 1", "unknown key"),
    "giant number": (b"version: " + b"9" * 200_000, "version"),
}


@pytest.mark.parametrize("name", CONFIGS)
def test_a_config(tmp_path, name):
    content, reason = CONFIGS[name]
    (tmp_path / "config.yaml").write_bytes(content)
    assert reason in one_line(tmp_path, GATEWAY, "run", "-c", "config.yaml", "-r", "none.pcap")


LABELS = {
    "giant": ("#" * (2 * MIB + 1), "at most 2,048"),
    "nested": ("captures: " + "[" * MIB, "nested too deeply"),
    "aliases": (
        f"captures: [&c {{file: a, attacks: [&a {{kind: scan, sources: [&s 10.0.0.1{', *s' * 999}]}}{', *a' * 999}]}}"
        f"{', *c' * 999}]",
        "values",
    ),
}


@pytest.mark.parametrize("name", LABELS)
def test_a_labels_file(tmp_path, name):
    content, reason = LABELS[name]
    (tmp_path / "labels.yaml").write_text(content)
    assert reason in one_line(tmp_path, WORKSTATION, "evaluate", "labels.yaml")


CAPTURES = {
    "giant record": lambda: bomb(pcap([]) + struct.pack("<4I", 0, 0, 1 << 30, 1 << 30), b"\0"),
    "giant block": lambda: bomb(pcapng([1], []) + struct.pack("<2I", 6, 1 << 30), b"\0"),
    "many interfaces": lambda: pcapng([1] * 4097, []),
}


@pytest.mark.parametrize("name", CAPTURES)
def test_a_capture_is_read_up_to_the_limit(tmp_path, name):
    (tmp_path / "capture").write_bytes(CAPTURES[name]())
    assert "is damaged" in one_line(tmp_path, GATEWAY, "run", "-r", "capture", status=0)


def test_a_gzip_bomb_is_no_capture(tmp_path):
    (tmp_path / "capture").write_bytes(bomb(b"", b"\0"))
    assert "not a capture" in one_line(tmp_path, GATEWAY, "run", "-r", "capture")


def write_bundle(path, edit):
    with zipfile.ZipFile(bundle_path("packet")) as shipped:
        files = {name: shipped.read(name) for name in shipped.namelist()}
    manifest = json.loads(files["manifest.json"])
    changed = edit(manifest) or {"manifest.json": json.dumps(manifest)}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in (files | changed).items():
            archive.writestr(name, content)


BUNDLES = {
    "giant manifest": (lambda _: {"manifest.json": b" " * 17 * MIB}, "larger than"),
    "nested manifest": (lambda _: {"manifest.json": b'{"a":' + b"[" * MIB}, "recursion"),
    "zip bomb": (lambda manifest: manifest["models"][0]["source"].update(size_bytes=1 << 40), "over the limit"),
    "hidden zip bomb": (lambda manifest: {manifest["models"][0]["source"]["path"]: bytes(32 * MIB)}, "larger than"),
    "many files": (lambda _: {f"{number:0200}": b"" for number in range(5000)}, "too many files"),
    "many models": (lambda manifest: manifest.update(models=manifest["models"][:1] * 65), "64"),
}


@pytest.mark.parametrize("name", BUNDLES)
def test_a_bundle(tmp_path, name):
    edit, reason = BUNDLES[name]
    write_bundle(tmp_path / "model.qtm", edit)
    (tmp_path / "empty.pcap").write_bytes(pcap([]))
    assert reason in one_line(tmp_path, GATEWAY, "run", "-r", "empty.pcap", "--model", "model.qtm")


TABLES = {
    "first line": b"",
    "late line": b"rate,label\n" + b"1,benign\n" * 1000,
    "late Zeek line": b"#fields\trate\tlabel\n" + b"1\tbenign\n" * 1000,
    "late JSON line": b'{"rate": 1, "label": "benign"}\n' * 1000,
}


@pytest.mark.parametrize("name", TABLES)
def test_a_giant_line_of_a_table(tmp_path, name):
    (tmp_path / "table.gz").write_bytes(bomb(TABLES[name], b"a"))
    line = one_line(tmp_path, WORKSTATION, "train", "table.gz", "--learner", "cart", "-o", "model.qtm")
    assert "longer than 1,048,576" in line


def test_a_giant_line_of_an_access_log(tmp_path):
    model = calibrated(write(tmp_path / "normal.log", everyday()), tmp_path)
    (tmp_path / "log.gz").write_bytes(bomb(b"", b"a", 512))
    assert "no line of log.gz is a request" in one_line(tmp_path, GATEWAY, "run", "--log", "log.gz", "--model", model)


def test_a_giant_period_of_a_recording(tmp_path):
    (tmp_path / "empty.pcap").write_bytes(pcap([]))
    (tmp_path / "site.rec").write_bytes(MAGIC + b"1\n" + struct.pack("<I", 1 << 31))
    assert "damaged" in one_line(tmp_path, GATEWAY, "run", "-r", "empty.pcap", "--record", "site.rec", status=0)
