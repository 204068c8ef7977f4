"""Measuring models on held-out ratings, and searching for the best settings."""

from cfdb.evaluation.comparison import evaluate
from cfdb.evaluation.tuning import Tuned, tune

__all__ = ["Tuned", "evaluate", "tune"]
