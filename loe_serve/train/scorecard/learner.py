"""Learns the cards of a scorecard from a sample. The package's docstring lists the steps."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from loe_serve.model.clauses import all_hold, merge
from loe_serve.model.sample import Sample
from loe_serve.model.scorecard.cards import Card, Scorecard
from loe_serve.model.scorecard.counting import counted
from loe_serve.model.scorecard.scale import Scale
from loe_serve.model.values import Flags, Floats
from loe_serve.train.additive.preparation import binned, screened, thinned
from loe_serve.train.additive.table import BinnedTable
from loe_serve.train.additive.teacher import fit_teacher, inverse, soft_labels
from loe_serve.train.progress import stage
from loe_serve.train.scorecard.binning import Binning, CardLimits
from loe_serve.train.scorecard.points import characteristic
from loe_serve.train.scorecard.routing import Candidates, Route, Split, best_split, may_split
from loe_serve.train.scorecard.selection import shortlisted
from loe_serve.train.scorecard.shapes import allowed_steps
from loe_serve.train.scorecard.territories import territory_routes

_FEWEST_ROWS_IN_A_BIN = 20
# The shortlist is longer than the card, because a feature's worth is known only once it has its
# shape.
_SPARE_FEATURES = 6
_MOST_ROUTE_CLAUSES = 2
_SMALLEST_CARD_SHARE = 0.08
_REFITS = 3


@dataclass(frozen=True)
class CardSettings:
    """The choices that shape a scorecard. `ScoreLoEClassifier` documents each."""

    max_features: int
    max_bins: int
    max_experts: int
    min_bin_share: float
    scale: Scale
    forced: Collection[str]
    cuts: Mapping[str, Sequence[float]]
    not_routed: Collection[str]
    segments: Sequence[tuple[str, Route]]
    """The lender's own cards, as names and routes. The last has no clauses."""


@dataclass(frozen=True)
class _FittedCard:
    """A card before its effects are rounded. Features are positions in the learner's table."""

    effects: Floats
    worth: dict[int, float]
    """For each feature on the card, the deviance that it saves."""


def learn_scorecard(sample: Sample, settings: CardSettings, seed: int) -> Scorecard:
    """Learn the cards, and count and calibrate them on the whole sample."""
    # With more threads, sums would be added in an order that depends on the number of cores.
    with threadpool_limits(1), stage("Learning the scorecard"):
        cards = _Learner(sample, settings, seed).cards()
    return counted(Scorecard(settings.scale, cards), sample, calibrate=True)


