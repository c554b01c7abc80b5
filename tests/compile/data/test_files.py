import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quickthorn.errors import InputError
from quickthorn_compile.data import formats
from quickthorn_compile.data.cells import as_text, parse_times
from quickthorn_compile.data.files import read_table, read_tables
from tests.support.tables import read_text

CLEAN = "rate,bytes,proto,label\n1.5,1200,tcp,benign\n0.25,40,udp,scan\n3,,tcp,benign\n"
CELLS = {"rate": [1.5, 0.25, 3], "bytes": [1200, 40, None], "proto": ["tcp", "udp", "tcp"]}
CELLS["label"] = ["benign", "scan", "benign"]
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
ZEEK = "#separator \\x09\n#path\tconn\n#fields\trate\tbytes\tproto\tlabel\n#types\tx\n" + "".join(ROWS).replace(
    ",,", ",-,"
).replace(",", "\t")


def cells(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("list")


def zipped(*contents):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for number, content in enumerate(contents):
            archive.writestr(f"{number}.csv", content)
    return packed.getvalue()


SAME_TABLE = {
    "plain": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "padded": CLEAN.replace(",", " , "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "thousands": CLEAN.replace("1200", '"1,200"'),
    "title": "Flows, exported today\n\n" + CLEAN,
    "padded title": "Flows,,,\n,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "repeated header": HEADER + ROWS[0] + HEADER + "".join(ROWS[1:]),
    "spelled missing": CLEAN.replace(",,", ",N/A,"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode(), 1),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "zip": zipped(CLEAN),
    "parquet": pd.DataFrame(CELLS).astype({"proto": "category"}).to_parquet(),
    "zeek": ZEEK + "#close\t2019\n",
    "zeek as in IoT-23": ZEEK.replace("\tlabel", "   label").replace("\tben", "   ben").replace("\tscan", "   scan"),
    "json lines": "".join(
        json.dumps({name: cell for name, cell in zip(CELLS, row, strict=True) if cell is not None}) + "\n"
        for row in zip(*CELLS.values(), strict=True)
    ),
}


@pytest.mark.parametrize("chunk_rows", [1, 1000])
@pytest.mark.parametrize("form", SAME_TABLE)
def test_every_form_gives_the_same_table(tmp_path, monkeypatch, form, chunk_rows):
    monkeypatch.setattr(formats, "CHUNK_ROWS", chunk_rows)
    assert cells(read_text(tmp_path, SAME_TABLE[form], "table")) == CELLS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        (HEADER, "no rows"),
        ("1,2,3\n4,5,6\n", "no header"),
        ("just some prose\nin two lines\n", "no header"),
        (CLEAN + "1,2,tcp,scan,extra\n", "line 5"),
        ("a;b\n1,200;x\n3,400;y\n", "decimal comma or a thousands"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (gzip.compress(CLEAN.encode())[:-12], "ended before"),
        (zipped(CLEAN, CLEAN), "holds 2 files"),
        (b"PAR1 and no more", "Parquet"),
        (ZEEK + "1\t2\n", "line 8 has 2 fields"),
        ('{"a": 1}\n[2]\n', "line 2"),
        ("a" * (formats.MAX_LINE_CHARACTERS + 1), "longer than"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",  # an archive holds the time it was made
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=rf"table\.csv: .*{cause}"):
        read_text(tmp_path, content)


def test_cicflowmeter_releases_are_read_as_one_table(tmp_path, caplog):
    releases = {
        "2017.csv": " Destination Port, Total Fwd Packets, Fwd Header Length,Flow Bytes/s, Fwd Header Length, Label\n"
        "80,2,40,Infinity,40,BENIGN\n",
        "2018.csv": "Dst Port,Protocol,Tot Fwd Pkts,Fwd Header Len,Flow Byts/s,label\n22,6,3,60,NaN,Bot\n",
    }
    for name, text in releases.items():
        (tmp_path / name).write_text(text)
    assert cells(read_tables([tmp_path])) == {
        "destination_port": [80, 22],
        "total_fwd_packets": [2, 3],
        "fwd_header_length": [40, 60],
        "flow_bytes_s": [np.inf, None],
        "Label": ["BENIGN", "Bot"],
    }
    assert "only some of the files have them: 'protocol'" in caplog.text


def test_another_meters_columns_keep_their_names(tmp_path):
    assert "Flow Duration" in read_text(tmp_path, "Flow Duration,pkts,octets,label\n1,2,3,x\n")


def test_unrelated_tables_are_not_joined(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN)
    (tmp_path / "b.csv").write_text("x,y,z,label\n1,2,3,benign\n")
    with pytest.raises(InputError, match="too few columns in common"):
        read_tables([tmp_path])


def test_times_are_read_by_the_spelling_that_the_column_settles():
    def days(*texts):
        return (parse_times(pd.Series(texts, name="t")) / 86400).tolist()

    assert days("1970-01-03 12:00", "1970-01-02T00:00:00Z") == [2.5, 1]
    assert days("01/02/1970", "14/01/1970") == days("02/01/1970", "01/14/1970") == [31, 13]
    with pytest.raises(InputError, match="which is the day"):
        days("01/02/1970", "02/01/1970")


numbers = st.floats(allow_nan=False, width=32)
words = st.text('abc ,;"\t|\n', min_size=1, max_size=6).map(lambda text: f"x{text}y")


@settings(max_examples=60)
@given(st.lists(st.tuples(numbers, words, numbers), min_size=1, max_size=8), st.sampled_from(",;\t|"))
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("a", "b", "c"), *rows])
    frame = read_text(tmp_path_factory.getbasetemp(), text.getvalue())
    assert frame["b"].tolist() == [row[1] for row in rows]
    np.testing.assert_array_equal(frame[["a", "c"]].to_numpy(np.float32), np.float32([row[::2] for row in rows]))


@settings(max_examples=150)
@given(st.sampled_from(list(SAME_TABLE.values())), st.integers(0, 200), st.integers(0, 9), st.binary(max_size=6))
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, content, at, cut, inserted):
    content = content if isinstance(content, bytes) else content.encode()
    with suppress(InputError):
        frame = read_text(tmp_path_factory.getbasetemp(), content[:at] + inserted + content[at + cut :])
        assert len(frame) and frame.columns.is_unique


def test_every_published_table_has_its_published_rows_and_labels(data_dir):
    sources = [s for s in json.loads((data_dir / "tables/sources.json").read_text()) if "label_column" in s]
    assert len(sources) >= 26
    for source in sources:
        frame = read_table(data_dir / "tables" / source["file"])
        first, *others = (as_text(frame[name.strip()]) for name in source["label_column"].split("/"))
        for other in others:
            first = first + " / " + other.fillna("-")
        published = {name.replace("(empty)", "-"): count for name, count in source["label_counts"].items()}
        assert (len(frame), first.value_counts().to_dict()) == (source["rows"], published), source["file"]
