import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quickthorn import InputError
from quickthorn.bench.user_rows import read_delimited
from quickthorn.model import ModelSpec

SPEC = ModelSpec(name="m", input="flow", features=("flow_duration", "size"), classes=("benign", "x"), threshold=0.5)
CLEAN = "size,flow_duration,label\n1,2.5,a\n,Infinity,b\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t").replace("\n", "\r\n  \r\n"),
        "\ufeffFlows, by day\n,,\n" + CLEAN.replace("size,flow_duration", '"SIZE", Flow Duration'),
        CLEAN + "size,flow_duration,label\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text, tmp_path):
    (tmp_path / "rows.csv.gz").write_bytes(gzip.compress(text.encode()))
    np.testing.assert_array_equal(read_delimited(tmp_path / "rows.csv.gz", SPEC), [[2.5, 1], [np.inf, np.nan]])


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"size,other\n1,2\n", "lacks 1 of the model's features: flow_duration"),
        (b"size,flow_duration\n", "needs rows"),
        (b"size,flow_duration\n1\n", "as many cells"),
        (b"size;flow_duration\n1,5;2\n", "column size must hold one number"),
        (b"PAR1\xff\xfe", "need the .train. extra"),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_cause(content, reason, tmp_path):
    (tmp_path / "rows.csv").write_bytes(content)
    with pytest.raises(InputError, match=reason):
        read_delimited(tmp_path / "rows.csv", SPEC)


@given(text=st.text('1.,;"\n\r\0x', max_size=30), header=st.sampled_from(["", "size,flow_duration\n"]))
def test_any_text_is_read_or_refused(text, header, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text(header + text)
    try:
        rows = read_delimited(path, SPEC)
    except InputError:
        return
    assert rows.shape[1:] == (2,)
