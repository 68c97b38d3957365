"""Works out what the Cards page shows, from the fields in its address.

    card=N        the card, from 1
    feature=NAME  the characteristic whose bins are listed
    boundary=N    the boundary between two of its bins that is on the histogram, from 0
    split=N       the bin that is being split, from 0
    route=N       the threshold of the card's route that is on a histogram, from 0

An edit or an undo can take away what a field names. The page then shows its default.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from loe_serve.evaluation.cards import CharacteristicEvaluation, CountedCard, count_card
from loe_serve.lending.review.scorecard.bins import middle_cut
from loe_serve.lending.review.scorecard.chosen_bins import ChosenCharacteristic
from loe_serve.lending.review.scorecard.comparison import paired_cards
from loe_serve.lending.review.scorecard.routes import cards_sharing, rows_passing
from loe_serve.lending.review.thresholds import printed_threshold
from loe_serve.model.model import Model
from loe_serve.model.sample import Sample
from loe_serve.model.scorecard.cards import Card, Scorecard
from loe_serve.model.values import Value
from loe_serve.workbench.bin_plot import BinPlot, bin_plot
from loe_serve.workbench.forms import Form
from loe_serve.workbench.page import Context, Visit
from loe_serve.workbench.threshold_control import ThresholdControl, threshold_control


@dataclass(frozen=True)
class Tile:
    """One characteristic, with its figures and its plot."""

    chosen: ChosenCharacteristic
    counted: CharacteristicEvaluation
    plot: BinPlot

    @property
    def boundaries(self) -> list[float]:
        """The thresholds between its bins, as people see them."""
        return [printed_threshold(own.threshold) for own in self.chosen.boundaries]


@dataclass(frozen=True)
class BoundaryTool:
    """The histogram of two neighbouring bins, on which their boundary is moved."""

    position: int
    bins: tuple[int, int]
    control: ThresholdControl


@dataclass(frozen=True)
class SplitTool:
    """The ways to split one bin."""

    position: int
    control: ThresholdControl | None
    """It is None unless the bin's rows hold two different ordinary numbers."""
    values: list[Value]
    """The categories, codes and missing that can be taken out."""


@dataclass(frozen=True)
class RouteTool:
    """The histogram on which a threshold of the card's route is moved."""

    position: int
    control: ThresholdControl
    other_cards: list[int]
    """The numbers of the other cards that have the same threshold."""


def cards_view(visit: Visit) -> Context:
    """The variables of cards.html."""
    model, sample, query = visit.draft.current, visit.draft.sample, visit.query
    assert model.scorecard
    cards = model.scorecard.cards
    position = _position(query, "card", len(cards), first=1) or 0
    card, counted = cards[position], count_card(cards, position, sample)
    tiles = _tiles(position + 1, card, counted)
    by_name = {own.counted.feature: own for own in tiles}
    tile = by_name.get(query.text("feature"), tiles[0] if tiles else None)
    split = tile and _split_tool(tile.chosen, counted.sample, query)
    original = _original_card(visit.draft.original, cards, position)
    scored_before = original.characteristics if original else ()
    return {
        "original": original,
        "original_points": {one.clause: one.points for own in scored_before for one in own.bins},
        "scorecard": model.scorecard,
        "number": position + 1,
        "card": card,
        "counts": counted.counts,
        "route_thresholds": [(name, printed_threshold(own)) for name, own in _thresholds(card)],
        "route": _route_tool(model.scorecard, position, sample, query),
        "tiles": tiles,
        "tile": tile,
        "split": split,
        "boundary": None if split or not tile else _boundary_tool(tile, counted.sample, query),
        "addable": [(own.name, own.name) for own in model.features if own.name not in by_name],
    }


def _position(query: Form, name: str, count: int, first: int = 0) -> int | None:
    """The position, from 0, that a field names among `count` things, or None if it names none."""
    return {str(first + at): at for at in range(count)}.get(query.text(name))


def _original_card(original: Model, cards: Sequence[Card], position: int) -> Card | None:
    """The card as it was before any edit."""
    assert original.scorecard
    at = paired_cards(original.scorecard.cards, cards).get(position)
    return None if at is None else original.scorecard.cards[at]


def _tiles(number: int, card: Card, counted: CountedCard) -> list[Tile]:
    points = [0, *(line.points for own in counted.characteristics for line in own.bins)]
    features, tiles = counted.sample.columns.features, []
    for own, figures in zip(card.characteristics, counted.characteristics, strict=True):
        chosen = ChosenCharacteristic(number, own, features[own.feature])
        tiles.append(Tile(chosen, figures, bin_plot(chosen, figures, (min(points), max(points)))))
    return tiles


def _boundary_tool(tile: Tile, rows: Sample, query: Form) -> BoundaryTool | None:
    chosen, boundaries = tile.chosen, tile.chosen.boundaries
    if not boundaries:
        return None
    position = _position(query, "boundary", len(boundaries)) or 0
    boundary = boundaries[position]
    below, above = (chosen.clause(at).mask(rows.columns) for at in (boundary.below, boundary.above))
    control = threshold_control(rows, chosen.feature.name, boundary.threshold, below | above)
    return BoundaryTool(position, (boundary.below, boundary.above), control)


def _split_tool(chosen: ChosenCharacteristic, rows: Sample, query: Form) -> SplitTool | None:
    position = _position(query, "split", len(chosen.characteristic.bins))
    if position is None:
        return None
    clause, feature, control = chosen.clause(position), chosen.feature, None
    if clause.range:
        column, in_bin = rows.columns[feature.name], clause.mask(rows.columns)
        if (cut := middle_cut(column[in_bin & feature.ordinary(column)])) is not None:
            control = threshold_control(rows, feature.name, cut, in_bin)
    return SplitTool(position, control, chosen.separable(position))


def _route_tool(scorecard: Scorecard, at: int, sample: Sample, query: Form) -> RouteTool | None:
    cards, thresholds = scorecard.cards, _thresholds(scorecard.cards[at])
    position = _position(query, "route", len(thresholds))
    if position is None:
        return None
    name, threshold = thresholds[position]
    rest_of_route = [clause for clause in cards[at].clauses if clause.feature != name]
    rows = rows_passing(cards[:at], rest_of_route, sample.columns)
    others = [own for feature, own in thresholds if feature == name]
    control = threshold_control(sample, name, threshold, rows, others)
    sharing = [number for number in cards_sharing(cards, name, threshold) if number != at + 1]
    return RouteTool(position, control, sharing)


def _thresholds(card: Card) -> list[tuple[str, float]]:
    """Each threshold of a card's route, with its feature's name."""
    return [(clause.feature, own) for clause in card.clauses for own in clause.thresholds]
