"""The numeric matrices that learners are fitted on, and the way back to the user's features."""

from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from loe_serve.model.clauses import Clause, Range, all_seen
from loe_serve.model.features import Feature
from loe_serve.model.league.encoding import Term, encode
from loe_serve.model.sample import Sample
from loe_serve.model.values import Floats, Indices
from loe_serve.train.rare_categories import Pools
from loe_serve.train.thresholds import shortest_threshold


class Design:
    """A sample as two matrices of shape (rows, terms): `encoded` and `rank_codes`.

    A *term* is one column of the encoding: a number's value, or an indicator of one category, one
    special code or missing. `encoded` is what distances and linear experts read, in training as in
    service. `rank_codes` is for fitting trees. The indicators of the categories in `pools` are 0 in
    both, so that nothing is learned from them. The terms are found from the sample, unless those of
    an existing league are given.
    """

    def __init__(
        self, sample: Sample, pools: Pools | None = None, terms: Sequence[Term] = ()
    ) -> None:
        self.sample = sample
        self.terms = tuple(terms or (term for f in sample.features for term in _terms(f, sample)))
        self.encoded = np.ascontiguousarray(encode(self.terms, sample.columns))
        if pools:
            self.encoded[:, [pools.hold(term.indicator) for term in self.terms]] = 0
        position = {feature.name: index for index, feature in enumerate(sample.features)}
        self.term_features = np.array([position[term.feature] for term in self.terms], dtype=int)
        self._distinct: dict[str, Floats] = {}

    @cached_property
    def scales(self) -> Floats:
        """1 / standard deviation of each term, or 0 if the term is constant.

        A number's deviation is that of its ordinary values, without missing ones and special codes.
        """
        scales = np.zeros(len(self.terms))
        for index, term in enumerate(self.terms):
            values, weights = self.encoded[:, index], self.sample.weights
            if not term.indicator:
                ordinary = self._ordinary(term.feature)
                values, weights = values[ordinary], weights[ordinary]
            if len(values) and values.min() < values.max():
                size = np.abs(values).max()  # dividing by it keeps the squares within float64
                spread = values / size - np.average(values / size, weights=weights)
                deviation = size * np.sqrt(np.average(spread**2, weights=weights))
                scales[index] = 1 / deviation if deviation > np.finfo(float).tiny else 0
        return scales

    @cached_property
    def rank_codes(self) -> NDArray[np.float32]:
        """The encoding, with each number replaced by its rank among the feature's distinct values.

        scikit-learn's trees round their input to float32, which can merge two close values but not
        their ranks. A number's missing and special values are NaN here, and have indicators.
        """
        codes = np.empty(self.encoded.shape, dtype=np.float32)
        for index, term in enumerate(self.terms):
            values = self.encoded[:, index]
            if not term.indicator:
                ranks = np.searchsorted(self.distinct(term.feature), values)
                values = np.where(self._ordinary(term.feature), ranks, np.nan)
            codes[:, index] = values
        return codes

    def distinct(self, name: str) -> Floats:
        """The distinct ordinary values of a number, sorted. A rank code is an index into them."""
        if name not in self._distinct:
            self._distinct[name] = np.unique(self.sample.columns[name][self._ordinary(name)])
        return self._distinct[name]

    def terms_of(self, names: Collection[str] | None) -> Indices:
        """The positions of the terms of these features, or of all terms if `names` is None."""
        return np.flatnonzero([names is None or term.feature in names for term in self.terms])

    def by_feature(self, term_values: Floats, terms: Indices) -> Floats:
        """Sum the importances of some terms by feature, as shares of their total."""
        sums = np.bincount(self.term_features[terms], term_values, len(self.sample.features))
        return sums / (sums.sum() or 1.0)

    def left_clause(self, term_index: int, rank: float, missing_left: bool) -> Clause:
        """The clause that holds for the rows that a tree sends left by `rank code <= rank`."""
        term = self.terms[term_index]
        feature = self.sample.columns.features[term.feature]
        if term.indicator:
            return term.indicator.complement(feature)
        distinct = self.distinct(term.feature)
        span = Range()
        # A tree uses an infinite threshold to split all numbers from NaN. The range is then open.
        if rank < len(distinct) - 1:
            span = Range(None, shortest_threshold(distinct[int(rank)], distinct[int(rank) + 1]))
        if not missing_left:
            return Clause(term.feature, span)
        seen = all_seen(feature)
        return Clause(term.feature, span, seen.codes, missing=seen.missing)

    def _ordinary(self, name: str) -> NDArray[np.bool_]:
        columns = self.sample.columns
        return columns.features[name].ordinary(columns[name])


def _terms(feature: Feature, sample: Sample) -> Sequence[Term]:
    """A feature's terms: a number's value, and an indicator for each other value seen."""
    name, seen = feature.name, all_seen(feature)
    indicators = [
        *(Clause(name, codes=(code,)) for code in seen.codes),
        *(Clause(name, categories=(category,)) for category in seen.categories),
        *([Clause(name, missing=True)] if seen.missing else []),
    ]
    terms = [Term(name, indicator) for indicator in indicators]
    if seen.range:
        values = sample.columns[name][feature.ordinary(sample.columns[name])]
        terms.insert(0, Term(name, median=float(np.median(values)) if len(values) else 0.0))
    return terms
