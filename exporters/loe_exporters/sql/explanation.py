"""The columns that explain a score: each characteristic's points, and the top reasons.

The reasons are the characteristics that cost the most points, in the order that `Advisor` gives
them. `explained` computes the same columns in Python, for the check before writing.
"""

from collections.abc import Sequence
from operator import attrgetter

import numpy as np

from loe_exporters.parity import Answers
from loe_exporters.sql.engines import result_column
from loe_exporters.sql.layout import When, bracketed, case, chain, if_else
from loe_exporters.sql.points import CardColumns
from loe_serve.lending.reasons.scorecard.shortfalls import Shortfalls
from loe_serve.lending.reasons.scorecard.space import approval_score
from loe_serve.model.clauses import Clause
from loe_serve.model.columns import Columns
from loe_serve.model.policy import Policy
from loe_serve.model.scorecard.predictor import ScorecardPredictor

_REFERENCES = {"baseline": "baseline", "best": "best_points"}
"""What points are compared with. The best bin counts only if nothing is below its baseline."""


def explanation_sql(
    predictor: ScorecardPredictor, policy: Policy | None, cards: CardColumns
) -> dict[str, str]:
    """Add the steps that rank the characteristics, and return the further result columns."""
    results = {"base_points": cards.by_card([str(card.base_points) for card in cards.cards])}
    for name in _characteristics(predictor):
        columns = [own[name] for own in cards.points if name in own]
        results[f"points_{name}"] = f"COALESCE{bracketed(columns)}" if columns[1:] else columns[0]
    if not (count := _reason_count(predictor, policy)):
        return results
    losses = _add_losses(predictor, policy, cards)
    steps, dialect = cards.features.steps, cards.features.dialect
    reasons: list[str] = []
    for place in range(1, count + 1):
        given = bracketed(reasons)
        left = {
            name: if_else(f"{dialect.text(name)} NOT IN {given}", loss, "0") if reasons else loss
            for name, loss in sorted(losses.items())
        }
        branches = [When(loss, dialect.text(name)) for name, loss in left.items()]
        largest = dialect.extreme("GREATEST", [*left.values()])
        note = "The largest loss not yet given. Equal losses go in the order of their names."
        reasons.append(steps.name(f"reason_{place}"))
        reason = case([When("0", "NULL"), *branches], subject=largest)
        results[f"reason_{place}"] = steps.step(f"reason_{place}", note).add(reasons[-1], reason)
    return results


def _add_losses(
    predictor: ScorecardPredictor, policy: Policy | None, cards: CardColumns
) -> dict[str, str]:
    """Add a column for each characteristic, with the points that count as lost in it, or 0."""
    features = cards.features
    steps, dialect = features.steps, features.dialect
    below: dict[str, dict[str, str]] = {}
    for reference in _REFERENCES:
        step = steps.step(
            f"below_{reference}", f"The points by which each bin is below the {reference}."
        )
        by_card = [_losses_by_bin(predictor, at, reference) for at in range(len(cards.cards))]
        below[reference] = {}
        for name in _characteristics(predictor):
            parts = [
                cards.by_bin(at, own, [*map(dialect.number, by_card[at][name])])
                for at, card in enumerate(cards.cards)
                for own in card.characteristics
                if own.feature == name
            ]
            loss = f"COALESCE{bracketed([*parts, '0'])}" if cards.cards[1:] else parts[0]
            if policy and (codes := policy.favourable.get(name)):
                loss = if_else(features.holds(Clause(name, codes=codes)), "0", loss)
            below[reference][name] = step.add(steps.name(f"{name} below {reference}"), loss)
    step = steps.step("any_below", "")
    any_below = chain("OR", [f"{own} > 0" for own in below["baseline"].values()])
    any_below = step.add(steps.name("is_below_a_baseline"), f"({any_below})")
    passes = []
    if policy:
        passes.append(When(f"{cards.score} >= {approval_score(predictor.scale, policy)}", "0"))
    note = "The loss from the baseline, or from the best bin if nothing is below its baseline."
    step = steps.step("losses", note)
    return {
        name: step.add(
            steps.name(f"{name} loss"), case([*passes, When(any_below, own)], below["best"][name])
        )
        for name, own in below["baseline"].items()
    }


def explained(predictor: ScorecardPredictor, policy: Policy | None, columns: Columns) -> Answers:
    """The columns that `explanation_sql` must give for a table."""
    positions, scores = predictor.scorer.score_table(columns)
    names, rows = _characteristics(predictor), len(columns)
    points = {name: np.full(rows, np.nan) for name in names}
    losses = {reference: np.zeros((rows, len(names))) for reference in _REFERENCES}
    ordered = sorted(names)
    for at, card in enumerate(predictor.cards):
        by_bin = {own: _losses_by_bin(predictor, at, own) for own in _REFERENCES}
        for own, lookup in zip(card.characteristics, predictor.scorer.lookups[at], strict=True):
            name, is_here = own.feature, positions == at
            values = columns[name][is_here]
            bins = np.take(lookup.bin_of_cell, lookup.cells.indices(values))
            points[name][is_here] = np.take(lookup.points_of_bin, bins)
            counts = ~np.isin(values, policy.favourable.get(name, ()) if policy else ())
            for reference, table in losses.items():
                table[is_here, ordered.index(name)] = (
                    np.take(by_bin[reference][name], bins) * counts
                )
    lost = np.where(
        losses["baseline"].any(axis=1, keepdims=True), losses["baseline"], losses["best"]
    )
    if policy:
        lost[scores >= approval_score(predictor.scale, policy)] = 0
    answers: Answers = {"base_points": np.take([c.base_points for c in predictor.cards], positions)}
    answers |= {f"points_{name}": column for name, column in points.items()}
    order = np.argsort(-lost, axis=1, kind="stable")
    for place in range(_reason_count(predictor, policy)):
        is_loss = lost[np.arange(rows), order[:, place]] > 0
        reasons = np.array([*ordered, None], object)[np.where(is_loss, order[:, place], -1)]
        answers[f"reason_{place + 1}"] = result_column(reasons.tolist())
    return answers


def _characteristics(predictor: ScorecardPredictor) -> Sequence[str]:
    return [*dict.fromkeys(own.feature for card in predictor.cards for own in card.characteristics)]


def _reason_count(predictor: ScorecardPredictor, policy: Policy | None) -> int:
    longest = max(len(card.characteristics) for card in predictor.cards)
    return min(longest, policy.max_reasons if policy else Policy.max_reasons)


def _losses_by_bin(
    predictor: ScorecardPredictor, at: int, reference: str
) -> dict[str, list[float]]:
    """For each characteristic of a card, the loss in each bin, and last that of a value in none."""
    directed = {name for name, feature in predictor.features.items() if feature.direction}
    card = predictor.cards[at]
    shortfalls = Shortfalls(card, attrgetter(_REFERENCES[reference]), directed).by_bin
    return {
        own.feature: [abs(one[0]) if one else 0.0 for one in by_bin]
        for own, by_bin in zip(card.characteristics, shortfalls, strict=True)
    }
