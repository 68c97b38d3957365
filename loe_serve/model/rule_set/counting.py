"""Counts rules on labelled rows, and puts them in firing order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from loe_serve.errors import ModelError
from loe_serve.model.clauses import Clause, all_hold, conjunction_text
from loe_serve.model.policy import Action
from loe_serve.model.rule_set.rules import Basis, Rule, quality, rank_key, rule_id
from loe_serve.model.sample import Sample
from loe_serve.model.target import Tally, Target
from loe_serve.model.values import Floats


@dataclass(frozen=True)
class RuleDraft:
    """A rule before it is counted.

    `leaf` is the output of the expert's leaf that the rule came from, if it came from one. A
    draft with no clauses is the "otherwise" rule. `place` pins a rule to a position in the firing
    order, counted from 0, and `action` fixes its action.
    """

    clauses: tuple[Clause, ...]
    label: int | None
    expert: int | None = None
    leaf: tuple[float, ...] | None = None
    place: int | None = None
    action: Action | None = None
    pinned_clauses: tuple[str, ...] = ()


class ContradictedLabelError(ModelError):
    """The label of `draft` is the majority of neither the rows it decides nor those it matches."""

    draft: RuleDraft


def count_rules(drafts: Sequence[RuleDraft], sample: Sample) -> tuple[Rule, ...]:
    """Rank the drafts, and count the rows that each matches and decides."""
    target = sample.target
    masks = [all_hold(draft.clauses, sample.columns) for draft in drafts]
    matched = [sample.tally(mask) for mask in masks]
    free = np.ones(len(sample), dtype=bool)
    rules = []
    for index in _firing_order(drafts, matched, target):
        draft = drafts[index]
        decided = sample.tally(masks[index] & free)
        free &= ~masks[index]
        if not draft.clauses:
            draft, matched[index] = _as_otherwise(draft, decided, target), decided
        output, basis = _output(draft, matched[index], decided, sample)
        measure, coverage = quality(matched[index], draft.label, target)
        rules.append(
            Rule(
                id=rule_id(draft.clauses, draft.label, target),
                clauses=draft.clauses,
                label=draft.label,
                output=output,
                basis=basis,
                matched=matched[index],
                decided=decided,
                precision=measure if target.classes else None,
                squared_error=None if target.classes else measure,
                coverage=coverage,
                expert=draft.expert,
                pinned=draft.place is not None,
                action=draft.action,
                pinned_clauses=draft.pinned_clauses,
            )
        )
    return tuple(rules)


def _firing_order(
    drafts: Sequence[RuleDraft], matched: Sequence[Tally], target: Target
) -> list[int]:
    """The drafts' positions by rank, with pinned ones in their places and "otherwise" last."""
    ordinary = [index for index, draft in enumerate(drafts) if draft.clauses]
    pins = sorted((place, at) for at in ordinary if (place := drafts[at].place) is not None)
    order = [index for index in ordinary if drafts[index].place is None]
    order.sort(key=lambda index: rank_key(matched[index], drafts[index].label, target))
    for place, index in pins:
        order.insert(place, index)
    return order + [index for index, draft in enumerate(drafts) if not draft.clauses]


def _as_otherwise(draft: RuleDraft, remaining: Tally, target: Target) -> RuleDraft:
    """The "otherwise" rule predicts for the rows that remain or, if none do, for all rows."""
    rows = remaining if remaining.total_rows else target.totals
    weights = target.learning_weights(rows)
    output = smoothed(weights, rows.total_rows) if target.classes else rows.means
    label = int(np.argmax(output)) if target.classes else None
    return replace(draft, label=label, leaf=output, place=None)


def smoothed(weights: Floats, rows: int) -> tuple[float, ...]:
    """Class probabilities for a rule's rows: `(rows * share + 1 / classes) / (rows + 1)`.

    This spreads one imagined row evenly over the classes, which keeps their order and avoids 0 and
    1.
    """
    shares = weights / weights.sum()
    return tuple(((rows * shares + 1 / len(shares)) / (rows + 1)).tolist())


def _output(
    draft: RuleDraft, matched: Tally, decided: Tally, sample: Sample
) -> tuple[tuple[float, ...], Basis]:
    """A rule's output, and the rows that it was computed from.

    The output must agree with the rule's label. The decided rows are tried first, then the expert's
    leaf, then the matched rows.
    """

    def from_rows(rows: Tally) -> tuple[float, ...]:
        if draft.label is None or not rows.total_rows:
            return rows.means
        return smoothed(sample.target.learning_weights(rows), rows.total_rows)

    choices = [
        (from_rows(decided), Basis.DECIDED),
        (draft.leaf or (), Basis.EXPERT_LEAF),
        (from_rows(matched), Basis.MATCHED),
    ]
    for output, basis in choices:
        if output and draft.label in (None, int(np.argmax(output))):
            return output, basis
    text = conjunction_text(draft.clauses, sample.columns.features)
    if not matched.total_rows or draft.label is None:
        raise ModelError(f"the rule '{text}' matches no row of the data")
    error = ContradictedLabelError(
        f"the rule '{text}' predicts {sample.target.classes[draft.label]!r}, "
        "which is the majority of neither the rows it decides nor the rows it matches"
    )
    error.draft = draft
    raise error
