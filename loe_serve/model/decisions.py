"""A model's answer, for one row and for a table."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from loe_serve.model.policy import Action
from loe_serve.model.rule_set.rules import Rule
from loe_serve.model.target import Target
from loe_serve.model.values import Flags, Floats, Indices, Row


@dataclass(slots=True)
class Decision:
    """A model's answer for one applicant, as `Model.decide` returns it.

    Attributes
    ----------
    prediction : object
        The label in the type that it was trained with, or a regression's value or list of values.
    output : tuple of float
        The probability of each class, or the value of each target.
    rule : Rule or None
        The rule that fired, if the model is a rule set.
    partial : bool
        Whether no rule held in full, so that the closest rule fired.
    score : int or None
        The points, if the model is a scorecard.
    pd : float or None
        The probability of the bad outcome, if the model is a scorecard or a rule set that names a
        bad label.
    grade : str or None
        The score's risk grade, if the policy names grades.
    action : str or None
        "APPROVE", "REFER" or "DECLINE", if the model has a lending policy.
    unseen : list of str
        The used features whose value training never saw.
    invalid : sequence of str
        The features whose value is outside the policy's valid range.
    row : dict
        The applicant's values as the model read them.
    """

    target: Target = field(repr=False)
    row: Row
    output: tuple[float, ...]
    source: int
    """The position of the rule that fired, or of the expert or the card that answered."""
    unseen: list[str]
    rule: Rule | None = None
    partial: bool = False
    truth: int = field(default=0, repr=False)
    """A bit for each clause of the model, set if the clause held. See `Resolver`."""
    risk: float | None = None
    """The probability of the bad outcome that the policy's cut-offs are compared with."""
    action: Action | None = None
    invalid: Sequence[str] = ()
    score: int | None = None
    bins: Sequence[int] = field(default=(), repr=False)
    """For each characteristic of the card, the position of the applicant's bin, or NO_BIN."""
    grade: str | None = None
    label: int | None = field(default=None, repr=False)
    """The predicted class, if it need not be the most probable one."""

    @property
    def pd(self) -> float | None:
        """The probability of the bad outcome, if the model gives one."""
        return self.risk

    @property
    def fixed_action(self) -> Action | None:
        """The action that a person fixed for the fired rule, if there is one."""
        return self.rule.action if self.rule else None

    @property
    def prediction(self) -> Any:
        """The label in the type that it was trained with, or the value, or a list of values."""
        if self.label is not None:
            return self.target.labels.tolist()[self.label]
        return self.target.predictions(np.array([self.output])).tolist()[0]

    @property
    def label_text(self) -> str:
        """The predicted label as text. It is empty for a regression."""
        classes = self.target.classes
        if self.label is not None:
            return classes[self.label]
        return classes[self.output.index(max(self.output))] if classes else ""


@dataclass(frozen=True)
class Decisions:
    """A model's answers for a table, with one entry for each row.

    Many rows can share an answer, as those of one rule do. So the distinct answers are stored once,
    and are spread over the rows only when a caller asks for them.
    """

    source: Indices
    """The position of the rule that fired, or of the expert or the card that answered."""
    partial: Flags
    """Whether no rule held in full."""
    answer: Indices
    """Each row's position in the arrays whose names start with `answer_`."""
    answer_outputs: Floats
    answer_risks: Floats
    answer_segments: Indices
    answer_classes: Indices | None = None
    """The predicted class of each answer, if it need not be the most probable one."""
    scores: Indices | None = None
    """Each row's points, if the model is a scorecard."""
    answer_actions: Indices | None = None
    """If some rule has a fixed action, each answer's as a position in `Action`, or NO_ACTION."""

    @property
    def fixed_actions(self) -> Indices | None:
        """Each row's entry in `answer_actions`, if there are any."""
        return None if self.answer_actions is None else self.answer_actions.take(self.answer)

    @property
    def outputs(self) -> Floats:
        """Class probabilities or predicted values, of shape (rows, width)."""
        return self.answer_outputs.take(self.answer, axis=0)

    @property
    def classes(self) -> Indices:
        """The position of each row's predicted class."""
        if self.answer_classes is not None:
            return self.answer_classes.take(self.answer)
        positions: Indices = self.answer_outputs.argmax(axis=1).take(self.answer)
        return positions

    @property
    def risks(self) -> Floats:
        """The probability that the policy's cut-offs are compared with, or NaN if there is none."""
        return self.answer_risks.take(self.answer)

    @property
    def segments(self) -> Indices:
        """Each row's position in `Predictor.segments`. Partial matches are in the last one."""
        return np.where(self.partial, len(self.answer_segments), self.answer_segments[self.answer])
