"""Outcomes and decisions for each value of a column."""

from collections.abc import Mapping
from dataclasses import dataclass

from loe_serve.evaluation.estimates import Estimate, mean, rate
from loe_serve.evaluation.fairness.splitting import MAX_GROUPS, GroupSpec, split
from loe_serve.evaluation.scored import ScoredSample, SegmentSummary
from loe_serve.model.columns import Column
from loe_serve.model.policy import Action
from loe_serve.model.values import Flags, is_missing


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


def group_by(
    scored: ScoredSample, column: str, values: Column, edges: tuple[float, ...] | None = None
) -> Grouping:
    """Summarise the rows of each distinct value, or of each band if there are `edges`.

    Numbers are also banded if they are too many to list. Too many other values are a DataError.
    """
    distinct = {None if is_missing(cell) else cell for cell in values.tolist()}
    if edges is None and len(distinct) <= MAX_GROUPS:
        edges = ()
    feature = scored.model.by_name.get(column)
    special_values = feature.special_values if feature else ()
    found = split(GroupSpec(column, edges), values, special_values=special_values)
    groups = [_group(scored, value, found.codes == at) for at, value in enumerate(found.values)]
    groups.sort(key=lambda group: (-group.summary.rows, group.value or ""))
    return Grouping(column, tuple(groups))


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
