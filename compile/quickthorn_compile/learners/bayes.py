"""Gaussian naive Bayes that a constant column cannot upset."""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn.naive_bayes import GaussianNB


class NaiveBayes(GaussianNB):  # type: ignore[misc]
    """scikit-learn gives such a column almost no variance. Any other value in it then adds the same huge term to
    every class, and what the other columns say is lost to rounding."""

    def fit(self, columns: NDArray[np.float64], labels: NDArray[np.integer]) -> Self:
        super().fit(columns, labels)
        self.var_[:, np.ptp(columns, axis=0) == 0] = 1e100  # so wide that no float32 value stands out
        return self
