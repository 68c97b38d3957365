"""LIME and SHAP, the two explainers that can explain a single row.

To explain a whole table, they average their absolute scores over rows drawn from it.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from sklearn.linear_model import Ridge

from loe_serve.interpret.explained import ExplainedModel
from loe_serve.model.values import Floats, Indices

_LIME_ROWS = 40
_REFERENCE_ROWS = 2000
# These are the lime package's defaults. The kernel's width is multiplied by sqrt(variables).
_LIME_BINS = 4
_NEIGHBOURS = 5000
_KERNEL_WIDTH = 0.75
_SHAP_ROWS = 30
_SHAP_BACKGROUND = 40
_SHAP_COALITIONS = 256


def lime(explained: ExplainedModel, rng: np.random.Generator, row: int | None = None) -> Floats:
    """Score each variable by the absolute value of its coefficient in LIME's local linear model.

    Random neighbours of the row are made up, and each is described by z, where z_j is 1 if its
    variable j is in the same quartile or level as the row's, and else 0. A ridge regression of the
    model's answers on z gives the coefficients. With M variables, a neighbour's weight is::

        exp(-(number of j with z_j = 0) / (2 * 0.75^2 * M))
    """
    rows = explained.draw(_LIME_ROWS, rng) if row is None else np.array([row])
    reference, count = explained.draw(_REFERENCE_ROWS, rng), len(explained.variables)
    # The neighbours do not depend on the row, so they are drawn and predicted once for all rows.
    donors = np.vstack([explained.donors(rows), rng.choice(reference, (_NEIGHBOURS, count))])
    answers = explained.predict(donors)
    columns = zip(explained.variables, donors.T, strict=True)
    bins = np.column_stack([v.bins(given, _LIME_BINS, reference) for v, given in columns])
    slopes = []
    for index in range(len(rows)):
        used = np.r_[index, len(rows) : len(donors)]
        same = bins[used] == bins[index]
        closeness = np.exp(-(~same).sum(axis=1) / (2 * _KERNEL_WIDTH**2 * count))
        targets = answers[used][:, _explained_outputs(explained, answers[index])]
        local = Ridge().fit(same.astype(np.float64), targets, sample_weight=closeness)
        slopes.append(np.abs(local.coef_).reshape(-1, count).mean(axis=0))
    return np.asarray(np.mean(slopes, axis=0))


def shapley(explained: ExplainedModel, rng: np.random.Generator, row: int | None = None) -> Floats:
    """Score each variable by its absolute Shapley value, estimated by Kernel SHAP.

    With M variables, and v(S) the mean answer when the variables in the set S come from the row and
    the others from background rows::

        phi_j = sum over S without j of |S|! (M - |S| - 1)! / M! * (v(S + j) - v(S))
    """
    import shap

    rows = explained.draw(_SHAP_ROWS, rng) if row is None else np.array([row])
    background, count = explained.draw(_SHAP_BACKGROUND, rng), len(explained.variables)
    # shap treats nearly equal numbers as equal, which would merge neighbouring positions in a long
    # table. So it is given positions in `involved`, which are small.
    involved = np.r_[background, rows]
    positions = explained.donors(np.arange(len(involved))).astype(np.float64)
    explainer = shap.KernelExplainer(
        lambda mixed: explained.predict(involved[mixed.astype(np.intp)]),
        positions[: len(background)],
    )
    with _global_seed(int(rng.integers(2**32))):
        values = explainer.shap_values(
            positions[len(background) :],
            nsamples=2 * count + _SHAP_COALITIONS,
            l1_reg=False,
            silent=True,
        )
    sizes = np.abs(values).reshape(len(rows), count, -1)
    by_row = [
        size[:, _explained_outputs(explained, answer)].mean(axis=1)
        for size, answer in zip(sizes, explained.answers(rows), strict=True)
    ]
    return np.asarray(np.mean(by_row, axis=0))


def _explained_outputs(explained: ExplainedModel, answer: Floats) -> Indices:
    """The positions of the outputs to explain: the predicted class, or all of a regression's."""
    return np.array([answer.argmax()]) if explained.classifies else np.arange(len(answer))


@contextmanager
def _global_seed(seed: int) -> Iterator[None]:
    """Seed numpy's global generator for a while. Kernel SHAP draws from it, and takes no seed."""
    state = np.random.get_state()  # noqa: NPY002
    np.random.seed(seed)  # noqa: NPY002
    try:
        yield
    finally:
        np.random.set_state(state)  # noqa: NPY002
