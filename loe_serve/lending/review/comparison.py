"""Compares the content of two models. `swaps` compares their answers for the same applicants."""

from dataclasses import dataclass, field
from typing import assert_never

from loe_serve.lending.policy.facts import PolicyChange, policy_changes
from loe_serve.lending.review.rule_set.comparison import (
    RuleDifference,
    RuleSummary,
    rule_differences,
    summarise_rules,
)
from loe_serve.lending.review.swaps import SwapTable
from loe_serve.model.league.league import League
from loe_serve.model.league.predictor import LeaguePredictor
from loe_serve.model.model import Model
from loe_serve.model.rule_set.predictor import RuleSetPredictor


@dataclass(frozen=True)
class ModelDiff:
    """How a new model differs from an old one."""

    same_digest: bool
    """Whether the models are identical. They may differ in other things than those listed here."""
    league_changed: bool
    """Whether both models are leagues, and the leagues differ."""
    rules: tuple[RuleDifference, ...]
    policy: tuple[PolicyChange, ...]
    swaps: SwapTable | None
    """How the answers differ, if the models were run on applicants."""


@dataclass(frozen=True)
class _Content:
    """The parts of a model that are compared. Each kind of model fills in its own."""

    rules: dict[str, RuleSummary] = field(default_factory=dict)
    league: League | None = None


def compare_models(old: Model, new: Model, swaps: SwapTable | None = None) -> ModelDiff:
    """Compare two models, which may be of different kinds. `swaps` comes from a `SwapCounter`."""
    before, after = _content(old), _content(new)
    return ModelDiff(
        same_digest=old.digest == new.digest,
        league_changed=bool(before.league and after.league and before.league != after.league),
        rules=rule_differences(before.rules, after.rules),
        policy=policy_changes(old, new),
        swaps=swaps,
    )


def _content(model: Model) -> _Content:
    match model.predictor:
        case RuleSetPredictor() as predictor:
            return _Content(rules=summarise_rules(model, predictor))
        case LeaguePredictor(league=league):
            return _Content(league=league)
        case _:
            assert_never(model.predictor)
