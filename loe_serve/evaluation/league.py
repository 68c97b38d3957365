"""The part of an evaluation that describes a league of experts."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.decomposition import PCA

from loe_serve.evaluation.estimates import Estimate, mean, rate
from loe_serve.evaluation.performance import Performance, measure_performance
from loe_serve.evaluation.scored import ScoredSample, SegmentSummary
from loe_serve.model.columns import Columns
from loe_serve.model.league.encoding import encode
from loe_serve.model.league.league import League
from loe_serve.model.values import Indices

_MAPPED_ROWS = 800
# In standard deviations. A row further out is drawn here, so that no square overflows.
_FARTHEST = 1e100


class MapPoint(NamedTuple):
    """One row's position on the map of the territories, and the expert that is nearest to it."""

    x: float
    y: float
    expert: int


@dataclass(frozen=True)
class LeagueEvaluation:
    """A league on labelled rows. It is the model itself, or the league that its rules came from."""

    performance: Performance
    """How well the league's own answers predict the outcomes."""
    importances: Mapping[str, float]
    """Each feature's share of importance, as stored in training."""
    territories: tuple[SegmentSummary, ...]
    """The rows nearest to each expert. Accuracy and error are those of the model's answers."""
    map: tuple[MapPoint, ...]
    agreement: Estimate | None = None
    """For a classifier derived from the league: the share of rows on which their labels agree."""
    mean_difference: Estimate | None = None
    """For a regression derived from the league: the mean absolute gap between their values."""


def evaluate_league(scored: ScoredSample, league: League, *, compare: bool) -> LeagueEvaluation:
    """Evaluate a league. With `compare`, also measure how closely the model's answers follow it."""
    model, sample = scored.model, scored.sample
    nearest, outputs = league.evaluate(sample.columns, model.target.width)
    agreement = mean_difference = None
    if compare and scored.has_classes:
        agreement = rate(outputs.argmax(axis=1) == scored.classes, sample.weights)
    elif compare:
        mean_difference = mean(np.abs(outputs - scored.outputs).mean(axis=1), sample.weights)
    return LeagueEvaluation(
        performance=measure_performance(sample, outputs, scored.bad_class),
        importances=dict(zip(model.by_name, league.importances, strict=True)),
        territories=tuple(scored.summarise(nearest == at) for at in range(len(league.experts))),
        map=territory_map(league, sample.columns, nearest),
        agreement=agreement,
        mean_difference=mean_difference,
    )


def territory_map(league: League, columns: Columns, nearest: Indices) -> tuple[MapPoint, ...]:
    """Project some rows onto the two principal axes of the terms that the league's distance uses.

    The map is empty if those terms are the same in every row.
    """
    rows = np.random.default_rng(0).permutation(len(nearest))[:_MAPPED_ROWS]
    with np.errstate(over="ignore"):
        points = encode(league.terms, columns.take(rows)) * league.scales
    points = points.clip(-_FARTHEST, _FARTHEST)
    if not np.ptp(points, axis=0).any():
        return ()
    # Add a column of zeros, so that a league with a single term still has two axes.
    padded = np.pad(points, ((0, 0), (0, 1)))
    x, y = PCA(2, svd_solver="full").fit_transform(padded).round(2).T
    return tuple(map(MapPoint, x.tolist(), y.tolist(), nearest[rows].tolist()))
