"""A clause tests one feature. It can be applied to one value or to a whole column."""

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

import numpy as np

from loe_serve.model.columns import MISSING_CODE, Columns
from loe_serve.model.features import Feature
from loe_serve.model.values import Flags, Value, number_text, text_form


class Origin(StrEnum):
    """Where a clause of a rule came from. `Origin` in model.proto explains each value."""

    UNSPECIFIED = "unspecified"
    ROUTING = "routing"
    EXPERT = "expert"
    BOTH = "both"
    REFINED = "refined"
    EDITED = "edited"


@dataclass(frozen=True)
class Range:
    """The numbers with `above < value <= at_most`. A bound of None is open."""

    above: float | None = None
    at_most: float | None = None

    @property
    def low(self) -> float:
        return -np.inf if self.above is None else self.above

    @property
    def high(self) -> float:
        return np.inf if self.at_most is None else self.at_most

    @classmethod
    def between(cls, low: float, high: float) -> "Range | None":
        """The range for bounds that may be infinite, or None if it is empty."""
        if low >= high:
            return None
        return cls(None if low == -np.inf else float(low), None if high == np.inf else float(high))


@dataclass(frozen=True)
class Clause:
    """A test of one feature.

    It holds for ordinary numbers in its `range`, for the special `codes` or the `categories` that
    it lists, and for a missing value if `missing` is set. It holds for nothing else.
    """

    feature: str
    range: Range | None = None
    codes: tuple[float, ...] = ()
    categories: tuple[str, ...] = ()
    missing: bool = False
    origin: Origin = field(default=Origin.UNSPECIFIED, compare=False)

    @property
    def values(self) -> tuple[float | str, ...]:
        """The special codes or categories that the clause lists."""
        return (*self.codes, *self.categories)

    @property
    def thresholds(self) -> list[float]:
        """The range's finite bounds, lowest first."""
        bounds = (self.range.above, self.range.at_most) if self.range else ()
        return [bound for bound in bounds if bound is not None]

    @property
    def is_empty(self) -> bool:
        return not (self.range or self.values or self.missing)

    def holds(self, feature: Feature, value: Value) -> bool:
        """Whether the clause holds for one value."""
        if value is None:
            return self.missing
        if isinstance(value, str):
            return value in self.categories
        if value in feature.special_values:
            return value in self.codes
        return self.range is not None and self.range.low < value <= self.range.high

    def mask(self, columns: Columns) -> Flags:
        """Whether the clause holds, for every row of a table."""
        feature, column = columns.features[self.feature], columns[self.feature]
        if not feature.is_number:
            listed = set(self.categories)
            by_code = np.array([name in listed for name in feature.categories] + [False, False])
            by_code[MISSING_CODE] = self.missing
            return by_code.take(column)
        if self.range is None:
            flags = np.zeros(len(column), dtype=bool)
        elif self.range.at_most is None:
            flags = column > self.range.low
        else:
            flags = column <= self.range.at_most
            if self.range.above is not None:
                flags &= column > self.range.above
        for code in feature.special_values:
            in_range = self.range is not None and self.range.low < code <= self.range.high
            if in_range != (code in self.codes):
                flags ^= column == code
        if self.missing:
            flags |= np.isnan(column)
        return flags

    def intersect(self, other: "Clause") -> "Clause":
        """The clause that holds where both of these do."""
        shared = None
        if self.range and other.range:
            low, high = max(self.range.low, other.range.low), min(self.range.high, other.range.high)
            shared = Range.between(low, high)
        return Clause(
            self.feature,
            shared,
            tuple(code for code in self.codes if code in other.codes),
            tuple(name for name in self.categories if name in other.categories),
            self.missing and other.missing,
            self._joint_origin(other),
        )

    def union(self, other: "Clause") -> "Clause | None":
        """The clause that holds where either does, or None if their ranges leave a gap."""
        span = self.range or other.range
        if self.range and other.range:
            if max(self.range.low, other.range.low) > min(self.range.high, other.range.high):
                return None
            low, high = min(self.range.low, other.range.low), max(self.range.high, other.range.high)
            span = Range.between(low, high)
        return Clause(
            self.feature,
            span,
            tuple(sorted({*self.codes, *other.codes})),
            tuple(sorted({*self.categories, *other.categories})),
            self.missing or other.missing,
            self._joint_origin(other),
        )

    def _joint_origin(self, other: "Clause") -> Origin:
        return self.origin if self.origin is other.origin else Origin.BOTH

    def complement(self, feature: Feature) -> "Clause":
        """The clause for the other values that training saw. The range must have one bound only."""
        everything = all_seen(feature)
        rest = everything.range
        if self.range:
            rest = Range.between(-np.inf, self.range.low) or Range.between(self.range.high, np.inf)
        return replace(
            self,
            range=rest,
            codes=tuple(code for code in everything.codes if code not in self.codes),
            categories=tuple(sorted(set(everything.categories) - set(self.categories))),
            missing=everything.missing and not self.missing,
        )

    def parts(self, feature: Feature) -> list[str]:
        """The clause's alternatives in words, to be joined by "or". The first names the feature."""
        parts = []
        if self.values:
            parts.append(_listing(self.values, feature))
        if self.missing:
            parts.append("is missing")
        if self.range:
            return [_range_text(self.feature, self.range), *parts]
        # The splits on a path through a stored tree may exclude each other.
        first, *others = parts or ["has no possible value"]
        return [f"{self.feature} {first}", *others]

    def text(self, feature: Feature) -> str:
        return " or ".join(self.parts(feature))

    def to_json(self) -> dict[str, Any]:
        """The clause in the form that `loe show --json` prints."""
        span = self.range and {"above": self.range.above, "at_most": self.range.at_most}
        values = list(self.values)
        return {"feature": self.feature, "range": span, "values": values, "missing": self.missing}

    @classmethod
    def from_json(cls, form: Mapping[str, Any], feature: Feature) -> "Clause":
        """Read the form that `to_json` writes."""
        span, values = form.get("range"), form.get("values", ())
        if span is not None:
            bounds = (span.get("above"), span.get("at_most"))
            span = Range(*(None if bound is None else float(bound) for bound in bounds))
        codes = {float(value) for value in values} if feature.is_number else ()
        names = () if feature.is_number else {text_form(value) or "" for value in values}
        missing = form.get("missing", False)
        return cls(feature.name, span, tuple(sorted(codes)), tuple(sorted(names)), missing)


