"""Ensemble Interpretation: many rankings of a model's features, combined into one."""

from loe_serve.interpret.ensemble import EXPLAINERS, Interpretation, interpret
from loe_serve.interpret.lists import combine, disagreement, kendall_tau, l_score, points
from loe_serve.interpret.selector import EnsembleSelector

__all__ = [
    "EXPLAINERS",
    "EnsembleSelector",
    "Interpretation",
    "combine",
    "disagreement",
    "interpret",
    "kendall_tau",
    "l_score",
    "points",
]
