"""Keeps the learners from taking the luck of rare categories for evidence."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from loe_serve.model.clauses import Clause
from loe_serve.model.columns import Columns
from loe_serve.model.features import Feature
from loe_serve.model.rule_set.rules import Rule, rule_id
from loe_serve.model.sample import Sample, profile
from loe_serve.model.target import Target
from loe_serve.model.values import Floats, Indices
from loe_serve.screening.rare import differ_beyond_chance, many_rare

# Among this many categories, some look good or bad by luck even if none is rare.
_MANY_CATEGORIES = 30


def uninformative_categories(sample: Sample, feature: Feature) -> list[str]:
    """The categories of a feature that a learner should not tell apart.

    They are its rare categories, if those are many and differ by no more than chance. In such a
    feature, or one with very many categories, they are all of them if the rest differ no more.
    """
    if feature.is_number or feature.order:  # categories with an order support their neighbours
        return []
    column = sample.columns[feature.name]
    counts = np.bincount(column[column >= 0], minlength=len(feature.categories))
    pooled = many_rare(counts)
    if not pooled.any() and np.count_nonzero(counts) < _MANY_CATEGORIES:
        return []
    is_rare = np.append(pooled, False)[column]  # a missing value has code -1
    if _differ(sample, np.where(is_rare, column, -1)):
        return []
    if not _differ(sample, np.where(is_rare, len(counts), column)):
        pooled = counts > 0
    return [feature.categories[code] for code in np.flatnonzero(pooled)]


@dataclass(frozen=True)
class Pools:
    """The uninformative categories of each feature that has any. The first stands for them all."""

    categories: dict[str, list[str]]

    @classmethod
    def of(cls, sample: Sample) -> "Pools":
        """Find the pools of a sample's features."""
        found = {f.name: uninformative_categories(sample, f) for f in sample.features}
        return cls({name: pool for name, pool in found.items() if pool})

    def hold(self, clause: Clause | None) -> bool:
        """Whether a clause names a pooled category."""
        return bool(
            clause and set(clause.categories) & set(self.categories.get(clause.feature, ()))
        )

    def merged(self, sample: Sample) -> Sample:
        """The sample, with each pooled category replaced by the first of its pool."""
        if not self.categories:
            return sample
        features, arrays = [], []
        for feature in sample.features:
            column = sample.columns[feature.name]
            if pool := self.categories.get(feature.name):
                codes = np.flatnonzero(np.isin(feature.categories, pool))
                column = np.where(np.isin(column, codes), codes[0], column).astype(column.dtype)
                feature = replace(feature, profile=profile(feature, column))
            features.append(feature)
            arrays.append(column)
        return replace(sample, columns=Columns(features, arrays, len(sample)))

    def spelled_out(self, rule: Rule, target: Target) -> Rule:
        """A rule that was learned on the merged sample, with each pool's categories listed."""
        clauses = tuple(
            replace(c, categories=tuple(sorted({*c.categories, *self.categories[c.feature]})))
            if self.hold(c)
            else c
            for c in rule.clauses
        )
        return replace(rule, clauses=clauses, id=rule_id(clauses, rule.label, target))


def _differ(sample: Sample, groups: Indices) -> bool:
    """Whether the outcome differs among groups of rows. A row of group -1 is left out."""
    rows = groups >= 0
    return any(
        differ_beyond_chance(groups[rows], outcome[rows], sample.weights[rows])
        for outcome in _outcomes(sample)
    )


def _outcomes(sample: Sample) -> Iterator[Floats]:
    """Each target of a regression, or an indicator of each class."""
    if classes := len(sample.target.classes):
        return ((sample.y == label).astype(float) for label in range(classes))
    return iter(sample.y.T)
