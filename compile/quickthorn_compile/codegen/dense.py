"""Models that are layers of weights: linear ones, Gaussian naive Bayes, PCA and autoencoders."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, softmax

from quickthorn.errors import InputError

MAX_UNITS = 16_384

Activation = Literal["identity", "sigmoid", "softmax", "relu", "tanh", "square", "sqrt", "log"]
Values = NDArray[np.float64]

ACTIVATIONS: dict[str, Callable[[Values], Values]] = {
    "identity": lambda x: x,
    "sigmoid": expit,
    "softmax": lambda x: softmax(x, axis=1),
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
    "square": np.square,
    "sqrt": lambda x: np.sqrt(np.maximum(x, 0)),
    "log": lambda x: np.log(np.maximum(x, np.finfo(np.float64).tiny)),
}


class Layer:
    """activation(weights @ x + bias), with weights of shape (units, inputs), in float64.

    With `minus_row`, the model's own input is taken off before the activation: the error of a reconstruction.
    Zeros at either end of a unit's weights cost nothing, so diagonal and block layers are cheap.
    """

    def __init__(
        self, weights: ArrayLike, bias: ArrayLike = 0.0, activation: Activation = "identity", minus_row: bool = False
    ) -> None:
        self.weights: Values = np.atleast_2d(np.array(weights, np.float64))
        self.bias: Values = np.broadcast_to(np.array(bias, np.float64), len(self.weights))
        self.activation = activation
        self.minus_row = minus_row


class _StoredLayer(msgspec.Struct):
    weights: list[list[float]]
    bias: list[float]
    activation: Activation
    minus_row: bool


@dataclass(frozen=True)
class DenseModel:
    """Layers applied in turn. The last gives one score, or one for each of three or more classes."""

    layers: tuple[Layer, ...]

    def __post_init__(self) -> None:
        if not self.layers:
            raise InputError("a dense model needs at least one layer")
        inputs = self.columns
        for number, layer in enumerate(self.layers, 1):
            units = len(layer.weights)
            if layer.weights.shape != (units, inputs) or (layer.minus_row and units != self.columns):
                raise InputError(f"the weights of layer {number} do not fit the layers around it")
            if not 0 < min(units, inputs) <= max(units, inputs) <= MAX_UNITS:
                raise InputError(f"layer {number} must have from 1 to {MAX_UNITS} units and inputs")
            if layer.activation not in ACTIVATIONS:
                raise InputError(f"layer {number} must have one of the activations {', '.join(ACTIVATIONS)}")
            if not (np.isfinite(layer.weights).all() and np.isfinite(layer.bias).all()):
                raise InputError(f"layer {number} has weights that are not finite")
            inputs = units

    @property
    def columns(self) -> int:
        return int(self.layers[0].weights.shape[1])

    @property
    def outputs(self) -> int:
        return len(self.layers[-1].weights)

    @property
    def scores_oddity(self) -> bool:
        """As the error of a reconstruction does, which knows no attack."""
        return any(layer.minus_row for layer in self.layers)

    @property
    def description(self) -> str:
        return "layers of " + ", ".join(f"{len(layer.weights)} {layer.activation}" for layer in self.layers)

    def predict(self, rows: ArrayLike) -> Values:
        """The scores in NumPy: (n,) for one output, else (n, outputs)."""
        values = rows = np.asarray(rows, np.float64)
        for layer in self.layers:
            sums = values @ layer.weights.T + layer.bias
            values = ACTIVATIONS[layer.activation](sums - rows if layer.minus_row else sums)
        return values[:, 0] if self.outputs == 1 else values

    def then(self, *layers: Layer) -> "DenseModel":
        return DenseModel((*self.layers, *layers))

    def bounded(self, midpoint: float) -> "DenseModel":
        """Turn an error e into e / (e + midpoint): a score from 0 to 1 that is 0.5 at the midpoint."""
        return self.then(Layer(1.0, activation="log"), Layer(1.0, -np.log(midpoint), "sigmoid"))

    def encode(self) -> bytes:
        return msgspec.json.encode(
            [_StoredLayer(x.weights.tolist(), x.bias.tolist(), x.activation, x.minus_row) for x in self.layers]
        )

    @classmethod
    def decode(cls, text: bytes) -> "DenseModel":
        try:
            stored = msgspec.json.decode(text, type=list[_StoredLayer])
            return cls(tuple(Layer(x.weights, x.bias, x.activation, x.minus_row) for x in stored))
        except (msgspec.DecodeError, RecursionError, ValueError) as error:
            raise InputError(f"the dense model is damaged: {error}") from None

    @classmethod
    def linear(cls, coefficients: ArrayLike, intercepts: ArrayLike) -> "DenseModel":
        """The sigmoid of one margin or the softmax of several, from scikit-learn's `coef_` and `intercept_`."""
        return cls((_class_scores(np.atleast_2d(coefficients), np.atleast_1d(intercepts)),))

    @classmethod
    def gaussian_naive_bayes(cls, means: ArrayLike, variances: ArrayLike, priors: ArrayLike) -> "DenseModel":
        """Class probabilities, from means and variances of shape (classes, features)."""
        deviations = np.sqrt(np.asarray(variances, np.float64))
        classes, features = deviations.shape
        distances = Layer(
            np.vstack([np.diag(1 / row) for row in deviations]), (-np.asarray(means) / deviations).ravel(), "square"
        )
        sums = np.kron(np.eye(classes), np.full(features, -0.5))
        constants = ACTIVATIONS["log"](np.asarray(priors, np.float64)) - np.log(deviations).sum(axis=1)
        return cls((distances, _class_scores(sums, constants)))

    @classmethod
    def autoencoder_error(
        cls, weights: Sequence[ArrayLike], biases: Sequence[ArrayLike], activation: Activation = "relu"
    ) -> "DenseModel":
        """The mean squared error of an MLP that rebuilds its input, from scikit-learn's `coefs_` and `intercepts_`."""
        *hidden, last = (Layer(np.transpose(w), b, activation) for w, b in zip(weights, biases, strict=True))
        errors = Layer(last.weights, last.bias, "square", minus_row=True)
        return cls((*hidden, errors, Layer(np.full(len(last.bias), 1 / len(last.bias)))))

    @classmethod
    def pca_error(cls, mean: ArrayLike, components: ArrayLike) -> "DenseModel":
        """The mean squared error of a row rebuilt from orthonormal components of shape (kept, features)."""
        basis, centre = np.asarray(components, np.float64), np.asarray(mean, np.float64)
        return cls.autoencoder_error([basis.T, basis], [-basis @ centre, centre], "identity")


def _class_scores(weights: Values, bias: Values) -> Layer:
    if len(weights) == 2:
        return Layer(weights[1] - weights[0], bias[1] - bias[0], "sigmoid")
    return Layer(weights, bias, "sigmoid" if len(weights) == 1 else "softmax")
