"""Ranks the characteristics that cost each row of a table the most points."""

from collections.abc import Sequence

import numpy as np

from loe_serve.lending.reasons.rankings import NO_ENTRY, Ranking
from loe_serve.lending.reasons.results import ReasonBasis
from loe_serve.lending.reasons.scorecard.rerouting import Rerouter
from loe_serve.lending.reasons.scorecard.shortfalls import Shortfalls
from loe_serve.model.columns import Columns
from loe_serve.model.policy import Policy
from loe_serve.model.scorecard.predictor import ScorecardPredictor
from loe_serve.model.scorecard.scoring import BinLookup
from loe_serve.model.values import Floats, Indices


class TableRanker:
    """Does for a table what `ScorecardSearch.reason_features` does for a row with a low score."""

    def __init__(
        self,
        predictor: ScorecardPredictor,
        policy: Policy,
        shortfalls: Sequence[Sequence[Shortfalls]],
        rerouter: Rerouter | None,
    ) -> None:
        """`shortfalls` holds each card's from the baseline, and then its from the best bin."""
        self._names = sorted(predictor.used_features)  # so that equal losses sort by name
        self._lookups, self._rerouter = predictor.scorer.lookups, rerouter
        self._favourable = policy.favourable
        self._losses = [
            [self._losses_by_cell(lookup, at, own) for at, lookup in enumerate(lookups)]
            for lookups, own in zip(self._lookups, shortfalls, strict=True)
        ]

    def rank(self, columns: Columns, cards: Indices, scores: Indices) -> Ranking:
        """Rank the features of rows whose score is too low, and that have no doubtful value."""
        both = np.full((2, len(self._names), len(columns)), np.inf)
        for card, lookups in enumerate(self._lookups):
            rows = np.flatnonzero(cards == card)
            for lookup, by_cell in (
                zip(lookups, self._losses[card], strict=True) if len(rows) else ()
            ):
                cells = lookup.cells.indices(columns[lookup.name][rows])
                both[:, self._names.index(lookup.name), rows] = by_cell[:, cells]
        losses = np.where(np.isfinite(both[0]).any(axis=0), both[0], both[1])
        if self._rerouter:
            for name, lost in self._rerouter.table_shortfalls(columns, scores).items():
                for code in self._favourable.get(name, ()):
                    lost[columns[name] == code] = np.inf
                at = self._names.index(name)
                losses[at] = np.minimum(losses[at], lost)
        order = losses.T.argsort(axis=1, kind="stable")
        order[np.arange(len(self._names)) >= np.isfinite(losses).sum(axis=0)[:, None]] = NO_ENTRY
        return Ranking(self._names, order, ReasonBasis.POINTS)

    def _losses_by_cell(self, lookup: BinLookup, at: int, both: Sequence[Shortfalls]) -> Floats:
        """Each cell's two shortfalls, of shape (2, cells). Infinity stands for none."""
        by_bin = [[lost[0] if lost else np.inf for lost in own.by_bin[at]] for own in both]
        losses: Floats = np.array(by_bin, dtype=float)[:, lookup.bin_of_cell]
        for code in self._favourable.get(lookup.name, ()):
            losses[:, lookup.cells.index(code)] = np.inf
        return losses
