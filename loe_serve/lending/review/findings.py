"""The base class of what a check finds, and the findings that any kind of model can have."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from enum import StrEnum
from typing import ClassVar

from loe_serve.model.values import Row, number_text


class FindingKind(StrEnum):
    """The kinds of finding, as `loe check --allow` names them."""

    GAP = "gap"
    UNREACHABLE = "unreachable"
    DIRECTION = "direction"
    WORDING = "wording"
    CUT_SHORT = "cut-short"
    CUT_OFF = "cut-off"
    UNPROVEN = "unproven"


@dataclass(frozen=True)
class Finding(ABC):
    """Something about a model that a person should look at. Subclasses hold the facts as fields."""

    kind: ClassVar[FindingKind]
    examples: tuple[Row, ...] = field(default=(), kw_only=True)
    """Made-up applicants who show the finding. They hold inputs, and no derived feature."""
    confirmed: bool = field(default=True, kw_only=True)
    """False if it holds when derived features are free, but no inputs were found to show it."""

    @property
    @abstractmethod
    def claim(self) -> str:
        """What was found, in one sentence."""

    @property
    def text(self) -> str:
        """The claim, with a warning if it is unconfirmed."""
        doubt = " (unconfirmed: no inputs were found that give such derived features)"
        return self.claim if self.confirmed else self.claim + doubt

    def to_json(self) -> dict[str, object]:
        """The finding as `loe check --json` writes it."""
        form: dict[str, object] = {"kind": self.kind, "text": self.text, "examples": self.examples}
        return form if self.confirmed else form | {"confirmed": False}


@dataclass(frozen=True)
class MissingWording(Finding):
    """The model uses a feature for which the policy gives no `reason`."""

    kind = FindingKind.WORDING
    feature: str

    @property
    def claim(self) -> str:
        return f"{self.feature} is used, but has no reason wording"


@dataclass(frozen=True)
class FormulaBreach(Finding):
    """Two applicants differ in one input of a derived feature, and go against its direction.

    Each pair, and `examples`, has the applicant with the lower value first.
    """

    kind = FindingKind.DIRECTION
    feature: str
    direction: int
    """1 if risk should rise with the input, and -1 if it should fall."""
    values: tuple[float, float]
    risks: tuple[float, float]
    """The PDs or, for a regression, the first outputs."""
    through: tuple[str, ...]
    """The derived features that the input feeds."""

    @property
    def claim(self) -> str:
        low, high = map(number_text, self.values)
        return (
            f"risk should {'rise' if self.direction > 0 else 'fall'} with {self.feature}, but from "
            f"{low} to {high} it goes from {self.risks[0]:.3g} to {self.risks[1]:.3g}, counting "
            f"its effect on {', '.join(self.through)}"
        )


@dataclass(frozen=True)
class UnprovenDirection(Finding):
    """An input acts through derived features, and its direction was neither proved nor breached."""

    kind = FindingKind.UNPROVEN
    feature: str
    direction: int
    through: tuple[str, ...]

    @property
    def claim(self) -> str:
        return (
            f"it is not proven that risk {'rises' if self.direction > 0 else 'falls'} with "
            f"{self.feature}, which acts through {', '.join(self.through)}; no breach was found"
        )


@dataclass(frozen=True)
class UnprovenReach(Finding):
    """A rule, card or cut-off can be reached if derived features are free, but perhaps not else."""

    kind = FindingKind.UNPROVEN
    subject: str

    @property
    def claim(self) -> str:
        return f"{self.subject} may be unreachable: no inputs were found that lead to it"


_SEARCH_SUBJECTS = {
    FindingKind.GAP: "gaps",
    FindingKind.UNREACHABLE: "unreachable rules",
    FindingKind.DIRECTION: "breaches of a direction",
    FindingKind.WORDING: "missing wording",
    FindingKind.CUT_OFF: "cut-offs that no score reaches",
}


@dataclass(frozen=True)
class SearchCutShort(Finding):
    """The search for one kind of finding reached its limit, so it may have missed some."""

    kind = FindingKind.CUT_SHORT
    searched_for: FindingKind
    subject: str = ""
    """What was searched for, in words, if the usual words for its kind do not fit."""

    @property
    def claim(self) -> str:
        subject = self.subject or _SEARCH_SUBJECTS[self.searched_for]
        return f"the search for {subject} reached its bound"