class _Learner:
    """Holds the binned rows and the teacher, which all cards share."""

    def __init__(self, sample: Sample, settings: CardSettings, seed: int) -> None:
        self._settings, self._seed = settings, seed
        self._rng = np.random.default_rng(seed)
        self._sample = thinned(sample, self._rng)
        table = binned(self._sample, sample.target.bad_class or 0, settings.cuts)
        self._table = table = table.keep(screened(table, self._positions(table, settings.forced)))
        self._forced = self._positions(table, settings.forced)
        self._teacher = fit_teacher(table)

    def cards(self) -> tuple[Card, ...]:
        """Fit one card to everyone, then find the routes, and then fit a card for each."""
        settings, table = self._settings, self._table
        labels = soft_labels(table, self._teacher.log_odds)
        loss = table.quadratic(labels, self._teacher.log_odds)
        shortlist = shortlisted(table, loss, self._forced, settings.max_features + _SPARE_FEATURES)
        single = self._fit_card(np.ones(len(table), dtype=bool), shortlist)
        if routes := [route for _, route in settings.segments]:
            fits = self._fit_cards(routes, single)
        else:
            routes, fits = self._search_routes(single)
        names = [name for name, _ in settings.segments] or [""] * len(routes)
        return tuple(
            self._rounded(fit, routes[: position + 1], name)
            for position, (fit, name) in enumerate(zip(fits, names, strict=True))
        )

    def _search_routes(self, single: _FittedCard) -> tuple[list[Route], list[_FittedCard]]:
        """Split cards in two, one at a time, for as long as validation shows a gain."""
        settings, table = self._settings, self._table
        routes: list[Route] = [()]
        fits = [single]
        if settings.max_experts == 1 or not single.worth or not may_split(table):
            return routes, fits
        on_card = (table.prebins[at] for at in single.worth)
        routable = [own for own in on_card if own.feature.name not in settings.not_routed]
        proposals = territory_routes(self._sample, routable, settings.max_experts, self._seed)
        while len(routes) < settings.max_experts:
            splits = {
                position: split
                for position, fit in enumerate(fits)
                if (split := self._best_split(routes, position, fit, proposals))
            }
            if not splits:
                break
            position = max(splits, key=lambda position: splits[position].gain)
            # The new card goes just before the one that it is split from, which keeps the rest.
            routes.insert(position, merge([*routes[position], *splits[position].route]))
            fits = self._fit_cards(routes, single)
        return routes, fits

    def _best_split(
        self, routes: Sequence[Route], position: int, fit: _FittedCard, proposals: Sequence[Route]
    ) -> Split | None:
        """The best split of one card that keeps its route short and the features within limit."""
        settings, rows = self._settings, self._rows_of(routes)[position]
        table = self._table.take(rows)
        if not may_split(table):
            return None

        def is_allowed(names: set[str]) -> bool:
            return (
                names.isdisjoint(settings.not_routed)
                and len(names | _routed([routes[position]])) <= _MOST_ROUTE_CLAUSES
                and len(names.union(_routed(routes), settings.forced)) <= settings.max_features
            )

        candidates = Candidates(
            [at for at, own in enumerate(table.prebins) if is_allowed({own.feature.name})],
            [route for route in proposals if is_allowed(_routed([route]))],
            _SMALLEST_CARD_SHARE * len(self._table),
        )
        return best_split(self._sample.take(rows), table, fit.effects, candidates, self._rng)

    def _fit_cards(self, routes: Sequence[Route], single: _FittedCard) -> list[_FittedCard]:
        """Fit a card for each route. Together with the routes, they keep to `max_features`."""
        if len(routes) == 1:
            return [single]
        routed = _routed(routes)
        needed = {*self._positions(self._table, routed), *self._forced}
        others = sorted(single.worth.keys() - needed, key=lambda at: -single.worth[at])
        room = self._settings.max_features - len({*routed, *self._settings.forced})
        features = sorted([*needed, *others[:room]])
        return [self._fit_card(rows, features) for rows in self._rows_of(routes)]

    def _fit_card(self, rows: Flags, features: Sequence[int]) -> _FittedCard:
        """Choose the bins and effects of one card, from these rows and features."""
        settings, places = self._settings, self._table.positions(features)
        table = self._table.take(rows).keep(features)
        prior, log_odds = self._teacher.effects[places], self._teacher.log_odds[rows]
        if not rows.all():
            # The card's own teacher departs from the common one only as far as its rows warrant.
            own = fit_teacher(table, offset=log_odds)
            prior, log_odds = prior + own.effects, own.log_odds
        labels = soft_labels(table, log_odds)
        loss = table.quadratic(labels, log_odds)
        free = inverse(loss.curvature + np.eye(table.width)) @ (loss.pull + prior)
        limits = CardLimits(
            settings.max_features,
            settings.max_bins,
            max(_FEWEST_ROWS_IN_A_BIN, settings.min_bin_share * table.sizes.sum()),
            [position for position, at in enumerate(features) if at in self._forced],
        )
        binning = Binning(table, allowed_steps(table, free, self._rng), prior, limits)
        for _ in range(_REFITS):
            binning.refit(loss)
            binning.reduce()
            # The loss is exact only near the point where it was expanded, so move that point.
            loss = table.quadratic(labels, table.log_odds(binning.effects))
        effects = np.zeros(self._table.width)
        effects[places] = binning.effects
        return _FittedCard(effects, {features[at]: binning.worth(at) for at in binning.used()})

    def _rounded(self, fit: _FittedCard, routes: list[Route], name: str) -> Card:
        """The card with whole points, and with its most useful characteristic first."""
        table, characteristics = self._table, []
        for at in sorted(fit.worth, key=lambda at: -fit.worth[at]):
            effects = fit.effects[table.spans[at]]
            own = characteristic(table.prebins[at], effects, self._settings.scale, routes)
            if len(own.bins) > 1 or at in self._forced:
                characteristics.append(own)
        return Card(routes[-1], 0, tuple(characteristics), name)

    def _rows_of(self, routes: Sequence[Route]) -> list[Flags]:
        """The rows that each card scores."""
        free, taken = np.ones(len(self._table), dtype=bool), []
        for route in routes:
            taken.append(free & all_hold(route, self._sample.columns))
            free &= ~taken[-1]
        return taken

    @staticmethod
    def _positions(table: BinnedTable, names: Collection[str]) -> list[int]:
        return [at for at, prebins in enumerate(table.prebins) if prebins.feature.name in names]


def _routed(routes: Sequence[Route]) -> set[str]:
    """The names of the features that some routes test."""
    return {clause.feature for route in routes for clause in route}
