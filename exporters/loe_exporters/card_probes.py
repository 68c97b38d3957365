"""Makes the boundary rows that are particular to a scorecard.

Random rows seldom reach a card with a narrow route, and seldom score exactly at a cut-off. So these
rows are found by search.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import numpy as np

from loe_serve.model.clauses import Clause
from loe_serve.model.features import Feature
from loe_serve.model.policy import Override
from loe_serve.model.scorecard.predictor import ScorecardPredictor
from loe_serve.model.scorecard.scoring import BinLookup
from loe_serve.model.values import Value

Choices = dict[str, list[Value]]
"""Some values for each feature. It stands for all the rows that take one value from each list."""

_MOST_CHOICES_FOR_SCORES = 16
"""A card's rows can split into very many Choices. Only this many are searched for scores."""


def card_rows(
    predictor: ScorecardPredictor,
    overrides: Sequence[Override],
    values: Choices,
    rng: np.random.Generator,
) -> Iterator[dict[str, Value]]:
    """Make rows out of `values` that reach each card. For each card there is:

    - a row with each of the values that the routing lets through, and so one at every bin's edges;
    - a row with each score that the card can give, and so one on each side of every cut-off and
      grade border;
    - a row with each score again, to which none of the policy's `overrides` applies, so that the
      cut-offs decide its action.
    """
    features = predictor.features
    must_hold = [c for own in overrides if not own.when for c in own.clauses or ()]
    must_fail = [own.clauses for own in overrides if own.when and own.clauses]
    for position, card in enumerate(predictor.cards):
        on_route = meeting(values, card.clauses, features)
        earlier = [other.clauses for other in predictor.cards[:position]]

        for name, own in on_route.items():
            for value in own:
                for choices in islice(_avoiding(on_route | {name: [value]}, earlier, features), 1):
                    yield random_row(choices, rng)

        searches = [_avoiding(on_route, earlier, features)]
        if must_hold or must_fail:
            ordinary = meeting(on_route, must_hold, features)
            searches.append(_avoiding(ordinary, [*earlier, *must_fail], features))
        for search in searches:
            by_total: dict[int, dict[str, Value]] = {}
            for choices in islice(search, _MOST_CHOICES_FOR_SCORES):
                by_total |= _row_for_each_total(choices, predictor.scorer.lookups[position], rng)
            yield from by_total.values()


def meeting(
    choices: Choices, clauses: Sequence[Clause], features: Mapping[str, Feature]
) -> Choices:
    """Keep only the rows for which all of the clauses hold."""
    kept = dict(choices)
    for clause in clauses:
        name = clause.feature
        kept[name] = [value for value in kept[name] if clause.holds(features[name], value)]
    return kept


def _avoiding(
    choices: Choices, conditions: Sequence[Sequence[Clause]], features: Mapping[str, Feature]
) -> Iterator[Choices]:
    """Split the rows that meet none of the conditions into Choices that do not overlap."""
    if not all(choices.values()):
        return
    if not conditions:
        yield choices
        return

    def failing(clause: Clause, among: Choices) -> list[Value]:
        return [v for v in among[clause.feature] if not clause.holds(features[clause.feature], v)]

    # Start with the condition that has the fewest ways to fail, so that a dead end shows early.
    hardest, *others = sorted(
        conditions, key=lambda own: sum(bool(failing(c, choices)) for c in own)
    )
    for clause in hardest:
        yield from _avoiding(choices | {clause.feature: failing(clause, choices)}, others, features)
        choices = meeting(choices, [clause], features)


def _row_for_each_total(
    choices: Choices, lookups: Sequence[BinLookup], rng: np.random.Generator
) -> dict[int, dict[str, Value]]:
    """One row for each sum of points that these choices can earn on a card."""
    picks: dict[int, tuple[Value, ...]] = {0: ()}
    for lookup in lookups:
        by_points = {
            lookup.points_of_bin[lookup.bin_of_cell[lookup.cells.index(value)]]: value
            for value in choices[lookup.name]
        }
        picks = {
            total + points: (*picked, value)
            for total, picked in picks.items()
            for points, value in by_points.items()
        }
    base, names = random_row(choices, rng), [lookup.name for lookup in lookups]
    return {total: base | dict(zip(names, own, strict=True)) for total, own in picks.items()}


def random_row(choices: Choices, rng: np.random.Generator) -> dict[str, Value]:
    """Draw one of the values of each feature."""
    return {name: own[int(rng.integers(len(own)))] for name, own in choices.items()}
