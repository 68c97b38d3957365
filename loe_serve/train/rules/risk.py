"""Each training row's risk, as judged by smooth models. Rules learn from it and take their PD."""

import numpy as np
from scipy.special import expit, softmax
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits

from loe_serve.model.sample import Sample
from loe_serve.model.values import Flags, Floats
from loe_serve.train.additive.preparation import binned, screened
from loe_serve.train.additive.table import BinnedTable
from loe_serve.train.additive.teacher import fit_teacher
from loe_serve.train.design import Design

MIN_CLASS_ROWS = 50
"""With fewer good or bad rows than this, only the additive model is fitted."""
_BOOSTER_SHARES = np.linspace(0, 1, 11)
_HELD_OUT_ONE_IN = 3


def smooth_risks(sample: Sample, bad_class: int) -> Floats:
    """Each row's probability of one class. It depends on no seed and on no class weight.

    The log-odds are a blend of an additive model, which is steady on few rows, and of a small
    booster, which finds interactions. A first fit of both, on two thirds of the rows, chooses the
    blend: each share for the booster counts by how likely it makes the other third's outcomes.
    """
    # One thread, or else the sums would depend on the number of cores.
    with threadpool_limits(1):
        table = binned(sample, bad_class, {})
        table = table.keep(screened(table, ()))
        additive = fit_teacher(table).log_odds
        if min(table.is_bad.sum(), len(table) - table.is_bad.sum()) < MIN_CLASS_ROWS:
            return np.asarray(expit(additive))
        codes = Design(sample).rank_codes
        share = _booster_share(table, codes)
        boosted = _boosted(table, codes, np.ones(len(table), dtype=bool))
        return np.asarray(expit(additive + share * (boosted - additive)))


def _booster_share(table: BinnedTable, codes: np.ndarray) -> float:
    held_out = np.zeros(len(table), dtype=bool)
    held_out[np.argsort(table.is_bad, kind="stable")[::_HELD_OUT_ONE_IN]] = True
    test = table.take(held_out)
    additive = test.log_odds(fit_teacher(table.take(~held_out)).effects)
    boosted = _boosted(table, codes, ~held_out)[held_out]
    blends = additive + np.outer(_BOOSTER_SHARES, boosted - additive)
    likelihoods = (test.is_bad * blends - np.logaddexp(0, blends)) @ test.weights
    return float(softmax(likelihoods) @ _BOOSTER_SHARES)


def _boosted(table: BinnedTable, codes: np.ndarray, fitted: Flags) -> Floats:
    """Fit a booster on the `fitted` rows, and return its log-odds for all rows."""
    # The trees are small and heavily regularised, so that they do not memorise the labels.
    booster = HistGradientBoostingClassifier(
        max_iter=60,
        learning_rate=0.15,
        max_leaf_nodes=8,
        min_samples_leaf=30,
        l2_regularization=30,
        max_features=0.3,
        early_stopping=False,
        random_state=0,
    )
    codes = codes[:, ~np.isnan(codes[fitted]).all(axis=0)]
    weights = table.weights[fitted] / table.weights[fitted].mean()
    # Equal weights are left out, because any weights slow down the booster's binning.
    booster.fit(codes[fitted], table.is_bad[fitted], weights if np.ptp(weights) else None)
    return np.asarray(booster.decision_function(codes))
