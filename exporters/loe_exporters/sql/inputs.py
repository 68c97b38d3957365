"""Reads the columns of the user's table as the model reads its inputs."""

from collections.abc import Mapping

from loe_exporters.sql.dialects import Dialect
from loe_exporters.sql.layout import When, case, if_else, one_of
from loe_exporters.sql.steps import Levels
from loe_serve.model.features import Feature
from loe_serve.model.spellings import BLANKS

_NESTED_CALLS = 8
"""SQLite's parser gives up at a few dozen nested calls."""


def read_input(feature: Feature, dialect: Dialect, feeds_formula: bool) -> str:
    """Read an input as a double or as text, with NULL in place of NaN and of empty text.

    NaN must become NULL, because the engines compare it as the largest number.
    """
    column = dialect.stored(feature.name)
    text, number = dialect.as_text(column), dialect.as_double(column)
    if not feature.is_number:
        return f"NULLIF({text}, '')"
    if dialect.name == "sqlite":
        number = _sqlite_number(feature, column, dialect)
    elif feature.is_flag:
        # PostgreSQL has no cast from a boolean to a double, but every type has one to text.
        number = case([When("'true'", "1"), When("'false'", "0")], dialect.as_double(text), text)
    elif feature.forgiving and feeds_formula:
        number = _four_bytes_as_decimal(column, dialect)
    if feature.notation:
        number = if_else(dialect.has_type(column, "text"), "NULL", number)
    if dialect.name == "sqlite":  # It stores NaN as NULL.
        return number
    nan = "'NaN'" if dialect.name == "postgres" else dialect.as_double("'NaN'")
    return f"NULLIF({number}, {nan})"


def read_written(feature: Feature, dialect: Dialect) -> str:
    """Read a percentage or an amount as text. It is NULL if the column holds numbers.

    `read_input` reads such a feature in the opposite case, and is NULL if the column holds text.
    """
    column = dialect.stored(feature.name)
    return if_else(dialect.has_type(column, "text"), dialect.as_text(column))


def with_decimals(number: str, decimals: Mapping[float, float], dialect: Dialect) -> str:
    """The number, with the widened four-byte values of `Inputs.snaps` replaced by decimals."""
    pairs = (When(dialect.number(own), dialect.number(meant)) for own, meant in decimals.items())
    return case(pairs, number, number)


def add_category(column: str, text: str, feature: Feature, levels: Levels) -> None:
    """Add the category that a column's text means, as `Spellings.match` gives it."""
    spellings, literal = feature.spellings, levels.steps.dialect.text
    key = _add_key(text, feature, levels)
    keys_of: dict[str | None, list[str]] = {}
    for own, meant in spellings.by_key.items():
        keys_of.setdefault(meant, []).append(literal(own))
    branches = [When(f"{key} IS NULL", text)]
    # "NA" is missing even where its key is that of a category "Na".
    shadowed = [
        literal(own)
        for own, meant in spellings.exact.items()
        if meant is None and spellings.by_key.get(spellings.key(own), own) is not None
    ]
    branches += [When(one_of(text, shadowed), "NULL")] if shadowed else []
    branches += [
        When(one_of(key, keys), "NULL" if meant is None else literal(meant))
        for meant, keys in keys_of.items()
    ]
    levels.add(column, case(branches, text), [key])


def _add_key(text: str, feature: Feature, levels: Levels) -> str:
    """Add a column of the text in small letters without blanks, or NULL if it is a category."""
    steps, capitals = levels.steps, feature.spellings.lower_case
    literal, name = steps.dialect.text, f"{feature.name} (key)"
    known = [*map(literal, feature.categories)]
    other = if_else(one_of(text, known), "NULL", text) if known else text
    if steps.dialect.name != "sqlite":
        # LOWER depends on the locale. TRANSLATE drops the characters that have no replacement.
        changes = [literal("".join(capitals) + BLANKS), literal("".join(capitals.values()))]
        folded = f"TRANSLATE(\n  {text},\n  {changes[0]},\n  {changes[1]}\n)"
        key = if_else(one_of(text, known), "NULL", folded) if known else folded
        return levels.add(steps.name(name), key, [text])
    # SQLite has no TRANSLATE, and its LOWER changes only A to Z.
    key = levels.add(steps.name(name), f"LOWER({other})", [text])
    pairs = [*((own, "") for own in BLANKS), *(p for p in capitals.items() if not p[0].isascii())]
    for start in range(0, len(pairs), _NESTED_CALLS):
        value = replaced(key, dict(pairs[start : start + _NESTED_CALLS]), steps.dialect)
        key = levels.add(steps.name(name), value, [key])
    return key


def replaced(text: str, replacements: Mapping[str, str], dialect: Dialect) -> str:
    """The text after each replacement in turn."""
    pairs = [f", {dialect.text(old)}, {dialect.text(new)})" for old, new in replacements.items()]
    lines = ["".join(pairs[at : at + 4]) for at in range(0, len(pairs), 4)]
    if len(lines) == 1:
        return "REPLACE(" * len(pairs) + text + lines[0]
    return "REPLACE(" * len(pairs) + text + "".join(f",\n  {line[2:]}" for line in lines)


def _sqlite_number(feature: Feature, column: str, dialect: Dialect) -> str:
    """SQLite keeps text in any column, and its CAST would read text that is no number as 0."""
    branches = [When(f"{column} = CAST({column} AS NUMERIC)", dialect.as_double(column))]
    if feature.notation:
        return if_else(*branches[0][:2])
    if feature.is_flag:
        for words, number in (("'true', 'yes'", "1e0"), ("'false', 'no'", "0e0")):
            branches.append(When(f"LOWER({column}) IN ({words})", number))
    refusal = dialect.failure("not a number: ", column)
    return case([*branches, When(f"LOWER(TRIM({column})) NOT IN ('', 'nan')", refusal)])


def _four_bytes_as_decimal(column: str, dialect: Dialect) -> str:
    """The column as a double. If its type is a four-byte float, it is read as `as_decimal` does."""
    widened, shortest = dialect.as_double(column), dialect.as_double(dialect.as_text(column))
    # Spark's FLOOR gives a 64-bit integer, which a large number overflows.
    is_whole = f"{'RINT' if dialect.name == 'spark' else 'FLOOR'}({widened}) = {widened}"
    note = "A four-byte float with a fraction is read as its shortest decimal."
    branches = [
        When(f"NOT {dialect.has_type(column, 'four bytes')}", widened),
        When(is_whole, widened, note),
    ]
    if dialect.name == "duckdb":
        # DuckDB's own text is not always the shortest: it writes 405107.12 as 405107.125.
        *rounded, shortest = (
            dialect.as_double(f"PRINTF('%.{digits}g', {widened})") for digits in (6, 7, 8, 9)
        )
        branches += [When(f"CAST({own} AS FLOAT) = {widened}", own) for own in rounded]
    return case(branches, shortest)
