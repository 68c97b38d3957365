"""Trains a whole league: runs the restarts, chooses the best round, and builds the result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from loe_serve.model.league.encoding import vectors
from loe_serve.model.league.league import Expert, League
from loe_serve.model.values import Floats, Indices
from loe_serve.train.design import Design
from loe_serve.train.league.learners import LearningData
from loe_serve.train.league.rounds import (
    ExpertSlot,
    LeagueSettings,
    Round,
    expert_importances,
    fit_experts,
    train_rounds,
)
from loe_serve.train.league.surrogates import fit_surrogates
from loe_serve.train.league.territories import AnchorSpace
from loe_serve.train.progress import track

_STAGE = "Training the league"


@dataclass(frozen=True)
class RoundRecord:
    """One round of training, as listed in an estimator's `history_`.

    Attributes
    ----------
    restart, round : int
        The run, and the round within it. Both count from 0.
    anchors : ndarray of shape (experts, terms)
        The anchors, in the encoding of `model_.league.terms`.
    training_score : float
        The weighted mean performance on the training rows. By default, a classifier's accuracy.
    validation_score : float or None
        The same on the held-out rows, if there are any.
    """

    restart: int
    round: int
    anchors: Floats
    training_score: float
    validation_score: float | None


@dataclass(frozen=True)
class TrainedLeague:
    """A finished league, with its history and what is needed to revise it."""

    league: League
    slots: tuple[ExpertSlot, ...]
    projection: frozenset[str] | None
    history: list[RoundRecord]


def train_league(
    design: Design,
    slots: Sequence[ExpertSlot],
    settings: LeagueSettings,
    seed: int,
    *,
    restarts: int = 1,
    validation_share: float = 0.0,
    n_jobs: int | None = None,
) -> TrainedLeague:
    """Train from `restarts` different starts, and keep the best round. The first wins a tie."""
    rng = np.random.default_rng(seed)
    rows = len(design.sample)
    held_out = np.sort(rng.permutation(rows)[: int(rows * validation_share)])
    seeds = rng.integers(2**31, size=restarts).tolist()
    # BLAS's rounding depends on its number of threads, and the model must not.
    with threadpool_limits(1, "blas"):
        if restarts == 1:
            runs = [_run_restart(design, slots, settings, held_out, seeds[0], 0, tracked=True)]
        else:
            jobs = Parallel(n_jobs, return_as="generator")(
                delayed(_run_restart)(design, slots, settings, held_out, own_seed, number)
                for number, own_seed in enumerate(seeds)
            )
            runs = list(track(jobs, _STAGE, restarts))
        winner = max(range(restarts), key=lambda number: runs[number][0].score)
        best = runs[winner][0]
        league, final_slots = build_league(design, best, settings, seeds[winner])
    importances = best.importances
    if importances is None:
        nearest = league.assign(design.sample.columns)
        by_expert = expert_importances(final_slots, design)
        importances = settings.importance.total(design, nearest, by_expert, rng)
    league = replace(league, importances=tuple(importances.tolist()))
    history = [record for _, records in runs for record in records]
    return TrainedLeague(league, final_slots, best.projection, history)


def _run_restart(
    design: Design,
    slots: Sequence[ExpertSlot],
    settings: LeagueSettings,
    held_out: Indices,
    seed: int,
    restart: int,
    *,
    tracked: bool = False,
) -> tuple[Round, list[RoundRecord]]:
    """Train from one start. Returns its best round, and a record of every round.

    If `tracked`, each round is reported as progress.
    """
    best, history = None, []
    if restart:  # init="target" is not random, so it would only repeat the first run
        settings = replace(settings, init="k-means++")
    rounds = train_rounds(design, slots, settings, held_out, seed)
    if tracked:
        rounds = track(rounds, _STAGE, settings.rounds)
    with threadpool_limits(1, "blas"):  # a worker process has its own limit
        for number, latest in enumerate(rounds):
            scores = latest.training_score, latest.validation_score
            history.append(RoundRecord(restart, number, latest.anchors, *scores))
            if best is None or latest.score > best.score:
                best = latest
    assert best
    return best, history


def build_league(
    design: Design, chosen: Round, settings: LeagueSettings, seed: int
) -> tuple[League, tuple[ExpertSlot, ...]]:
    """Turn a round into a league: refit its experts on all rows, and fit its surrogates.

    The rows are assigned by the model's own code, so that each expert is fitted on exactly the rows
    that it would answer in service. An expert that gets no rows is dropped.
    """
    space = AnchorSpace(design, settings.metric, chosen.projection)
    league = League(
        design.terms, tuple(space.scales.tolist()), tuple(chosen.experts), vectors(space.whitening)
    )
    nearest = league.distances(design.encoded).argmin(axis=1)
    rows = np.arange(len(nearest))
    filled = fit_experts(chosen.slots, chosen.anchors, LearningData.of(design), nearest, rows, seed)
    slots = tuple(slot for slot in filled if slot.fitted)
    experts: tuple[Expert, ...] = tuple(slot.fitted for slot in slots if slot.fitted)
    renumbered = np.cumsum([slot.fitted is not None for slot in filled]) - 1
    surrogates = fit_surrogates(
        design,
        renumbered[nearest],
        len(experts),
        design.terms_of({design.terms[term].feature for term in space.active}),
        settings.surrogate,
        settings.surrogate_depth,
        seed,
    )
    return replace(league, experts=experts, surrogates=surrogates), slots
