"""One run of simulated annealing, and the greedy simplification that follows it.

A search holds two states that are equal between moves. A move edits `trial`. If the move is
accepted, its changes are copied to `current`, and otherwise `trial` is restored from `current`.
"""

from math import inf, log
from typing import NamedTuple

import numpy as np

from loe_serve.train.rules.refine.guidance import GainBuffers, new_gain_buffers
from loe_serve.train.rules.refine.monotone import is_monotone
from loe_serve.train.rules.refine.moves import propose
from loe_serve.train.rules.refine.native import (
    Bits,
    Ints,
    RandomState,
    compiled,
    entry_point,
    inlined,
    uniform,
)
from loe_serve.train.rules.refine.scoring import (
    TOO_FEW_ROWS,
    Objective,
    ScoreBuffers,
    fit_under_rule,
    majority,
    new_score_buffers,
    score,
)
from loe_serve.train.rules.refine.search_data import SearchData
from loe_serve.train.rules.refine.state import (
    FEATURE,
    HIGH,
    LISTED,
    LOW,
    OTHERWISE,
    PackedRules,
    SearchState,
    copy_bits,
    copy_of,
    copy_rule,
    copy_slot,
    drop_clause,
    match_rule,
    new_state,
    normalise_clause,
    take_rows,
    update_matches,
)

_MAX_REPAIRS = 2
# A simplification must gain more than a rounding error.
_MIN_GAIN = 1e-9
# The ways to simplify a clause. A number from 0 up means adding or removing that listed cell.
_DROP_RANGE, _DROP_CLAUSE, _DROP_LOW, _DROP_HIGH = range(-4, 0)


class Schedule(NamedTuple):
    """A number of moves, over which the temperature falls geometrically from `hot` to `cold`."""

    moves: int
    hot: float
    cold: float


class _Workspace(NamedTuple):
    """All the memory that one search writes to."""

    current: SearchState
    trial: SearchState
    scoring: ScoreBuffers
    guidance: GainBuffers
    has_directions: bool


class Search:
    """Improves one rule set on one set of rows. `score` is the score of its present `rules`.

    Any starting rule that is not valid on these rows is first relabelled or dropped.
    """

    def __init__(
        self, data: SearchData, objective: Objective, start: PackedRules, seed: int
    ) -> None:
        self._data, self._objective = data, objective
        self._rng = np.array([seed], dtype=np.uint64)
        self._work = _Workspace(
            current=new_state(data, start),
            trial=new_state(data, start),
            scoring=new_score_buffers(data, len(start.sizes)),
            guidance=new_gain_buffers(data),
            has_directions=bool(data.directions.any()),
        )
        self.score = _make_valid(data, objective, self._work, np.empty_like(start.sizes))

    @property
    def rules(self) -> PackedRules:
        """A copy of the present rules, in firing order."""
        current = self._work.current
        return copy_of(PackedRules(*(array[current.order] for array in current.rules)))

    def kept_all_of(self, start: PackedRules) -> bool:
        """Whether a new search began without dropping or relabelling any of its starting rules."""
        rules = self._work.current.rules
        same_labels = (rules.labels == start.labels) | (start.sizes == 0)
        return bool((same_labels & (rules.sizes == start.sizes)).all())

    def anneal(
        self, candidates: PackedRules, schedule: Schedule, clause_cost: float, oddity_cost: float
    ) -> None:
        """Run one schedule at these costs, and then simplify. Moves may add `candidates`."""
        self._objective = self._objective._replace(clause_cost=clause_cost, oddity_cost=oddity_cost)
        _anneal(self._data, self._objective, self._work, candidates, *schedule, self._rng)
        self.simplify()

    def simplify(self) -> None:
        """Remove each rule, clause, bound and listed value whose removal raises the score."""
        self.score = _simplify_all(self._data, self._objective, self._work)

    def fit_on(self, rows: Bits) -> float:
        """How well the rules, with the answers that they have learned, fit held-out rows.

        This adds the fit on the soft labels, which is less noisy, to the fit on the true labels,
        which is unbiased. Without soft labels the two are the same.
        """
        true_labels = self._data
        if true_labels.has_soft_labels:
            # A count of correct noisy labels is so erratic that it would decide every comparison.
            true_labels = true_labels._replace(has_soft_labels=False, accuracy_reward=0.0)
        return sum(_fit_on(view, self._work, rows) for view in (self._data, true_labels))


@entry_point
def _anneal(
    data: SearchData,
    objective: Objective,
    work: _Workspace,
    candidates: PackedRules,
    moves: int,
    hot: float,
    cold: float,
    rng: RandomState,
) -> None:
    """Try random moves. One that loses `d` points is kept with probability exp(-d/temperature)."""
    value = score(data, objective, work.current, work.scoring)[0]
    temperature, cooling = hot, (cold / hot) ** (1 / max(moves, 1))
    for _ in range(moves):
        temperature *= cooling
        slot, other, is_usable = propose(
            data, objective, work.current, work.trial.rules, candidates, work.guidance, rng
        )
        if is_usable:
            to_beat = value + temperature * log(1 - uniform(rng))
            value = _try_change(data, objective, work, slot, other, value, to_beat)
        else:
            copy_rule(work.current.rules, slot, work.trial.rules, slot)
            copy_rule(work.current.rules, other, work.trial.rules, other)


