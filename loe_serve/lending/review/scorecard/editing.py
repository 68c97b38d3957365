"""Applies changes to a scorecard's cards, and then counts them again."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import assert_never

from loe_serve.errors import DataError, ModelError
from loe_serve.lending.review.scorecard import bins, cautions
from loe_serve.lending.review.scorecard.changes import (
    AddCharacteristic,
    AppliedCardChange,
    CardChange,
    CardChanged,
    MergeBins,
    PointsRefitted,
    Recalibrate,
    Refit,
    RemoveCharacteristic,
    ReplaceCards,
    SetPoints,
    SplitBin,
    Step,
)
from loe_serve.lending.review.scorecard.comparison import card_differences, paired_cards
from loe_serve.lending.review.scorecard.covering import completed, uncovered, with_new_codes
from loe_serve.lending.review.scorecard.drafts import CardDraft
from loe_serve.lending.review.scorecard.forms import ScorecardForm
from loe_serve.lending.review.scorecard.refitting import refitted
from loe_serve.lending.review.thresholds import (
    MoveThreshold,
    RoundThresholds,
    rounded,
    with_thresholds,
)
from loe_serve.model.clauses import Clause
from loe_serve.model.features import Feature
from loe_serve.model.model import Model
from loe_serve.model.sample import Sample
from loe_serve.model.scorecard.cards import Characteristic, Scorecard
from loe_serve.model.scorecard.counting import counted
from loe_serve.model.scorecard.scale import Scale
from loe_serve.model.scorecard.scoring import Scorer
from loe_serve.model.values import Value, number_text


def edit_scorecard(
    parent: Model, changes: Sequence[CardChange], sample: Sample
) -> tuple[Model, list[AppliedCardChange]]:
    """Apply the changes in order, and count the cards on the sample. With none, no score changes.

    Returns the new model, which still has its parent's policy and history, and what was done.
    """
    editor = _CardEditor(parent, sample)
    for change in changes:
        editor.apply(change)
    scorecard = editor.counted_scorecard()
    model = replace(
        parent, features=tuple(sample.features), target=sample.target, scorecard=scorecard
    )
    model.predictor.validate()
    texts = [*cautions.lost_values(parent, sample), *cautions.doubtful_bins(parent, model)]
    if changes:
        texts += cautions.miscalibrated(model, sample)
    for text in texts:
        warnings.warn(text, stacklevel=2)
    return model, editor.applied


class _CardEditor:
    """Holds the cards as drafts while they are changed, and records what each step changes.

    Between steps, every value in the sample has a bin on the card that it reaches.
    """

    def __init__(self, parent: Model, sample: Sample) -> None:
        assert parent.scorecard
        self.applied: list[AppliedCardChange] = []
        self._parent, self._sample, self._features = parent, sample, sample.columns.features
        self._scale = parent.scorecard.scale
        self._drafts = [CardDraft(card, card.id) for card in parent.scorecard.cards]
        new_codes = {
            name: sorted(set(feature.special_values) - set(parent.by_name[name].special_values))
            for name, feature in self._features.items()
        }
        with self._recording(Step.NEW_CODE):
            for draft in self._drafts:
                draft.card = with_new_codes(draft.card, new_codes)
        self._complete()

    def apply(self, change: CardChange) -> None:
        """Make one change, or raise a DataError that says why it cannot be made."""
        match change:
            case MoveThreshold():
                self._move_threshold(change)
            case RoundThresholds():
                self._round_thresholds(change)
            case MergeBins():
                self._merge(change)
            case SplitBin():
                self._split(change)
            case SetPoints():
                self._set_points(change)
            case AddCharacteristic():
                self._add(change)
            case RemoveCharacteristic():
                self._remove(change)
            case ReplaceCards():
                self._replace_all(change.scorecard)
            case Refit():
                self._refit(self._chosen(change.card))
            case Recalibrate():
                self._recalibrate(self._chosen(change.card))
            case _:
                assert_never(change)
        self._complete()

    def counted_scorecard(self) -> Scorecard:
        """Count the cards. A characteristic that was not changed keeps its unseen points."""
        scorecard = counted(self._scorecard, self._sample, calibrate=False)
        with self._recording(Step.AVERAGE):
            for draft, card in zip(self._drafts, scorecard.cards, strict=True):
                pairs = zip(draft.card.characteristics, card.characteristics, strict=True)
                characteristics = tuple(
                    new
                    if new.feature in draft.changed
                    else replace(new, unseen_points=old.unseen_points)
                    for old, new in pairs
                )
                draft.card = replace(card, characteristics=characteristics)
        return replace(scorecard, cards=self._scorecard.cards)

    def _move_threshold(self, move: MoveThreshold) -> None:
        def new_value(threshold: float) -> float:
            return float(move.new) if threshold == move.old else threshold

        if not self._map_thresholds(move.feature, new_value, move.rule_id, may_empty=False):
            where = f"card {move.rule_id} has no" if move.rule_id else "no card has the"
            raise DataError(
                f"{where} threshold {number_text(move.old)} on {move.feature!r} to change"
            )

    def _round_thresholds(self, rounding: RoundThresholds) -> None:
        name, clauses = rounding.feature, list[Clause]()
        for card in (draft.card for draft in self._chosen(rounding.card)):
            clauses += [
                *card.clauses,
                *(b.clause for own in card.characteristics for b in own.bins),
            ]
        if not any(clause.feature == name and clause.thresholds for clause in clauses):
            raise DataError(f"no bin or route has a threshold on {name!r} to round")
        self._map_thresholds(
            name, lambda own: rounded(own, rounding.step), rounding.card, may_empty=True
        )

    def _map_thresholds(
        self, name: str, new_value: Callable[[float], float], card: str | None, *, may_empty: bool
    ) -> bool:
        """Pass a feature's thresholds, in routes and bins, through `new_value`.

        Return whether any changed. With `may_empty`, a bin may lose its range, but a route may not.
        """
        feature, count = self._feature(name), len(self.applied)
        new_value = _as_printed(new_value)
        with self._recording(Step.THRESHOLD):
            for draft in self._chosen(card):
                route = tuple(
                    with_thresholds(clause, new_value) if clause.feature == name else clause
                    for clause in draft.card.clauses
                )
                if any(c.range and c.range.low >= c.range.high for c in route):
                    raise DataError(
                        f"the edit leaves the route of card {self._number(draft)} "
                        f"an empty range of {name!r}"
                    )
                draft.card = replace(draft.card, clauses=route)
                if own := draft.find(name):
                    draft.put(bins.moved(own, feature, new_value, may_empty=may_empty))
        return len(self.applied) > count

    def _merge(self, merge: MergeBins) -> None:
        found, count = self._scoring(merge.feature, merge.card), len(self.applied)
        feature, values = self._binned_values(found, merge.values)
        with self._recording(Step.MERGE):
            for draft, own in found:
                positions = (bins.position_of(own, feature, value) for value in values)
                held = [position for position in positions if position is not None]
                draft.put(bins.merged(own, held, self._rows(draft)))
        if len(self.applied) == count:
            raise DataError(f"these values of {feature.name!r} are in one bin already")

    def _split(self, split: SplitBin) -> None:
        found, count = self._scoring(split.feature, split.card), len(self.applied)
        feature, values = self._binned_values(found, split.values)
        with self._recording(Step.SPLIT):
            for draft, own in found:
                draft.put(bins.split(own, feature, values))
        if len(self.applied) == count:
            shown = ", ".join(map(bins.value_text, values))
            raise DataError(f"the bins of {feature.name!r} are split at {shown} already")

    def _set_points(self, change: SetPoints) -> None:
        found = self._scoring(change.feature, change.card)
        if len(found) > 1:
            numbers = ", ".join(str(self._number(draft)) for draft, _ in found)
            raise DataError(
                f"cards {numbers} all score {change.feature!r}; name the card whose points to set"
            )
        feature, (value,) = self._binned_values(found, [change.value])
        ((draft, own),) = found
        position = bins.position_of(own, feature, value)
        assert position is not None
        own = bins.with_points(own, position, change.points)
        draft.set_bins.append(own.bins[position])
        with self._recording(Step.SET_POINTS):
            draft.put(own)

    def _add(self, change: AddCharacteristic) -> None:
        feature = self._feature(change.feature)
        lacking = [draft for draft in self._chosen(change.card) if not draft.find(feature.name)]
        if not lacking:
            raise DataError(f"{feature.name!r} is a characteristic already")
        with self._recording(Step.ADD):
            for draft in lacking:
                rows = self._rows_to_fit(draft)
                held = {one.clause for own in draft.card.characteristics for one in own.bins}
                draft.put(bins.first_bins(feature, change.cuts, rows))
                own = refitted(draft.card, rows, self._scale, held).characteristics[-1]
                while not change.cuts and (equal := bins.equal_neighbours(own)):
                    own = bins.merged(own, equal[0], rows)
                average = bins.average_points(own.bins, rows)
                draft.put(replace(own, unseen_points=average))
                draft.add_to_base(-average)

    def _remove(self, change: RemoveCharacteristic) -> None:
        with self._recording(Step.REMOVE):
            for draft, own in self._scoring(change.feature, change.card):
                draft.add_to_base(bins.average_points(own.bins, self._rows(draft)))
                draft.remove(own.feature)

    def _replace_all(self, form: ScorecardForm) -> None:
        cards, old = form.read_cards(self._features), self._drafts
        texts = {
            one.clause: one.clause.text(self._parent.by_name[own.feature])
            for draft in old
            for own in draft.card.characteristics
            for one in own.bins
        }
        form.warn_of_edited_texts(texts, self._features)
        pairs = paired_cards(self._scorecard.cards, cards)
        with self._recording(Step.REPLACE):
            self._scale = Scale(**form.scale.model_dump()) if form.scale else self._scale
            self._drafts = [
                CardDraft.written(card, form.cards[at], old[pairs[at]] if at in pairs else None)
                for at, card in enumerate(cards)
            ]
        for draft in self._drafts:
            for own in draft.card.characteristics:
                feature = self._features[own.feature]
                gaps = [gap for gap in uncovered(own, feature, self._routes(draft)) if gap.range]
                if gaps and bins.range_positions(own):
                    raise DataError(
                        f"card {self._number(draft)} has no bin for {gaps[0].text(feature)}"
                    )

    def _refit(self, drafts: Sequence[CardDraft]) -> None:
        for draft in drafts:
            card = refitted(draft.card, self._rows_to_fit(draft), self._scale, draft.held)
            for old, new in zip(draft.card.characteristics, card.characteristics, strict=True):
                was, now = (tuple(one.points for one in own.bins) for own in (old, new))
                if was != now:
                    draft.put(new)
                    self.applied.append(PointsRefitted(self._number(draft), new.feature, was, now))
                    # The average is part of the refit, and needs no line of its own.
                    average = bins.average_points(new.bins, self._rows(draft))
                    draft.put(replace(new, unseen_points=average))
        self._recalibrate(drafts)

    def _recalibrate(self, drafts: Sequence[CardDraft]) -> None:
        cards = counted(self._scorecard, self._sample, calibrate=True).cards
        with self._recording(Step.RECALIBRATE):
            for draft in drafts:
                self._rows_to_fit(draft)
                base_points = cards[self._number(draft) - 1].base_points
                draft.card = replace(draft.card, base_points=base_points)

    def _complete(self) -> None:
        """Give a bin to each value that has none on a card which it can reach."""
        with self._recording(Step.NO_BIN):
            for draft in self._drafts:
                characteristics = tuple(
                    completed(own, self._features[own.feature], self._routes(draft))
                    for own in draft.card.characteristics
                )
                draft.card = replace(draft.card, characteristics=characteristics)

    @contextmanager
    def _recording(self, step: Step) -> Iterator[None]:
        """Record all that the block changes, so that no change can go unreported."""
        before = self._scorecard
        yield
        differences = card_differences(before, self._scorecard, self._features, self._features)
        self.applied += [CardChanged(step, difference) for difference in differences]

    @property
    def _scorecard(self) -> Scorecard:
        return Scorecard(self._scale, tuple(draft.card for draft in self._drafts))

    def _number(self, draft: CardDraft) -> int:
        return next(number for number, own in enumerate(self._drafts, 1) if own is draft)

    def _routes(self, draft: CardDraft) -> list[tuple[Clause, ...]]:
        return [own.card.clauses for own in self._drafts[: self._number(draft)]]

    def _rows(self, draft: CardDraft) -> Sample:
        """The rows that a card scores."""
        scorecard, position = self._scorecard, self._number(draft) - 1
        rows = Scorer(scorecard.cards, self._features).route_table(self._sample.columns) == position
        if not rows.any():
            route = scorecard.route_text(position, self._features)
            raise ModelError(f"no row of the data reaches card {position + 1} ({route})")
        return self._sample if rows.all() else self._sample.take(rows)

    def _rows_to_fit(self, draft: CardDraft) -> Sample:
        rows = self._rows(draft)
        if rows.y.min() == rows.y.max():
            raise DataError(
                f"card {self._number(draft)} needs both good and bad rows to fit points on, "
                f"but all of its rows are {rows.target.classes[rows.y[0]]!r}"
            )
        return rows

    def _chosen(self, card: str | None) -> list[CardDraft]:
        """The card with this number, ID or name, or all cards for None."""
        if card is None:
            return self._drafts
        by_name = {draft.card.name: draft for draft in self._drafts if draft.card.name}
        by_name |= {draft.first_id: draft for draft in self._drafts}
        by_name |= {str(number): draft for number, draft in enumerate(self._drafts, 1)}
        if card not in by_name:
            raise DataError(f"there is no card {card!r}; `loe show` lists the cards")
        return [by_name[card]]

    def _feature(self, name: str) -> Feature:
        if name not in self._features:
            raise DataError(f"{name!r} is not among the model's features")
        return self._features[name]

    def _scoring(self, name: str, card: str | None) -> list[tuple[CardDraft, Characteristic]]:
        """Those of the chosen cards that score a feature, each with its characteristic."""
        self._feature(name)
        found = [(draft, own) for draft in self._chosen(card) if (own := draft.find(name))]
        if not found:
            where = "no card has the" if card is None else f"card {card} has no"
            raise DataError(f"{where} characteristic {name!r}")
        return found

    def _binned_values(
        self, found: Sequence[tuple[CardDraft, Characteristic]], given: Sequence[Value]
    ) -> tuple[Feature, list[Value]]:
        """Type the values that name bins. Refuse one that none of the characteristics holds."""
        feature = self._features[found[0][1].feature]
        values = [bins.read_value(feature, value) for value in given]
        for value in values:
            if all(bins.position_of(own, feature, value) is None for _, own in found):
                raise DataError(f"no bin of {feature.name!r} holds {bins.value_text(value)}")
        return feature, values


def _as_printed(new_value: Callable[[float], float]) -> Callable[[float], float]:
    """Apply `new_value` to a threshold as it is printed.

    A route's "below 18" is stored as "at most the float just under 18". It is moved by giving 18,
    and it stays a "below".
    """

    def on_stored(stored: float) -> float:
        printed = math.nextafter(stored, math.inf)
        if len(number_text(printed)) + 4 < len(number_text(stored)):
            return math.nextafter(new_value(printed), -math.inf)
        return new_value(stored)

    return on_stored
