"""Labelled rows in the model's terms, and the counts that a model stores of them."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loe_serve.errors import DataError
from loe_serve.limits import MAX_TARGET, MAX_WEIGHT, MIN_WEIGHT
from loe_serve.model.columns import Column, Columns
from loe_serve.model.features import Feature, Profile
from loe_serve.model.target import Tally, Target
from loe_serve.model.values import Flags, Floats, Indices


@dataclass(frozen=True)
class Sample:
    """Labelled rows with their weights.

    `y` holds class positions, of shape (rows,), or a regression's targets, of shape (rows,
    outputs).
    """

    columns: Columns
    y: NDArray[Any]
    weights: Floats
    target: Target

    def __len__(self) -> int:
        return len(self.y)

    @property
    def features(self) -> list[Feature]:
        return list(self.columns.features.values())

    @cached_property
    def learning_weights(self) -> Floats:
        """Each row's sample weight times the weight of its class."""
        if not self.target.classes:
            return self.weights
        weights: Floats = self.weights * np.array(self.target.class_weights)[self.y]
        return weights

    def take(self, rows: Indices | Flags) -> "Sample":
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return Sample(self.columns.take(rows), self.y[rows], self.weights[rows], self.target)

    def at_most(self, rows: int, rng: np.random.Generator) -> "Sample":
        """A random part with this many rows, or the whole sample if it has no more."""
        return self if len(self) <= rows else self.take(np.sort(rng.permutation(len(self))[:rows]))

    def tally(self, rows: Flags) -> Tally:
        """Count the outcomes of the chosen rows."""
        chosen = np.flatnonzero(rows)  # Positions are several times quicker than a mask.
        return tally(self.y[chosen], self.weights[chosen], len(self.target.classes))

    def tallies(self, groups: Indices, count: int) -> list[Tally]:
        """Count the classes in each of `count` groups. A row whose group is -1 is in none."""
        classes = len(self.target.classes)
        pairs, size = (groups + 1) * classes + self.y, (count + 1) * classes
        rows, weights = (
            np.bincount(pairs, own, size).reshape(-1, classes)[1:].tolist()
            for own in (None, self.weights)
        )
        return [Tally(tuple(n), tuple(map(float, w))) for n, w in zip(rows, weights, strict=True)]


def check_weight_range(weights: Floats, what: str = "a sample weight") -> None:
    """Raise a DataError if a weight above 0 is too large or too small to compute with."""
    if len(beyond := weights[(weights > MAX_WEIGHT) | ((weights > 0) & (weights < MIN_WEIGHT))]):
        raise DataError(
            f"{what} is {beyond[0]:g}, but one above 0 must be from {MIN_WEIGHT:g} to "
            f"{MAX_WEIGHT:g}; use another unit"
        )


def check_target_range(values: Floats) -> None:
    """Raise a DataError if a regression's targets are too large to compute with."""
    if np.abs(values).max() > MAX_TARGET:
        raise DataError(f"the target has values beyond {MAX_TARGET:g}; use a larger unit")


def tally(y: NDArray[Any], weights: Floats, classes: int) -> Tally:
    """Count outcomes by class or, if `classes` is 0, give a regression's means and variances."""
    if classes:
        rows = np.bincount(y, minlength=classes)
        by_class = np.bincount(y, weights, minlength=classes).astype(float)
        return Tally(tuple(rows.tolist()), tuple(by_class.tolist()))
    if not len(y):
        return Tally((0,), (0.0,))
    means = np.average(y, axis=0, weights=weights)
    variances = np.average((y - means) ** 2, axis=0, weights=weights)
    return Tally(
        (len(y),), (float(weights.sum()),), tuple(means.tolist()), tuple(variances.tolist())
    )


def profile(feature: Feature, column: Column, thresholds: Sequence[float] = ()) -> Profile:
    """Summarise a training column.

    The marks of a number are its percentiles, and the training values on both sides of each of the
    `thresholds`.
    """
    if not feature.is_number:
        counts = np.bincount(column[column >= 0], minlength=len(feature.categories))
        return Profile(int((column < 0).sum()), tuple(counts.tolist()))
    ordered = np.sort(column[feature.ordinary(column)])
    return _number_profile(feature, column, ordered, thresholds)


def marked_profile(columns: Columns, name: str, thresholds: Sequence[float]) -> Profile:
    """What `profile` gives for a numeric column, using the table's cached sort of its values."""
    feature = columns.features[name]
    return _number_profile(feature, columns[name], columns.sorted_numbers(name), thresholds)


def _number_profile(
    feature: Feature, column: Floats, ordered: Floats, thresholds: Sequence[float]
) -> Profile:
    positions = np.linspace(0, len(ordered) - 1, 101 if len(ordered) else 0).round().astype(int)
    above = np.searchsorted(ordered, thresholds, side="right")
    positions = np.r_[positions, above[above < len(ordered)], above[above > 0] - 1]
    marks = np.unique(ordered[positions])
    return Profile(
        int(np.isnan(column).sum()),
        tuple(int((column == code).sum()) for code in feature.special_values),
        tuple(marks.tolist()),
        tuple(np.searchsorted(ordered, marks, side="right").tolist()),
    )


def fingerprint(sample: Sample) -> str:
    """A hash of the data, which is the same from any file or frame and in any column order."""
    features = sorted(sample.features, key=lambda feature: feature.name)
    contract = [[feature.name, feature.categories] for feature in features]
    digest = hashlib.sha256(json.dumps([contract, sample.target.classes]).encode())
    arrays = [sample.columns[feature.name] for feature in features]
    for array in (*arrays, sample.y, sample.weights):
        # NaN and zero each have several bit patterns, which must hash alike.
        digest.update(np.where(np.isnan(array), np.nan, array + 0.0).astype("<f8").tobytes())
    return digest.hexdigest()
