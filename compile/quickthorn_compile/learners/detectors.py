"""Anomaly detectors. Each scores a row from 0 to 1, higher for stranger, and has a form that compiles."""

from typing import Any, Self

import numpy as np
import treelite
from numpy.typing import NDArray
from scipy.special import expit
from treelite import model_builder

from quickthorn_compile.codegen import DenseModel, Layer
from quickthorn_compile.learners.estimators import Estimator, threads

Values = NDArray[np.floating]


class Detector:
    """Wraps a library's estimator, which is what `set_params` reaches."""

    estimator: Estimator

    def set_params(self, **params: Any) -> None:
        self.estimator.set_params(**params)

    def fit(self, columns: Values, labels: None = None) -> Self:
        self.estimator.fit(columns)
        return self

    def predict_proba(self, columns: Values) -> Values:
        scores = self.scores(columns)
        return np.column_stack([1 - scores, scores])

    def scores(self, columns: Values) -> Values:
        raise NotImplementedError

    def compilable(self) -> object:
        raise NotImplementedError


class IsolationForest(Detector):
    """Liu, Ting and Zhou, 2008. Weak where attacks are many and alike, as a flood's flows are."""

    def __init__(self, seed: int) -> None:
        from sklearn import ensemble

        self.estimator = ensemble.IsolationForest(random_state=seed, n_jobs=threads())

    def scores(self, columns: Values) -> Values:
        return np.asarray(-self.estimator.score_samples(columns))

    def compilable(self) -> object:
        return self.estimator


class Histograms(Detector):
    """HBOS, by Goldstein and Dengel, 2012. It sees each feature alone, so it misses odd combinations."""

    _WIDEST_MARGIN = 8
    """The logit of the highest score possible, so that no score rounds to 1."""

    def __init__(self, seed: int) -> None:
        from pyod.models.hbos import HBOS

        self.estimator = HBOS()

    def fit(self, columns: Values, labels: None = None) -> Self:
        self.estimator.fit(columns.astype(np.float64))
        self._middle = float(np.median(self.estimator.decision_scores_))
        highest = sum(rarities.max() for _, rarities in self._steps())
        self._slope = self._WIDEST_MARGIN / max(highest - self._middle, 1.0)
        return self

    def scores(self, columns: Values) -> Values:
        sums = self.estimator.decision_function(columns.astype(np.float64))
        return np.asarray(expit((sums - self._middle) * self._slope))

    def _steps(self) -> list[tuple[Values, Values]]:
        """Each feature's score as a step function: the upper ends of all but the last step, and every height."""
        hbos = self.estimator
        histograms, edges = hbos.hist_, hbos.bin_edges_
        if not isinstance(histograms, list):
            histograms, edges = histograms.T, edges.T
        steps = []
        for density, ends in zip(histograms, edges, strict=True):
            rarity = -np.log2(density + hbos.alpha)
            slack = hbos.tol * (ends[1] - ends[0])  # PyOD counts what lies this near the range as inside it
            uppers = np.array([np.nextafter(ends[0] - slack, -np.inf), *ends[1:-1], ends[-1] + slack])
            steps.append((uppers, np.array([rarity.max(), *rarity, rarity.max()])))
        return steps

    def compilable(self) -> treelite.Model:
        """One small tree for each feature, which finds its bin by halving."""
        steps = self._steps()
        builder = model_builder.ModelBuilder(
            threshold_type="float64",
            leaf_output_type="float64",
            metadata=model_builder.Metadata(len(steps), "kBinaryClf", False, 1, [1], (1, 1)),
            tree_annotation=model_builder.TreeAnnotation(len(steps), [0] * len(steps), [0] * len(steps)),
            postprocessor=model_builder.PostProcessorFunc("sigmoid"),
            base_scores=[0.0],
        )
        for feature, (uppers, rarities) in enumerate(steps):
            builder.start_tree()
            _add_steps(builder, 0, feature, uppers, (rarities - self._middle / len(steps)) * self._slope)
            builder.end_tree()
        return builder.commit()


