"""The whole refinement: choose the cost of a clause by validation, then search on all rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from joblib import Parallel, delayed

from loe_serve.model.rule_set.counting import RuleDraft
from loe_serve.model.rule_set.rules import Rule
from loe_serve.model.sample import Sample
from loe_serve.model.values import Indices
from loe_serve.train.progress import track
from loe_serve.train.rules.extraction import Size, catch_all
from loe_serve.train.rules.refine.annealing import Schedule, Search
from loe_serve.train.rules.refine.candidates import to_drafts, to_rules
from loe_serve.train.rules.refine.centring import centred
from loe_serve.train.rules.refine.grid import Cells
from loe_serve.train.rules.refine.problem import FEW_ROWS, Problem, as_bits, build_problem
from loe_serve.train.rules.refine.scoring import Goal
from loe_serve.train.rules.refine.state import Rules, no_rules
from loe_serve.train.rules.refine.teacher import soft_labels
from loe_serve.train.rules.simplification import thin_out

T = TypeVar("T")

SEARCH_ROWS = 40_000
"""A larger sample is searched on this many of its rows, then polished and counted on all."""
_CLAUSE_COSTS = (0.3, 1.0, 3.0, 9.0)
# A quarter of the rows is held out at a time: each quarter in turn when they are few, else two.
_FOLDS = 4
_CHAINS = 2
# Moves in a chain. They depend on the data's shape alone, never on the clock.
_MOVES_A_ROW = 100
_MOVES_FOR_TWO_CLASSES = 200_000
_MOVES_FOR_MORE = 450_000
_POLISH_MOVES = 2_000
# The score's own noise, and so the temperature, grows with the square root of the rows.
_HOT_PER_ROOT_ROW = 0.25
_COOLING = 40
_LUCK_PER_ROOT_ROW = 0.035
# Soft labels hold less noise, so a smaller gain is worth a clause and the search ends colder.
_SOFT_LABEL_NOISE = 0.12


def refine(
    drafts: Sequence[RuleDraft],
    sample: Sample,
    size: Size,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> tuple[Rule, ...]:
    """The best rules that a search from these drafts finds, counted on the whole sample."""
    grid = _grid(sample, drafts)
    if not grid:
        return thin_out([catch_all(sample)], sample, size.max_rules, size.min_rows)
    candidates = to_rules(drafts, grid, min(size.max_clauses, len(grid)))
    some = sample.at_most(SEARCH_ROWS, rng)
    part, places = build_problem(some, grid, soft_labels(some, rng), rng)
    whole = part if some is sample else build_problem(sample, grid, None, rng)[0]
    several_outputs = len(sample.target.names) > 1  # segments follow only the first
    campaign = _Campaign(
        part._replace(exact=several_outputs),
        places,
        candidates,
        size,
        len(sample),
        n_jobs,
    )
    cost, starts = campaign.validate(rng)
    best = campaign.search(cost, starts, rng)
    cost *= (len(sample) / len(places)) ** 0.5
    goal = Goal(whole.everyone, len(sample), size.min_rows, cost)
    final = Search(whole, goal, best, int(rng.integers(2**63)))
    final.anneal(candidates, Schedule(_POLISH_MOVES, cost / 10, cost / 100), cost)
    if some is sample:  # more rows fix a threshold well enough
        middle = centred(whole, goal, final.rules, campaign.tolerance)
        final = Search(whole, goal, middle, 0)
        final.simplify()
    found = to_drafts(final.rules, drafts, grid, bool(sample.target.classes))
    return thin_out(found or [catch_all(sample)], sample, size.max_rules, size.min_rows)


def _grid(sample: Sample, drafts: Sequence[RuleDraft]) -> list[Cells]:
    wishes: dict[str, set[float]] = {feature.name: set() for feature in sample.features}
    for clause in (clause for draft in drafts for clause in draft.clauses):
        wishes[clause.feature].update(clause.thresholds)
    grid = (Cells(f, sample.columns[f.name], wishes[f.name]) for f in sample.features)
    return [cells for cells in grid if len(cells) > 1]


@dataclass(frozen=True)
class _Campaign:
    problem: Problem
    places: Indices
    candidates: Rules
    size: Size
    all_rows: int
    n_jobs: int | None

    @property
    def _unit(self) -> float:
        """Costs and temperatures follow the scale of the score."""
        return (1 + self.problem.right_answer) / 2 if self.problem.classes else 1.0

    @property
    def _noise(self) -> float:
        return _SOFT_LABEL_NOISE if self.problem.taught else 1.0

    @property
    def tolerance(self) -> float:
        """How much of a score is the luck of one threshold."""
        return float(self._unit * _LUCK_PER_ROOT_ROW * len(self.places) ** 0.5)

    @property
    def _costs(self) -> list[float]:
        return [self._unit * self._noise * cost for cost in _CLAUSE_COSTS]

    def validate(self, rng: np.random.Generator) -> tuple[float, list[Rules]]:
        """The cost at which pruned sets do best on held-out rows, and each fold's set at it."""
        ordered = np.sort(self.places)  # by segment, and shuffled within: so folds are stratified
        folds = [ordered[fold::_FOLDS] for fold in range(_FOLDS if len(ordered) < FEW_ROWS else 2)]
        paths = self._each(
            self._pruning_path,
            folds,
            rng,
            "Choosing the cost of a clause (the first run also compiles)",
        )
        worths = np.sum([[worth for worth, _ in path] for path in paths], axis=0)
        best = len(worths) - 1 - int(worths[::-1].argmax())
        return self._costs[best], [path[best][1] for path in paths]

    def search(self, cost: float, starts: Sequence[Rules], rng: np.random.Generator) -> Rules:
        def run(start: Rules, seed: int) -> tuple[float, Rules]:
            search = Search(self.problem, self._goal(self.places), start, seed)
            search.anneal(self.candidates, self._schedule(1.0), cost)
            return search.score, search.rules

        goal = self._goal(self.places)._replace(clause_cost=cost)
        starts = sorted(starts, key=lambda rules: -Search(self.problem, goal, rules, 0).score)
        ends = self._each(run, starts[:_CHAINS], rng, "Refining the rules")
        return max(ends, key=lambda end: end[0])[1]

    def _pruning_path(self, held_out: Indices, seed: int) -> list[tuple[float, Rules]]:
        rows = np.setdiff1d(self.places, held_out)
        start = no_rules(self.size.max_rules, self.candidates.clauses.shape[1])
        search = Search(self.problem, self._goal(rows), start, seed)
        held_out_bits, path = as_bits(held_out, len(self.problem.everyone)), []
        schedule = self._schedule(0.2)
        for cost in self._costs:
            search.anneal(self.candidates, schedule, cost)
            path.append((search.worth_on(held_out_bits), search.rules))
            schedule = Schedule(self._schedule(0.01).moves, cost / 2, cost / 10)
        return path

    def _goal(self, rows: Indices) -> Goal:
        min_rows = max(1, -(-self.size.min_rows * len(rows) // self.all_rows))
        return Goal(as_bits(rows, len(self.problem.everyone)), len(rows), min_rows, 0.0)

    def _schedule(self, share: float) -> Schedule:
        rows = len(self.places)
        most = _MOVES_FOR_MORE if self.problem.classes > 2 else _MOVES_FOR_TWO_CLASSES
        moves = int(share * min(most, _MOVES_A_ROW * rows))
        hot = self._unit * _HOT_PER_ROOT_ROW * rows**0.5
        return Schedule(moves, hot, self._noise * hot / _COOLING)

    def _each(
        self, job: Callable[..., T], items: Sequence[object], rng: np.random.Generator, stage: str
    ) -> list[T]:
        seeds = rng.integers(2**63, size=len(items)).tolist()
        jobs = (delayed(job)(item, seed) for item, seed in zip(items, seeds, strict=True))
        results = Parallel(self.n_jobs, prefer="threads", return_as="generator")(jobs)
        return list(track(results, stage, len(items)))
