"""An edit of a scorecard in progress: its draft cards, their rows, and what has been done."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from loe_serve.errors import DataError, ModelError
from loe_serve.lending.review.scorecard.changes import (
    AppliedCardChange,
    CardChanged,
    Step,
)
from loe_serve.lending.review.scorecard.comparison import card_differences
from loe_serve.lending.review.scorecard.covering import completed, with_new_codes
from loe_serve.lending.review.scorecard.drafts import CardDraft
from loe_serve.lending.review.scorecard.routes import rows_passing
from loe_serve.model.clauses import Clause
from loe_serve.model.features import Feature
from loe_serve.model.model import Model
from loe_serve.model.sample import Sample
from loe_serve.model.scorecard.cards import Characteristic, Scorecard
from loe_serve.model.scorecard.counting import counted
from loe_serve.model.values import Flags


class ScorecardEdit:
    """Holds the cards as drafts while they are changed, and records what each step changes.

    Between steps, every value in the sample has a bin on the card that it reaches.
    """

    def __init__(self, parent: Model, sample: Sample) -> None:
        assert parent.scorecard
        self.applied: list[AppliedCardChange] = []
        self.parent, self.sample, self.features = parent, sample, sample.columns.features
        self.scale = parent.scorecard.scale
        self.drafts = [CardDraft(card, card.id) for card in parent.scorecard.cards]
        old_codes = {feature.name: feature.special_values for feature in parent.features}
        new_codes = {
            name: sorted(set(feature.special_values) - set(old_codes.get(name, ())))
            for name, feature in self.features.items()
        }
        with self.recording(Step.NEW_CODE):
            for draft in self.drafts:
                draft.card = with_new_codes(draft.card, new_codes)
        self.complete()

    def counted_scorecard(self) -> Scorecard:
        """Count the cards. A characteristic that was not changed keeps its unseen points."""
        scorecard = counted(self.scorecard, self.sample, calibrate=False)
        with self.recording(Step.AVERAGE):
            for draft, card in zip(self.drafts, scorecard.cards, strict=True):
                pairs = zip(draft.card.characteristics, card.characteristics, strict=True)
                characteristics = tuple(
                    new
                    if new.feature in draft.changed
                    else replace(new, unseen_points=old.unseen_points)
                    for old, new in pairs
                )
                draft.card = replace(card, characteristics=characteristics)
        return replace(scorecard, cards=self.scorecard.cards)

    def complete(self) -> None:
        """Give a bin to each value that has none on a card which it can reach."""
        with self.recording(Step.NO_BIN):
            for draft in self.drafts:
                characteristics = tuple(
                    completed(own, self.features[own.feature], self.routes(draft))
                    for own in draft.card.characteristics
                )
                draft.card = replace(draft.card, characteristics=characteristics)

    @contextmanager
    def recording(self, step: Step) -> Iterator[None]:
        """Record all that the block changes, so that no change can go unreported."""
        before = self.scorecard
        yield
        differences = card_differences(before, self.scorecard, self.features, self.features)
        self.applied += [CardChanged(step, difference) for difference in differences]

    @property
    def scorecard(self) -> Scorecard:
        """The cards as they now stand. Their counts are out of date."""
        return Scorecard(self.scale, tuple(draft.card for draft in self.drafts))

    def number(self, draft: CardDraft) -> int:
        """A card's place in the routing order, from 1."""
        return next(number for number, own in enumerate(self.drafts, 1) if own is draft)

    def routes(self, draft: CardDraft) -> list[tuple[Clause, ...]]:
        """The routes of the cards up to and including this one."""
        return [own.card.clauses for own in self.drafts[: self.number(draft)]]

    def rows(self, draft: CardDraft) -> Sample:
        """The rows that a card scores."""
        rows = self.reaching(draft)
        return self.sample if rows.all() else self.sample.take(rows)

    def reaching(self, draft: CardDraft) -> Flags:
        """Which rows a card scores. A card that scores none is refused."""
        scorecard, position = self.scorecard, self.number(draft) - 1
        rows = rows_passing(scorecard.cards[:position], draft.card.clauses, self.sample.columns)
        if not rows.any():
            route = scorecard.route_text(position, self.features)
            raise ModelError(f"no row of the data reaches card {position + 1} ({route})")
        return rows

    def rows_to_fit(self, draft: CardDraft) -> Sample:
        """The rows that a card scores, which must have both outcomes."""
        rows = self.rows(draft)
        if rows.y.min() == rows.y.max():
            raise DataError(
                f"card {self.number(draft)} needs both good and bad rows to fit points on, "
                f"but all of its rows are {rows.target.classes[rows.y[0]]!r}"
            )
        return rows

    def chosen(self, card: str | None) -> list[CardDraft]:
        """The card with this number, ID or name, or all cards for None."""
        if card is None:
            return self.drafts
        by_name = {draft.card.name: draft for draft in self.drafts if draft.card.name}
        by_name |= {draft.first_id: draft for draft in self.drafts}
        by_name |= {str(number): draft for number, draft in enumerate(self.drafts, 1)}
        if card not in by_name:
            raise DataError(f"there is no card {card!r}; `loe show` lists the cards")
        return [by_name[card]]

    def feature(self, name: str) -> Feature:
        """The model's feature of this name."""
        if name not in self.features:
            raise DataError(f"{name!r} is not among the model's features")
        return self.features[name]

    def scoring(self, name: str, card: str | None) -> list[tuple[CardDraft, Characteristic]]:
        """Those of the chosen cards that score a feature, each with its characteristic."""
        self.feature(name)
        found = [(draft, own) for draft in self.chosen(card) if (own := draft.find(name))]
        if not found:
            where = "no card has the" if card is None else f"card {card} has no"
            raise DataError(f"{where} characteristic {name!r}")
        return found
