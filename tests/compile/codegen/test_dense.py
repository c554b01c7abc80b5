import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPRegressor

from quickthorn import InputError, load_model
from quickthorn_compile.codegen import DenseModel, Layer
from quickthorn_compile.codegen.dense import ACTIVATIONS
from tests.support.models import host_bundle, training_rows

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def scaled_rows(classes=2):
    rows, labels = training_rows(count=203, classes=classes)
    return (rows / rows.std(axis=0)).astype(np.float64), labels


def assert_agrees(model, score, rows, tmp_path):
    loaded = load_model(host_bundle(model, tmp_path / "model.qtm", score=score))
    expected = score(rows)
    expected = expected[:, 1] if expected.shape[1:] == (2,) else expected
    np.testing.assert_allclose(loaded.predict(rows), expected, rtol=1e-5, atol=1e-7)
    np.testing.assert_array_equal(loaded.predict(rows[:1]), loaded.predict(rows)[:1])


@pytest.mark.parametrize("classes", [2, 4])
def test_linear_models_and_naive_bayes(classes, tmp_path):
    rows, labels = scaled_rows(classes)
    linear, bayes = LogisticRegression().fit(rows, labels), GaussianNB().fit(rows, labels)
    assert_agrees(DenseModel.linear(linear.coef_, linear.intercept_), linear.predict_proba, rows, tmp_path)
    dense = DenseModel.gaussian_naive_bayes(bayes.theta_, bayes.var_, bayes.class_prior_)
    assert_agrees(dense, bayes.predict_proba, rows, tmp_path)


def test_reconstruction_errors(tmp_path):
    rows, _ = scaled_rows()
    pca, network = PCA(2).fit(rows), MLPRegressor(hidden_layer_sizes=(4, 2, 4), max_iter=20).fit(rows, rows)

    def pca_score(rows):
        error = np.mean((pca.inverse_transform(pca.transform(rows)) - rows) ** 2, axis=1)
        return error / (error + 0.4)

    assert_agrees(DenseModel.pca_error(pca.mean_, pca.components_).bounded(0.4), pca_score, rows, tmp_path)
    dense = DenseModel.autoencoder_error(network.coefs_, network.intercepts_)
    assert_agrees(dense, lambda rows: np.mean((network.predict(rows) - rows) ** 2, axis=1), rows, tmp_path)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_each_activation_matches_numpy(activation, tmp_path):
    model = DenseModel((Layer(np.eye(3), activation=activation),))
    magnitudes = 10 ** np.linspace(-30, 18, 900)
    rows = np.concatenate([magnitudes, -magnitudes, np.linspace(-50, 50, 900)]).astype(np.float32).reshape(-1, 3)
    assert_agrees(model, model.predict, rows, tmp_path)


@pytest.mark.parametrize(
    "layers",
    [(), (Layer([[1, 2]]), Layer([[1, 2]])), (Layer([[1, 2]], minus_row=True),), (Layer([[np.nan]]),)],
    ids=["none", "sizes", "reconstruction", "nan"],
)
def test_layers_that_do_not_fit_are_refused(layers):
    with pytest.raises(InputError):
        DenseModel(layers)


@settings(max_examples=200)
@given(st.data())
def test_a_damaged_source_is_read_or_refused(data):
    text = bytearray(DenseModel.pca_error([1, 2], [[0.6, 0.8]]).encode())
    start = data.draw(st.integers(0, len(text)))
    text[start : start + data.draw(st.integers(0, 12))] = data.draw(st.text('[],"e9-.', max_size=3)).encode()
    try:
        model = DenseModel.decode(bytes(text))
    except InputError:
        return
    with np.errstate(all="ignore"):
        assert len(model.predict(np.ones((3, model.columns)))) == 3
