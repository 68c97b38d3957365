"""A rule, its identity and its rank."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from loe_serve.model.clauses import Clause, identity
from loe_serve.model.policy import Action
from loe_serve.model.target import Tally, Target


class Basis(StrEnum):
    """The rows that a rule's output was computed from."""

    DECIDED = "decided"
    EXPERT_LEAF = "expert_leaf"
    MATCHED = "matched"
    ESTIMATE = "estimate"


@dataclass(frozen=True)
class Rule:
    """A conjunction of clauses, with its prediction and its counts on the training rows.

    `Rule` in model.proto defines each field.
    """

    id: str
    clauses: tuple[Clause, ...]
    label: int | None
    output: tuple[float, ...]
    basis: Basis
    matched: Tally
    decided: Tally
    precision: float | None
    squared_error: float | None
    coverage: float
    expert: int | None = None
    pd: float | None = None
    pinned: bool = False
    action: Action | None = None
    pinned_clauses: tuple[str, ...] = ()

    @property
    def is_otherwise(self) -> bool:
        """Whether this is the last rule that has no clauses, and takes the remaining applicants."""
        return not self.clauses

    def risk(self, target: Target) -> float | None:
        """The PD that the cut-offs act on: the stored estimate, or else the bad rate in training.

        It is None without a bad class, or if the rule has no estimate and decided no row.
        """
        return target.bad_rate(self.decided) if self.pd is None else self.pd

    def prediction_text(self, target: Target) -> str:
        """The rule's label, or its predicted values, as text."""
        if self.label is None:
            return ", ".join(f"{value:.6g}" for value in self.output)
        return target.classes[self.label]


def rule_id(clauses: Sequence[Clause], label: int | None, target: Target) -> str:
    """A short hash of the clauses and the label. The clauses' order and origin do not count."""
    text = json.dumps([identity(clauses), None if label is None else target.classes[label]])
    # The letter keeps spreadsheets from reading an ID such as 12e45678 as a number.
    return "r" + hashlib.sha256(text.encode()).hexdigest()[:9]


def quality(matched: Tally, label: int | None, target: Target) -> tuple[float, float]:
    """Precision (for a regression, squared error) and coverage of the rows that a rule matches."""
    weights = target.learning_weights(matched)
    weight = float(weights.sum())
    coverage = weight / float(target.learning_weights(target.totals).sum())
    if label is None:
        return sum(matched.variances), coverage
    return (float(weights[label]) / weight if weight else 0.0), coverage


def rank_key(matched: Tally, label: int | None, target: Target) -> tuple[float, float]:
    """The key that sorts rules into firing order: by precision, then by coverage.

    A regression ranks by lower squared error. A stable sort keeps the stored order on a full tie.
    """
    measure, coverage = quality(matched, label, target)
    return (measure if label is None else -measure), -coverage
