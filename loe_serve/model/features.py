"""The feature contract: what each input is, and what training saw of it."""

import math
from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum
from functools import cached_property
from numbers import Real

import numpy as np

from loe_serve.errors import DataError
from loe_serve.model.values import Flags, Floats, Value, is_missing, number_text, text_form


class Kind(StrEnum):
    NUMBER = "number"
    CATEGORY = "category"


@dataclass(frozen=True)
class Profile:
    missing_rows: int = 0
    listed_rows: tuple[int, ...] = ()
    marks: tuple[float, ...] = ()
    rows_at_most: tuple[int, ...] = ()


@dataclass(frozen=True)
class Feature:
    name: str
    kind: Kind
    special_values: tuple[float, ...] = ()
    categories: tuple[str, ...] = ()
    profile: Profile = Profile()
    direction: int = 0

    @cached_property
    def is_number(self) -> bool:
        return self.kind is Kind.NUMBER

    @property
    def listed(self) -> tuple[float | str, ...]:
        """The values that a clause names one by one."""
        return self.special_values if self.is_number else self.categories

    @cached_property
    def seen_listed(self) -> frozenset[float | str]:
        counts = zip(self.listed, self.profile.listed_rows, strict=True)
        return frozenset(value for value, rows in counts if rows)

    def read(self, value: object) -> Value:
        """One value of a query in the model's terms, or a DataError that names the feature."""
        if is_missing(value):
            return None
        if self.is_number:
            if isinstance(value, bool) or not isinstance(value, Real | Decimal):
                raise DataError(f"feature {self.name!r} takes a number, got {_type_name(value)}")
            if (isinstance(value, int) and value.bit_length() > 1023) or not math.isfinite(value):
                raise DataError(f"feature {self.name!r} takes a finite number, got infinity")
            return float(value)
        text = text_form(value)
        if text is None:
            raise DataError(f"feature {self.name!r} takes a category, got {_type_name(value)}")
        return text

    def was_seen(self, value: Value) -> bool:
        """Whether training saw this value; ordinary numbers count as one value."""
        if value is None:
            return self.profile.missing_rows > 0
        if self.is_number and value not in self.special_values:
            return bool(self.profile.marks)
        return value in self.seen_listed

    def unseen_warning(self, value: Value) -> str:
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
