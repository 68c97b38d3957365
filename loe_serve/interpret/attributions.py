"""LIME and SHAP, which explain one row. Over a table, they average the sizes from several rows."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from sklearn.linear_model import Ridge

from loe_serve.interpret.subject import Subject
from loe_serve.model.values import Floats, Indices

_LIME_ROWS = 40
_REFERENCE_ROWS = 2000
# The defaults of the lime package: quartiles, 5,000 neighbours, a kernel of 0.75 sqrt(features).
_LIME_BINS = 4
_NEIGHBOURS = 5000
_KERNEL_WIDTH = 0.75
_SHAP_ROWS = 30
_SHAP_BACKGROUND = 40
_SHAP_COALITIONS = 256


def lime(subject: Subject, rng: np.random.Generator, row: int | None = None) -> Floats:
    """The size of each slope in a local linear model of "falls in the same bin as the row"."""
    rows = subject.draw(_LIME_ROWS, rng) if row is None else np.array([row])
    reference, count = subject.draw(_REFERENCE_ROWS, rng), len(subject.variables)
    # Neighbours are drawn without regard to the row, so all rows share them and their answers.
    donors = np.vstack([subject.donors(rows), rng.choice(reference, (_NEIGHBOURS, count))])
    answers = subject.predict(donors)
    columns = zip(subject.variables, donors.T, strict=True)
    bins = np.column_stack([v.bins(given, _LIME_BINS, reference) for v, given in columns])
    slopes = []
    for index in range(len(rows)):
        used = np.r_[index, len(rows) : len(donors)]
        same = bins[used] == bins[index]
        closeness = np.exp(-(~same).sum(axis=1) / (2 * _KERNEL_WIDTH**2 * count))
        explained = answers[used][:, _explained_outputs(subject, answers[index])]
        local = Ridge().fit(same.astype(np.float64), explained, sample_weight=closeness)
        slopes.append(np.abs(local.coef_).reshape(-1, count).mean(axis=0))
    return np.asarray(np.mean(slopes, axis=0))


def shapley(subject: Subject, rng: np.random.Generator, row: int | None = None) -> Floats:
    """The size of each Shapley value, by the shap package's Kernel SHAP."""
    import shap

    rows = subject.draw(_SHAP_ROWS, rng) if row is None else np.array([row])
    background, count = subject.draw(_SHAP_BACKGROUND, rng), len(subject.variables)
    # shap takes two close numbers for one value. Small consecutive ones are never close.
    involved = np.r_[background, rows]
    places = subject.donors(np.arange(len(involved))).astype(np.float64)
    explainer = shap.KernelExplainer(
        lambda mixed: subject.predict(involved[mixed.astype(np.intp)]), places[: len(background)]
    )
    with _global_seed(int(rng.integers(2**32))):
        values = explainer.shap_values(
            places[len(background) :],
            nsamples=2 * count + _SHAP_COALITIONS,
            l1_reg=False,
            silent=True,
        )
    sizes = np.abs(values).reshape(len(rows), count, -1)
    by_row = [
        size[:, _explained_outputs(subject, answer)].mean(axis=1)
        for size, answer in zip(sizes, subject.answers(rows), strict=True)
    ]
    return np.asarray(np.mean(by_row, axis=0))


def _explained_outputs(subject: Subject, answer: Floats) -> Indices:
    """The predicted class, or every target of a regression."""
    return np.array([answer.argmax()]) if subject.classifies else np.arange(len(answer))


@contextmanager
def _global_seed(seed: int) -> Iterator[None]:
    """Kernel SHAP takes no seed: it draws from numpy's global generator."""
    state = np.random.get_state()  # noqa: NPY002
    np.random.seed(seed)  # noqa: NPY002
    try:
        yield
    finally:
        np.random.set_state(state)  # noqa: NPY002
