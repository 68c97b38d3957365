"""Compares a model with another or with the incumbent, on the applicants in a data file."""

from pathlib import Path

from loe_serve.errors import DataError
from loe_serve.evaluation.incumbent import Incumbent, IncumbentComparison, compare_with_incumbent
from loe_serve.evaluation.policy_actions import PolicyActions, require_pd
from loe_serve.lending.policy.cut_offs import CutOffs
from loe_serve.lending.review.comparison import ModelDiff, compare_models
from loe_serve.lending.review.swaps import SwapCounter, SwapTable
from loe_serve.model.model import Model, load
from loe_serve.operations.applicants import BookSettings, read_applicants, read_inputs
from loe_serve.operations.reading import feature_chunks, outcome_features
from loe_serve.tables.options import ReadOptions


def diff_files(old: Path, new: Path, data: Path | None, reading: ReadOptions) -> ModelDiff:
    """Compare two model files. With `data`, the result also counts whose answer changes."""
    before, after = load(old), load(new)
    swaps = count_swaps(before, after, data, reading) if data else None
    return compare_models(before, after, swaps)


def count_swaps(old: Model, new: Model, data: Path, reading: ReadOptions) -> SwapTable:
    """Run both models on a file, a chunk at a time. Bad rows are counted if it has the outcome."""
    counter = SwapCounter(old, new)
    outcome = outcome_features(counter.target) if counter.target else []
    # The file is read once for each model, because they may differ in a column's type or in its
    # categories.
    old_chunks, new_chunks = (
        feature_chunks(
            [*model.inputs.required, *model.inputs.optional, *outcome],
            data,
            reading,
            optional=[feature.name for feature in (*model.inputs.optional, *outcome)],
        )
        for model in (old, new)
    )
    for old_chunk, new_chunk in zip(old_chunks, new_chunks, strict=True):
        counter.add(old_chunk, new_chunk)
    return counter.result()


def compare_on_file(
    model: Model,
    data: Path,
    reading: ReadOptions,
    settings: BookSettings,
    *,
    earlier: Model | None = None,
    approval_rate: float | None = None,
) -> IncumbentComparison:
    """Compare a model with an `earlier` one, or with the incumbent's column, at one approval rate.

    The outcome and the bad label are those of `model`.
    """
    if (earlier is None) == (settings.incumbent is None):
        raise DataError("compare with either an earlier model or an incumbent's column")
    applicants = read_applicants(model, data, reading, settings)
    incumbent = applicants.incumbent
    if earlier:
        require_pd(earlier)
        columns = earlier.read(read_inputs(earlier, data, reading)).take(applicants.used)
        incumbent = Incumbent.of_model("the earlier model", PolicyActions.of(earlier, columns))
    assert incumbent
    if approval_rate is not None and incumbent.risks is None:
        raise DataError(
            f"{incumbent.name!r} holds decisions, which can be compared only at their own "
            "approval rate; leave out --approval-rate"
        )
    actions = PolicyActions.of(model, applicants.columns)
    approves = actions.approved_at(CutOffs.of(model.policy)) if model.policy else None
    return compare_with_incumbent(actions, incumbent, applicants.book, approval_rate, approves)
