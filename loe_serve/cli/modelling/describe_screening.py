"""Prints the screening of a training table, for `loe init` and `loe train`."""

import shlex

from loe_serve.cli.output import console, escaped, note, table, warn
from loe_serve.screening.findings import Screening
from loe_serve.screening.wording import codes_text, column_warnings

# A bureau's file has the same codes in dozens of columns, and a line for each would hide the rest.
_MOST_CODE_WARNINGS = 5
_DIRECTIONS = {1: "rises", -1: "falls", 0: ""}


def print_screening(screening: Screening) -> None:
    """Print a line for each column, with the highest information value first, and the findings."""
    lines = table("column", "type", "missing", "likely codes", "information value", "risk")
    for column in sorted(screening.columns, key=lambda own: -(own.information_value or 0)):
        lines.add_row(
            escaped(column.name),
            column.kind.name.lower(),
            f"{column.missing_share:.1%}",
            codes_text(column.codes, ", "),
            "" if column.information_value is None else f"{column.information_value:.3f}",
            _DIRECTIONS[column.direction],
        )
    console().print(lines)
    for column in screening.columns:
        if column.codes:
            note(f"{column.name}: likely special codes {codes_text(column.codes, ', ')}")
    warn_of_columns(screening)


def warn_of_columns(screening: Screening) -> None:
    """Warn of each leak, and of each column with many rare categories."""
    for text in column_warnings(screening):
        warn(text)


def warn_of_codes(screening: Screening) -> None:
    """Warn of the likely special codes that training is about to read as quantities."""
    coded = [column for column in screening.columns if column.codes]
    for column in coded[:_MOST_CODE_WARNINGS]:
        listing = codes_text(column.codes, ",")
        warn(
            f"column {column.name!r} holds {listing}, read as quantities; if they are special "
            f"codes, declare them with --special-values {shlex.quote(f'{column.name}={listing}')}, "
            f"or for every column with --special-values={listing}"
        )
    if others := coded[_MOST_CODE_WARNINGS:]:
        listing = "; ".join(f"{own.name!r} {codes_text(own.codes, ',')}" for own in others)
        warn(f"there are also likely special codes in {listing}")
