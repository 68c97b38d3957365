"""The changes that can be asked of a scorecard, and the records of what they did.

A bin is named by any value that it holds: a number, a category, or None for missing. A `card` is
named by its number from 1, its name or its ID. Without one, a change applies to every card that it
suits. Within one edit, a card keeps the ID that it had before, even after its route changes.

The `text` of each record is stored in the model, and so is covered by its digest.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import pairwise
from typing import TypeAlias

from loe_serve.errors import DataError
from loe_serve.lending.review.differences import Difference
from loe_serve.lending.review.scorecard.forms import ScorecardForm
from loe_serve.lending.review.thresholds import MoveThreshold, RoundThresholds
from loe_serve.model.scorecard.validation import MAX_SCORE
from loe_serve.model.values import Value, number_text


def require_rising(feature: str, cuts: Sequence[float]) -> None:
    """Refuse cuts that do not rise. This catches 12,000 typed for one cut and read as 12 and 0."""
    if any(low >= high for low, high in pairwise(cuts)):
        raise DataError(
            f"the cuts of {feature!r} must rise and have no thousands marks, "
            f"but they are {', '.join(number_text(float(cut)) for cut in cuts)}"
        )


@dataclass(frozen=True)
class MergeBins:
    """Join the bins that hold these values. The new bin gets their rows' average points."""

    feature: str
    values: tuple[Value, ...]
    card: str | None = None

    def __post_init__(self) -> None:
        if len(self.values) < 2:
            raise DataError(f"to merge bins of {self.feature!r}, give a value from each of them")


@dataclass(frozen=True)
class SplitBin:
    """Cut a range at each ordinary number, and take the other values out of their bin.

    The ordinary numbers must rise. Both parts keep the bin's points.
    """

    feature: str
    values: tuple[Value, ...]
    card: str | None = None


@dataclass(frozen=True)
class SetPoints:
    """Set the points of the bin that holds a value. A refit in the same edit keeps them."""

    feature: str
    value: Value
    points: int
    card: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.points, int) or abs(self.points) > MAX_SCORE:
            raise DataError(
                f"points must be a whole number within {MAX_SCORE:,} of zero, not {self.points}"
            )


@dataclass(frozen=True)
class AddCharacteristic:
    """Put one of the model's features on a card, and fit its points with all others held.

    Each of the `cuts` is the top of a bin. Without them, the bins come from the data.
    """

    feature: str
    cuts: tuple[float, ...] = ()
    card: str | None = None

    def __post_init__(self) -> None:
        if not all(map(math.isfinite, self.cuts)):
            raise DataError(f"the cuts of {self.feature!r} must be finite")
        require_rising(self.feature, self.cuts)


@dataclass(frozen=True)
class RemoveCharacteristic:
    """Take a feature off a card. Its average points go to the base points."""

    feature: str
    card: str | None = None


@dataclass(frozen=True)
class ReplaceCards:
    """Replace all cards, and the scale if the form has one."""

    scorecard: ScorecardForm


@dataclass(frozen=True)
class Refit:
    """Fit all the points that this edit has not set, and then recalibrate."""

    card: str | None = None


@dataclass(frozen=True)
class Recalibrate:
    """Move only the base points, so that a card's mean PD is nearest to its rows' bad rate.

    A rule set keeps its order, and has its PDs estimated again.
    """

    card: str | None = None


CardChange: TypeAlias = (
    MoveThreshold
    | RoundThresholds
    | MergeBins
    | SplitBin
    | SetPoints
    | AddCharacteristic
    | RemoveCharacteristic
    | ReplaceCards
    | Refit
    | Recalibrate
)


class Step(StrEnum):
    """The step of an edit that changed a part of a scorecard."""

    NEW_CODE = "new special value"
    NO_BIN = "values without a bin"
    THRESHOLD = "threshold"
    MERGE = "merge"
    SPLIT = "split"
    SET_POINTS = "set points"
    ADD = "add"
    REMOVE = "remove"
    REPLACE = "replace"
    RECALIBRATE = "recalibrate"
    AVERAGE = "new average"


@dataclass(frozen=True)
class CardChanged:
    """A step of an edit changed one part of a scorecard."""

    step: Step
    difference: Difference

    @property
    def text(self) -> str:
        return f"{self.step}: {self.difference.words}"


@dataclass(frozen=True)
class PointsRefitted:
    """A refit changed a characteristic's points. They are listed in the order of its bins."""

    card: int
    feature: str
    old: tuple[int, ...]
    new: tuple[int, ...]

    @property
    def text(self) -> str:
        old, new = (", ".join(map(str, points)) for points in (self.old, self.new))
        return f"refit: card {self.card}: points of {self.feature}: {old} -> {new}"


AppliedCardChange: TypeAlias = CardChanged | PointsRefitted
