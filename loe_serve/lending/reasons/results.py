"""What the `Advisor` returns."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from loe_serve.model.values import Value


class Reason(NamedTuple):
    """One reason why an applicant was not approved.

    Attributes
    ----------
    code : str
        The policy's `reason_code`. By default it is the feature's name, or "knock-out-N" or
        "referral-N".
    text : str
        What the applicant is told.
    features : tuple of str
        The features behind the reason. Features with the same text share one reason. There are
        none if no feature is to blame, as when the score is simply below the cut-off.
    """

    code: str
    text: str
    features: tuple[str, ...]


class ReasonBasis(StrEnum):
    """Where the reasons other than knock-outs and referrals came from.

    Attributes
    ----------
    FIXES
        They are the features of the minimal sets of changes that would be approved.
    NO_FIX
        No allowed change would be approved. They are the fired rule's features or, if that rule
        approves, the missing, invalid or unseen values that overrode it.
    CUT_SHORT
        The search reached one of its limits. They are chosen as for `NO_FIX`.
    POINTS
        The model is a scorecard. They are any missing, invalid or unseen values that prevent
        approval and then, if the score is too low, the features that cost the most points.
    """

    FIXES = "fixes"
    NO_FIX = "no_fix"
    CUT_SHORT = "cut_short"
    POINTS = "points"


class Reasons(NamedTuple):
    """All the reasons for one decision.

    Attributes
    ----------
    reasons : tuple of Reason
        The reasons, the most important first. An approval has none.
    basis : ReasonBasis or None
        Where they came from. It is None for an approval.
    """

    reasons: tuple[Reason, ...]
    basis: ReasonBasis | None


@dataclass(frozen=True)
class RecourseOption:
    """One set of changes that would get an applicant approved.

    Attributes
    ----------
    changes : dict
        The new value of each input that must change. A derived feature is never among them.
    rule_id : str
        The rule that would then fire, or the card that would score the applicant.
    score : int or None
        The score after the changes, if the model is a scorecard.
    pd : float or None
        The probability of the bad outcome after the changes.
    """

    changes: dict[str, Value]
    rule_id: str
    score: int | None = None
    pd: float | None = None


@dataclass(frozen=True)
class Recourse:
    """The ways in which an applicant could be approved.

    Attributes
    ----------
    options : tuple of RecourseOption
        The alternatives, with the fewest changes first and then the shortest distance. There are
        none if the applicant is already approved, or if no allowed change would be.
    cut_short : bool
        Whether the search reached one of its limits. Options may then be missing: a rule set gives
        none, and a scorecard gives the best ones, as far as it got.
    approximate : bool
        Whether a changeable input feeds a derived feature, so that the search tried round values
        and not all values. Every option is still approved, but others may exist. The search was
        complete if neither this nor `cut_short` is set.
    """

    options: tuple[RecourseOption, ...] = ()
    cut_short: bool = False
    approximate: bool = False
