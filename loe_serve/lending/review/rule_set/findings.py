"""The findings that only a rule set can have."""

from dataclasses import dataclass

from loe_serve.lending.review.findings import Finding, FindingKind
from loe_serve.model.policy import Action
from loe_serve.model.values import number_text


@dataclass(frozen=True)
class Gap(Finding):
    """Some applicants match no rule in full, so the closest rule answers for them."""

    kind = FindingKind.GAP
    unmatched_rows: int
    """The training rows that matched no rule in full. There may be none."""
    training_rows: int

    @property
    def claim(self) -> str:
        return (
            "some applicants match no rule in full, "
            f"as did {self.unmatched_rows:,} of {self.training_rows:,} training rows"
        )


@dataclass(frozen=True)
class UnreachableRule(Finding):
    """Every applicant who matches a rule also matches an earlier one."""

    kind = FindingKind.UNREACHABLE
    rule_id: str
    hidden_by: str
    """The ID of the earlier rule that fires for the example."""

    @property
    def claim(self) -> str:
        return (
            f"rule {self.rule_id} never fires in full: "
            f"earlier rules, such as {self.hidden_by}, hide it"
        )


@dataclass(frozen=True)
class DirectionBreach(Finding):
    """Two applicants differ in one feature, and their risks go against its declared direction.

    Each pair, and `examples`, has the applicant with the lower value first.
    """

    kind = FindingKind.DIRECTION
    feature: str
    direction: int
    """1 if risk should rise with the feature, and -1 if it should fall."""
    values: tuple[float, float]
    risks: tuple[float, float]
    """The PDs of the fired rules or, for a regression, their first outputs."""
    rule_ids: tuple[str, str]

    @property
    def claim(self) -> str:
        low, high = map(number_text, self.values)
        return (
            f"risk should {'rise' if self.direction > 0 else 'fall'} with {self.feature}, but from "
            f"{low} to {high} it goes from {self.risks[0]:.3g} (rule {self.rule_ids[0]}) to "
            f"{self.risks[1]:.3g} (rule {self.rule_ids[1]})"
        )


@dataclass(frozen=True)
class ActionBreach(Finding):
    """An action that a person fixed goes against a declared direction, although the PDs do not.

    Each pair, and `examples`, has the applicant with the lower value first.
    """

    kind = FindingKind.DIRECTION
    feature: str
    direction: int
    """1 if risk should rise with the feature, and -1 if it should fall."""
    values: tuple[float, float]
    actions: tuple[Action, Action]
    """The fired rules' own actions, before any knock-out or referral."""
    rule_ids: tuple[str, str]

    @property
    def claim(self) -> str:
        low, high = map(number_text, self.values)
        return (
            f"risk should {'rise' if self.direction > 0 else 'fall'} with {self.feature}, but from "
            f"{low} to {high} a fixed action turns {self.actions[0]} (rule {self.rule_ids[0]}) "
            f"into {self.actions[1]} (rule {self.rule_ids[1]})"
        )


@dataclass(frozen=True)
class InexactReasons(Finding):
    """The approved applicants cannot be listed within the limits, so no reasons are exact."""

    kind = FindingKind.CUT_SHORT

    @property
    def claim(self) -> str:
        return "the rules are too intricate for exact reasons; answers will name the fired rule's"
