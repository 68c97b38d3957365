"""The interface that every kind of model implements."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from loe_serve.model.clauses import Clause
from loe_serve.model.columns import Columns
from loe_serve.model.decisions import Decision, Decisions
from loe_serve.model.features import Feature
from loe_serve.model.target import Tally, Target
from loe_serve.model.values import Row


class ModelKind(StrEnum):
    """What a model answers by."""

    RULE_SET = "rule_set"
    LEAGUE = "league"
    SCORECARD = "scorecard"


@dataclass(frozen=True)
class Segment:
    """A group of applicants that monitoring and reports count together, such as a rule's."""

    name: str
    training_rows: int
    outcomes: Tally | None = None
    """The outcomes of those training rows, if the model stores them."""


class Predictor(ABC):
    """The part of a model that turns feature values into a prediction and a risk.

    It knows nothing of the lending policy, of callers' inputs or of the model file.
    """

    def __init__(self, features: Mapping[str, Feature], target: Target) -> None:
        self.features = features
        self.target = target

    @property
    @abstractmethod
    def format_version(self) -> int:
        """The lowest version of the model file that can hold this predictor."""

    @property
    @abstractmethod
    def used_features(self) -> frozenset[str]:
        """The names of the features that can change a prediction."""

    @property
    @abstractmethod
    def conditions(self) -> Sequence[Sequence[Clause]]:
        """The groups of clauses at whose edges the answer can change. Exports are tested there."""

    @property
    @abstractmethod
    def segments(self) -> Sequence[Segment]:
        """Every segment. Each decision falls in exactly one."""

    @abstractmethod
    def decide_row(self, row: Row, unseen: list[str]) -> Decision:
        """Decide one row. `unseen` names its features whose value training never saw."""

    @abstractmethod
    def decide_table(self, columns: Columns) -> Decisions:
        """Decide every row of a table, exactly as `decide_row` would."""

    @abstractmethod
    def validate(self) -> None:
        """Raise a ModelError that names the fault, if the predictor's content is not valid."""
