"""Turns a sample into the table of prebins that the teacher is fitted on."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from loe_serve.model.sample import Sample
from loe_serve.train.additive.prebins import Prebins
from loe_serve.train.additive.table import BinnedTable
from loe_serve.train.rare_categories import uninformative_categories

# More rows of a class would not change a model of a few dozen numbers. All rows calibrate it.
_MOST_ROWS_OF_A_CLASS = 100_000
# A smaller sample is treated as if it were this large, so that it still gives a card.
_FEWEST_EFFECTIVE_ROWS = 100
# The teacher inverts a matrix with a row for each prebin, so their number must stay modest.
_MOST_PREBINS = 1_500


def thinned(sample: Sample, rng: np.random.Generator) -> Sample:
    """A random part of each class that has very many rows, weighted up to stand for all of them."""
    if len(sample) <= _MOST_ROWS_OF_A_CLASS:
        return sample
    chances = np.minimum(1, _MOST_ROWS_OF_A_CLASS / np.bincount(sample.y))[sample.y]
    kept = rng.random(len(sample)) < chances
    return replace(sample, weights=sample.weights / chances).take(kept)


def binned(sample: Sample, bad_class: int, cuts: Mapping[str, Sequence[float]]) -> BinnedTable:
    """Cut every feature into prebins. Class weights play no part, so they cannot move the PD."""
    weights = sample.weights / sample.weights.max()
    effective_rows = weights.sum() ** 2 / (weights**2).sum()  # Kish's formula
    weights *= max(effective_rows, _FEWEST_EFFECTIVE_ROWS) / weights.sum()
    sizes = weights if len(sample) < _FEWEST_EFFECTIVE_ROWS else np.ones(len(sample))
    prebins = [
        Prebins(
            f, sample.columns[f.name], sizes, cuts.get(f.name), uninformative_categories(sample, f)
        )
        for f in sample.features
    ]
    codes = np.column_stack([own.of(sample.columns[own.feature.name]) for own in prebins])
    is_bad = (sample.y == bad_class).astype(float)
    return BinnedTable(prebins, codes, is_bad, weights, sizes)


def screened(table: BinnedTable, forced: Collection[int]) -> list[int]:
    """The features that the teacher gets: those that vary, or of too many the strongest alone."""
    rate = np.average(table.is_bad, weights=table.weights)
    excess = table.sums(table.weights * (table.is_bad - rate))
    variances = table.sums(table.weights) * rate * (1 - rate) + 1
    strengths = []
    for prebins, span in zip(table.prebins, table.spans, strict=True):
        # Chi-squared, in standard deviations above what chance gives.
        freedom = max(len(prebins) - 1, 1)
        strengths.append(((excess[span] ** 2 / variances[span]).sum() - freedom) / freedom**0.5)
    kept, width = set(forced), sum(len(table.prebins[feature]) for feature in forced)
    for feature in np.argsort(-np.round(strengths, 9), kind="stable").tolist():
        size = len(table.prebins[feature])
        if feature not in kept and size > 1 and width + size <= _MOST_PREBINS:
            kept.add(feature)
            width += size
    return sorted(kept)
