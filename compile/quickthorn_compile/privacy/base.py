"""What the private classifiers share: public bounds and classes, a grid, and noisy class sizes to plan by."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from quickthorn_compile.privacy.curator import Curator, Integers

Values = NDArray[np.float64]
Bounds = tuple[ArrayLike, ArrayLike]
ClassWeight = Literal["balanced"] | None

BINS = 64
"""Each feature's public range is cut into this many equal parts."""
ROW = 1024
"""The weight of a whole row. A row of the commoner class may weigh less, and none weighs more."""
SIZES_SHARE = 0.05
LEAST_EPSILON = 1e-6
_BLOCK_ROWS = 1024


def bin_of(values: NDArray[np.floating], bins: int) -> NDArray[np.intp]:
    """Which of so many equal parts of 0..1 each value is in. An edge belongs to the part below it."""
    return np.ceil(values * bins).clip(1, bins).astype(np.intp) - 1


@dataclass(frozen=True)
class Sample:
    """The rows, which a learner may look at only through the curator, and what is already known of them."""

    columns: NDArray[np.float32]
    """(features, rows), from 0 to 1."""
    labels: NDArray[np.intp]
    curator: Curator
    sizes: Values
    """Of the two classes, with noise."""
    balanced: bool

    @property
    def strength(self) -> float:
        """The rarer class's size in units of the noise. How large a model the budget can carry goes by this."""
        return float(self.sizes.min() * self.curator.epsilon)

    def affordable_steps(self, most: int) -> int:
        """How many features to choose in turn: more of them help, but each gets less of the budget."""
        return min(max(round(math.sqrt(self.strength) / 6), 1), most)

    def weights(self, balance: float) -> Integers:
        """Of a row of each class. With a `balance` of 0 they are equal, and with 1 the classes weigh the same."""
        return np.asarray(np.ceil(ROW * (self.sizes.min() / self.sizes) ** balance), np.int64)

    @property
    def search_weights(self) -> Integers:
        """For choosing features and splits. With equal weights, nothing would beat ignoring a rare class."""
        return self.weights(0.5)

    @property
    def final_weights(self) -> Integers:
        """For placing the boundary. Unless balanced, the commoner class counts at least half, which suits F1."""
        return self.weights(1) if self.balanced else np.maximum(self.search_weights, ROW // 2)

    def bins(self, parts: int) -> NDArray[np.uint8]:
        return np.array([bin_of(column, parts).astype(np.uint8) for column in self.columns])

    def count(self, cells: NDArray[np.intp], size: int) -> Integers:
        """(2, size): the rows of each class in each cell."""
        return np.bincount(self.labels * size + cells, minlength=2 * size).reshape(2, size)


class PrivateClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A two-class model that is epsilon-differentially private for adding or removing one row.

    `bounds` is (lowest, highest), for all features or for each; values beyond them are clipped for training. They
    and `classes` must be known without looking at the rows. There is no `random_state`: each fit draws new noise
    and spends `epsilon` again. After a fit, `spent_` says what each step cost.
    """

    mechanism: ClassVar[str]

    def __init__(
        self,
        epsilon: float = 1.0,
        *,
        bounds: Bounds | None = None,
        classes: tuple[Any, Any] = (0, 1),
        class_weight: ClassWeight = None,
    ) -> None:
        self.epsilon = epsilon
        self.bounds = bounds
        self.classes = classes
        self.class_weight = class_weight

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        rows, labels = validate_data(self, X, y, dtype=[np.float64, np.float32], ensure_min_samples=0)
        self._check_params()
        if not np.isin(labels, self.classes_).all():
            raise ValueError(f"the labels must be among classes={self.classes!r}")
        labels = (labels == self.classes_[1]).astype(np.intp)
        curator = Curator(self.epsilon)
        self.class_sizes_ = curator.sums(np.bincount(labels, minlength=2), 1, SIZES_SHARE, "class sizes")
        # A size below its own noise says nothing, and would give one class nearly all the weight.
        sizes = self.class_sizes_.clip(min=max(1 / (SIZES_SHARE * self.epsilon), 1))
        self._fit(Sample(self._columns(rows), labels, curator, sizes, self.class_weight == "balanced"))
        self.spent_ = dict(curator.spent)
        return self

    def _columns(self, rows: Values) -> NDArray[np.float32]:
        columns = np.empty(rows.shape[::-1], np.float32)
        for start in range(0, len(rows), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            columns[:, block] = ((rows[block] - self._low) / self._span).clip(0, 1).T
        return columns

    def _check_params(self) -> None:
        if not LEAST_EPSILON <= self.epsilon < math.inf:
            raise ValueError(f"epsilon must be finite, and at least {LEAST_EPSILON:f} for each row")
        if self.class_weight not in (None, "balanced"):
            raise ValueError("class_weight must be None or 'balanced'")
        if len(set(self.classes)) != 2 or len(self.classes) != 2:
            raise ValueError("classes must name two classes")
        if self.bounds is None:
            raise ValueError("bounds=(lowest, highest) is needed, since taking them from the rows would leak")
        low, high = (np.broadcast_to(np.asarray(end, np.float64), self.n_features_in_) for end in self.bounds)
        if not (np.isfinite(high - low).all() and (low < high).all()):
            raise ValueError("each lower bound must be finite and below its upper bound")
        self.classes_, self._low, self._span = np.array(self.classes), low, high - low

    def _fit(self, sample: Sample) -> None:
        raise NotImplementedError

    def _margins(self, rows: Values) -> Values:
        raise NotImplementedError

    def decision_function(self, X: ArrayLike) -> Values:
        """Above zero for the second class."""
        check_is_fitted(self, "spent_")
        return self._margins(validate_data(self, X, dtype=np.float64, reset=False))

    def predict_proba(self, X: ArrayLike) -> Values:
        margins = self.decision_function(X)
        return np.column_stack([expit(-margins), expit(margins)])

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        chosen = (self.decision_function(X) > 0).astype(np.intp)
        return np.asarray(self.classes_[chosen])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.non_deterministic = True
        tags.classifier_tags.multi_class = False
        return tags
