"""The whole rule search, from candidate rules to a counted rule set."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
from joblib import Parallel, delayed

from loe_serve.model.rule_set.counting import RuleDraft
from loe_serve.model.rule_set.rules import Rule
from loe_serve.model.sample import Sample
from loe_serve.model.values import Indices
from loe_serve.train.progress import track
from loe_serve.train.rules.estimates import SMOOTHED_ROWS, SmoothSample
from loe_serve.train.rules.extraction import SizeLimits, catch_all
from loe_serve.train.rules.refine.annealing import Schedule, Search
from loe_serve.train.rules.refine.candidates import pack_drafts, unpack_rules
from loe_serve.train.rules.refine.centring import centre_thresholds
from loe_serve.train.rules.refine.grid import FeatureGrid
from loe_serve.train.rules.refine.scoring import Objective
from loe_serve.train.rules.refine.search_data import (
    FEW_ROWS,
    SearchData,
    as_bits,
    build_search_data,
)
from loe_serve.train.rules.refine.soft_labels import soft_labels
from loe_serve.train.rules.refine.state import PackedRules, empty_rules
from loe_serve.train.rules.simplification import drop_weak_rules

T = TypeVar("T")

SEARCH_ROWS = SMOOTHED_ROWS
"""A larger sample is searched on this many of its rows, and then counted on all."""
_CLAUSE_COSTS = (0.3, 1.0, 3.0, 9.0)
# Soft labels hold little noise to guard against, and a choice by validation would add its own. So
# they have one cost, which is high enough to keep out the clauses that hardly matter.
_SOFT_CLAUSE_COSTS = (0.36,)
# Validation holds out a quarter of the rows at a time. A small sample uses all four quarters in
# turn, and a larger one only two.
_FOLDS = 4
_FULL_SEARCHES = 2
# The length of a full search depends only on the data's shape. A time limit would make the model
# depend on the machine.
_MOVES_PER_ROW = 100
_MOVES_FOR_TWO_CLASSES = 200_000
_MOVES_FOR_MORE = 450_000
_POLISH_MOVES = 2_000
_TRIAL_SHARE = 0.12
# The noise in a score grows with the square root of the number of rows. So do the starting
# temperature, and the difference between two thresholds' scores that centring treats as noise.
_HOT_PER_ROOT_ROW = 0.25
_TOLERANCE_PER_ROOT_ROW = 0.035
_HOT_TO_COLD_RATIO = 40
# Soft labels are less noisy, so with them this factor lowers the last temperature.
_SOFT_LABEL_NOISE = 0.12
# An oddity costs the higher amount unless the lower one fits held-out rows clearly better.
_HIGH_ODDITY_PER_ROOT_ROW = 0.25
_LOW_ODDITY_PER_ROOT_ROW = 0.04
_CLEAR_GAIN_PER_ROOT_ROW = 0.1


class Refined(NamedTuple):
    """The search's result, and the rule sets that its trials found on parts of the rows."""

    rules: tuple[Rule, ...]
    trials: list[list[RuleDraft]]


class _Costs(NamedTuple):
    clause: float
    oddity: float


