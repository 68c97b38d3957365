"""The sheets that are only for reading: what the model is, its policy, and its features."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from loe_serve.errors import DataError
from loe_serve.lending.review.value_lists import quoted, values_text
from loe_serve.lending.review.workbook.cells import Sheet
from loe_serve.lending.review.workbook.drawing import Column, Line, Page
from loe_serve.model.clauses import conjunction_text
from loe_serve.model.features import Feature
from loe_serve.model.model import Model
from loe_serve.model.policy import Policy
from loe_serve.model.scorecard.predictor import ScorecardPredictor
from loe_serve.model.values import number_text, pd_text, text_form

SUMMARY, FEATURES = "Summary", "Features"
_ITEM, _DETAIL = Column("Item", 22, max_width=36), Column("Detail", 105, max_width=105)
_DIGEST = "Digest"
_MOST_LISTED_VALUES = 60
_MOST_CHARACTERS = 2000
Fact = tuple[str, str]


def summary_page(model: Model, title: str, how_to_edit: Iterable[Fact]) -> Page:
    """The first page: the model, its policy, and how to edit the workbook."""
    sections = {
        "Model": list(_model_facts(model)),
        "Policy": list(_policy_facts(model, model.policy)) if model.policy else [],
        "How to edit": [
            ("What is read", "The blue columns. The figures beside them are counted again."),
            (
                "Bounds",
                "Empty means no limit. Above also takes 'at least 18', and At most 'below 18'.",
            ),
            ("Values", "List categories, special codes or the word missing, between commas."),
            *how_to_edit,
            ("Applying it", "loe edit MODEL DATA --rules THIS_FILE.xlsx --out NEW_MODEL"),
        ],
    }
    lines = []
    for heading, facts in sections.items():
        lines += [Line({_ITEM: heading}, starts_group=True)] if facts else []
        lines += [Line({_ITEM: _shown(item), _DETAIL: _shown(text)}) for item, text in facts]
    subtitle = "This sheet is for reading. The cut-offs and the policy are not edited here."
    return Page(SUMMARY, title, subtitle, (_ITEM, _DETAIL), lines)


def _shown(text: str) -> str:
    return quoted(text if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS] + "…")


def _model_facts(model: Model) -> Iterator[Fact]:
    target = model.target
    yield _DIGEST, model.digest
    yield "Outcome", ", ".join(target.names)
    yield "Rows counted", f"{target.totals.total_rows:,}"
    if target.bad_class is not None:
        bad, rate = target.classes[target.bad_class], target.bad_rate(target.totals) or 0
        yield "Bad outcome", f"{bad} (a bad rate of {rate:.1%})"
    if target.totals.weights != target.totals.rows:
        yield "Weights", "Rows are plain counts. The other figures use the sample weights."
    if isinstance(predictor := model.predictor, ScorecardPredictor):
        scale = predictor.scale
        score, odds, pdo = map(number_text, (scale.base_score, scale.base_odds, scale.pdo))
        yield "Scale", f"Odds of {odds} good to 1 bad score {score}, and {pdo} points double them."
        yield "Scores", _scores_text(predictor.scores, predictor)
        for position, card in enumerate(predictor.cards):
            route = predictor.scorecard.route_text(position, model.by_name)
            yield f"Card {position + 1}", f"{route} ({predictor.coverage(card):.1%} of the rows)"
    for number, edit in enumerate(model.edits, 1):
        yield f"Edit {number}", f"{edit.note or 'No note'} ({edit.author or 'no author named'})"


def _policy_facts(model: Model, policy: Policy) -> Iterator[Fact]:
    yield "Approve up to a PD of", f"{100 * policy.approve_up_to:.6g}%"
    yield "Decline from a PD of", f"{100 * policy.decline_from:.6g}%"
    if isinstance(predictor := model.predictor, ScorecardPredictor):
        falling, pd = predictor.scores[::-1], predictor.scale.pd
        for action, run in groupby(falling, lambda score: policy.action_at(pd(score))):
            yield f"Scores to {action.lower()}", _scores_text(list(run), predictor)
        for grade, graded in groupby(falling if policy.grades else (), policy.grade_at):
            yield f"Grade {grade}", _scores_text(list(graded), predictor)
    if policy.on_unseen_value:
        yield "An unseen value", policy.on_unseen_value.lower()
    if policy.on_partial_match and model.rules:
        yield "If no rule holds", policy.on_partial_match.lower()
    for own in policy.knock_outs:
        text = conjunction_text(own.clauses, model.by_name)
        yield f"Knock-out {own.reason_code}", f"Decline if {text}: {own.reason}"
    for referral in policy.referrals:
        text = conjunction_text(referral.clauses, model.by_name)
        yield f"Referral {referral.reason_code}", f"Refer an approval if {text}: {referral.reason}"
    for name, valid in model.policy_engine.validity.items():
        yield f"Valid {name}", valid.text(model.by_name[name])
    if policy.prohibited:
        yield "Prohibited", values_text(policy.prohibited)


def _scores_text(scores: Sequence[int], predictor: ScorecardPredictor) -> str:
    low, high, pd = min(scores), max(scores), predictor.scale.pd
    return f"{low} to {high} (PD {pd_text(pd(low))} to {pd_text(pd(high))})"


def features_page(model: Model) -> Page:
    """The page that lists what a condition may name."""
    name, kind, used = Column("Feature", 20), Column("Kind"), Column("In use")
    formula, listed = Column("Formula"), Column("Categories or special codes", 40, max_width=70)
    in_use = {feature.name for feature in model.used}
    lines = [
        Line(
            {
                name: quoted(own.name),
                kind: _shown(f"{own.kind} in {own.unit}" if own.unit else own.kind.value),
                used: "yes" if own.name in in_use else "no",
                formula: _shown(own.expression.text) if own.expression else None,
                listed: _listed_text(own, model.policy),
            }
        )
        for own in model.features
    ]
    subtitle = "A special code is in no range. It counts only where a row lists it."
    return Page(FEATURES, FEATURES, subtitle, (name, kind, used, formula, listed), lines)


def _listed_text(feature: Feature, policy: Policy | None) -> str:
    meanings = {m.code: m.text for m in policy.of(feature.name).meanings} if policy else {}
    values = feature.order or feature.listed
    texts = [
        values_text([text_form(value)])
        + (
            f" ({quoted(meanings[value])})"
            if not isinstance(value, str) and value in meanings
            else ""
        )
        for value in values[:_MOST_LISTED_VALUES]
    ]
    more = len(values) - len(texts)
    return ", ".join(texts)[:_MOST_CHARACTERS] + (f" and {more:,} more" if more else "")


def check_summary(sheets: Sequence[Sheet], expected: Page, file: str) -> None:
    """Refuse the workbook of another model, and warn of an edit to its summary."""
    sheet = next((own for own in sheets if own.name == SUMMARY), None)
    rows = sheet.table(expected.columns) if sheet else []
    found = next((row[_DETAIL] for row in rows if row[_ITEM].value == _DIGEST), None)
    if found is None:
        raise DataError(
            f"{file} has no sheet {SUMMARY!r} with a model's digest; "
            "start from the workbook that `loe export --format xlsx` writes"
        )
    facts = [(line.values[_ITEM], line.values.get(_DETAIL) or "") for line in expected.lines]
    digest = str(dict(facts)[_DIGEST])
    if found.value != digest:
        raise found.mistake(
            f"the workbook is of the model {found.value[:12]!r}, not of {digest[:12]!r}; "
            "edit the model that it was exported from, or export this one"
        )
    items = {item for item, _ in facts}
    for row in rows:
        if row[_ITEM].value in items and (row[_ITEM].value, row[_DETAIL].value) not in facts:
            text = "this sheet is not read; to change the policy, give --config or a cut-off's flag"
            warnings.warn(f"{row[_DETAIL].place}: {text}", stacklevel=2)
