"""Reads the columns of the user's table as the model reads its inputs."""

import math
from collections.abc import Mapping
from typing import Any

from sqlglot import exp

from loe_exporters.sql.dialects import Dialect
from loe_exporters.sql.expressions import call, double, if_else
from loe_exporters.sql.steps import Steps
from loe_serve.model.features import Feature
from loe_serve.model.spellings import BLANKS, Spellings


def read_input(feature: Feature, dialect: Dialect, feeds_formula: bool) -> Any:
    """Read an input as a double or as text, with NULL in place of NaN and of empty text.

    NaN must become NULL, because these engines compare it as the largest number.
    """
    column = exp.column(feature.name, quoted=True)
    text = exp.cast(column, "text")
    if not feature.is_number:
        return exp.Nullif(this=text, expression=exp.Literal.string(""))
    number: Any = exp.cast(column, "double")
    if feature.is_flag:
        # PostgreSQL has no cast from a boolean to a double, but every type has one to text.
        number = exp.case(text).when("'true'", double(1.0)).when("'false'", double(0.0))
        number = number.else_(exp.cast(text, "double"))
    elif feature.forgiving and feeds_formula:
        number = _four_bytes_as_decimal(column, dialect)
    if feature.notation:
        number = if_else(dialect.is_text(column), exp.null(), number)
    return exp.Nullif(this=number, expression=double(math.nan))


def read_written(feature: Feature, dialect: Dialect) -> Any:
    """Read a percentage or an amount as text. It is NULL if the column holds numbers.

    `read_input` reads such a feature in the opposite case, and is NULL if the column holds text.
    """
    column = exp.column(feature.name, quoted=True)
    return exp.case().when(dialect.is_text(column), exp.cast(column, "text"))


def with_decimals(number: Any, decimals: Mapping[float, float]) -> Any:
    """The number, with the widened four-byte values of `Inputs.snaps` replaced by decimals."""
    case = exp.case(number)
    for stored, decimal in decimals.items():
        case.when(double(stored), double(decimal), copy=False)
    return case.else_(number)


def matched_category(text: Any, spellings: Spellings, steps: Steps) -> Any:
    """The category that a column's text means, as `Spellings.match` gives it."""
    dialect = steps.dialect
    # TRANSLATE drops the characters that have no replacement.
    changed = dialect.characters("".join(spellings.lower_case) + BLANKS)
    small = dialect.text("".join(spellings.lower_case.values()))
    folded = call("TRANSLATE", text, changed, small)
    is_exact = text.isin(*map(dialect.text, spellings.exact))
    key = steps.named(if_else(is_exact, exp.null(), folded))

    missing = [dialect.text(own) for own, meant in spellings.exact.items() if meant is None]
    case = exp.case().when(text.isin(*missing), exp.null()).when(key.is_(exp.null()), text)
    keys_of: dict[str | None, list[Any]] = {}
    for own, meant in spellings.by_key.items():
        keys_of.setdefault(meant, []).append(dialect.text(own))
    for meant, keys in keys_of.items():
        case.when(key.isin(*keys), exp.null() if meant is None else dialect.text(meant), copy=False)
    return case.else_(text.copy(), copy=False)


def _four_bytes_as_decimal(column: Any, dialect: Dialect) -> Any:
    """The column as a double. If its type is a four-byte float, it is read as `as_decimal` does."""
    widened = exp.cast(column, "double")
    shortest: Any = exp.cast(exp.cast(column, "text"), "double")
    if dialect.name == "duckdb":
        # DuckDB's own text is not always the shortest: it writes 405107.12 as 405107.125.
        rounded = [call("PRINTF", dialect.text(f"%.{digits}g"), widened) for digits in (6, 7, 8, 9)]
        first_fit = exp.case()
        for text in rounded:
            fits = exp.cast(text, "float").eq(exp.cast(widened, "float"))
            first_fit.when(fits, exp.cast(text, "double"), copy=False)
        shortest = first_fit
    has_fraction = call("FLOOR", widened) < widened
    if dialect.name == "spark":  # its FLOOR gives a 64-bit integer, which a large number overflows
        has_fraction = call("RINT", widened).neq(widened)
    return if_else(exp.and_(dialect.is_four_byte(column), has_fraction), shortest, widened)
