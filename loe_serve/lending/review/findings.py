"""The base class of what a check finds, and the findings that any kind of model can have."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from enum import StrEnum
from typing import ClassVar

from loe_serve.model.values import Row


class FindingKind(StrEnum):
    """The kinds of finding, as `loe check --allow` names them."""

    GAP = "gap"
    UNREACHABLE = "unreachable"
    DIRECTION = "direction"
    WORDING = "wording"
    CUT_SHORT = "cut-short"
    CUT_OFF = "cut-off"


@dataclass(frozen=True)
class Finding(ABC):
    """Something about a model that a person should look at. Subclasses hold the facts as fields."""

    kind: ClassVar[FindingKind]
    examples: tuple[Row, ...] = field(default=(), kw_only=True)
    """Made-up applicants who show the finding."""

    @property
    @abstractmethod
    def text(self) -> str:
        """The finding in one sentence."""

    def to_json(self) -> dict[str, object]:
        """The finding as `loe check --json` writes it."""
        return {"kind": self.kind, "text": self.text, "examples": self.examples}


@dataclass(frozen=True)
class MissingWording(Finding):
    """The model uses a feature for which the policy gives no `reason`."""

    kind = FindingKind.WORDING
    feature: str

    @property
    def text(self) -> str:
        return f"{self.feature} is used, but has no reason wording"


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
    def text(self) -> str:
        subject = self.subject or _SEARCH_SUBJECTS[self.searched_for]
        return f"the search for {subject} reached its bound"
