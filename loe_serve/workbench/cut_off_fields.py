"""Writes a model's two cut-offs into a form's fields, and reads them back.

A scorecard's cut-offs are scores. A rule set's are PDs, in percent.
"""

import math
from dataclasses import replace
from decimal import Decimal
from functools import lru_cache

from loe_serve.errors import DataError
from loe_serve.lending.policy.cut_offs import CutOffs
from loe_serve.lending.reasons.scorecard.space import approval_score
from loe_serve.model.model import Model
from loe_serve.model.policy import Policy
from loe_serve.model.scorecard.scale import Scale
from loe_serve.model.scorecard.validation import MAX_SCORE
from loe_serve.workbench.forms import Form
from loe_serve.workbench.typed_numbers import typed_number


def cut_off_texts(model: Model, cut_offs: CutOffs) -> tuple[str, str]:
    """The texts of the fields `approve` and `decline`."""
    if model.scorecard:
        approve, decline = _as_scores(model.scorecard.scale, cut_offs)
        return str(approve), str(decline)
    return _percent_text(cut_offs.approve_up_to), _percent_text(cut_offs.decline_from)


def read_cut_offs(model: Model, form: Form) -> CutOffs:
    """Read the fields `approve` and `decline`."""
    if model.scorecard:
        own = CutOffs.of(model.policy) if model.policy else None
        return _read_scores(model.scorecard.scale, own, form)
    approve = read_percent(form, "approve", "the approval cut-off")
    decline = read_percent(form, "decline", "the decline cut-off")
    if approve > decline:
        raise DataError("the cut-offs cross: the PD to approve up to is above that to decline from")
    return CutOffs(approve, decline)


def read_percent(form: Form, name: str, label: str) -> float:
    """Read a field that holds a percentage, as a share from 0 to 1."""
    text = form.text(name).strip().removesuffix("%")
    number = typed_number(text, label)
    if not 0 <= number <= 100:
        raise DataError(f"{label} must be from 0% to 100%, not {number:g}%")
    # Divided as a decimal, because in floats 12.3 / 100 is not 0.123.
    return float(Decimal(text.replace(",", "")).scaleb(-2)) if number else 0.0


def _percent_text(share: float) -> str:
    return format(Decimal(repr(share)).scaleb(2), "f")


def _read_scores(scale: Scale, own: CutOffs | None, form: Form) -> CutOffs:
    approve = form.integer("approve", "the approval cut-off")
    decline = form.integer("decline", "the decline cut-off")
    # A cut-off that the policy states as a PD stays so while its field's score means the same.
    cut_offs = own or CutOffs(0, 1)
    if own is None or decline != _as_scores(scale, cut_offs)[1]:
        cut_offs = replace(cut_offs, decline_from=_pd(scale, decline), decline_up_to_score=decline)
    if own is None or approve != _lowest_score_within(scale, own.approve_up_to):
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


def _as_scores(scale: Scale, cut_offs: CutOffs) -> tuple[int, int]:
    """The lowest score that the cut-offs approve, and the highest that they decline."""
    approve, decline = cut_offs.approve_from_score, cut_offs.decline_up_to_score
    if approve is None:
        approve = _lowest_score_within(scale, cut_offs.approve_up_to)
    if decline is None:
        decline = _lowest_score_within(scale, math.nextafter(cut_offs.decline_from, -1)) - 1
    return max(approve, decline + 1), decline


@lru_cache
def _lowest_score_within(scale: Scale, pd: float) -> int:
    """The lowest score whose PD is at most this one."""
    return approval_score(scale, Policy(pd, decline_from=math.inf))