def all_seen(feature: Feature) -> Clause:
    """The clause that holds for every value that training saw."""
    return Clause(
        feature.name,
        Range() if feature.profile.marks else None,
        tuple(code for code in feature.special_values if code in feature.seen_listed),
        tuple(name for name in feature.categories if name in feature.seen_listed),
        feature.profile.missing_rows > 0,
    )


def merge(clauses: Iterable[Clause]) -> tuple[Clause, ...]:
    """Intersect the clauses that test the same feature, keeping the order of first mention."""
    merged: dict[str, Clause] = {}
    for clause in clauses:
        earlier = merged.get(clause.feature)
        merged[clause.feature] = earlier.intersect(clause) if earlier else clause
    return tuple(merged.values())


def identity(clauses: Iterable[Clause]) -> list[Any]:
    """What some clauses say, as plain data to hash. Their order and origin do not count."""
    return [
        [
            clause.feature,
            clause.range and [number_text(clause.range.low), number_text(clause.range.high)],
            [number_text(code) for code in clause.codes],
            clause.categories,
            clause.missing,
        ]
        for clause in sorted(clauses, key=lambda clause: clause.feature)
    ]


def all_hold(clauses: Sequence[Clause], columns: Columns) -> Flags:
    """Whether all of the clauses hold, for every row of a table."""
    flags = np.ones(len(columns), dtype=bool)
    for clause in clauses:
        flags &= clause.mask(columns)
    return flags


def conjunction_text(clauses: Sequence[Clause], features: Mapping[str, Feature]) -> str:
    """The clauses in words, joined by "and". With none, the text is "otherwise"."""
    texts = []
    for clause in clauses:
        parts = clause.parts(features[clause.feature])
        text = " or ".join(parts)
        texts.append(f"({text})" if len(parts) > 1 and len(clauses) > 1 else text)
    return " and ".join(texts) or "otherwise"


def _range_text(name: str, span: Range) -> str:
    if span.at_most is None:
        if span.above is None:
            return f"{name} is any ordinary number"
        bound, is_stepped = _bound_text(span.above)
        return f"{name} {'>=' if is_stepped else '>'} {bound}"
    bound, is_stepped = _bound_text(span.at_most)
    text = f"{name} {'<' if is_stepped else '<='} {bound}"
    if span.above is None:
        return text
    bound, is_stepped = _bound_text(span.above)
    return f"{bound} {'<=' if is_stepped else '<'} {text}"


def _bound_text(bound: float) -> tuple[str, bool]:
    """The text of a bound, and whether the text is of the next float64 above it.

    A policy's "below 18" is stored as "at most the float64 just under 18". It is printed as "< 18".
    """
    own, next_up = number_text(bound), number_text(math.nextafter(bound, math.inf))
    return (next_up, True) if len(next_up) + 4 < len(own) else (own, False)


def _listing(values: Sequence[float | str], feature: Feature) -> str:
    if len(values) == 1:
        return f"is {_value_text(values[0])}"
    if len(values) > 2 and (ends := _ends_of_run(values, feature)):
        return f"is {_value_text(ends[0])} to {_value_text(ends[1])}"
    left_out = [name for name in feature.categories if name not in values]
    if len(values) > 3 and 0 < len(left_out) < len(values):
        return f"is a known value other than {{{', '.join(map(_value_text, left_out))}}}"
    return f"is one of {{{', '.join(map(_value_text, values))}}}"


def _ends_of_run(values: Sequence[float | str], feature: Feature) -> tuple[str, str] | None:
    """The first and last of some categories, if they are neighbours in a declared order."""
    places = [place for place, name in enumerate(feature.order) if name in values]
    if not places or places[-1] - places[0] + 1 != len(values):
        return None
    return feature.order[places[0]], feature.order[places[-1]]


def _value_text(value: float | str) -> str:
    if not isinstance(value, str):
        return number_text(value)
    reads_as_syntax = re.search(r'[,{}()"]|\b(and|or)\b|^missing$|^\s|\s$', value)
    if reads_as_syntax or not value.isprintable():
        return json.dumps(value, ensure_ascii=False)
    return value
