"""Synthetic, labelled traffic for training and for stress tests. It exists as arrays and files only."""

from quickthorn_compile.scenarios.catalogue import ATTACKS, BENIGN, HELD_BACK, scenario, scenarios

__all__ = ["ATTACKS", "BENIGN", "HELD_BACK", "scenario", "scenarios"]