@compiled
def _try_change(
    data: SearchData,
    objective: Objective,
    work: _Workspace,
    slot: int,
    other: int,
    value: float,
    to_beat: float,
) -> float:
    """Keep the trial's change to one or two slots if it scores above `to_beat`, or else undo it.

    `value` is the score before the change. Returns the score of the state that is kept.
    """
    current, trial = work.current, work.trial
    update_matches(data, trial, slot, objective.rows, work.guidance.scratch)
    if other != slot:
        update_matches(data, trial, other, objective.rows, work.guidance.scratch)
    trial_value = _repair_and_score(data, objective, work)
    accepted = trial_value > to_beat and (not work.has_directions or is_monotone(data, trial))
    winner, loser = (trial, current) if accepted else (current, trial)
    # A repair can drop or relabel any rule, and any rule's rank can change.
    for each in range(len(current.order)):
        loser.rules.sizes[each] = winner.rules.sizes[each]
        loser.rules.labels[each] = winner.rules.labels[each]
        loser.order[each] = winner.order[each]
    for each in range(len(current.decided) if accepted else 0):
        for column in range(data.tally_width):
            current.decided[each, column] = trial.decided[each, column]
    copy_slot(winner, loser, slot)
    if other != slot:
        copy_slot(winner, loser, other)
    return trial_value if accepted else value


@inlined
def _repair_and_score(data: SearchData, objective: Objective, work: _Workspace) -> float:
    """Score the trial, after dropping rules with too few rows and correcting wrong labels.

    Each repair changes what other rules decide. If a few do not make the set valid, it scores -inf.
    """
    rules = work.trial.rules
    for _ in range(1 + _MAX_REPAIRS):
        value, faulty = score(data, objective, work.trial, work.scoring)
        if faulty < 0:
            break
        if rules.labels[faulty] == TOO_FEW_ROWS:
            rules.sizes[faulty] = 0
        rules.labels[faulty] = majority(data, work.trial.decided[faulty])
    return value


@entry_point
def _make_valid(data: SearchData, objective: Objective, work: _Workspace, sizes: Ints) -> float:
    """Make the starting rules valid on the objective's rows, and return their score.

    If repairs are not enough, this empties the set and adds back, one by one, each rule that keeps
    it valid. `sizes` is working space with an entry for each slot.
    """
    current, trial = work.current, work.trial
    slots = len(current.order)
    for slot in range(slots):
        update_matches(data, trial, slot, objective.rows, work.guidance.scratch)
        copy_slot(trial, current, slot)
    value = _try_change(data, objective, work, slots - 1, slots - 1, -inf, -inf)
    if value > -inf:
        return value
    for slot in range(slots):
        sizes[slot] = current.rules.sizes[slot]
        current.rules.sizes[slot] = trial.rules.sizes[slot] = 0
    value = score(data, objective, current, work.scoring)[0]
    for slot in range(slots):
        trial.rules.sizes[slot] = sizes[slot]
        value = _try_change(data, objective, work, slot, slot, value, -inf)
    return value


@entry_point
def _simplify_all(data: SearchData, objective: Objective, work: _Workspace) -> float:
    """Try every simplification, over and over until none raises the score. Returns the score."""
    rules = work.trial.rules
    value, before = score(data, objective, work.current, work.scoring)[0], -inf
    while value > before:
        before = value
        for slot in range(len(rules.sizes)):
            rules.sizes[slot] = 0
            value = _try_change(data, objective, work, slot, slot, value, value + _MIN_GAIN)
            for index in range(rules.clauses.shape[1]):
                listed_count = data.listed_counts[rules.clauses[slot, index, FEATURE]]
                for change in range(_DROP_RANGE, listed_count):
                    if index < rules.sizes[slot] and _simplify(data, rules, slot, index, change):
                        to_beat = value + _MIN_GAIN
                        value = _try_change(data, objective, work, slot, slot, value, to_beat)
                    else:
                        copy_rule(work.current.rules, slot, rules, slot)
    return value


@compiled
def _simplify(data: SearchData, rules: PackedRules, slot: int, index: int, change: int) -> bool:
    """Make one change to one clause. Returns whether the rule can still hold."""
    clause = rules.clauses[slot, index]
    if change == _DROP_CLAUSE:
        drop_clause(rules, slot, index)
        return True
    if change == _DROP_RANGE:
        clause[HIGH] = 0
    elif change == _DROP_LOW:
        clause[LOW] = 0
    elif change == _DROP_HIGH:
        clause[HIGH] = data.bin_counts[clause[FEATURE]]
    elif change < data.listed_counts[clause[FEATURE]]:
        clause[LISTED] ^= 1 << change
    return normalise_clause(clause)


@entry_point
def _fit_on(data: SearchData, work: _Workspace, rows: Bits) -> float:
    """The total fit of `rows` under the current rules, which keep their order and answers."""
    current, free, tally = work.current, work.scoring.free, work.scoring.tally
    match, scratch = work.guidance.reachable, work.guidance.scratch
    copy_bits(rows, free)
    fit = 0.0
    for slot in current.order:
        if current.rules.sizes[slot]:
            match_rule(data, current.rules, slot, rows, match, scratch)
            take_rows(data, match, free, tally)
            fit += fit_under_rule(data, current.decided[slot], tally)
    take_rows(data, rows, free, tally)
    return fit + fit_under_rule(data, current.decided[OTHERWISE], tally)
