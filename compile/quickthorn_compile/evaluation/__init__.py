"""Judges models by the incidents that the real agent raises with them on labelled traffic."""

from quickthorn_compile.evaluation.judging import Notice, Outcome, judge, notices
from quickthorn_compile.evaluation.presentation import as_text
from quickthorn_compile.evaluation.replay import evaluate_traffic
from quickthorn_compile.evaluation.summary import Report, summarise

__all__ = ["Notice", "Outcome", "Report", "as_text", "evaluate_traffic", "judge", "notices", "summarise"]
