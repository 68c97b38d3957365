"""Ensemble Interpretation: rank a model's features by several explainers, and combine the lists.

`interpret` runs the explainers on a model. `combine`, `points`, `disagreement`, `l_score` and
`kendall_tau` work on any lists of names. `EnsembleSelector` selects features by the combined list.
`EXPLAINERS` names the explainers that are tried by default. A scorecard also has the exact
explainer "scorecard".
"""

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