def _add_steps(builder: model_builder.ModelBuilder, node: int, feature: int, uppers: Values, leaves: Values) -> None:
    builder.start_node(node)
    if len(leaves) == 1:
        builder.leaf(float(leaves[0]))
        builder.end_node()
        return
    half, left, right = len(leaves) // 2, 2 * node + 1, 2 * node + 2
    builder.numerical_test(
        feature, float(uppers[half - 1]), default_left=True, opname="<=", left_child_key=left, right_child_key=right
    )
    builder.end_node()
    _add_steps(builder, left, feature, uppers[: half - 1], leaves[:half])
    _add_steps(builder, right, feature, uppers[half:], leaves[half:])


class _Distance(Detector):
    """Measures a squared distance from the benign rows, in their own standard deviations."""

    def fit(self, columns: Values, labels: None = None) -> Self:
        from sklearn.preprocessing import StandardScaler

        self._scaler = StandardScaler()
        standard = self._scaler.fit_transform(columns.astype(np.float64))
        self._fit_standard(standard)
        self._midpoint = max(float(np.quantile(self._errors(standard), 0.99)), 1e-6)
        return self

    def scores(self, columns: Values) -> Values:
        errors = self._errors(self._scaler.transform(columns.astype(np.float64)))
        return errors / (errors + self._midpoint)

    def _standardising(self, weights: Values, bias: Values) -> tuple[Values, Values]:
        """The layer that does to a row what this one, of shape (units, inputs), does to the standardised row."""
        weights = weights / self._scaler.scale_
        return weights, bias - weights @ self._scaler.mean_

    def _fit_standard(self, standard: Values) -> None:
        raise NotImplementedError

    def _errors(self, standard: Values) -> Values:
        raise NotImplementedError


class PrincipalComponents(_Distance):
    """Shyu and others, 2003: the squared score on each component, over its variance. It sees only linear relations."""

    _VARIANCE_FLOOR = 1e-4
    """Columns that repeat each other leave components of no variance."""

    def __init__(self, seed: int) -> None:
        from sklearn.decomposition import PCA

        self.estimator = PCA(random_state=seed)

    def _fit_standard(self, standard: Values) -> None:
        self._weights = 1 / (self.estimator.fit(standard).explained_variance_ + self._VARIANCE_FLOOR)

    def _errors(self, standard: Values) -> Values:
        return np.asarray(self.estimator.transform(standard) ** 2 @ self._weights)

    def compilable(self) -> DenseModel:
        components = self.estimator.components_
        squares = Layer(*self._standardising(components, -components @ self.estimator.mean_), "square")
        return DenseModel((squares, Layer(self._weights))).bounded(self._midpoint)


class Autoencoder(_Distance):
    """Sakurada and Yairi, 2014: how badly a small network that learnt to rebuild benign rows rebuilds this one."""

    def __init__(self, seed: int) -> None:
        from sklearn.neural_network import MLPRegressor

        self.estimator = MLPRegressor(hidden_layer_sizes=(32, 8, 32), max_iter=30, random_state=seed)

    def _fit_standard(self, standard: Values) -> None:
        self.estimator.fit(standard, standard if standard.shape[1] > 1 else standard.ravel())

    def _errors(self, standard: Values) -> Values:
        return np.asarray(((self.estimator.predict(standard).reshape(standard.shape) - standard) ** 2).sum(axis=1))

    def compilable(self) -> DenseModel:
        network, mean, deviation = self.estimator, self._scaler.mean_, self._scaler.scale_
        layers = [(weights.T, bias) for weights, bias in zip(network.coefs_, network.intercepts_, strict=True)]
        layers[0] = self._standardising(*layers[0])
        *hidden, (weights, bias) = layers
        activation = network.activation.replace("logistic", "sigmoid")
        errors = Layer(weights * deviation[:, None], bias * deviation + mean, "square", minus_row=True)
        layered = (*(Layer(*layer, activation) for layer in hidden), errors, Layer(deviation**-2))
        return DenseModel(layered).bounded(self._midpoint)
