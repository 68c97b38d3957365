"""Compares the content of two models. `swaps` compares their answers for the same applicants."""

from dataclasses import dataclass, field, replace
from typing import assert_never

from loe_serve.lending.policy.facts import PolicyChange, policy_changes
from loe_serve.lending.review.content import stored_differences
from loe_serve.lending.review.differences import Difference, general_differences, seen_differences
from loe_serve.lending.review.rule_set.comparison import (
    RuleDifference,
    RuleSummary,
    rule_differences,
    summarise_rules,
)
from loe_serve.lending.review.scorecard.comparison import (
    baseline_differences,
    card_differences,
)
from loe_serve.lending.review.swaps import SwapTable
from loe_serve.model.league.league import League
from loe_serve.model.league.predictor import LeaguePredictor
from loe_serve.model.model import Model
from loe_serve.model.rule_set.predictor import RuleSetPredictor
from loe_serve.model.scorecard.cards import Scorecard
from loe_serve.model.scorecard.predictor import ScorecardPredictor

_MOST_STORED_VALUES = 10


@dataclass(frozen=True)
class ModelDiff:
    """How a new model differs from an old one."""

    same_digest: bool
    """Whether the models are identical, down to their history."""
    league_changed: bool
    """Whether both models are leagues, and the leagues differ."""
    rules: tuple[RuleDifference, ...]
    policy: tuple[PolicyChange, ...]
    swaps: SwapTable | None
    """How the answers differ, if the models were run on applicants."""
    scorecard: tuple[Difference, ...] | None = None
    """All that differs besides the policy, if either model is a scorecard. Otherwise None."""
    seen_values: tuple[Difference, ...] = ()
    """The values that only one of the models saw in training. `scorecard` lists its own."""
    general: tuple[Difference, ...] = ()
    """The kinds, labels, class weights and features in use. `scorecard` lists its own."""
    other: tuple[Difference, ...] = ()
    """Stored values that differ, where the fields above report no difference of their sort."""

    @property
    def differs(self) -> bool:
        """Whether anything is listed. If not, the models treat every applicant alike."""
        parts = (self.rules, self.policy, self.scorecard, self.seen_values, self.general)
        return self.league_changed or any(parts) or bool(self.other)

    @property
    def lines(self) -> list[str]:
        """A line for each difference, or one line that says there is none."""
        lines = ["~ the league"] if self.league_changed else []
        lines += [difference.text for difference in self.general]
        lines += [rule.text for rule in self.rules]
        lines += [difference.text for difference in self.scorecard or ()]
        lines += [setting.text for setting in self.policy]
        lines += [difference.text for difference in self.seen_values]
        lines += [difference.text for difference in self.other[:_MOST_STORED_VALUES]]
        if unshown := len(self.other[_MOST_STORED_VALUES:]):
            lines.append(f"~ {unshown:,} more stored values")
        if lines:
            return lines
        if self.same_digest:
            return ["The models are the same."]
        return ["The models differ only in their history."]


@dataclass(frozen=True)
class _Content:
    """The parts of a model that are compared. Each kind of model fills in its own."""

    rules: dict[str, RuleSummary] = field(default_factory=dict)
    league: League | None = None
    scorecard: Scorecard | None = None


def compare_models(old: Model, new: Model, swaps: SwapTable | None = None) -> ModelDiff:
    """Compare two models, which may be of different kinds. `swaps` comes from a `SwapCounter`."""
    before, after = _content(old), _content(new)
    scorecard, seen = None, seen_differences(old, new)
    if before.scorecard or after.scorecard:
        scorecard = general_differences(old, new) + seen
        if before.scorecard and after.scorecard:
            cards = (before.scorecard, after.scorecard)
            scorecard += card_differences(*cards, old.by_name, new.by_name)
            scorecard += baseline_differences(*cards)
    result = ModelDiff(
        same_digest=old.digest == new.digest,
        league_changed=bool(before.league and after.league and before.league != after.league),
        # Against a scorecard every rule would be listed, which says no more than the kinds do.
        rules=rule_differences(before.rules, after.rules) if scorecard is None else (),
        policy=policy_changes(old, new),
        swaps=swaps,
        scorecard=scorecard,
        seen_values=seen if scorecard is None else (),
        general=general_differences(old, new) if scorecard is None else (),
    )
    stored = stored_differences(old, new)
    if result.differs:
        # Counts move with every edit, and would bury what is listed. A setting must not be missed.
        unlisted = ("target.names", "target.label_type", *(() if result.policy else ("policy",)))
        stored = tuple(
            one
            for one in stored
            if one.subject.startswith(unlisted) and not one.subject.startswith("policy.evidence")
        )
    return replace(result, other=stored)


def _content(model: Model) -> _Content:
    match model.predictor:
        case RuleSetPredictor():
            return _Content(rules=summarise_rules(model))
        case LeaguePredictor(league=league):
            return _Content(league=league)
        case ScorecardPredictor(scorecard=scorecard):
            return _Content(scorecard=scorecard)
        case _:
            assert_never(model.predictor)
