"""Makes the boundary rows, or probes, on which an export is most likely to go wrong."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import permutations
from typing import assert_never

import numpy as np

from loe_exporters.card_probes import Choices, card_rows, meeting, random_row
from loe_exporters.input_probes import Table, as_inputs
from loe_serve.model.clauses import Clause, merge
from loe_serve.model.expressions import COMPARISONS, Operator
from loe_serve.model.features import Feature
from loe_serve.model.league.league import League
from loe_serve.model.league.predictor import LeaguePredictor
from loe_serve.model.model import Model
from loe_serve.model.policy import Action
from loe_serve.model.rule_set.predictor import RuleSetPredictor
from loe_serve.model.scorecard.predictor import ScorecardPredictor
from loe_serve.model.values import Value

_RANDOM_ROWS = 2000
_BASE_ROWS_PER_CONDITION = 4
_TYPICAL_VALUES = 5
_BORDER_PAIRS = 200
_BISECTION_STEPS = 64


def probe_rows(model: Model, inputs: Sequence[Feature]) -> Table:
    """Make a table of boundary rows with a column for each of `inputs`. It is the same every time.

    The values are each threshold and its two float64 neighbours, each special code and category, a
    new category and missing. For a league, some rows also lie on the borders between experts. For
    a scorecard, some rows bring each value to each card, and some earn each score. With a policy,
    some rows have only valid and known values, so that the cut-offs and referrals decide them.
    `as_inputs` then finds inputs for the derived values, and adds other spellings.
    """
    rng = np.random.default_rng(0)
    overrides = model.policy_engine.overrides if model.policy else []
    conditions = [*model.predictor.conditions, *(own.clauses for own in overrides if own.clauses)]
    clauses = [clause for condition in conditions for clause in condition]
    features = [*inputs, *model.inputs.derived]
    values = {feature.name: _edge_values(feature, clauses) for feature in features}
    for name, operands in _operand_values(model).items():
        values[name] += operands
    rows = _threshold_rows(conditions, values, model.by_name, rng)

    def table_with(more: Iterable[Mapping[str, Value]]) -> Table:
        return as_inputs(model, _as_table([*rows, *more], features), rng)

    match model.predictor:
        case RuleSetPredictor() as predictor:
            return table_with(_policy_rows(model, predictor, values, rng))
        case LeaguePredictor(league=league):
            return _with_border_rows(model, league, table_with([]), rng)
        case ScorecardPredictor() as predictor:
            return table_with(card_rows(predictor, overrides, values, rng))
        case _:
            assert_never(model.predictor)


def _operand_values(model: Model) -> dict[str, list[float]]:
    """For each number that a formula reads, zero and the constants that it is compared with."""
    formulas = [own.expression for own in model.inputs.derived if own.expression]
    nodes = [node for formula in formulas for node in formula.nodes()]
    values = {node.name: [0.0] for node in nodes if node.operator is Operator.INPUT}
    for node in nodes:
        if node.operator in COMPARISONS:
            for one, other in permutations(node.operands):
                if one.operator is Operator.INPUT and other.operator is Operator.NUMBER:
                    values[one.name].append(other.number)
    return values


def _as_table(rows: Sequence[Mapping[str, Value]], inputs: Sequence[Feature]) -> Table:
    return {
        own.name: np.array([row[own.name] for row in rows], float if own.is_number else object)
        for own in inputs
    }


def _policy_rows(
    model: Model, predictor: RuleSetPredictor, values: Choices, rng: np.random.Generator
) -> list[dict[str, Value]]:
    """Make rows on which a rule's own action shows, and a referral can change it.

    Among many features, a random row nearly always has some invalid or unseen value, which decides
    the action. So these rows start from the other values.
    """
    if model.policy is None:
        return []
    steps = model.policy_engine.overrides
    must_hold = [clause for step in steps if not step.when for clause in step.clauses or ()]
    kept = meeting(values, must_hold, model.by_name)
    referred = [
        merge([*clauses, *referral.clauses])
        for clauses, action in zip(
            predictor.conditions, predictor.actions(model.policy), strict=True
        )
        if action is Action.APPROVE
        for referral in model.policy.referrals
    ]
    ordinary = {name: kept[name] or own for name, own in values.items()}
    return _threshold_rows([*predictor.conditions, *referred], ordinary, model.by_name, rng)


def _threshold_rows(
    conditions: Sequence[Sequence[Clause]],
    values: Choices,
    by_name: Mapping[str, Feature],
    rng: np.random.Generator,
) -> list[dict[str, Value]]:
    """Make rows out of the values at the edges of the conditions' clauses."""
    # Mix the values at random, and then make sure that each one occurs at least once.
    rows = [random_row(values, rng) for _ in range(_RANDOM_ROWS)]
    for name, own in values.items():
        rows += [rows[index % _RANDOM_ROWS] | {name: value} for index, value in enumerate(own)]

    # A random row seldom meets a long condition. So start from a row that does, and move one
    # feature at a time across the edges of its clause.
    for condition in conditions:
        within = {
            c.feature: [v for v in values[c.feature] if c.holds(by_name[c.feature], v)] or [None]
            for c in condition
        }
        for _ in range(_BASE_ROWS_PER_CONDITION):
            base = rows[rng.integers(_RANDOM_ROWS)] | random_row(within, rng)
            for clause in condition:
                edges = _edge_values(by_name[clause.feature], [clause])
                rows += [base | {clause.feature: value} for value in edges]
    return rows


def _edge_values(feature: Feature, clauses: Sequence[Clause]) -> list[Value]:
    """The values of one feature that test these clauses, with a few typical numbers among them."""
    if not feature.is_number:
        new_category = max(feature.categories, default="", key=len) + "?"
        return [None, *feature.categories, new_category]
    thresholds = sorted({t for c in clauses if c.feature == feature.name for t in c.thresholds})
    around = [
        value
        for t in thresholds
        for value in (math.nextafter(t, -math.inf), t, math.nextafter(t, math.inf))
    ]
    marks = feature.profile.marks
    typical = marks[:: max(1, len(marks) // _TYPICAL_VALUES)] or (0.5,)
    return [None, *feature.special_values, *typical, *filter(math.isfinite, around)]


def _with_border_rows(
    model: Model, league: League, table: Table, rng: np.random.Generator
) -> Table:
    """Add pairs of rows that are a rounding error apart, but belong to different experts.

    Each pair starts as two random rows. Bisection then brings them together, while `inside` stays
    with the expert that it started with.
    """
    numbers = [feature for feature in model.required if feature.is_number and feature.profile.marks]

    def random_rows() -> Table:
        drawn = {f.name: rng.choice(f.profile.marks, _BORDER_PAIRS) for f in numbers}
        return {name: column[:_BORDER_PAIRS] for name, column in table.items()} | drawn

    inside, outside = random_rows(), random_rows()
    expert = league.assign(model.read(inside))
    for _ in range(_BISECTION_STEPS if numbers else 0):
        middle = inside | {f.name: inside[f.name] / 2 + outside[f.name] / 2 for f in numbers}
        is_inside = league.assign(model.read(middle)) == expert
        inside = {name: np.where(is_inside, middle[name], inside[name]) for name in table}
        outside = {name: np.where(is_inside, outside[name], middle[name]) for name in table}
    return {name: np.concatenate([table[name], inside[name], outside[name]]) for name in table}
