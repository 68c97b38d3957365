"""Rough additive models of any subset of the features, each fitted in milliseconds."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from scipy.linalg import solve
from scipy.special import logit

from loe_serve.model.columns import Columns
from loe_serve.model.sample import Sample
from loe_serve.model.values import Floats
from loe_serve.train.additive.preparation import binned, screened

# The penalty on each squared effect. It keeps a prebin of few rows from a large effect.
_RIDGE = 10.0


class SubsetModels:
    """Ridge regressions of the bad outcome on the prebins of some of a sample's features.

    The sums over the rows are made once, so each further model costs one small linear system.
    """

    def __init__(self, sample: Sample, bad_class: int, scored: Columns) -> None:
        """The models learn from `sample`, and give risks for the rows of `scored`."""
        table = binned(sample, bad_class, {})
        table = table.keep(screened(table, ()))
        self.features = [own.feature.name for own in table.prebins]
        """The features that the models can use. Of very many, these are the strongest."""
        start = np.full(len(table), logit(np.average(table.is_bad, weights=table.weights)))
        self._loss = table.quadratic(table.is_bad, start, offset=start)
        codes = np.empty((len(scored), len(self.features)), dtype=table.codes.dtype)
        for position, own in enumerate(table.prebins):
            codes[:, position] = own.of(scored[own.feature.name])
        self._scored = replace(table, codes=codes)

    def risks(self, dropped: Collection[str]) -> Floats:
        """A number for each scored row that rises with its risk, without the dropped features."""
        kept = [i for i, name in enumerate(self.features) if name not in dropped]
        positions = self._scored.positions(kept)
        curvature = self._loss.curvature[np.ix_(positions, positions)]
        curvature[np.diag_indices_from(curvature)] += _RIDGE
        effects = np.zeros(self._scored.width)
        effects[positions] = solve(curvature, self._loss.pull[positions], assume_a="pos")
        return self._scored.log_odds(effects)
