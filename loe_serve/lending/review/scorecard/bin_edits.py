"""Merges and splits the bins of a scorecard, and sets their points."""

from collections.abc import Sequence

from loe_serve.errors import DataError
from loe_serve.lending.review.scorecard import bins
from loe_serve.lending.review.scorecard.changes import (
    MergeBins,
    SetPoints,
    SplitBin,
    Step,
    require_rising,
)
from loe_serve.lending.review.scorecard.drafts import CardDraft
from loe_serve.lending.review.scorecard.in_progress import ScorecardEdit
from loe_serve.model.features import Feature
from loe_serve.model.scorecard.cards import Characteristic
from loe_serve.model.values import Value


def merge_bins(edit: ScorecardEdit, merge: MergeBins) -> None:
    """Join the bins that hold the values, on each card that scores the feature."""
    found, count = edit.scoring(merge.feature, merge.card), len(edit.applied)
    feature, values = _binned_values(edit, found, merge.values)
    with edit.recording(Step.MERGE):
        for draft, own in found:
            positions = (bins.position_of(own, feature, value) for value in values)
            held = [position for position in positions if position is not None]
            draft.put(bins.merged(own, held, edit.rows(draft)))
    if len(edit.applied) == count:
        raise DataError(f"these values of {feature.name!r} are in one bin already")


def split_bin(edit: ScorecardEdit, split: SplitBin) -> None:
    """Split bins at the values, on each card that scores the feature."""
    found, count = edit.scoring(split.feature, split.card), len(edit.applied)
    feature, values = _binned_values(edit, found, split.values)
    cuts = [one for one in values if isinstance(one, float) and one not in feature.special_values]
    require_rising(feature.name, cuts)
    with edit.recording(Step.SPLIT):
        for draft, own in found:
            draft.put(bins.split(own, feature, values))
    if len(edit.applied) == count:
        shown = ", ".join(map(bins.value_text, values))
        raise DataError(f"the bins of {feature.name!r} are split at {shown} already")


def set_points(edit: ScorecardEdit, change: SetPoints) -> None:
    """Set one bin's points, and keep them from a later refit."""
    found = edit.scoring(change.feature, change.card)
    if len(found) > 1:
        numbers = ", ".join(str(edit.number(draft)) for draft, _ in found)
        raise DataError(
            f"cards {numbers} all score {change.feature!r}; name the card whose points to set"
        )
    feature, (value,) = _binned_values(edit, found, [change.value])
    ((draft, own),) = found
    position = bins.position_of(own, feature, value)
    assert position is not None
    own = bins.with_points(own, position, change.points)
    draft.set_bins.append(own.bins[position])
    with edit.recording(Step.SET_POINTS):
        draft.put(own)


def _binned_values(
    edit: ScorecardEdit, found: Sequence[tuple[CardDraft, Characteristic]], given: Sequence[Value]
) -> tuple[Feature, list[Value]]:
    """Type the values that name bins. Refuse one that none of the characteristics holds."""
    feature = edit.features[found[0][1].feature]
    values = [bins.read_value(feature, value) for value in given]
    for value in values:
        if all(bins.position_of(own, feature, value) is None for _, own in found):
            raise DataError(f"no bin of {feature.name!r} holds {bins.value_text(value)}")
    return feature, values
