"""Runs the explainers on a model, and combines their lists."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from numbers import Integral
from typing import Any

import numpy as np

from loe_serve.errors import DataError
from loe_serve.interpret import attributions, effects, surrogates
from loe_serve.interpret.explained import ExplainedModel
from loe_serve.interpret.lists import combine, disagreement, points, ranked
from loe_serve.interpret.reading import read_explained, scorecard_of
from loe_serve.model.values import Floats
from loe_serve.train.dataset import SpecialValues, check_names

_ROW_EXPLAINERS = {"lime": attributions.lime, "shap": attributions.shapley}
_TABLE_EXPLAINERS: dict[str, Callable[[ExplainedModel, np.random.Generator], Floats]] = {
    **_ROW_EXPLAINERS,
    "pdp": effects.partial_dependence,
    "ale": effects.accumulated_local_effects,
    "permutation": effects.permutation,
    "gam": surrogates.additive_model,
    "surrogate": surrogates.global_surrogate,
    "interaction": effects.interaction,
}
EXPLAINERS = (*_TABLE_EXPLAINERS, "league")
"""The explainers that are tried by default. For a scorecard, "scorecard" replaces "league"."""

# Add new names at the end: their positions go into the seeds.
_ALL_EXPLAINERS = (*EXPLAINERS, "scorecard")

# Scores are rounded to this many places, so that floating-point noise cannot break a tie.
_DECIMALS = 10


@dataclass(frozen=True)
class Interpretation:
    """The rankings that `interpret` found. Every list has the most important feature first.

    Attributes
    ----------
    ranking : list of str
        The combination of all explainers' lists or, if only one explainer ran, of its runs.
    points : dict of str to int
        The points that give `ranking` its order.
    disagreement : float
        How much the lists behind `ranking` differ: 0 if they are equal, about 0.5 if unrelated.
    lists : dict of str to list of str
        For each explainer, the combination of its runs.
    runs : dict of str to list of lists of str
        For each explainer, the list from each of its runs.
    scores : dict of str to dict of str to float
        For each explainer, each feature's score, averaged over the runs.
    skipped : dict of str to str
        For each explainer that was left out, the reason.
    contributions : dict of str to float
        If the "scorecard" explainer explained one row: the points by which each feature moves the
        row's score above or below training's mean score. Otherwise it is empty.
    """

    runs: dict[str, list[list[str]]]
    scores: dict[str, dict[str, float]]
    skipped: dict[str, str]
    contributions: dict[str, float] = field(default_factory=dict)

    @property
    def lists(self) -> dict[str, list[str]]:
        """For each explainer, the combination of its runs."""
        return {name: combine(runs) for name, runs in self.runs.items()}

    @property
    def ranking(self) -> list[str]:
        """The combined list of the features, with the most important first."""
        return combine(self._combined_lists)

    @property
    def points(self) -> dict[str, int]:
        """Each feature's total points, in the order of `ranking`."""
        return points(self._combined_lists)

    @property
    def disagreement(self) -> float:
        """How much the lists behind `ranking` differ: 0 if equal, and about 0.5 if unrelated."""
        return disagreement(self._combined_lists)

    @property
    def _combined_lists(self) -> list[list[str]]:
        """The lists that `ranking` combines: the explainers' lists, or a lone explainer's runs."""
        first, *others = self.runs.values()
        return list(self.lists.values()) if others else first


