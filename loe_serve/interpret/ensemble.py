"""Runs the explainers on a model, and combines their lists."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from numbers import Integral
from typing import Any

import numpy as np

from loe_serve.errors import DataError
from loe_serve.interpret import attributions, effects, surrogates
from loe_serve.interpret.lists import combine, disagreement, points, ranked
from loe_serve.interpret.reading import read_subject
from loe_serve.interpret.subject import Subject
from loe_serve.model.values import Floats
from loe_serve.train.dataset import SpecialValues, check_names

_OF_A_ROW = {"lime": attributions.lime, "shap": attributions.shapley}
_OF_A_TABLE: dict[str, Callable[[Subject, np.random.Generator], Floats]] = {
    **_OF_A_ROW,
    "pdp": effects.partial_dependence,
    "ale": effects.accumulated_local_effects,
    "permutation": effects.permutation,
    "gam": surrogates.additive_model,
    "surrogate": surrogates.global_surrogate,
    "interaction": effects.interaction,
}
EXPLAINERS = (*_OF_A_TABLE, "league")
# Scores are of the order of 1. Beyond these places lies rounding error, which must not break ties.
_DECIMALS = 10


@dataclass(frozen=True)
class Interpretation:
    """Every run's list and the mean scores, by explainer, and why any explainer is left out."""

    runs: dict[str, list[list[str]]]
    scores: dict[str, dict[str, float]]
    skipped: dict[str, str]

    @property
    def lists(self) -> dict[str, list[str]]:
        """Each explainer's list: the combination of its runs."""
        return {name: combine(runs) for name, runs in self.runs.items()}

    @property
    def ranking(self) -> list[str]:
        """The features, best first."""
        return combine(self._votes)

    @property
    def points(self) -> dict[str, int]:
        return points(self._votes)

    @property
    def disagreement(self) -> float:
        """0 when the combined lists are the same, and about 0.5 when they are unrelated."""
        return disagreement(self._votes)

    @property
    def _votes(self) -> list[list[str]]:
        """The explainers' lists, or the runs of a lone explainer."""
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
    """Ranks the features of a Model or a fitted scikit-learn model, on X or for one row of it.

    An explainer that does not apply is left out, with the reason in `skipped`. The parameters are
    described in docs/interpretation.md.
    """
    check_count("n_runs", n_runs, 1)
    check_count("random_state", random_state, 0)
    asked = list(EXPLAINERS if explainers is None else _names("explainers", explainers))
    if unknown := [name for name in asked if name not in EXPLAINERS]:
        raise DataError(f"there is no explainer {unknown[0]!r}; there are {', '.join(EXPLAINERS)}")
    subject = read_subject(model, X, y, sample_weight, special_values)
    names = subject.names if features is None else _names("features", features)
    check_names(names, subject.names, "features")
    if row is not None:
        check_count("row", row, 0, len(subject.weights) - 1)
    skipped = {name: reason for name in asked if (reason := _obstacle(name, subject, row))}
    if len(skipped) == len(asked):
        raise DataError(f"{asked[0]} {skipped[asked[0]]}")

    runs, scores = {}, {}
    for explainer in (name for name in asked if name not in skipped):
        # An explainer's seeds do not depend on which others run.
        seeds = np.random.SeedSequence([random_state, EXPLAINERS.index(explainer)]).spawn(n_runs)
        found = [_scores(explainer, subject, row, np.random.default_rng(seed)) for seed in seeds]
        table = np.round([[run.get(name, 0.0) for name in names] for run in found], _DECIMALS)
        runs[explainer] = [ranked(dict(zip(names, run, strict=True))) for run in table]
        scores[explainer] = dict(zip(names, table.mean(axis=0).tolist(), strict=True))
    # Such a list is only the alphabet, and would pull the ranking towards it.
    silent = [name for name, by_feature in scores.items() if not any(by_feature.values())]
    if len(silent) < len(runs):
        for explainer in silent:
            skipped[explainer] = "scores every feature 0"
            del runs[explainer], scores[explainer]
    return Interpretation(runs, scores, skipped)


def check_count(setting: str, value: Any, least: int, most: int | None = None) -> None:
    is_whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not is_whole or value < least or (most is not None and value > most):
        span = f"from {least} up" if most is None else f"from {least} to {most}"
        shown = value if np.isscalar(value) else type(value).__name__
        raise DataError(f"{setting} must be a whole number {span}, got {shown!r}")


def _names(setting: str, given: Sequence[str]) -> list[str]:
    names = [given] if isinstance(given, str) else list(dict.fromkeys(given))
    if not names:
        raise DataError(f"{setting} is empty")
    return names


def _obstacle(explainer: str, subject: Subject, row: int | None) -> str | None:
    if row is not None and explainer not in _OF_A_ROW:
        return "explains a table, not one row"
    if explainer == "shap" and find_spec("shap") is None:
        return "is not installed: pip install 'loe-serve[shap]'"
    if explainer == "permutation" and subject.outcomes is None:
        return "needs the true outcomes"
    if explainer == "league" and not subject.league_importance:
        return "needs a model that holds a league"
    return None


def _scores(
    explainer: str, subject: Subject, row: int | None, rng: np.random.Generator
) -> dict[str, float]:
    if explainer == "league":
        return dict(subject.league_importance)
    if not subject.variables:
        return {}
    if row is None:
        found = _OF_A_TABLE[explainer](subject, rng)
    else:
        found = _OF_A_ROW[explainer](subject, rng, row)
    return {v.name: score for v, score in zip(subject.variables, found.tolist(), strict=True)}
