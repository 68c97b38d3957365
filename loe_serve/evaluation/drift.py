"""How far the score and each used feature have moved from training, by the PSI."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc

from loe_serve.evaluation.feature_bins import FeatureBins
from loe_serve.evaluation.segment_names import segment_titles
from loe_serve.evaluation.significance import FALSE_ALARM_RATE, holm
from loe_serve.evaluation.stability import psi
from loe_serve.model.columns import Columns
from loe_serve.model.model import Model
from loe_serve.model.values import Indices

NOTABLE_PSI = 0.1
LARGE_PSI = 0.25
"""These two are the trade's rules of thumb, and no standard."""

# The chi-squared distribution fits badly if a bin expects fewer rows than this.
_FEWEST_EXPECTED_ROWS = 5


@dataclass(frozen=True)
class BinShift:
    """One bin's share of the training rows, and of the data's rows."""

    name: str
    training: float
    data: float


@dataclass(frozen=True)
class Shift:
    """The PSI of the score or of one feature. It counts rows, and ignores weights."""

    name: str
    psi: float
    p_value: float
    """Of Pearson's test that both samples come from one population. `Drift` adjusts it by Holm."""
    bins: tuple[BinShift, ...]
    """The bins that have rows in either sample."""

    @property
    def has_moved(self) -> bool:
        """Whether the PSI is both notable and more than chance gives on this many rows."""
        return self.psi >= NOTABLE_PSI and self.p_value < FALSE_ALARM_RATE

    @property
    def moved_most(self) -> BinShift:
        """The bin whose share changed most."""
        return max(self.bins, key=lambda one: abs(one.data - one.training))


@dataclass(frozen=True)
class Drift:
    """A model's stability on some rows. A part that has no training counts is left out."""

    score: Shift | None
    """Over the model's segments: its score bands, its rules or its experts."""
    features: tuple[Shift, ...]
    """From the highest PSI to the lowest."""


def drift(model: Model, columns: Columns, segments: Indices) -> Drift:
    """Compare rows with the counts that the model stores. `segments` is `Decisions.segments`."""
    features = [
        shift(f.name, bins.names, bins.training_rows, bins.count(columns[f.name]))
        for f, bins in zip(model.used, map(FeatureBins, model.used), strict=True)
    ]
    score, *features = tested_together([score_shift(model, segments), *features])
    return Drift(score, tuple(sorted(filter(None, features), key=lambda one: -one.psi)))


def score_shift(model: Model, segments: Indices) -> Shift | None:
    """Compare the spread of some rows over the model's segments with that of training."""
    stored = model.predictor.segments
    return shift(
        "score",
        segment_titles(model),
        [segment.training_rows for segment in stored],
        np.bincount(segments, minlength=len(stored)).tolist(),
    )


def tested_together(shifts: Sequence[Shift | None]) -> list[Shift | None]:
    """The shifts with their p-values adjusted for their number."""
    adjusted = iter(holm([one.p_value for one in shifts if one]))
    return [one and replace(one, p_value=next(adjusted)) for one in shifts]


def shift(
    name: str, bin_names: Sequence[str], training: Sequence[int], data: Sequence[int]
) -> Shift | None:
    """Compare two samples, given their rows in each bin. It is None if one has no rows."""
    index = psi(training, data)
    if index is None:
        return None
    training_rows, data_rows = sum(training), sum(data)
    bins = tuple(
        BinShift(bin_name, before / training_rows, now / data_rows)
        for bin_name, before, now in zip(bin_names, training, data, strict=True)
        if before or now
    )
    return Shift(name, index, _p_value(training, data), bins)


def _p_value(training: Sequence[int], data: Sequence[int]) -> float:
    """Pearson's chi-squared test, after the smallest bins are pooled until each is large enough."""
    counts = np.array([training, data], dtype=float).T
    shares = counts.sum(axis=0) / counts.sum()
    pools = [np.zeros(2)]
    for one in counts[np.argsort(counts.sum(axis=1), kind="stable")]:
        if pools[-1].sum() * shares.min() >= _FEWEST_EXPECTED_ROWS:
            pools.append(np.zeros(2))
        pools[-1] += one
    if len(pools) < 2:
        return 1.0
    expected = np.outer(np.sum(pools, axis=1), shares)
    return float(chdtrc(len(pools) - 1, ((np.array(pools) - expected) ** 2 / expected).sum()))
