"""Changes whole cards: adds or removes a characteristic, or replaces, refits or recalibrates."""

from collections.abc import Sequence
from dataclasses import replace

from loe_serve.errors import DataError
from loe_serve.lending.review.scorecard import bins
from loe_serve.lending.review.scorecard.changes import (
    AddCharacteristic,
    PointsRefitted,
    RemoveCharacteristic,
    Step,
)
from loe_serve.lending.review.scorecard.comparison import paired_cards
from loe_serve.lending.review.scorecard.covering import uncovered
from loe_serve.lending.review.scorecard.drafts import CardDraft
from loe_serve.lending.review.scorecard.forms import ScorecardForm
from loe_serve.lending.review.scorecard.in_progress import ScorecardEdit
from loe_serve.lending.review.scorecard.refitting import refitted
from loe_serve.model.scorecard.counting import calibrated_base_points
from loe_serve.model.scorecard.scale import Scale


def add_characteristic(edit: ScorecardEdit, change: AddCharacteristic) -> None:
    """Add a feature to each card that lacks it, and fit its points with all others held."""
    feature = edit.feature(change.feature)
    lacking = [draft for draft in edit.chosen(change.card) if not draft.find(feature.name)]
    if not lacking:
        raise DataError(f"{feature.name!r} is a characteristic already")
    with edit.recording(Step.ADD):
        for draft in lacking:
            rows = edit.rows_to_fit(draft)
            held = {one.clause for own in draft.card.characteristics for one in own.bins}
            draft.put(bins.first_bins(feature, change.cuts, rows))
            own = refitted(draft.card, rows, edit.scale, held).characteristics[-1]
            while not change.cuts and (equal := bins.equal_neighbours(own)):
                own = bins.merged(own, equal[0], rows)
            average = bins.average_points(own.bins, rows)
            draft.put(replace(own, unseen_points=average))
            draft.add_to_base(-average)


def remove_characteristic(edit: ScorecardEdit, change: RemoveCharacteristic) -> None:
    """Take a feature off each card, and add its average points to the base points."""
    with edit.recording(Step.REMOVE):
        for draft, own in edit.scoring(change.feature, change.card):
            draft.add_to_base(bins.average_points(own.bins, edit.rows(draft)))
            draft.remove(own.feature)


def replace_cards(edit: ScorecardEdit, form: ScorecardForm) -> None:
    """Replace all cards by written ones. Refuse ranges that leave a gap."""
    cards, old = form.read_cards(edit.features), edit.drafts
    texts = {
        one.clause: one.clause.text(edit.parent.by_name[own.feature])
        for draft in old
        for own in draft.card.characteristics
        for one in own.bins
    }
    form.warn_of_edited_texts(texts, edit.features)
    pairs = paired_cards(edit.scorecard.cards, cards)
    with edit.recording(Step.REPLACE):
        edit.scale = Scale(**form.scale.model_dump()) if form.scale else edit.scale
        edit.drafts = [
            CardDraft.written(card, form.cards[at], old[pairs[at]] if at in pairs else None)
            for at, card in enumerate(cards)
        ]
    for draft in edit.drafts:
        for own in draft.card.characteristics:
            feature = edit.features[own.feature]
            gaps = [gap for gap in uncovered(own, feature, edit.routes(draft)) if gap.range]
            if gaps and bins.range_positions(own):
                raise DataError(f"card {edit.number(draft)} has no bin for {gaps[0].text(feature)}")


def refit(edit: ScorecardEdit, drafts: Sequence[CardDraft]) -> None:
    """Fit the points that were not set, and then recalibrate."""
    for draft in drafts:
        rows = edit.rows_to_fit(draft)
        card = refitted(draft.card, rows, edit.scale, draft.held)
        for old, new in zip(draft.card.characteristics, card.characteristics, strict=True):
            was, now = (tuple(one.points for one in own.bins) for own in (old, new))
            if was != now:
                draft.put(new)
                edit.applied.append(PointsRefitted(edit.number(draft), new.feature, was, now))
                # The average is part of the refit, and needs no line of its own.
                average = bins.average_points(new.bins, rows)
                draft.put(replace(new, unseen_points=average))
    recalibrate(edit, drafts)


def recalibrate(edit: ScorecardEdit, drafts: Sequence[CardDraft]) -> None:
    """Move each card's base points so that its mean PD is nearest to its rows' bad rate."""
    for draft in edit.drafts:
        edit.reaching(draft)  # All cards are calibrated below, so refuse one that has no rows.
    calibrated = calibrated_base_points(edit.scorecard, edit.sample)
    with edit.recording(Step.RECALIBRATE):
        for draft in drafts:
            edit.rows_to_fit(draft)
            draft.card = replace(draft.card, base_points=calibrated[edit.number(draft) - 1])
