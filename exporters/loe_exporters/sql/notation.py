"""Reads percentages and amounts of money from text, as `Notation.read` does."""

from typing import Any

from sqlglot import exp

from loe_exporters.sql.expressions import call, double
from loe_exporters.sql.steps import Steps
from loe_serve.model.notation import (
    MINUS,
    MISSING_NUMBER,
    NO_CENTS,
    SPACERS,
    SPACES,
    THOUSANDS_MARK,
    Notation,
    digits_pattern,
)


def written_number(column: Any, notation: Notation, steps: Steps) -> Any:
    """The number that a column of text means. Text that is no number makes the query fail."""
    text, mark = steps.dialect.text, notation.decimal_mark
    plain = call(
        "TRANSLATE", column, steps.dialect.characters(MINUS + SPACES), text("-" + " " * len(SPACES))
    )
    trimmed = steps.named(call("TRIM", plain))
    bare = call("REPLACE", trimmed, text(notation.unit), text(" "))
    for dash in NO_CENTS:
        bare = call("REPLACE", bare, text(mark + dash), text(mark + " "))
    bare = steps.named(call("TRIM", bare))

    def matches(value: Any, pattern: str) -> Any:
        return exp.RegexpLike(this=value.copy(), expression=text(f"^(?:{pattern})$"))

    def number(value: Any) -> Any:
        dropped = THOUSANDS_MARK[mark] + SPACERS.replace(SPACES, " ") + "()"
        return exp.cast(call("TRANSLATE", value, text(mark + dropped), text(".")), "double")

    refusal = text(f"not a number such as {notation.example}: ")
    refused = steps.dialect.failure(call("CONCAT", refusal, column))
    digits = digits_pattern(mark).replace(SPACES, " ")
    is_missing = call("LOWER", trimmed).isin(*map(text, sorted(MISSING_NUMBER)))
    case = exp.case().when(exp.or_(column.is_(exp.null()), is_missing), exp.null())
    case = case.when(bare.eq(text("-")), double(0.0))
    if mark == ",":
        case = case.when(matches(trimmed, "[-+]?[0-9]+[.][0-9]+"), refused)
    case = case.when(matches(bare, f"[-+]? *{digits}"), number(bare))
    case = case.when(matches(bare, f"[(] *{digits} *[)]"), -number(bare))
    without_sign = call("LEFT", bare, call("LENGTH", bare) - 1)
    return case.when(matches(bare, f"{digits} *-"), -number(without_sign)).else_(refused)
