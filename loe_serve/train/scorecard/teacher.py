"""The teacher: a smooth model of the risk, whose probabilities a card learns to imitate."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag, lapack
from scipy.special import expit, logit, ndtri
from sklearn.ensemble import HistGradientBoostingClassifier

from loe_serve.model.values import Floats
from loe_serve.train.scorecard.prebins import Prebins
from loe_serve.train.scorecard.table import BinnedTable

T = dict(
    rounds=7,
    nu=1.0,
    trend=0.3,
    listed=0.5,
    gam=0.6,
    boost=0.3,
    lr=0.15,
    iters=80,
    leaves=6,
    l2=20,
    mf=0.3,
    leaf=20,
)
_FIRST_SPREAD = 0.3
_LONGEST_STEP = 4.0
_FEWEST_TO_BOOST = 50


@dataclass(frozen=True)
class AdditiveFit:
    """An effect for every prebin, and the log-odds that they give the table's rows."""

    effects: Floats
    log_odds: Floats


def fit_additive(table: BinnedTable, offset: Floats | None = None) -> AdditiveFit:
    """Fit a logistic model in which neighbouring prebins have similar effects."""
    precisions = [_prior_precision(prebins) for prebins in table.prebins]
    effects = np.zeros(table.width)
    spreads = np.full(len(precisions), _FIRST_SPREAD)
    if offset is None:
        offset = np.zeros(len(table))
        effects[0] = logit((table.weights @ table.is_bad + 0.5) / (table.weights.sum() + 1))
    log_odds = offset + effects[0]
    for _ in range(T["rounds"]):
        loss = table.quadratic(table.is_bad, log_odds)
        risk = expit(log_odds)
        pull = loss.pull - table.sums(table.weights * risk * (1 - risk) * offset)
        for inner in range(2):
            penalty = block_diag(0.01, *(p / s for p, s in zip(precisions, spreads, strict=True)))
            covariance = inverse(loss.curvature + penalty)
            proposed = covariance @ pull
            spreads = _updated_spreads(table, precisions, spreads, proposed, covariance)
            if not T.get("twice"):
                break
        change = table.log_odds(proposed - effects)
        shorten = min(1.0, _LONGEST_STEP / max(np.abs(change).max(), 1e-9))
        effects, log_odds = effects + shorten * (proposed - effects), log_odds + shorten * change
    return AdditiveFit(effects, log_odds)


def boosted_risk(table: BinnedTable, effects: Floats, seed: int) -> Floats | None:
    if min(table.is_bad.sum(), len(table) - table.is_bad.sum()) < _FEWEST_TO_BOOST:
        return None
    columns = []
    for at, (prebins, span) in enumerate(zip(table.prebins, table.spans, strict=True)):
        order = np.arange(len(prebins))
        order[prebins.ranges :] = prebins.ranges + np.argsort(
            np.argsort(effects[span][prebins.ranges :])
        )
        columns.append(order.take(table.codes[:, at]))
    booster = HistGradientBoostingClassifier(
        max_iter=T["iters"],
        learning_rate=T["lr"],
        max_leaf_nodes=T["leaves"],
        min_samples_leaf=T["leaf"],
        l2_regularization=T["l2"],
        max_features=T["mf"],
        early_stopping=False,
        random_state=seed,
    )
    matrix = np.array(columns, dtype=float).T
    booster.fit(matrix, table.is_bad, table.weights if np.ptp(table.weights) else None)
    return np.asarray(booster.predict_proba(matrix)[:, 1])


def soft_labels(table: BinnedTable, additive: Floats, boosted: Floats | None) -> Floats:
    risk = expit(additive)
    boosted = risk if boosted is None else boosted
    return T["gam"] * risk + T["boost"] * boosted + (1 - T["gam"] - T["boost"]) * table.is_bad


def inverse(matrix: Floats) -> Floats:
    """Invert a symmetric, positive definite matrix. Cholesky's method needs a third of the work."""
    factor, failure = lapack.dpotrf(matrix, lower=True)
    if failure:
        raise np.linalg.LinAlgError("the matrix is not positive definite")
    lower, _ = lapack.dpotri(factor, lower=True)
    return np.asarray(lower + np.tril(lower, -1).T)


def _prior_precision(prebins: Prebins) -> Floats:
    ranges, count = prebins.ranges, len(prebins)
    covariance = np.zeros((count, count))
    if ranges > 1:
        steps = np.tri(ranges, ranges - 1, -1)
        steps -= steps.mean(axis=0)
        trend = ndtri((np.arange(ranges) + 0.5) / ranges)
        covariance[:ranges, :ranges] = steps @ steps.T / (ranges - 1) ** T.get("pow", 1.0)
        covariance[:ranges, :ranges] += T["trend"] * np.outer(trend, trend)
    listed = np.arange(ranges, count)
    covariance[listed, listed] = T["listed"]
    return inverse(covariance + 1.0)


def _updated_spreads(
    table: BinnedTable,
    precisions: list[Floats],
    spreads: Floats,
    effects: Floats,
    covariance: Floats,
) -> Floats:
    sizes, determined = np.empty(len(spreads)), np.empty(len(spreads))
    for at, (span, precision) in enumerate(zip(table.spans, precisions, strict=True)):
        sizes[at] = effects[span] @ precision @ effects[span]
        determined[at] = len(precision) - np.sum(covariance[span, span] * precision) / spreads[at]
    shared = (sizes.sum() + 1e-3) / (determined.sum() + 1e-2)
    if T.get("geo"):
        shared = np.exp(
            np.mean(
                np.log(
                    (sizes + T["nu"] * np.exp(np.mean(np.log(spreads)))) / (determined + T["nu"])
                )
            )
        )
    return np.clip((sizes + T["nu"] * shared) / (determined + T["nu"]), 1e-4, 25.0)
