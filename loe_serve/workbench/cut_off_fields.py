"""Writes a model's two cut-offs into a form's fields, and reads them back.

A scorecard's cut-offs are scores. A rule set's are PDs, in percent.
"""

from decimal import Decimal

from loe_serve.errors import DataError
from loe_serve.lending.policy.cut_offs import CutOffs
from loe_serve.lending.review.scorecard.cut_off_scores import as_scores, at_scores
from loe_serve.model.model import Model
from loe_serve.workbench.forms import Form
from loe_serve.workbench.typed_numbers import typed_number


def cut_off_texts(model: Model, cut_offs: CutOffs) -> tuple[str, str]:
    """The texts of the fields `approve` and `decline`."""
    if model.scorecard:
        approve, decline = as_scores(model.scorecard.scale, cut_offs)
        return str(approve), str(decline)
    return _percent_text(cut_offs.approve_up_to), _percent_text(cut_offs.decline_from)


def read_cut_offs(model: Model, form: Form) -> CutOffs:
    """Read the fields `approve` and `decline`."""
    if model.scorecard:
        own = CutOffs.of(model.policy) if model.policy else None
        approve_from = form.integer("approve", "the approval cut-off")
        decline_up_to = form.integer("decline", "the decline cut-off")
        return at_scores(model.scorecard.scale, own, approve_from, decline_up_to)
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
