"""States a scorecard's cut-offs as scores, and moves them to other scores."""

import math
from dataclasses import replace
from functools import lru_cache

from loe_serve.errors import DataError
from loe_serve.lending.policy.cut_offs import CutOffs
from loe_serve.lending.reasons.scorecard.space import approval_score
from loe_serve.model.policy import Policy
from loe_serve.model.scorecard.scale import Scale
from loe_serve.model.scorecard.validation import MAX_SCORE


def as_scores(scale: Scale, cut_offs: CutOffs) -> tuple[int, int]:
    """The lowest score that the cut-offs approve, and the highest that they decline."""
    approve, decline = cut_offs.approve_from_score, cut_offs.decline_up_to_score
    if approve is None:
        approve = _lowest_score_within(scale, cut_offs.approve_up_to)
    if decline is None:
        decline = _lowest_score_within(scale, math.nextafter(cut_offs.decline_from, -1)) - 1
    return max(approve, decline + 1), decline


def at_scores(scale: Scale, old: CutOffs | None, approve: int, decline: int) -> CutOffs:
    """The cut-offs that approve from one score, and decline up to another.

    An `old` cut-off that is stated as a PD is kept if it already means that score.
    """
    cut_offs = old or CutOffs(0, 1)
    if old is None or decline != as_scores(scale, old)[1]:
        cut_offs = replace(cut_offs, decline_from=_pd(scale, decline), decline_up_to_score=decline)
    if old is None or approve != _lowest_score_within(scale, old.approve_up_to):
        cut_offs = replace(cut_offs, approve_up_to=_pd(scale, approve), approve_from_score=approve)
    if approve <= decline:
        raise DataError(
            "the cut-offs cross: the score to approve from must be above that to decline up to"
        )
    return cut_offs


def _pd(scale: Scale, score: int) -> float:
    if abs(score) > MAX_SCORE:
        raise DataError(f"a score must be from {-MAX_SCORE:,} to {MAX_SCORE:,}")
    return scale.pd(score)


@lru_cache
def _lowest_score_within(scale: Scale, pd: float) -> int:
    """The lowest score whose PD is at most this one."""
    return approval_score(scale, Policy(pd, decline_from=math.inf))
