"""Compares two scorecards: the scale, and each card's route, characteristics, bins and points."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace

from loe_serve.lending.review.differences import Difference, Part
from loe_serve.model.features import Feature
from loe_serve.model.scorecard.cards import Card, Characteristic, Scorecard

Features = Mapping[str, Feature]

# The ways to recognise a card in another scorecard, from the surest to the loosest.
_CARD_KEYS: tuple[Callable[[Card], Hashable], ...] = (
    lambda card: card.id,
    lambda card: card.name,
    lambda card: frozenset(clause.feature for clause in card.clauses),
)


def paired_cards(old: Sequence[Card], new: Sequence[Card]) -> dict[int, int]:
    """Map the position of each new card to that of the old card which it continues, if any.

    Cards are paired by their route, then by their name, and then by the features of their route.
    """
    pairs: dict[int, int] = {}
    for key in _CARD_KEYS:
        for position, card in enumerate(new):
            free = [at for at in range(len(old)) if at not in pairs.values()]
            alike = [at for at in free if key(card) and key(old[at]) == key(card)]
            if alike and position not in pairs:
                pairs[position] = alike[0]
    return pairs


def card_differences(
    old: Scorecard, new: Scorecard, old_features: Features, new_features: Features
) -> tuple[Difference, ...]:
    """List all that can give an applicant another card, score or PD. Counts are not compared."""
    before, after = asdict(old.scale), asdict(new.scale)
    found = [Difference(Part.SCALE, before[key], after[key], key) for key in before]
    found = [one for one in found if one.old != one.new]
    pairs = paired_cards(old.cards, new.cards)
    for at in range(len(old.cards)):
        if at not in pairs.values():
            found.append(Difference(Part.CARD, old.route_text(at, old_features), None, card=at + 1))
    for position, card in enumerate(new.cards):
        route = new.route_text(position, new_features)
        if position in pairs:
            at = pairs[position]
            earlier, own = old.cards[at], []
            if earlier.id != card.id:
                own.append(Difference(Part.ROUTE, old.route_text(at, old_features), route))
            if at != position:
                own.append(Difference(Part.POSITION, at + 1, position + 1))
        else:
            earlier, own = None, [Difference(Part.CARD, None, route)]
        own += _within_card(earlier, card, old_features, new_features)
        found += [replace(one, card=position + 1) for one in own]
    return tuple(found)


def baseline_differences(old: Scorecard, new: Scorecard) -> tuple[Difference, ...]:
    """List the baselines that moved although their bins did not. They order the reasons."""
    found = []
    for position, at in sorted(paired_cards(old.cards, new.cards).items()):
        earlier = {own.feature: own for own in old.cards[at].characteristics}
        for own in new.cards[position].characteristics:
            was = earlier.get(own.feature)
            if was and same_bins(was, own) and was.baseline != own.baseline:
                digits = 2 if abs(was.baseline - own.baseline) > 0.01 else 6
                values = round(was.baseline, digits), round(own.baseline, digits)
                found.append(Difference(Part.BASELINE, *values, own.feature, position + 1))
    return tuple(found)


def same_bins(first: Characteristic, second: Characteristic) -> bool:
    """Whether two characteristics have the same bins with the same points, in any order."""
    before, after = ({one.clause: one.points for one in own.bins} for own in (first, second))
    return before == after


def _within_card(
    old: Card | None, new: Card, old_features: Features, new_features: Features
) -> Iterator[Difference]:
    if (old.name if old else "") != new.name:
        yield Difference(Part.NAME, (old.name or None) if old else None, new.name or None)
    if old is None or old.base_points != new.base_points:
        yield Difference(Part.BASE_POINTS, old.base_points if old else None, new.base_points)
    before = {own.feature: own for own in old.characteristics} if old else {}
    after = {own.feature: own for own in new.characteristics}
    for name, own in before.items():
        if name not in after:
            yield Difference(Part.CHARACTERISTIC, _size(own), None, name)
    for name, own in after.items():
        if name not in before:
            yield Difference(Part.CHARACTERISTIC, None, _size(own), name)
        yield from _within_characteristic(before.get(name), own, old_features, new_features)
    was, now = [name for name in before if name in after], [n for n in after if n in before]
    if was != now:
        yield Difference(Part.ORDER, ", ".join(was), ", ".join(now))


def _within_characteristic(
    old: Characteristic | None, new: Characteristic, old_features: Features, new_features: Features
) -> Iterator[Difference]:
    if old == new:
        return
    name = new.feature
    before = {one.clause: one.points for one in old.bins} if old else {}
    after = {one.clause: one.points for one in new.bins}
    for clause, points in before.items():
        if clause not in after:
            yield Difference(Part.BIN, points, None, clause.text(old_features[name]))
    for clause, points in after.items():
        if before.get(clause) != points:
            yield Difference(Part.BIN, before.get(clause), points, clause.text(new_features[name]))
    if old and old.unseen_points != new.unseen_points:
        yield Difference(Part.UNSEEN_POINTS, old.unseen_points, new.unseen_points, name)


def _size(characteristic: Characteristic) -> str:
    points = [one.points for one in characteristic.bins]
    if len(points) == 1:
        return f"1 bin, {points[0]} points"
    return f"{len(points)} bins, {min(points)} to {max(points)} points"
