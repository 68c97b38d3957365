"""A model's answer, for one row and for a table."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from loe_serve.model.policy import Action
from loe_serve.model.rules import Rule
from loe_serve.model.target import Target
from loe_serve.model.values import Flags, Floats, Indices, Row


@dataclass(slots=True)
class Decision:
    target: Target = field(repr=False)
    row: Row
    output: tuple[float, ...]
    """Class probabilities, or the value of each target."""
    source: int
    """The position of the rule that fired, or of the expert that answered."""
    unseen: list[str]
    """The used features whose value training never saw."""
    rule: Rule | None = None
    partial: bool = False
    truth: int = field(default=0, repr=False)
    action: Action | None = None
    invalid: Sequence[str] = ()
    """The used features whose value is outside the policy's valid range."""

    @property
    def prediction(self) -> Any:
        """The label in the type it was trained with, or the value, or a list of values."""
        return self.target.predictions(np.array([self.output])).tolist()[0]

    @property
    def label_text(self) -> str:
        """The label's text form; empty for a regression."""
        classes = self.target.classes
        return classes[self.output.index(max(self.output))] if classes else ""


@dataclass(frozen=True)
class Decisions:
    source: Indices
    partial: Flags
    _outputs: Floats
    _output_rows: Indices | slice

    @property
    def outputs(self) -> Floats:
        """(rows, width). Gathered on demand, because `predict` does not need them."""
        return self._outputs[self._output_rows]