def interpret(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    explainers: Sequence[str] | None = None,
    features: Sequence[str] | None = None,
    row: int | None = None,
    n_runs: int = 1,
    sample_weight: Any = None,
    special_values: SpecialValues = None,
    random_state: int = 0,
) -> Interpretation:
    """Rank a model's features by several explainers, and combine their lists.

    Each run of an explainer scores the features, and lists them from the highest score down, with
    equal scores ordered by name. An explainer's runs are combined into its list, and the lists into
    the ranking. Both steps order the n features by their points::

        points(feature) = sum over the lists of (n + 1 - the feature's place, counted from 1)

    An explainer that does not apply is left out, with the reason in `skipped`. So is one that
    scores every feature 0, unless they all do.

    Parameters
    ----------
    model : Model, fitted estimator of this package, or fitted scikit-learn predictor or Pipeline
        The model to explain. A classifier of several targets is not supported.
    X : DataFrame, mapping of columns, or 2-D array
        The rows to explain it on. An array's columns take the model's feature names, or else x0,
        x1 and so on.
    y : array of shape (rows,) or (rows, targets), optional
        The true outcomes, with none missing. Only the "permutation" explainer needs them.
        If the model has loan statuses, they may be statuses, and unresolved rows are left out.
    explainers : list of str, optional
        Any of "lime", "shap", "pdp", "ale", "permutation", "gam", "surrogate", "interaction",
        "league" and "scorecard". By default, all that apply are run.
    features : list of str, optional
        The features to rank, by default all. The model still reads the other columns.
    row : int, optional
        Explain only the row at this position in `X`, counted from 0. Only "lime", "shap" and
        "scorecard" can.
    n_runs : int, default 1
        How many times to run each explainer, each time with another seed.
    sample_weight : array of shape (rows,), optional
        The explainers draw rows in proportion to these weights.
    special_values : list of float, or mapping of column names to lists of float, optional
        Numbers that are codes and not amounts, for all numeric columns or by column. Pass them
        only for a model from another library, because this package's models store their own.
    random_state : int, default 0
        The seed from which the seed of every run is derived.

    Returns
    -------
    Interpretation
        The combined `ranking`, and each explainer's lists and scores.

    Raises
    ------
    DataError
        If the model is not fitted, the data or a setting does not suit it, or none of the chosen
        explainers applies.
    """
    check_whole_number("n_runs", n_runs, 1)
    check_whole_number("random_state", random_state, 0)
    asked = _default_explainers(model) if explainers is None else _names("explainers", explainers)
    if unknown := [name for name in asked if name not in _ALL_EXPLAINERS]:
        known = ", ".join(_ALL_EXPLAINERS)
        raise DataError(f"there is no explainer {unknown[0]!r}; there are {known}")
    explained = read_explained(model, X, y, sample_weight, special_values)
    names = explained.names if features is None else _names("features", features)
    check_names(names, explained.names, "features")
    if row is not None:
        check_whole_number("row", row, 0, len(explained.weights) - 1)
    skipped = {name: reason for name in asked if (reason := _reason_to_skip(name, explained, row))}
    if len(skipped) == len(asked):
        raise DataError(f"{asked[0]} {skipped[asked[0]]}")

    runs, scores = {}, {}
    for explainer in (name for name in asked if name not in skipped):
        # Seed each explainer separately, so that its list does not depend on which others run.
        position = _ALL_EXPLAINERS.index(explainer)
        seeds = np.random.SeedSequence([random_state, position]).spawn(n_runs)
        found = [_scores(explainer, explained, row, np.random.default_rng(seed)) for seed in seeds]
        table = np.round([[run.get(name, 0.0) for name in names] for run in found], _DECIMALS)
        runs[explainer] = [ranked(dict(zip(names, run, strict=True))) for run in table]
        scores[explainer] = dict(zip(names, table.mean(axis=0).tolist(), strict=True))
    # An explainer that scores every feature 0 lists them by name, which would bias the ranking.
    all_zero = [name for name, by_feature in scores.items() if not any(by_feature.values())]
    if len(all_zero) < len(runs):
        for explainer in all_zero:
            skipped[explainer] = "scores every feature 0"
            del runs[explainer], scores[explainer]
    if row is None or "scorecard" not in asked or explained.contributions is None:
        return Interpretation(runs, scores, skipped)
    own = explained.contributions(np.array([row]))
    signed = {name: float(own[name][0]) if name in own else 0.0 for name in names}
    return Interpretation(runs, scores, skipped, signed)


def built_in_explainers(model: Any) -> list[str]:
    """The default explainers of a model that need no optional package, and so run everywhere."""
    return [name for name in _default_explainers(model) if name != "shap"]


def check_whole_number(setting: str, value: Any, least: int, most: int | None = None) -> None:
    """Raise a DataError that names the setting, unless its value is a whole number in range."""
    is_whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not is_whole or value < least or (most is not None and value > most):
        span = f"from {least} up" if most is None else f"from {least} to {most}"
        shown = value if np.isscalar(value) else type(value).__name__
        raise DataError(f"{setting} must be a whole number {span}, got {shown!r}")


def _default_explainers(model: Any) -> list[str]:
    if scorecard_of(model) is None:
        return list(EXPLAINERS)
    return [name for name in _ALL_EXPLAINERS if name != "league"]


def _names(setting: str, given: Sequence[str]) -> list[str]:
    """The distinct names that a setting holds. It may be one name, but must not be empty."""
    names = [given] if isinstance(given, str) else list(dict.fromkeys(given))
    if not names:
        raise DataError(f"{setting} is empty")
    return names


def _reason_to_skip(explainer: str, explained: ExplainedModel, row: int | None) -> str | None:
    """Why the explainer cannot run here, as words that follow its name, or None if it can."""
    if explainer == "scorecard":
        return None if explained.contributions else "needs a model that is a scorecard"
    if row is not None and explainer not in _ROW_EXPLAINERS:
        return "explains a table, not one row"
    if explainer == "shap" and find_spec("shap") is None:
        return "is not installed: pip install 'loe-serve[shap]'"
    if explainer == "permutation" and explained.outcomes is None:
        return "needs the true outcomes"
    if explainer == "league" and not explained.league_importance:
        return "needs a model that holds a league"
    return None


def _scores(
    explainer: str, explained: ExplainedModel, row: int | None, rng: np.random.Generator
) -> dict[str, float]:
    """Run an explainer once. Features that cannot change an answer may be absent."""
    if explainer == "league":
        return dict(explained.league_importance)
    if explainer == "scorecard":
        return _mean_contributions(explained, row)
    if not explained.variables:
        return {}
    if row is None:
        found = _TABLE_EXPLAINERS[explainer](explained, rng)
    else:
        found = _ROW_EXPLAINERS[explainer](explained, rng, row)
    return {v.name: score for v, score in zip(explained.variables, found.tolist(), strict=True)}


def _mean_contributions(explained: ExplainedModel, row: int | None) -> dict[str, float]:
    """Each feature's absolute contribution to a score: in one row, or averaged over all rows."""
    assert explained.contributions is not None
    rows = np.arange(len(explained.weights)) if row is None else np.array([row])
    weights = explained.weights if row is None else None
    return {
        name: float(np.average(np.abs(points), weights=weights))
        for name, points in explained.contributions(rows).items()
    }
