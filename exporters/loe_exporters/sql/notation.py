"""Reads percentages and amounts of money from text, as `Notation.read` does."""

import re

from loe_exporters.sql.dialects import Dialect
from loe_exporters.sql.inputs import replaced
from loe_exporters.sql.layout import When, case, chain, one_of
from loe_exporters.sql.steps import Levels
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


def add_number(
    column: str, number: str, text: str, name: str, notation: Notation, levels: Levels
) -> None:
    """Add an input that is `number`, or else what `text` means. Other text stops the query."""
    dialect, mark = levels.steps.dialect, notation.decimal_mark
    literal, group = dialect.text, THOUSANDS_MARK[mark]

    def part(role: str, value: str, source: str) -> str:
        return levels.add(levels.steps.name(f"{name} ({role})"), value, [source])

    plain = {MINUS: "-"} | dict.fromkeys(SPACES.replace(" ", ""), " ")
    trimmed = part("trimmed", f"TRIM({replaced(text, plain, dialect)})", text)
    dropped = {notation.unit: " "} | {mark + dash: mark + " " for dash in NO_CENTS}
    bare = part("no unit", f"TRIM({replaced(trimmed, dropped, dialect)})", trimmed)
    core = f"{'BTRIM' if dialect.name == 'spark' else 'TRIM'}({bare}, ' +-()')"
    spacers = dict.fromkeys(SPACERS.replace(SPACES, " "), group)
    digits = part("digits", replaced(core, spacers, dialect), bare)

    signs = f"REPLACE(REPLACE({bare}, {core}, '9'), ' ', '')"
    size = replaced(digits, {group: ""} | ({mark: "."} if mark != "." else {}), dialect)
    refused = dialect.failure(f"not a number such as {notation.example}: ", text)
    is_missing = one_of(f"LOWER({trimmed})", [*map(literal, sorted(MISSING_NUMBER))])
    faults = _faults_in_sqlite if dialect.name == "sqlite" else _faults
    branches = [
        When(f"{text} IS NULL", number),
        When(is_missing, "NULL"),
        When(_is_zero(trimmed, notation, dialect), "0", "The accounting format's zero."),
        When(chain("OR", faults(trimmed, digits, size, notation, dialect)), refused, "Malformed."),
        When(f"{signs} IN ('9', '+9')", dialect.as_double(size)),
        When(f"{signs} IN ('-9', '9-', '(9)')", "-" + dialect.as_double(size)),
    ]
    levels.add(column, case(branches, refused), [digits])


def _is_zero(trimmed: str, notation: Notation, dialect: Dialect) -> str:
    unit = notation.unit.replace(" ", "")
    return one_of(f"REPLACE({trimmed}, ' ', '')", [*map(dialect.text, (f"{unit}-", f"-{unit}"))])


def _faults(trimmed: str, digits: str, _: str, notation: Notation, dialect: Dialect) -> list[str]:
    """Tests for a second unit, a unit among the digits, and digits that make no number."""

    def matches(value: str, pattern: str) -> str:
        if dialect.name == "duckdb":
            return f"REGEXP_MATCHES({value}, {dialect.text(pattern)})"
        return f"{value} {'RLIKE' if dialect.name == 'spark' else '~'} {dialect.text(pattern)}"

    unit, mark = re.sub(r"([$^.*+?|\\(){}\[\]])", r"\\\1", notation.unit), notation.decimal_mark
    misplaced = f"{unit}.*{unit}|[0-9].*{unit}.*[0-9]"
    if mark == ",":  # A program that prints 5.125 does not mean 5125.
        misplaced += "|^[-+]?[0-9]+[.][0-9]+$"
    number = digits_pattern(mark).replace(SPACERS, "")
    return [matches(trimmed, misplaced), f"NOT {matches(digits, f'^{number}$')}"]


def _faults_in_sqlite(
    trimmed: str, digits: str, size: str, notation: Notation, dialect: Dialect
) -> list[str]:
    """The tests of `_faults`, for an engine that has GLOB but no regular expressions."""

    def glob(value: str, pattern: str) -> str:
        return f"{value} GLOB {dialect.text(pattern)}"

    unit, mark = re.sub(r"([*?\[])", r"[\1]", notation.unit), notation.decimal_mark
    tests = [glob(trimmed, f"*{unit}*{unit}*"), glob(trimmed, f"*[0-9]*{unit}*[0-9]*")]
    if mark == ",":
        unsigned = f"LTRIM({trimmed}, '+-')"
        is_printed = glob(unsigned, "*[0-9].[0-9]*"), glob(unsigned, "*[^0-9]*[^0-9]*")
        tests.append(f"({is_printed[0]} AND NOT {is_printed[1]})")
    # Thousands marks come before the decimals. The first group has 1 to 3 digits, any groups of 2
    # follow it, and the rest have 3.
    wrong = [",*", "0*,*", "dddd*,*", "*[.eE]*,*", "*,[^0-9]*", "*,d[^0-9]*", "*,dd[^0-9,]*"]
    marks = str.maketrans({"d": "[0-9]", ",": THOUSANDS_MARK[mark], ".": mark})
    wrong += ["*,dddd*", "*,ddd,dd,*"]
    tests += [glob(f"{digits} || ' '", pattern.translate(marks)) for pattern in wrong]
    return [*tests, glob(digits, "*[^-+0-9.,eE]*"), f"{size} <> CAST({size} AS NUMERIC)"]
