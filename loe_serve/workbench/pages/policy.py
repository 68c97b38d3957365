"""The Policy page: the cut-offs on the approval curve, knock-outs, referrals and reasons."""

from dataclasses import dataclass

from pydantic import ValidationError

from loe_serve.errors import DataError
from loe_serve.evaluation.approval_curve import ApprovalCurve
from loe_serve.evaluation.overlays import overlay_effects
from loe_serve.evaluation.portfolio import Population
from loe_serve.evaluation.strategy_study import Goal
from loe_serve.lending.policy.config import KnockOutConfig, ReferralConfig, fault_text
from loe_serve.lending.policy.cut_offs import CutOffs
from loe_serve.lending.policy.editing import PolicyEdit
from loe_serve.lending.reasons.results import Reason
from loe_serve.lending.reasons.wording import ReasonWording
from loe_serve.lending.review.policy_edits import (
    AddKnockOut,
    AddReferral,
    OverlayKind,
    RemoveOverlay,
    RewordFeature,
    RewordOverlay,
    RewordSpecialValue,
)
from loe_serve.model.model import Model
from loe_serve.model.policy import FeaturePolicy, Meaning
from loe_serve.model.predictor import ModelKind
from loe_serve.model.values import Value
from loe_serve.workbench.approval_chart import approval_chart
from loe_serve.workbench.condition_editor import condition_choices, read_conditions
from loe_serve.workbench.cut_off_fields import cut_off_texts, read_cut_offs, read_percent
from loe_serve.workbench.forms import Form
from loe_serve.workbench.page import Context, Page, Visit, Workbench


@dataclass(frozen=True)
class _Wording:
    """The reasons that name one feature."""

    written: FeaturePolicy
    """What the policy says. Where its text is empty, the default wording is given."""
    usual: Reason
    by_value: dict[Value, Reason | None]
    """The reason for a missing value and for each special value, or None for a favourable one."""
    is_traced: bool
    """Whether a missing value is explained by the inputs of the feature's formula."""
    meanings: list[Meaning]
    """What the policy says of each special value that can be a reason."""


def _view(visit: Visit) -> Context:
    model, portfolio = visit.draft.current, visit.draft.portfolio
    if not model.gives_pd:
        return {"labels": [(label, label) for label in model.target.classes]}
    population, columns = _population(visit), portfolio.columns(model)
    decisions = model.decide_table(columns)
    chart = approval_chart(model, ApprovalCurve(model, columns, decisions, population.book))
    context: dict[str, object] = {
        "chart": chart,
        "fields": chart.shown["fields"] if chart else ("", ""),
        "rows": int(population.rows.sum()),
        "is_held_out": population is portfolio.held_out,
        "has_other_rows": portfolio.others is not None,
    }
    if model.policy:
        knock_outs, referrals = overlay_effects(model, columns, decisions, population.book)
        allowed = (own for own in model.features if own.name not in model.policy.prohibited)
        context |= {
            "fields": cut_off_texts(model, CutOffs.of(model.policy)),
            "overlays": {"knock-out": knock_outs, "referral": referrals},
            "choices": condition_choices(allowed),
            "wordings": _wordings(model),
        }
    return context


def _can_have_policy(workbench: Workbench) -> bool:
    model = workbench.draft.original
    return model.kind is not ModelKind.LEAGUE and bool(model.target.classes)


page = Page("policy", "Policy", view=_view, shown=_can_have_policy)


@page.edit("bad-label")
def _name_bad_label(visit: Visit, form: Form) -> None:
    if not form.text("label"):
        raise DataError("choose the outcome that is bad")
    visit.draft.edit(policy=PolicyEdit(bad_label=form.text("label")))


@page.edit("cut-offs")
def _move_cut_offs(visit: Visit, form: Form) -> None:
    visit.draft.move_cut_offs(read_cut_offs(visit.draft.current, form))


@page.edit("aim")
def _aim_cut_offs(visit: Visit, form: Form) -> None:
    match form.text("goal"):
        case "approval-rate":
            goal = Goal(approval_rate=read_percent(form, "target", "the target"))
        case "bad-rate":
            goal = Goal(bad_rate=read_percent(form, "target", "the target"))
        case _:
            goal = Goal(best_profit=True)
    model = visit.draft.current
    columns = visit.draft.portfolio.columns(model)
    curve = ApprovalCurve(model, columns, model.decide_table(columns), _population(visit).book)
    chosen = goal.choose(curve.strategy)
    assert chosen is not None
    visit.draft.move_cut_offs(chosen.cut_offs)


@page.edit("add")
def _add_overlay(visit: Visit, form: Form) -> None:
    keys = {
        "when": read_conditions(form.text("conditions"), visit.draft.current.by_name),
        "reason": form.required("reason", "the reason"),
        "reason_code": form.text("reason_code"),
    }
    try:
        change = (
            AddKnockOut(KnockOutConfig.model_validate(keys))
            if _kind(form) == "knock-out"
            else AddReferral(ReferralConfig.model_validate(keys))
        )
    except ValidationError as error:
        raise DataError(fault_text(error)) from None
    visit.draft.edit([change])


@page.edit("remove")
def _remove_overlay(visit: Visit, form: Form) -> None:
    visit.draft.edit([RemoveOverlay(_kind(form), form.integer("position", "the position"))])


@page.edit("reword-overlay")
def _reword_overlay(visit: Visit, form: Form) -> None:
    position = form.integer("position", "the position")
    change = RewordOverlay(_kind(form), position, form.text("reason"), form.text("reason_code"))
    visit.draft.edit([change])


@page.edit("reword-feature")
def _reword_feature(visit: Visit, form: Form) -> None:
    name = form.text("feature")
    feature = visit.draft.current.by_name.get(name)
    usual = RewordFeature(name, *map(form.text, ("reason", "reason_code", "reason_if_missing")))
    special = (
        RewordSpecialValue(name, value, form.text(f"reason:{value}"), form.text(f"code:{value}"))
        for value in (feature.special_values if feature else ())
        if f"reason:{value}" in form
    )
    visit.draft.edit([usual, *special])


def _population(visit: Visit) -> Population:
    portfolio = visit.draft.portfolio
    return portfolio.everyone if visit.query.text("among") == "all" else portfolio.main


def _kind(form: Form) -> OverlayKind:
    if form.text("kind") not in ("knock-out", "referral"):
        raise DataError("choose a knock-out or a referral")
    return "knock-out" if form.text("kind") == "knock-out" else "referral"


def _wordings(model: Model) -> list[_Wording]:
    """The wording of each feature that the model uses, and so can give as a reason."""
    wording, policy, found = ReasonWording(model), model.policy_engine.policy, []
    for feature in (*model.used, *model.inputs.unscored):
        written = policy.of(feature.name)
        given = {meaning.code: meaning for meaning in written.meanings}
        codes = (code for code in feature.special_values if code not in written.favourable)
        meanings = [given.get(code, Meaning(code, "")) for code in codes]
        found.append(_Wording(written, *wording.choices(feature.name), meanings))
    return found
