"""The leagues' rules, as the material that the search starts from."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from loe_serve.model.clauses import Clause, Origin
from loe_serve.model.rule_set.counting import RuleDraft
from loe_serve.model.sample import Sample
from loe_serve.train.design import Design
from loe_serve.train.league.rounds import Plan, Seat, play
from loe_serve.train.league.training import finish
from loe_serve.train.rules.extraction import league_drafts
from loe_serve.train.rules.refine.grid import Cells
from loe_serve.train.rules.refine.state import Rules, no_rules

# (experts, depth) of the small leagues that add variety to the model's own.
_SHAPES = ((6, 1), (5, 2))
_ROUNDS = 2
_ROWS = 1000


def further_drafts(sample: Sample, rng: np.random.Generator) -> list[RuleDraft]:
    """Rules from each round of a few quick leagues, which the model does not keep."""
    design = Design(sample.at_most(_ROWS, rng))
    has_classes = bool(sample.target.classes)
    tree = DecisionTreeClassifier if has_classes else DecisionTreeRegressor
    plan = Plan(rounds=_ROUNDS)
    drafts: list[RuleDraft] = []
    for experts, depth in _SHAPES:
        seed, seats = int(rng.integers(2**31)), [Seat(tree(max_depth=depth))] * experts
        for played in play(design, seats, plan, np.empty(0, dtype=int), seed):
            league, _ = finish(design, played, plan, seed)
            drafts += league_drafts(league, sample.columns.features, has_classes)
    return [replace(draft, expert=None) for draft in drafts]


def to_rules(drafts: Sequence[RuleDraft], grid: Sequence[Cells], most_clauses: int) -> Rules:
    """The drafts that the grid can express. A long one keeps its last clauses, the expert's."""
    position = {cells.feature.name: index for index, cells in enumerate(grid)}
    rules = no_rules(len(drafts), most_clauses)
    for slot, draft in enumerate(drafts):
        clauses = [
            (position[clause.feature], *grid[position[clause.feature]].to_cells(clause))
            for clause in draft.clauses
            if clause.feature in position
        ][-most_clauses:]
        if clauses and all(high or listed for _, _, high, listed in clauses):
            rules.clauses[slot, : len(clauses)] = clauses
            rules.sizes[slot], rules.labels[slot] = len(clauses), draft.label or 0
    return Rules(*(array[rules.sizes > 0] for array in rules))


def to_drafts(
    rules: Rules, seeds: Sequence[RuleDraft], grid: Sequence[Cells], has_classes: bool
) -> list[RuleDraft]:
    return [
        _credited(
            [grid[feature].to_clause(*span) for feature, *span in sorted(clauses[:size].tolist())],
            int(label) if has_classes else None,
            seeds,
        )
        for clauses, size, label in zip(*rules, strict=True)
        if size
    ]


def _credited(
    clauses: Sequence[Clause], label: int | None, seeds: Sequence[RuleDraft]
) -> RuleDraft:
    """Credits the league's rule that shares most clauses, and refinement for the rest."""
    stored = [
        seed for seed in seeds if seed.expert is not None and set(seed.clauses) & set(clauses)
    ]
    parent = max(
        stored, key=lambda s: len(set(s.clauses) & set(clauses)), default=RuleDraft((), None)
    )
    origins = {clause: clause.origin for clause in parent.clauses}
    marked = tuple(replace(c, origin=origins.get(c, Origin.REFINED)) for c in clauses)
    return RuleDraft(marked, label, parent.expert)
