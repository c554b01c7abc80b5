"""Comparisons of learners: folds, scores, costs, and the report."""
