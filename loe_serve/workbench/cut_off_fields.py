"""Writes a model's two cut-offs into a form's fields, and reads them back.

A scorecard's cut-offs are scores. A rule set's are PDs, in percent.
"""

from bisect import bisect_left
from dataclasses import replace
from decimal import Decimal

from loe_serve.errors import DataError
from loe_serve.lending.policy.cut_offs import CutOffs
from loe_serve.lending.reasons.scorecard.space import approval_score
from loe_serve.model.model import Model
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
    # A cut-off that the policy states as a PD stays so until its own field is changed.
    keeps_approve = own is not None and approve == _as_scores(scale, own)[0]
    keeps_decline = own is not None and decline == _as_scores(scale, own)[1]
    for score, is_kept in ((approve, keeps_approve), (decline, keeps_decline)):
        if abs(score) > MAX_SCORE and not is_kept:
            raise DataError(f"a score must be from {-MAX_SCORE:,} to {MAX_SCORE:,}")
    if approve <= decline:
        raise DataError(
            "the cut-offs cross: the score to approve from must be above that to decline up to"
        )
    cut_offs = own or CutOffs(0, 1)
    if not keeps_approve:
        cut_offs = replace(cut_offs, approve_up_to=scale.pd(approve), approve_from_score=approve)
    if not keeps_decline:
        cut_offs = replace(cut_offs, decline_from=scale.pd(decline), decline_up_to_score=decline)
    return cut_offs


def _as_scores(scale: Scale, cut_offs: CutOffs) -> tuple[int, int]:
    """The lowest score that the cut-offs approve, and the highest that they decline."""
    approve, decline = cut_offs.approve_from_score, cut_offs.decline_up_to_score
    if approve is None or scale.pd(approve) >= cut_offs.decline_from:
        approve = approval_score(scale, cut_offs.put_in(None))
    if decline is None:
        scores = range(-MAX_SCORE, MAX_SCORE + 1)
        declined = bisect_left(scores, True, key=lambda s: scale.pd(s) < cut_offs.decline_from)
        decline = scores.start + declined - 1
    return approve, decline
