"""Compares two model files, and their answers for the applicants in a data file."""

from pathlib import Path

from loe_serve.lending.review.comparison import ModelDiff, compare_models
from loe_serve.lending.review.swaps import SwapCounter, SwapTable
from loe_serve.model.model import Model, load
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
