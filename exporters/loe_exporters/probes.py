"""Rows on which an export is most likely to go wrong."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from loe_serve.model.clauses import Clause, merge
from loe_serve.model.features import Feature
from loe_serve.model.model import Model
from loe_serve.model.values import Value

Table = dict[str, Any]

_RANDOM_ROWS = 2000
_ROWS_A_CONJUNCTION = 4
_NEAR_TIES = 200
_HALVINGS = 64


def probe_rows(model: Model, features: Sequence[Feature]) -> Table:
    """Columns of the features: float64 with NaN, or objects with None. The same on every run.

    They hold each threshold and its two float64 neighbours, each special code and category, a new
    category and missing: mixed at random, and each within rows that otherwise meet a rule or a
    path.
    """
    rng = np.random.default_rng(0)
    conjunctions = _conjunctions(model)
    clauses = [clause for conjunction in conjunctions for clause in conjunction]
    values = {feature.name: _edge_values(feature, clauses) for feature in features}
    by_name = {feature.name: feature for feature in features}

    def pick(options: Sequence[Value]) -> Value:
        return options[int(rng.integers(len(options)))]

    rows = [{name: pick(own) for name, own in values.items()} for _ in range(_RANDOM_ROWS)]
    for name, own in values.items():
        rows += [rows[index % _RANDOM_ROWS] | {name: value} for index, value in enumerate(own)]
    for conjunction in conjunctions:
        meeting = {
            c.feature: [v for v in values[c.feature] if c.holds(by_name[c.feature], v)] or [None]
            for c in conjunction
        }
        for _ in range(_ROWS_A_CONJUNCTION):
            base = rows[rng.integers(_RANDOM_ROWS)] | {n: pick(own) for n, own in meeting.items()}
            for clause in conjunction:
                near = _edge_values(by_name[clause.feature], [clause])
                rows += [base | {clause.feature: value} for value in near]
    table = {
        feature.name: np.array(
            [row[feature.name] for row in rows], float if feature.is_number else object
        )
        for feature in features
    }
    return table if model.rules else _with_near_ties(model, table, rng)


def _conjunctions(model: Model) -> list[Sequence[Clause]]:
    if model.rules:
        overrides = model.policy_engine.overrides if model.policy else []
        return [rule.clauses for rule in model.rules] + [o.clauses for o in overrides if o.clauses]
    assert model.league
    trees = [expert.tree for expert in model.league.experts if expert.tree]
    return [merge(path) for tree in trees for _, path in tree.paths(model.by_name)]


def _edge_values(feature: Feature, clauses: Sequence[Clause]) -> list[Value]:
    if not feature.is_number:
        return [None, *feature.categories, max(feature.categories, default="", key=len) + "?"]
    bounds = sorted({t for c in clauses if c.feature == feature.name for t in c.thresholds})
    around = (
        v for t in bounds for v in (math.nextafter(t, -math.inf), t, math.nextafter(t, math.inf))
    )
    usual = feature.profile.marks[:: max(1, len(feature.profile.marks) // 5)]
    return [None, *feature.special_values, *usual, *filter(math.isfinite, around)]


def _with_near_ties(model: Model, table: Table, rng: np.random.Generator) -> Table:
    """Adds pairs of rows, a rounding error apart, on either side of a territory's border."""
    assert model.league
    league = model.league
    numbers = [feature for feature in model.required if feature.is_number and feature.profile.marks]

    def drawn() -> Table:
        own = {f.name: rng.choice(f.profile.marks, _NEAR_TIES) for f in numbers}
        return {name: column[:_NEAR_TIES] for name, column in table.items()} | own

    near, far = drawn(), drawn()
    home = league.assign(model.read(near))
    for _ in range(_HALVINGS if numbers else 0):
        middle = near | {f.name: near[f.name] / 2 + far[f.name] / 2 for f in numbers}
        is_home = league.assign(model.read(middle)) == home
        near = {name: np.where(is_home, middle[name], near[name]) for name in near}
        far = {name: np.where(is_home, far[name], middle[name]) for name in far}
    return {name: np.concatenate([column, near[name], far[name]]) for name, column in table.items()}
