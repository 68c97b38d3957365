"""Ranks a model's features on the rows of a file."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from loe_serve.errors import DataError, UnseenValueWarning
from loe_serve.interpret import Interpretation, interpret, kendall_tau, l_score
from loe_serve.interpret.lists import check_permutation
from loe_serve.model.model import Model
from loe_serve.operations.reading import feature_chunks, outcome_features
from loe_serve.tables.options import ReadOptions


@dataclass(frozen=True)
class Agreement:
    """How closely one list of features follows the reference list."""

    l_score: float
    kendall_tau: float


@dataclass(frozen=True)
class FileInterpretation:
    """A model's feature rankings on a file, and how they compare with a reference list."""

    interpretation: Interpretation
    agreements: Mapping[str, Agreement]
    """For the "combined" list, and then for each explainer's. It is empty without a reference."""


def interpret_file(
    model: Model,
    data: Path,
    reading: ReadOptions,
    *,
    explainers: Sequence[str] | None = None,
    row_number: int | None = None,
    runs: int = 1,
    reference: Sequence[str] | None = None,
    seed: int = 0,
) -> FileInterpretation:
    """Rank the model's features on a whole file, or for the row at `row_number`, counted from 1.

    The file need not hold the outcomes. If it does, and the whole file is explained, rows that lack
    an outcome are left out with a warning. `reference` lists every feature in the expected order.
    """
    if reference:
        check_permutation("--reference", reference, model.by_name)
    # The explainers of a single row do not use outcomes.
    targets = outcome_features(model.target) if row_number is None else []
    target_names = [target.name for target in targets]
    wanted = [*model.inputs.required, *targets]
    chunks = list(feature_chunks(wanted, data, reading, optional=target_names))
    frame = pd.DataFrame({name: np.concatenate([c[name] for c in chunks]) for name in chunks[0]})
    if row_number is not None and row_number > len(frame):
        raise DataError(f"--row {row_number} is past the end: the table has {len(frame):,} rows")
    unscored = [feature.name for feature in model.inputs.unscored]
    for name, rows in model.read(frame).count_unseen(unscored).items():
        warnings.warn(UnseenValueWarning.of(name, rows), stacklevel=2)
    for name in frame.columns.intersection(target_names):
        frame[name] = model.target.classes_of(frame[name].to_numpy())
    frame, outcomes = _with_outcomes(frame, target_names)
    found = interpret(
        model,
        frame,
        outcomes,
        explainers=explainers,
        row=None if row_number is None else row_number - 1,
        n_runs=runs,
        random_state=seed,
    )
    return FileInterpretation(found, _agreements(found, reference) if reference else {})


def _with_outcomes(
    frame: pd.DataFrame, targets: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """The rows that have an outcome, and those outcomes. If no row has one, all rows are kept."""
    known = frame.reindex(columns=targets).notna().all(axis=1)
    if not targets or not known.any():
        return frame, None
    if not known.all():
        message = f"{(~known).sum():,} of {len(known):,} rows have no outcome and are left out"
        warnings.warn(message, stacklevel=3)
    labelled = frame[known]
    return labelled, labelled[targets]


def _agreements(found: Interpretation, reference: Sequence[str]) -> dict[str, Agreement]:
    return {
        label: Agreement(l_score(names, reference), kendall_tau(names, reference))
        for label, names in ({"combined": found.ranking} | found.lists).items()
    }
