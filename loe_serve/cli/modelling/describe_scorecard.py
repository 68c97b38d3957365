"""Prints a scorecard: its scale, a table for each card, and its cut-offs and grades."""

from collections.abc import Iterator
from dataclasses import replace

from rich.console import Console
from rich.padding import Padding
from rich.table import Table

from loe_serve.cli.output import counted, escaped, table
from loe_serve.model.clauses import Clause
from loe_serve.model.model import Model
from loe_serve.model.policy import Action, Policy
from loe_serve.model.scorecard.cards import Bin, Card, weight_of_evidence
from loe_serve.model.scorecard.predictor import ScorecardPredictor
from loe_serve.model.scorecard.scale import Scale
from loe_serve.model.target import Target
from loe_serve.model.values import number_text, pd_text


def print_scorecard(out: Console, model: Model, predictor: ScorecardPredictor) -> None:
    """Print the scale, each card, the notes that explain the tables, and the policy's bands."""
    out.print(_scale_text(predictor))
    for position, card in enumerate(predictor.cards):
        out.print("", *map(escaped, _card_heading(predictor, position)), "", sep="\n")
        if card.characteristics:
            out.print(_card_table(model, card))
    out.print("", *map(escaped, _notes(model, predictor)), sep="\n")
    if policy := model.policy:
        out.print()
        out.print(_action_table(policy, predictor))
        if policy.grades:
            out.print()
            out.print(_grade_table(policy, predictor))
        out.print()
        if policy.on_unseen_value:
            out.print(f"An unseen value gives {policy.on_unseen_value}, whatever the score.")


def _scale_text(predictor: ScorecardPredictor) -> str:
    """The scale, and the lowest and highest scores that the cards can give."""
    scale, scores = predictor.scale, predictor.scores
    return (
        f"A score of {number_text(scale.base_score)} means odds of {number_text(scale.base_odds)} "
        f"good to 1 bad. Every {number_text(scale.pdo)} points double the odds.\n"
        f"Scores run from {scores[0]} (PD {pd_text(scale.pd(scores[0]))}) "
        f"to {scores[-1]} (PD {pd_text(scale.pd(scores[-1]))})."
    )


def _card_heading(predictor: ScorecardPredictor, position: int) -> Iterator[str]:
    """Say whom a card is for, how many training rows it scored, and its base points."""
    card = predictor.cards[position]
    name = f', "{card.name}"' if card.name else ""
    route = predictor.scorecard.route_text(position, predictor.features)
    yield f"Card {position + 1} ({card.id}){name}: {route}"
    yield (
        f"{counted(card.counts.total_rows, 'row')} ({predictor.coverage(card):.1%}), "
        f"bad rate {_rate_text(predictor.target.bad_rate(card.counts))}"
    )
    yield f"Base points: {card.base_points}"


def _card_table(model: Model, card: Card) -> Table:
    """A table with a line for each characteristic, and its bins indented below that."""
    result = table("Characteristic and bin")
    for heading in ("Points", "Rows", "Share", "Bad rate", "WoE"):
        result.add_column(heading, justify="right", no_wrap=True)
    for own in card.characteristics:
        result.add_row(f"{escaped(own.feature)} (unseen: {own.unseen_points})")
        for one in own.bins:
            label = Padding.indent(escaped(_bin_label(model, one.clause)), 2)
            result.add_row(label, *_bin_figures(one, card, model.target))
    return result


def _bin_label(model: Model, clause: Clause) -> str:
    """A bin's values in few words. The feature is called x, and a code has the policy's wording."""
    name = clause.feature

    def words(part: Clause) -> str:
        return replace(part, feature="x").text(model.by_name[name]).removeprefix("x is ")

    meanings = {m.code: m.text for m in model.policy.of(name).meanings} if model.policy else {}
    parts = []
    if clause.range or clause.categories:
        parts.append(words(Clause(name, clause.range, categories=clause.categories)))
    for code in clause.codes:
        meaning = f" ({meanings[code]})" if code in meanings else ""
        parts.append(f"code {number_text(code)}{meaning}")
    if clause.missing:
        parts.append("missing")
    return " or ".join(parts)


