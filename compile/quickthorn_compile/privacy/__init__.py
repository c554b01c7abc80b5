"""Differentially private training. docs/privacy.md states the guarantee and derives each sensitivity."""

from quickthorn_compile.privacy.forest import PrivateRandomForest
from quickthorn_compile.privacy.linear import PrivateLinearSVC, PrivateLogisticRegression
from quickthorn_compile.privacy.naive_bayes import PrivateGaussianNB

__all__ = ["PrivateGaussianNB", "PrivateLinearSVC", "PrivateLogisticRegression", "PrivateRandomForest"]
