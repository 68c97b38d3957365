"""A feature: its name, its kind of value, and what training saw of it."""

import math
from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum
from functools import cached_property
from numbers import Real

import numpy as np

from loe_serve.errors import DataError
from loe_serve.model.expressions import Expression
from loe_serve.model.four_byte import as_decimal
from loe_serve.model.notation import Notation
from loe_serve.model.spellings import Spellings
from loe_serve.model.values import Flags, Floats, Value, is_missing, number_text, text_form


class Kind(StrEnum):
    """Whether a feature holds numbers or categories."""

    NUMBER = "number"
    CATEGORY = "category"


@dataclass(frozen=True)
class Profile:
    """What training saw of a feature, in unweighted rows. model.proto defines each field."""

    missing_rows: int = 0
    listed_rows: tuple[int, ...] = ()
    marks: tuple[float, ...] = ()
    rows_at_most: tuple[int, ...] = ()


@dataclass(frozen=True)
class Feature:
    """One column that a model knows.

    A number may have `special_values`, which are codes and not quantities. Its `direction` is 1 if
    the risk is declared to rise with the value, -1 if to fall, and otherwise 0. Categories may have
    a declared `order`. A derived feature has an `expression`. An input that is `forgiving` reads a
    value alike however it was stored. model.proto defines each field.
    """

    name: str
    kind: Kind
    special_values: tuple[float, ...] = ()
    categories: tuple[str, ...] = ()
    profile: Profile = Profile()
    direction: int = 0
    order: tuple[str, ...] = ()
    expression: Expression | None = None
    forgiving: bool = False
    unit: str = ""
    decimal_mark: str = ""

    @property
    def format_version(self) -> int:
        """The lowest version of the model file that can hold this feature."""
        return 2 if self.order or self.expression or self.forgiving or self.unit else 1

    @property
    def inputs(self) -> tuple[str, ...]:
        """The names of the inputs that the feature's value comes from."""
        return self.expression.inputs if self.expression else (self.name,)

    @cached_property
    def spellings(self) -> Spellings:
        """How a forgiving feature matches text to its categories."""
        return Spellings(self.categories)

    @cached_property
    def notation(self) -> Notation | None:
        """How the training file wrote this number, if it did so with a unit."""
        return Notation(self.unit, self.decimal_mark or ".") if self.unit else None

    @cached_property
    def is_flag(self) -> bool:
        """Whether it is a forgiving number that was only ever 0 or 1, and so takes booleans."""
        marks = set(self.profile.marks)
        return self.forgiving and bool(marks) and marks <= {0, 1}

    @cached_property
    def is_number(self) -> bool:
        return self.kind is Kind.NUMBER

    @property
    def listed(self) -> tuple[float | str, ...]:
        """The special codes of a number, or the categories of a category."""
        return self.special_values if self.is_number else self.categories

    @cached_property
    def seen_listed(self) -> frozenset[float | str]:
        """Those of the listed values that occurred in training."""
        counts = zip(self.listed, self.profile.listed_rows, strict=True)
        return frozenset(value for value, rows in counts if rows)

    def read(self, value: object) -> Value:
        """Convert a caller's value to a float, a category or None. A DataError names a misfit."""
        if is_missing(value):
            return None
        if self.forgiving and type(value) is np.float32:
            value = as_decimal(value)
        if self.is_number:
            if self.notation and isinstance(value, str):
                try:
                    value = self.notation.read(value)
                except ValueError:
                    raise DataError(
                        f"feature {self.name!r} takes a number, or text such as "
                        f"{self.notation.example!r}, got other text"
                    ) from None
                if value is None:
                    return None
            if self.is_flag and isinstance(value, bool | np.bool_):
                return float(value)
            if isinstance(value, bool) or not isinstance(value, Real | Decimal):
                raise DataError(f"feature {self.name!r} takes a number, got {_type_name(value)}")
            if (isinstance(value, int) and value.bit_length() > 1023) or not math.isfinite(value):
                raise DataError(f"feature {self.name!r} takes a finite number, got infinity")
            return float(value)
        text = text_form(value)
        if text is None:
            raise DataError(f"feature {self.name!r} takes a category, got {_type_name(value)}")
        return self.spellings.match(text) if self.forgiving else text

    def was_seen(self, value: Value) -> bool:
        """Whether training saw this value. Any ordinary number counts as seen if one was."""
        return self._seen_by_value.get(value, self._has_ordinary_values)

    @cached_property
    def _seen_by_value(self) -> dict[Value, bool]:
        listed: dict[Value, bool] = {value: value in self.seen_listed for value in self.listed}
        return listed | {None: self.profile.missing_rows > 0}

    @cached_property
    def _has_ordinary_values(self) -> bool:
        return self.is_number and bool(self.profile.marks)

    def unseen_warning(self, value: Value) -> str:
        """The warning for a value that training never saw."""
        if value is None:
            return f"{self.name} is missing, and was never missing in training"
        shown = repr(value) if isinstance(value, str) else number_text(value)
        return f"{self.name} is {shown}, which training never saw"

    def ordinary(self, column: Floats) -> Flags:
        """Which values of a number column are quantities: neither missing nor special."""
        flags: Flags = ~np.isnan(column)
        for code in self.special_values:
            flags &= column != code
        return flags


def _type_name(value: object) -> str:
    if isinstance(value, float) and math.isinf(value):
        return "infinity"
    if isinstance(value, bool | np.bool_):
        return "a boolean"
    return "text" if isinstance(value, str) else f"a {type(value).__name__}"
