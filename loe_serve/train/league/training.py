"""Trains a whole league: restarts, the choice of the best round, and its final form."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from loe_serve.model.league.encoding import vectors
from loe_serve.model.league.league import Expert, League
from loe_serve.model.values import Floats, Indices
from loe_serve.train.design import Design
from loe_serve.train.league.learners import Task
from loe_serve.train.league.rounds import Plan, Round, Seat, expert_importances, fill_seats, play
from loe_serve.train.league.surrogates import fit_surrogates
from loe_serve.train.league.territories import Space
from loe_serve.train.progress import track


@dataclass(frozen=True)
class RoundRecord:
    restart: int
    round: int
    anchors: Floats
    """(experts, terms), in the encoding of `model_.league.terms`."""
    training_score: float
    validation_score: float | None


@dataclass(frozen=True)
class TrainedLeague:
    league: League
    seats: tuple[Seat, ...]
    projection: frozenset[str] | None
    history: list[RoundRecord]


def train_league(
    design: Design,
    seats: Sequence[Seat],
    plan: Plan,
    seed: int,
    *,
    restarts: int = 1,
    validation_share: float = 0.0,
    n_jobs: int | None = None,
) -> TrainedLeague:
    rng = np.random.default_rng(seed)
    rows = len(design.sample)
    held_out = np.sort(rng.permutation(rows)[: int(rows * validation_share)])
    seeds = rng.integers(2**31, size=restarts).tolist()
    # BLAS rounds differently on more threads, and the model must not depend on `n_jobs`.
    with threadpool_limits(1, "blas"):
        jobs = Parallel(n_jobs if restarts > 1 else 1, return_as="generator")(
            delayed(_restart)(design, seats, plan, held_out, own_seed, number)
            for number, own_seed in enumerate(seeds)
        )
        runs = list(track(jobs, "Training the league", restarts))
        winner = max(range(restarts), key=lambda number: runs[number][0].score)
        best = runs[winner][0]
        league, final_seats = finish(design, best, plan, seeds[winner])
    importances = best.importances
    if importances is None:
        nearest = league.assign(design.sample.columns)
        by_expert = expert_importances(final_seats, design)
        importances = plan.importance.total(design, nearest, by_expert, rng)
    league = replace(league, importances=tuple(importances.tolist()))
    history = [record for _, records in runs for record in records]
    return TrainedLeague(league, final_seats, best.projection, history)


def _restart(
    design: Design, seats: Sequence[Seat], plan: Plan, held_out: Indices, seed: int, restart: int
) -> tuple[Round, list[RoundRecord]]:
    best, history = None, []
    if restart:  # a start by the target is always the same
        plan = replace(plan, init="k-means++")
    with threadpool_limits(1, "blas"):  # a worker process has its own limit
        for number, now in enumerate(play(design, seats, plan, held_out, seed)):
            scores = now.training_score, now.validation_score
            history.append(RoundRecord(restart, number, now.anchors, *scores))
            if best is None or now.score > best.score:
                best = now
    assert best
    return best, history


def finish(design: Design, chosen: Round, plan: Plan, seed: int) -> tuple[League, tuple[Seat, ...]]:
    """Refits a round's experts on all rows, assigned exactly as they will be in service."""
    space = Space(design, plan.metric, chosen.projection)
    league = League(
        design.terms, tuple(space.scales.tolist()), tuple(chosen.experts), vectors(space.whitening)
    )
    nearest = league.distances(design.encoded).argmin(axis=1)
    rows = np.arange(len(nearest))
    filled = fill_seats(chosen.seats, chosen.anchors, Task.of(design), nearest, rows, seed)
    seats = tuple(seat for seat in filled if seat.fitted)
    experts: tuple[Expert, ...] = tuple(seat.fitted for seat in seats if seat.fitted)
    renumbered = np.cumsum([seat.fitted is not None for seat in filled]) - 1
    surrogates = fit_surrogates(
        design,
        renumbered[nearest],
        len(experts),
        design.terms_of({design.terms[term].feature for term in space.active}),
        plan.surrogate,
        plan.surrogate_depth,
        seed,
    )
    return replace(league, experts=experts, surrogates=surrogates), seats
