"""Applies changes to a scorecard's cards, and then counts them again."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import assert_never

from loe_serve.lending.review.scorecard import cautions
from loe_serve.lending.review.scorecard.bin_edits import merge_bins, set_points, split_bin
from loe_serve.lending.review.scorecard.card_edits import (
    add_characteristic,
    recalibrate,
    refit,
    remove_characteristic,
    replace_cards,
)
from loe_serve.lending.review.scorecard.changes import (
    AddCharacteristic,
    AppliedCardChange,
    CardChange,
    MergeBins,
    Recalibrate,
    Refit,
    RemoveCharacteristic,
    ReplaceCards,
    SetPoints,
    SplitBin,
)
from loe_serve.lending.review.scorecard.in_progress import ScorecardEdit
from loe_serve.lending.review.scorecard.threshold_edits import move_threshold, round_thresholds
from loe_serve.lending.review.thresholds import (
    MoveThreshold,
    RoundThresholds,
)
from loe_serve.model.model import Model
from loe_serve.model.sample import Sample


def edit_scorecard(
    parent: Model, changes: Sequence[CardChange], sample: Sample
) -> tuple[Model, list[AppliedCardChange]]:
    """Apply the changes in order, and count the cards on the sample. With none, no score changes.

    Returns the new model, which still has its parent's policy and history, and what was done.
    """
    edit = ScorecardEdit(parent, sample)
    for change in changes:
        _apply(edit, change)
    scorecard = edit.counted_scorecard()
    model = replace(
        parent, features=tuple(sample.features), target=sample.target, scorecard=scorecard
    )
    model.predictor.validate()
    scored = [parent.by_name[name] for name in parent.predictor.used_features]
    texts = [*cautions.lost_values(parent, sample), *cautions.doubtful_bins(parent, model)]
    if changes or any(model.by_name[f.name].expression != f.expression for f in scored):
        texts += cautions.miscalibrated(model, sample)
    for text in texts:
        warnings.warn(text, stacklevel=2)
    return model, edit.applied


def _apply(edit: ScorecardEdit, change: CardChange) -> None:
    """Make one change, or raise a DataError that says why it cannot be made."""
    match change:
        case MoveThreshold():
            move_threshold(edit, change)
        case RoundThresholds():
            round_thresholds(edit, change)
        case MergeBins():
            merge_bins(edit, change)
        case SplitBin():
            split_bin(edit, change)
        case SetPoints():
            set_points(edit, change)
        case AddCharacteristic():
            add_characteristic(edit, change)
        case RemoveCharacteristic():
            remove_characteristic(edit, change)
        case ReplaceCards():
            replace_cards(edit, change.scorecard)
        case Refit():
            refit(edit, edit.chosen(change.card))
        case Recalibrate():
            recalibrate(edit, edit.chosen(change.card))
        case _:
            assert_never(change)
    edit.complete()