def _bin_figures(one: Bin, card: Card, target: Target) -> list[str]:
    """A bin's points, rows, share of the card, bad rate and weight of evidence."""
    card_weight = sum(card.counts.weights)
    evidence = weight_of_evidence(one.counts, card.counts, target)
    return [
        str(one.points),
        f"{one.counts.total_rows:,}",
        _rate_text(sum(one.counts.weights) / card_weight if card_weight else None),
        _rate_text(target.bad_rate(one.counts)),
        "none" if evidence is None else f"{evidence:+z.2f}",
    ]


def _notes(model: Model, predictor: ScorecardPredictor) -> Iterator[str]:
    """The lines that say how to read the cards."""
    target = model.target
    assert target.bad_class is not None
    if len(predictor.cards) > 1:
        yield "An applicant is scored by the first card whose conditions hold."
    yield "The score is the base points plus the points of one bin in each characteristic."
    yield 'A value that training never saw earns the "unseen" points.'
    if any(feature.special_values for feature in model.used):
        yield "A special code is in no range, and counts only in the bin that lists it."
    yield f"The bad rate is the share of {target.classes[target.bad_class]!r} in the rows."
    yield "WoE, the weight of evidence, is ln(share of the card's goods / share of its bads)."
    if target.totals.weights != target.totals.rows:
        yield "Rows are plain counts. Shares, bad rates and WoE use the sample weights."


def _action_table(policy: Policy, predictor: ScorecardPredictor) -> Table:
    """The scores that the cut-offs give each action, beside the cut-offs as PDs."""
    approve = _cut_off_text(policy.approve_up_to, policy.approve_from_score)
    decline = _cut_off_text(policy.decline_from, policy.decline_up_to_score)
    # Where the two cut-offs are equal, a PD on them is declined.
    comparison = "up to" if policy.approve_up_to < policy.decline_from else "below"
    pd_texts = {
        Action.APPROVE: f"{comparison} {approve}",
        Action.REFER: "in between",
        Action.DECLINE: f"from {decline}",
    }
    result = table("Action", "Score", "PD")
    for action, text in pd_texts.items():
        scores = [s for s in predictor.scores if policy.action_at(predictor.scale.pd(s)) is action]
        result.add_row(action.value, _scores_text(scores, predictor.scores), text)
    return result


def _cut_off_text(pd: float, score: int | None) -> str:
    """A cut-off's PD: in full if the lender gave it, and rounded if it follows from a score."""
    return f"{100 * pd:.12g}%" if score is None else pd_text(pd)


def _grade_table(policy: Policy, predictor: ScorecardPredictor) -> Table:
    """The scores and the PDs of each grade, from the best grade to the worst."""
    scores_by_grade: dict[str | None, list[int]] = {}
    for score in predictor.scores:
        scores_by_grade.setdefault(policy.grade_at(score), []).append(score)
    result = table("Grade", "Score", "PD")
    for grade in policy.grades:
        scores = scores_by_grade.get(grade.name, [])
        texts = _scores_text(scores, predictor.scores), _pd_range_text(scores, predictor.scale)
        result.add_row(escaped(grade.name), *texts)
    return result


def _scores_text(scores: list[int], possible: range) -> str:
    """A run of consecutive scores in words, given all of the scores that the cards can give."""
    if not scores:
        return "no score"
    low, high = scores[0], scores[-1]
    if low == possible[0]:
        return "every score" if high == possible[-1] else f"{high} and below"
    if high == possible[-1]:
        return f"{low} and above"
    return str(low) if low == high else f"{low} to {high}"


def _pd_range_text(scores: list[int], scale: Scale) -> str:
    """The lowest and the highest PD of a run of scores."""
    if not scores:
        return ""
    return f"{pd_text(scale.pd(scores[-1]))} to {pd_text(scale.pd(scores[0]))}"


def _rate_text(rate: float | None) -> str:
    return "none" if rate is None else f"{rate:.1%}"
