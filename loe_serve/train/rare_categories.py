"""Keeps the learners from taking the luck of rare categories for evidence."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from loe_serve.model.columns import Columns
from loe_serve.model.features import Feature
from loe_serve.model.sample import Sample
from loe_serve.model.values import Flags, Floats
from loe_serve.screening.rare import differ_beyond_chance, many_rare


def uninformative_categories(sample: Sample, feature: Feature) -> list[str]:
    """A feature's rare categories, if they are many and differ by no more than chance."""
    is_rare = _rare(sample, feature)
    if not is_rare.any():
        return []
    rows = np.append(is_rare, False)[sample.columns[feature.name]]  # a missing value has code -1
    if _differ(sample, feature, rows):
        return []
    return [name for name, rare in zip(feature.categories, is_rare, strict=True) if rare]


def with_noise_hidden(sample: Sample) -> Sample:
    """The sample, with one value in all rows of each column that no rule should test.

    Those are the columns with many rare categories, whose categories differ by no more than chance.
    """
    columns = sample.columns
    hidden = {
        feature.name
        for feature in sample.features
        if uninformative_categories(sample, feature) and not _says_something(sample, feature)
    }
    if not hidden:
        return sample
    arrays = [np.zeros_like(columns[n]) if n in hidden else columns[n] for n in columns.features]
    return replace(sample, columns=Columns(sample.features, arrays, len(sample)))


def _rare(sample: Sample, feature: Feature) -> Flags:
    """Flag a feature's rare categories, if many. Those with an order support their neighbours."""
    if feature.is_number or feature.order:
        return np.zeros(0, dtype=bool)
    column = sample.columns[feature.name]
    return many_rare(np.bincount(column[column >= 0], minlength=len(feature.categories)))


def _says_something(sample: Sample, feature: Feature) -> bool:
    """Whether the outcome differs among the common categories, missing, and the rare as one."""
    column = sample.columns[feature.name]
    is_rare = np.append(_rare(sample, feature), False)[column]
    groups = np.where(is_rare, len(feature.categories), column)
    return any(differ_beyond_chance(groups, own, sample.weights) for own in _outcomes(sample))


def _differ(sample: Sample, feature: Feature, rows: Flags) -> bool:
    groups, weights = sample.columns[feature.name][rows], sample.weights[rows]
    return any(differ_beyond_chance(groups, own[rows], weights) for own in _outcomes(sample))


def _outcomes(sample: Sample) -> Iterator[Floats]:
    """Each target of a regression, or an indicator of each class."""
    if classes := len(sample.target.classes):
        return ((sample.y == label).astype(float) for label in range(classes))
    return iter(sample.y.T)
