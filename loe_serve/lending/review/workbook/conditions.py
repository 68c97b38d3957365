"""A clause as four cells of a row: its feature, its two bounds, and the values that it lists."""

import math
import re
from collections.abc import Mapping, Sequence

from loe_serve.lending.review.forms import ClauseForm
from loe_serve.lending.review.value_lists import VALUES, quoted, read_values, values_text
from loe_serve.lending.review.workbook.cells import Row, require_empty
from loe_serve.lending.review.workbook.drawing import Column
from loe_serve.model.clauses import Clause, merge
from loe_serve.model.features import Feature
from loe_serve.model.values import number_text, text_form

FEATURE = Column("Feature", 20, is_read=True)
ABOVE = Column("Above", 13, "General", is_read=True)
AT_MOST = Column("At most", 13, "General", is_read=True)
LISTED = Column("Or these values", 20, is_read=True)
TESTS = (ABOVE, AT_MOST, LISTED)
_ANY = "any"
_STEPPED = {ABOVE: "at least", AT_MOST: "below"}
"""The words for a bound that is the float just under a round number."""
_LONGEST_NUMBER = 10


def clause_cells(clause: Clause) -> dict[Column, str | float | None]:
    """The cells that `read_clause` reads back as exactly this clause."""
    listed = [*map(text_form, clause.values), *([None] if clause.missing else [])]
    cells: dict[Column, str | float | None] = {
        FEATURE: quoted(clause.feature),
        LISTED: values_text(listed),
    }
    if span := clause.range:
        cells[ABOVE] = _bound(span.above, ABOVE) if clause.thresholds else _ANY
        cells[AT_MOST] = _bound(span.at_most, AT_MOST)
    return cells


def _bound(bound: float | None, column: Column) -> str | float | None:
    """A long number is written as text, because a spreadsheet would show or save it rounded."""
    if bound is None or len(text := number_text(bound)) <= _LONGEST_NUMBER:
        return bound
    next_up = number_text(math.nextafter(bound, math.inf) or 0)
    return f"{_STEPPED[column]} {next_up}" if len(next_up) + 4 < len(text) else text


def read_feature(row: Row, features: Mapping[str, Feature]) -> Feature:
    """The feature that a row names."""
    cell = row[FEATURE]
    if not cell.text:
        raise cell.mistake("the row needs the name of a feature")
    if cell.name not in features:
        raise cell.mistake(f"{cell.name!r} is not among the model's features")
    return features[cell.name]


def read_clause(row: Row, features: Mapping[str, Feature]) -> Clause:
    """The clause that a row states."""
    feature = read_feature(row, features)
    if not feature.is_number:
        require_empty(row, (ABOVE, AT_MOST), f"the category {feature.name!r}")
    if not any(row[column].text for column in TESTS):
        cell = row[ABOVE if feature.is_number else LISTED]
        raise cell.mistake("the row has no bound and no value; fill it in, or delete the row")
    span = None
    if row[ABOVE].text or row[AT_MOST].text:
        span = {"above": _read_bound(row, ABOVE), "at_most": _read_bound(row, AT_MOST)}
        low, high = span.values()
        if low is not None and high is not None and low >= high:
            raise row[AT_MOST].mistake(f"it must be higher than cell {row[ABOVE].address}")
    text = row[LISTED].text
    if text and not re.fullmatch(VALUES, text):
        raise row[LISTED].mistake("put one comma between values, and close every quote")
    with row[LISTED].blamed():
        values = read_values(text)
        listed = [value for value in values if value is not None]
        keys = {"feature": feature.name, "range": span, "values": listed, "missing": None in values}
        return ClauseForm.model_validate(keys).checked_clause(features, "the row")


def _read_bound(row: Row, column: Column) -> float | None:
    cell = row[column]
    if cell.word in ("", _ANY):
        return None
    number = cell.number(after=_STEPPED[column])
    bound = math.nextafter(number, -math.inf) if cell.word.startswith(_STEPPED[column]) else number
    if math.isinf(bound):
        raise cell.mistake("the number is too large")
    return bound


def read_conjunction(rows: Sequence[Row], features: Mapping[str, Feature]) -> tuple[Clause, ...]:
    """The clauses of rows that must all hold, with one clause for each feature."""
    clauses: tuple[Clause, ...] = ()
    for row in rows:
        clauses = merge([*clauses, read_clause(row, features)])
        if any(clause.is_empty for clause in clauses):
            raise row[FEATURE].mistake("this condition and an earlier one never both hold")
    return clauses
