"""Warns of the things in an edited scorecard that are allowed, but that may not have been meant."""

from collections.abc import Iterator

from loe_serve.lending.review.differences import lost_values_text
from loe_serve.lending.review.scorecard.bins import equal_neighbours, range_positions
from loe_serve.lending.review.scorecard.comparison import paired_cards, same_bins
from loe_serve.lending.review.scorecard.refitting import goes_against_direction
from loe_serve.model.model import Model
from loe_serve.model.sample import Sample
from loe_serve.model.scorecard.cards import Characteristic
from loe_serve.model.scorecard.counting import calibrated_base_points

# A card counts as off its calibration when its odds are wrong by this many doublings, about 7%.
_DOUBLINGS_OFF = 0.1


def lost_values(parent: Model, sample: Sample) -> Iterator[str]:
    """A warning for the values of used features that the parent saw and the new rows lack."""
    if lost := lost_values_text(parent, sample):
        yield (
            "no row of the data has these values, so they keep their points but now count as "
            f"unseen, which a policy refers by default: {lost}"
        )


def doubtful_bins(parent: Model, model: Model) -> Iterator[str]:
    """Warnings for empty ranges, equal neighbours and broken directions that the edit made."""
    assert parent.scorecard
    assert model.scorecard
    pairs = paired_cards(parent.scorecard.cards, model.scorecard.cards)
    for position, card in enumerate(model.scorecard.cards):
        earlier = (
            parent.scorecard.cards[pairs[position]].characteristics if position in pairs else ()
        )
        before, where, level = {own.feature: own for own in earlier}, f"card {position + 1}", []
        for own in card.characteristics:
            feature, was = model.by_name[own.feature], before.get(own.feature)
            was = was or Characteristic(own.feature, ())
            ranges = [own.bins[at] for at in range_positions(own)]
            is_new = (
                not same_bins(was, own)
                or feature.direction != parent.by_name[own.feature].direction
            )
            if is_new and goes_against_direction([one.points for one in ranges], feature):
                yield f"{where}: the points of {own.feature!r} go against its declared direction"
            for one in ranges:
                if not one.counts.total_rows and all(one.clause != b.clause for b in was.bins):
                    yield f"{where}: no row falls in the bin {one.clause.text(feature)!r}"
            if len(equal_neighbours(own)) > len(equal_neighbours(was)):
                level.append(repr(own.feature))
        if level:
            yield f"{where}: neighbouring bins now have equal points in {', '.join(level)}"


def miscalibrated(model: Model, sample: Sample) -> Iterator[str]:
    """A warning for each card whose mean PD is well away from the bad rate of its rows."""
    assert model.scorecard
    calibrated = calibrated_base_points(model.scorecard, sample)
    for number, (card, ideal) in enumerate(zip(model.scorecard.cards, calibrated, strict=True), 1):
        shift = ideal - card.base_points
        if abs(shift) > _DOUBLINGS_OFF * model.scorecard.scale.pdo:
            yield (
                f"card {number}: the mean PD is {'above' if shift > 0 else 'below'} the data's bad "
                f"rate; recalibrating would move its base points by {shift:+}"
            )
