"""Shares out the gap between a group and the reference group among a model's features."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from loe_serve.model.columns import Columns
from loe_serve.model.values import Flags, Floats, Indices

_PAIRS = 20_000


@dataclass(frozen=True)
class Driver:
    """One feature's part of a gap. It is negative if the feature lowers the group's figure."""

    feature: str
    gap: float


def gap_drivers(
    answer: Callable[[Columns], Floats],
    columns: Columns,
    weights: Floats,
    group: Flags,
    reference: Flags,
) -> tuple[Driver, ...]:
    """Each feature's part of the group's mean `answer` less the reference's, largest first.

    Rows of the reference are paired at random with rows of the group. Each reference row is turned
    into its partner one feature at a time, in a random order, and a change in the answer is put
    down to the feature that caused it. The means are Shapley values, and add up to the gap.
    """
    rng, features = np.random.default_rng(0), list(columns.features.values())
    answers = answer(columns)
    start, end = (columns.take(_draw(rows, answers, weights, rng)) for rows in (reference, group))
    turns = rng.permuted(np.tile(np.arange(len(features))[:, None], _PAIRS), axis=0)
    totals, before = np.zeros(len(features)), answer(start)
    for turn, moved in enumerate(turns.argsort(axis=0)):
        mixed = [
            np.where(own <= turn, end[feature.name], start[feature.name])
            for feature, own in zip(features, turns, strict=True)
        ]
        after = answer(Columns(features, mixed, _PAIRS))
        totals += np.bincount(moved, after - before, minlength=len(features))
        before = after
    drivers = (Driver(f.name, float(t / _PAIRS)) for f, t in zip(features, totals, strict=True))
    return tuple(sorted((d for d in drivers if d.gap), key=lambda driver: -abs(driver.gap)))


def _draw(rows: Flags, answers: Floats, weights: Floats, rng: np.random.Generator) -> Indices:
    """Draw from the rows by weight, in a random order.

    The draws are evenly spaced along the rows sorted by answer, which keeps their mean answer.
    """
    positions = rng.permutation(np.flatnonzero(rows))
    positions = positions[np.argsort(answers[positions], kind="stable")]
    running = np.cumsum(weights[positions])
    marks = (np.arange(_PAIRS) + 0.5) / _PAIRS * running[-1]
    return rng.permutation(positions[np.searchsorted(running, marks)])
