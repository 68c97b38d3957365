"""What a model predicts, and counts of training rows by outcome."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loe_serve.model.statuses import LoanStatus, status_classes, status_key
from loe_serve.model.values import Floats


class LabelType(StrEnum):
    """The Python type that labels were given in, and are given back in."""

    UNSPECIFIED = "unspecified"
    TEXT = "text"
    INTEGER = "integer"
    FLOAT = "float"
    BOOLEAN = "boolean"


@dataclass(frozen=True)
class Tally:
    """A set of training rows, counted by outcome. model.proto defines each field."""

    rows: tuple[int, ...]
    weights: tuple[float, ...]
    means: tuple[float, ...] = ()
    variances: tuple[float, ...] = ()

    @property
    def total_rows(self) -> int:
        return sum(self.rows)

    def without(self, parts: Sequence["Tally"]) -> "Tally":
        """The rows that are left after some parts of them are taken away. It has no variances."""
        rows = [max(n - sum(p.rows[at] for p in parts), 0) for at, n in enumerate(self.rows)]
        weights = [w - sum(p.weights[at] for p in parts) for at, w in enumerate(self.weights)]
        if not self.means or not sum(rows) or weights[0] <= 0:
            return Tally(tuple(rows), tuple(weights))
        sums = [
            mean * self.weights[0] - sum(p.means[at] * p.weights[0] for p in parts if p.means)
            for at, mean in enumerate(self.means)
        ]
        return Tally(tuple(rows), tuple(weights), tuple(total / weights[0] for total in sums))


@dataclass(frozen=True)
class Target:
    """What a model predicts. It has no `classes` if the model is a regression."""

    names: tuple[str, ...]
    totals: Tally
    classes: tuple[str, ...] = ()
    label_type: LabelType = LabelType.UNSPECIFIED
    class_weights: tuple[float, ...] = ()
    bad_class: int | None = None
    statuses: tuple[LoanStatus, ...] = ()
    """The values of the outcome column, if they were pooled into the classes "bad" and "good"."""

    @property
    def format_version(self) -> int:
        return 2 if self.statuses else 1

    @property
    def known_labels(self) -> tuple[str, ...]:
        """Every label that an outcome column may hold: the statuses, and the classes."""
        names = tuple(status.name for status in self.statuses)
        taken = set(map(status_key, names))
        return (*names, *(label for label in self.classes if label not in taken))

    def classes_of(self, labels: NDArray[Any]) -> NDArray[Any]:
        """Replace each status by its class, or by None if it is unresolved.

        A model without statuses gives the labels back as they are.
        """
        return status_classes(self.statuses, labels) if self.statuses else labels

    @property
    def width(self) -> int:
        """The length of one output: the number of classes, or of a regression's targets."""
        return len(self.classes or self.names)

    @property
    def prediction_names(self) -> list[str]:
        """The columns that hold the predictions in a table of results."""
        return [f"prediction_{name}" for name in self.names] if self.names[1:] else ["prediction"]

    @cached_property
    def labels(self) -> NDArray[Any]:
        """The classes in the type that they were given in."""
        match self.label_type:
            case LabelType.INTEGER:
                return np.array([int(text) for text in self.classes])
            case LabelType.FLOAT:
                return np.array([float(text) for text in self.classes])
            case LabelType.BOOLEAN:
                return np.array([text == "true" for text in self.classes])
            case _:
                return np.array(self.classes, dtype=object)

    def predictions(self, outputs: Floats) -> NDArray[Any]:
        """Turn outputs (rows, width) into labels (rows,), or values (rows,) or (rows, targets)."""
        if self.classes:
            return np.asarray(self.labels[outputs.argmax(axis=1)])
        return outputs[:, 0] if self.width == 1 else outputs

    def bad_rate(self, tally: Tally) -> float | None:
        """The bad class's share of some rows, by sample weight and without class weights.

        It is None if there are no rows, or the model names no bad class.
        """
        weight = sum(tally.weights)
        return (
            tally.weights[self.bad_class] / weight
            if weight and self.bad_class is not None
            else None
        )

    def learning_weights(self, tally: Tally) -> Floats:
        """A tally's weights times the class weights, as learning and ranking use them."""
        return np.asarray(np.multiply(tally.weights, self.class_weights or 1.0))
