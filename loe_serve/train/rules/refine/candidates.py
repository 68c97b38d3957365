"""The leagues' rules as candidates for the search, and conversion to and from its packed form."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from loe_serve.model.clauses import Clause, Origin
from loe_serve.model.rule_set.counting import RuleDraft
from loe_serve.model.sample import Sample
from loe_serve.train.design import Design
from loe_serve.train.league.rounds import ExpertSlot, LeagueSettings, train_rounds
from loe_serve.train.league.training import build_league
from loe_serve.train.rules.extraction import league_drafts
from loe_serve.train.rules.refine.grid import FeatureGrid
from loe_serve.train.rules.refine.state import PackedRules, empty_rules

# The number of experts and their depth, in each of the small leagues that add candidates.
_SHAPES = ((6, 1), (5, 2))
_ROUNDS = 2
_ROWS = 1000


def extra_drafts(sample: Sample, rng: np.random.Generator) -> list[RuleDraft]:
    """More varied candidates: the rules of each round of a few small, quickly trained leagues.

    The model does not keep these leagues, so their rules name no expert.
    """
    design = Design(sample.at_most(_ROWS, rng))
    has_classes = bool(sample.target.classes)
    tree = DecisionTreeClassifier if has_classes else DecisionTreeRegressor
    settings, none_held_out = LeagueSettings(rounds=_ROUNDS), np.empty(0, dtype=int)
    drafts: list[RuleDraft] = []
    for experts, depth in _SHAPES:
        seed, slots = int(rng.integers(2**31)), [ExpertSlot(tree(max_depth=depth))] * experts
        for trained in train_rounds(design, slots, settings, none_held_out, seed):
            league, _ = build_league(design, trained, settings, seed)
            drafts += league_drafts(league, sample.columns.features, has_classes)
    return [replace(draft, expert=None) for draft in drafts]


def pack_drafts(
    drafts: Sequence[RuleDraft], grids: Sequence[FeatureGrid], max_clauses: int
) -> PackedRules:
    """Pack drafts for the search, leaving out those that the grids cannot express.

    A draft with too many clauses keeps its last ones, which come from the expert's tree.
    """
    index_of = {grid.feature.name: index for index, grid in enumerate(grids)}
    rules = empty_rules(len(drafts), max_clauses)
    for slot, draft in enumerate(drafts):
        clauses = [
            (index_of[clause.feature], *grids[index_of[clause.feature]].pack(clause))
            for clause in draft.clauses
            if clause.feature in index_of
        ][-max_clauses:]
        if clauses and all(high or listed for _, _, high, listed in clauses):
            rules.clauses[slot, : len(clauses)] = clauses
            rules.sizes[slot], rules.labels[slot] = len(clauses), draft.label or 0
    return PackedRules(*(array[rules.sizes > 0] for array in rules))


def unpack_rules(
    rules: PackedRules,
    candidates: Sequence[RuleDraft],
    grids: Sequence[FeatureGrid],
    has_classes: bool,
) -> list[RuleDraft]:
    """Turn the search's rules back into drafts, and note which clauses came from `candidates`."""
    return [
        _with_origins(
            [grids[feature].unpack(*rest) for feature, *rest in sorted(clauses[:size].tolist())],
            int(label) if has_classes else None,
            candidates,
        )
        for clauses, size, label in zip(*rules, strict=True)
        if size
    ]


def _with_origins(
    clauses: Sequence[Clause], label: int | None, candidates: Sequence[RuleDraft]
) -> RuleDraft:
    """Make a draft that is credited to the expert whose rule shares the most clauses with it.

    The shared clauses keep their origin, and the others are marked as refined.
    """
    related = [c for c in candidates if c.expert is not None and set(c.clauses) & set(clauses)]
    parent = max(
        related, key=lambda c: len(set(c.clauses) & set(clauses)), default=RuleDraft((), None)
    )
    origins = {clause: clause.origin for clause in parent.clauses}
    marked = tuple(replace(c, origin=origins.get(c, Origin.REFINED)) for c in clauses)
    return RuleDraft(marked, label, parent.expert)
