"""Judges whether a rule set would stay much the same if it were learned again."""

import warnings
from collections.abc import Sequence

import numpy as np

from loe_serve.model.rule_set.counting import RuleDraft
from loe_serve.model.rule_set.resolution import Resolver
from loe_serve.model.rule_set.rules import Rule
from loe_serve.model.values import Flags
from loe_serve.train.rules.estimates import SmoothSample

_MOST_CROSSING = 0.15


def warn_if_unstable(
    rules: Sequence[Rule], trials: Sequence[Sequence[RuleDraft]], smooth: SmoothSample
) -> None:
    """Warn if the search's trials put many applicants on the other side of the book's bad rate."""
    final = _riskier_than_the_book(rules, smooth)
    others = [_riskier_than_the_book([*own, RuleDraft((), None)], smooth) for own in trials if own]
    crossing = float(np.mean(np.not_equal(others, final))) if others else 0.0
    if crossing > _MOST_CROSSING:
        warnings.warn(
            f"the rule set is unstable: learned again on three quarters of the rows, it moves "
            f"{crossing:.0%} of applicants across the book's bad rate. Use more rows, fewer rules, "
            "declared directions or a scorecard",
            stacklevel=2,
        )


def _riskier_than_the_book(rules: Sequence[Rule | RuleDraft], smooth: SmoothSample) -> Flags:
    """For each row, whether the rows of its rule have a higher smooth risk than all rows have."""
    rows = smooth.rows
    resolver = Resolver([rule.clauses for rule in rules], rows.columns.features)
    fired, _ = resolver.resolve_table(rows.columns)
    excess = smooth.risks - np.average(smooth.risks, weights=rows.weights)
    return np.asarray(np.bincount(fired, rows.weights * excess)[fired] > 0)
