"""Training weights under which a group says less about the outcome, so that proxies earn less."""

from collections.abc import Mapping, Sequence

import numpy as np

from loe_serve.evaluation.alternatives.parity import GroupPair
from loe_serve.evaluation.alternatives.proposals import TradeOff
from loe_serve.model.values import Flags, Floats

_FIRST_STRENGTHS = (1.0, 2.0, 0.5)
# A few rows with much larger weights than the rest would decide the model by themselves.
_LARGEST_FACTOR = 20.0


def weight_factors(
    pairs: Sequence[GroupPair], is_bad: Flags, weights: Floats, strength: float
) -> Floats:
    """What to multiply each row's weight by: `(P(outcome) / P(outcome | group)) ** strength`.

    At strength 1 every group gets the same weighted bad rate, as in Kamiran and Calders'
    reweighing. The factors of several columns are multiplied.
    """
    groups = {(pair.column, pair.group): pair.in_group for pair in pairs}
    groups |= {(pair.column, pair.reference): pair.in_reference for pair in pairs}
    factors = np.ones(len(weights))
    for outcome in (is_bad, ~is_bad):
        overall = np.average(outcome, weights=weights)
        for rows in groups.values():
            if (both := rows & outcome).any():
                factors[both] *= overall * weights[rows].sum() / weights[both].sum()
    return np.asarray(np.clip(factors**strength, 1 / _LARGEST_FACTOR, _LARGEST_FACTOR))


def next_strength(tried: Mapping[float, TradeOff | None], lowest_auc: float) -> float:
    """The strength to try next, given the results so far. Strength 0, the baseline, is among them.

    After a few fixed ones, it is halfway from the best that keeps `lowest_auc` to the next above.
    A result is None if the model could not be used.
    """
    if untried := [own for own in _FIRST_STRENGTHS if own not in tried]:
        return untried[0]
    ratios = {own: found.ratio for own, found in tried.items() if found and found.auc >= lowest_auc}
    best = max(ratios, key=ratios.__getitem__)
    return (best + min((own for own in tried if own > best), default=best + 2)) / 2
