import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, precision_recall_fscore_support

from quickthorn_compile.data import Dataset
from quickthorn_compile.study.metrics import confusion_matrix, rates
from quickthorn_compile.study.splits import make_folds
from tests.support.tables import dataset, flows

small = st.integers(0, 5)
row = st.tuples(st.sampled_from([0.0, 1.0, 2.0, np.nan]), small, st.integers(0, 1), small, small)


@given(st.lists(row, min_size=2, max_size=60), st.sampled_from(["stratified", "shuffled", "group", "time"]), small)
def test_identical_rows_never_straddle_a_split(rows, split, seed):
    table = np.array([*rows, (0, 0, 0, 8, 0), (1, 1, 1, 9, 9)])
    data = Dataset(
        name="synthetic",
        features=("a", "b"),
        rows=table[:, :2].astype(np.float32),
        labels=table[:, 2].astype(np.int32),
        classes=("benign", "attack"),
        groups=table[:, 3].astype(np.intp),
        times=table[:, 4],
    )
    for train, test in make_folds(data, split, 3, seed):
        assert not set(map(bytes, data.rows[train])) & set(map(bytes, data.rows[test]))
        assert set(data.labels[train]) == {0, 1}
        if split == "group":
            assert not set(data.groups[train]) & set(data.groups[test])
        if split == "time":
            assert data.times[train].max() < data.times[test].min()


def test_stratified_folds_test_each_row_once_and_share_each_class_evenly():
    data = dataset(flows())
    folds = make_folds(data, "stratified", 5, 0)
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(len(data)))
    assert np.ptp([np.bincount(data.labels[fold.test]) for fold in folds], axis=0).max() <= 1


def test_identical_rows_straddle_when_that_is_asked_for():
    data = dataset(flows(50)).take(np.arange(500) % 50)
    train, test = make_folds(data, "stratified", 5, 0, straddle=True)[0]
    assert set(map(bytes, data.rows[test])) <= set(map(bytes, data.rows[train]))


@pytest.mark.parametrize(("classes", "average"), [(2, "binary"), (4, "macro")])
def test_rates_agree_with_scikit_learn(classes, average):
    truth, called = np.random.default_rng(0).integers(classes, size=(2, 200))
    expected = [accuracy_score(truth, called), *precision_recall_fscore_support(truth, called, average=average)[:3]]
    assert list(rates(confusion_matrix(truth, called, classes)).values()) == pytest.approx(expected)
