import math

import msgspec
import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from sklearn.preprocessing import OneHotEncoder

from quickthorn.model.preprocessing import FLOAT32_MAX, Lookup, Numeric, OneHot, Preprocessing, category_code
from quickthorn.model.rows import table_rows

numbers = st.floats(-1e6, 1e6)
numeric_steps = st.builds(Numeric, fill=st.none() | numbers) | st.builds(
    Numeric,
    low=st.none() | st.floats(-1e6, 0),
    high=st.none() | st.floats(0, 1e6),
    fill=st.none() | numbers,
    log=st.booleans(),
    scale=numbers,
    offset=numbers,
)


def one_value(step, value):
    if step.low is not None and value < step.low:
        value = step.low
    if step.high is not None and value > step.high:
        value = step.high
    if not math.isfinite(value):
        value = math.nan if step.fill is None else step.fill
    if step.log:
        value = math.copysign(math.log1p(abs(value)), value)
    return np.clip(value * step.scale + step.offset, -FLOAT32_MAX, FLOAT32_MAX)


@given(st.lists(numeric_steps, min_size=1, max_size=3), st.lists(st.floats(width=32), max_size=6))
def test_numeric_steps_follow_their_definition_after_a_trip_through_json(steps, values):
    stored = msgspec.json.decode(msgspec.json.encode(Preprocessing(tuple(steps))), type=Preprocessing)
    rows = np.array(values, np.float32)[:, None].repeat(len(steps), axis=1)
    expected = np.float32([[one_value(step, value) for step in steps] for value in values]).reshape(rows.shape)
    np.testing.assert_allclose(stored.apply(rows), expected, rtol=1e-6, atol=1e-8)


def test_one_hot_matches_scikit_learn_with_unseen_values():
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False).fit([["tcp"], ["udp"], ["6"]])
    steps = Preprocessing((OneHot(tuple(encoder.categories_[0])),))
    values = ["udp", "sctp", "6", "tcp", "17"]
    prepared = steps.apply(table_rows({"proto": values}, ("proto",), steps))
    np.testing.assert_array_equal(prepared, encoder.transform([[value] for value in values]))


def test_a_lookup_fills_missing_values_and_takes_unseen_ones():
    steps = Preprocessing((Lookup(("80", "dns"), (0.25, 0.75), unseen=0.5, fill="dns"), Numeric(scale=2)))
    frame = pd.DataFrame({"service": [80, "80.0", " dns", "ssh", 443, None, pd.NA, ""], "size": range(8)})
    prepared = steps.apply(table_rows(frame, ("service", "size"), steps))
    assert prepared.T.tolist() == [[0.25, 0.25, 0.75, 0.5, 0.5, 0.75, 0.75, 0.75], list(range(0, 16, 2))]


@given(st.text().map("x{}".format))
def test_the_code_of_a_text_is_a_float32_that_no_number_takes(text):
    assert float(np.float32(category_code(text))) == category_code(text) <= -(2**32)


def test_codes_never_change_since_stored_rows_hold_them():
    assert category_code("tcp") == -5.4490649262048464e20
