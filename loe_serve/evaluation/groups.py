"""Outcomes and decisions for each value of a column that the model does not read."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from loe_serve.errors import DataError
from loe_serve.evaluation.estimates import Estimate, mean, rate
from loe_serve.evaluation.scored import ScoredSample, SegmentSummary
from loe_serve.model.columns import Column
from loe_serve.model.policy import Action
from loe_serve.model.values import Flags

_MAX_GROUPS = 50


@dataclass(frozen=True)
class Group:
    """The rows that share one value of the group column."""

    value: str | None
    """None stands for the rows in which the value is missing."""
    summary: SegmentSummary
    action_rates: Mapping[Action, Estimate]
    """The share of the group that gets each action. It is empty if the model has no policy."""
    predicted: Estimate | None
    """For a model with no policy: the share predicted bad, or a regression's mean prediction."""


@dataclass(frozen=True)
class Grouping:
    """The groups of one column, from the largest to the smallest."""

    column: str
    groups: tuple[Group, ...]


def group_by(scored: ScoredSample, column: str, values: Column) -> Grouping:
    """Summarise the rows of each distinct value. Too many distinct values are a DataError."""
    counts = Counter(values.tolist())
    if len(counts) > _MAX_GROUPS:
        raise DataError(
            f"--group {column!r} has {len(counts):,} values; the limit is {_MAX_GROUPS}"
        )
    ordered = sorted(counts, key=lambda value: (-counts[value], value or ""))
    return Grouping(column, tuple(_group(scored, value, values == value) for value in ordered))


def _group(scored: ScoredSample, value: str | None, rows: Flags) -> Group:
    weights = scored.sample.weights[rows]
    action_rates, predicted = {}, None
    if scored.actions is not None:
        actions = scored.actions[rows]
        action_rates = {action: rate(actions == action.value, weights) for action in Action}
    elif scored.bad_class is not None:
        predicted = rate(scored.classes[rows] == scored.bad_class, weights)
    elif not scored.has_classes:
        predicted = mean(scored.outputs[rows, 0], weights)
    return Group(value, scored.summarise(rows), action_rates, predicted)