def refine(
    drafts: Sequence[RuleDraft],
    sample: Sample,
    smooth: SmoothSample | None,
    limits: SizeLimits,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> Refined:
    """Search for the best rule set within the limits, with `drafts` as candidate rules.

    1. Cut the features into cells, and lay out at most `SEARCH_ROWS` rows as bitsets.
    2. Choose the costs of a clause and of an oddity by short searches, judged on held-out rows.
    3. Run full searches from the best rule sets of step 2, and keep the best result.
    4. Polish it by a short, cold search on all rows.
    5. Centre its thresholds, and count its rules on the whole sample.
    """

    def counted(found: Sequence[RuleDraft]) -> tuple[Rule, ...]:
        whole = [*found, RuleDraft((), None)] if found else [catch_all(sample)]
        return drop_weak_rules(whole, sample, limits.max_rules, limits.min_rows)

    grids = _feature_grids(sample, drafts)
    if not grids or limits.max_rules == 1:
        return Refined(counted([]), [])
    candidates = pack_drafts(drafts, grids, min(limits.max_clauses, len(grids)))
    searched = smooth.rows if smooth else sample.at_most(SEARCH_ROWS, rng)
    soft = soft_labels(smooth) if smooth else None
    data, positions = build_search_data(searched, grids, soft, rng)
    all_data = data if searched is sample else build_search_data(sample, grids, None, rng)[0]
    # The blocks' means are close enough for these searches, unless there are several targets:
    # blocks group the rows by the first target only.
    quick_data = data._replace(exact=len(sample.target.names) > 1)
    runner = _SearchRunner(quick_data, positions, candidates, limits, len(sample), n_jobs)
    costs, starts = runner.choose_costs(rng)
    best = runner.search_from(starts, costs, rng)

    costs = _Costs(*(cost * (len(sample) / len(searched)) ** 0.5 for cost in costs))
    objective = Objective(all_data.all_rows, len(sample), limits.min_rows, *costs)
    final = Search(all_data, objective, best, int(rng.integers(2**63)))
    final.anneal(candidates, Schedule(_POLISH_MOVES, costs.clause / 10, costs.clause / 100), *costs)
    if searched is sample:  # in a larger sample, the best edge is reliable enough
        centred = centre_thresholds(all_data, objective, final.rules, runner.tolerance)
        final = Search(all_data, objective, centred, seed=0)
        final.simplify()
    has_classes = bool(sample.target.classes)
    found, *trials = (unpack_rules(r, drafts, grids, has_classes) for r in (final.rules, *starts))
    return Refined(counted(found), trials)


def _feature_grids(sample: Sample, drafts: Sequence[RuleDraft]) -> list[FeatureGrid]:
    """A grid for each feature that can split the rows, with cuts at the drafts' thresholds."""
    thresholds: dict[str, set[float]] = {feature.name: set() for feature in sample.features}
    for clause in (clause for draft in drafts for clause in draft.clauses):
        thresholds[clause.feature].update(clause.thresholds)
    grids = (FeatureGrid(f, sample.columns[f.name], thresholds[f.name]) for f in sample.features)
    return [grid for grid in grids if len(grid) > 1]


@dataclass(frozen=True)
class _SearchRunner:
    """Runs the searches of steps 2 and 3 of `refine`, in parallel threads."""

    data: SearchData
    positions: Indices
    """The position in `data` of each row that is searched."""
    candidates: PackedRules
    limits: SizeLimits
    sample_rows: int
    """The size of the whole sample, to which `limits.min_rows` refers."""
    n_jobs: int | None

    @property
    def tolerance(self) -> float:
        """The difference between the scores of two thresholds that is likely to be noise."""
        return self._scaled(_TOLERANCE_PER_ROOT_ROW)

    def choose_costs(self, rng: np.random.Generator) -> tuple[_Costs, list[PackedRules]]:
        """The costs whose rules best fit held-out rows, and each fold's rules at those costs.

        The higher cost of a clause wins a tie. Cheap oddities must win clearly.
        """
        # Positions run block by block, and each block is shuffled, so these folds are stratified.
        ordered = np.sort(self.positions)
        folds = [ordered[fold::_FOLDS] for fold in range(_FOLDS if len(ordered) < FEW_ROWS else 2)]
        stage = "Choosing the cost of a clause (the first run also compiles)"
        by_fold = self._in_parallel(self._try_each_cost, folds, rng, stage)
        fits = np.sum([[fit for fit, _ in by_cost] for by_cost in by_fold], axis=0)
        fits[::2] -= self._scaled(_CLEAR_GAIN_PER_ROOT_ROW) * (len(folds) / _FOLDS) ** 0.5
        best = len(fits) - 1 - int(fits[::-1].argmax())
        return self._all_costs[best], [by_cost[best][1] for by_cost in by_fold]

    def search_from(
        self, starts: Sequence[PackedRules], costs: _Costs, rng: np.random.Generator
    ) -> PackedRules:
        """Run a full search from each of the best few `starts`, and return the best result."""

        def run(start: PackedRules, seed: int) -> tuple[float, PackedRules]:
            search = Search(self.data, objective, start, seed)
            search.anneal(self.candidates, self._schedule(1.0), *costs)
            return search.score, search.rules

        objective = self._objective(self.positions, costs)
        starts = sorted(starts, key=lambda rules: -Search(self.data, objective, rules, 0).score)
        results = self._in_parallel(run, starts[:_FULL_SEARCHES], rng, "Refining the rules")
        return max(results, key=lambda result: result[0])[1]

    def _try_each_cost(self, held_out: Indices, seed: int) -> list[tuple[float, PackedRules]]:
        """For each of `_all_costs`, the held-out fit of rules learned on the other rows, and them.

        Only the lowest cost of a clause gets searches from nothing, one for each cost of an oddity.
        Each higher cost then prunes their results.
        """
        rows = np.setdiff1d(self.positions, held_out)
        # One place is kept for the "otherwise" rule.
        start = empty_rules(self.limits.max_rules - 1, self.candidates.clauses.shape[1])
        held_out_bits, results = as_bits(held_out, len(self.data.all_rows)), []
        searches: dict[float, Search] = {}
        for costs in self._all_costs:
            schedule = Schedule(self._schedule(0.01).moves, costs.clause / 2, costs.clause / 10)
            if costs.oddity not in searches:
                searches[costs.oddity] = Search(
                    self.data, self._objective(rows, costs), start, seed
                )
                schedule = self._schedule(_TRIAL_SHARE)
            search = searches[costs.oddity]
            search.anneal(self.candidates, schedule, *costs)
            results.append((search.fit_on(held_out_bits), search.rules))
        return results

    def _scaled(self, per_root_row: float) -> float:
        return float(self._score_scale * per_root_row * len(self.positions) ** 0.5)

    @property
    def _score_scale(self) -> float:
        """A larger reward for accuracy stretches the score, so costs and temperatures follow it."""
        return (1 + self.data.accuracy_reward) / 2 if self.data.classes else 1.0

    @property
    def _noise(self) -> float:
        return _SOFT_LABEL_NOISE if self.data.has_soft_labels else 1.0

    @property
    def _all_costs(self) -> list[_Costs]:
        """Each cost of a clause, first with cheap oddities and then with dear ones."""
        return [
            _Costs(self._score_scale * clause, self._scaled(oddity))
            for clause in (_SOFT_CLAUSE_COSTS if self.data.has_soft_labels else _CLAUSE_COSTS)
            for oddity in (_LOW_ODDITY_PER_ROOT_ROW, _HIGH_ODDITY_PER_ROOT_ROW)
        ]

    def _objective(self, rows: Indices, costs: _Costs) -> Objective:
        """The objective on some rows, with `min_rows` scaled to their share and rounded up."""
        min_rows = max(1, -(-self.limits.min_rows * len(rows) // self.sample_rows))
        return Objective(as_bits(rows, len(self.data.all_rows)), len(rows), min_rows, *costs)

    def _schedule(self, share: float) -> Schedule:
        """The temperatures of a full search, with this share of its moves."""
        rows = len(self.positions)
        max_moves = _MOVES_FOR_MORE if self.data.classes > 2 else _MOVES_FOR_TWO_CLASSES
        moves = int(share * min(max_moves, _MOVES_PER_ROW * rows))
        hot = self._scaled(_HOT_PER_ROOT_ROW)
        return Schedule(moves, hot, self._noise * hot / _HOT_TO_COLD_RATIO)

    def _in_parallel(
        self, job: Callable[..., T], items: Sequence[object], rng: np.random.Generator, stage: str
    ) -> list[T]:
        """Call `job(item, seed)` for each item. The seeds do not depend on `n_jobs`."""
        seeds = rng.integers(2**63, size=len(items)).tolist()
        jobs = (delayed(job)(item, seed) for item, seed in zip(items, seeds, strict=True))
        results = Parallel(self.n_jobs, prefer="threads", return_as="generator")(jobs)
        return list(track(results, stage, len(items)))
