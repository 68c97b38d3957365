"""A card while it is being edited, with what the edit has done to it so far."""

from dataclasses import dataclass, field, replace

from loe_serve.lending.review.scorecard.comparison import same_bins
from loe_serve.lending.review.scorecard.forms import CardForm
from loe_serve.model.clauses import Clause
from loe_serve.model.scorecard.cards import Bin, Card, Characteristic


@dataclass
class CardDraft:
    """A card that an edit changes step by step. Its counts are out of date until the edit ends."""

    card: Card
    first_id: str
    """The card's ID before the edit."""
    set_bins: list[Bin] = field(default_factory=list)
    """The bins whose points a person has set."""
    changed: set[str] = field(default_factory=set)
    """The features whose bins were changed, so that their unseen points follow the new average."""

    def find(self, feature: str) -> Characteristic | None:
        """The card's characteristic of a feature, if it has one."""
        return next((own for own in self.card.characteristics if own.feature == feature), None)

    def put(self, new: Characteristic) -> None:
        """Replace the characteristic of a feature, or add it at the end."""
        old = self.find(new.feature)
        if old is None or not same_bins(old, new):
            self.changed.add(new.feature)
        by_name = {own.feature: own for own in (*self.card.characteristics, new)}
        self.card = replace(self.card, characteristics=tuple(by_name.values()))

    def remove(self, feature: str) -> None:
        """Take a characteristic off the card."""
        kept = tuple(own for own in self.card.characteristics if own.feature != feature)
        self.card = replace(self.card, characteristics=kept)
        self.set_bins = [one for one in self.set_bins if one.clause.feature != feature]

    def add_to_base(self, points: int) -> None:
        self.card = replace(self.card, base_points=self.card.base_points + points)

    @property
    def held(self) -> set[Clause]:
        """The bins that still have the points that were set, even if their bounds have moved."""
        bins = (one for own in self.card.characteristics for one in own.bins)
        return {one.clause for one in bins if any(_continues(one, was) for was in self.set_bins)}

    @classmethod
    def written(cls, card: Card, form: CardForm, earlier: "CardDraft | None") -> "CardDraft":
        """The draft of a card that was read from `form`, and that replaces `earlier`.

        A bin counts as set unless some of its values had the same points on the earlier card.
        """
        draft = cls(card, earlier.first_id if earlier else card.id)
        for own, own_form in zip(card.characteristics, form.characteristics, strict=True):
            was = earlier.find(own.feature) if earlier else None
            old_bins = was.bins if was else ()
            draft.set_bins += [b for b in own.bins if not any(_continues(b, o) for o in old_bins)]
            is_stale = was and was.unseen_points == own.unseen_points and not same_bins(was, own)
            if own_form.unseen_points is None or is_stale:
                draft.changed.add(own.feature)
        return draft


def _continues(new: Bin, old: Bin) -> bool:
    """Whether two bins share some values and have the same points."""
    is_alike = new.clause.feature == old.clause.feature and new.points == old.points
    return is_alike and not new.clause.intersect(old.clause).is_empty
