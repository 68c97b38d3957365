"""Lays SQL out on indented lines, with comments."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

WIDTH = 80
"""The length at which an expression is continued on further lines, before it is indented."""


class When(NamedTuple):
    """One branch of a CASE."""

    test: str
    value: str
    note: str = ""
    """A comment for the line above the branch."""


def indent(sql: str) -> str:
    return "  " + sql.replace("\n", "\n  ")


def comment(text: str) -> str:
    """One line of comment, which no character of the text can end or extend."""
    shown = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
    # Spark replaces ${name} even here, and continues a comment whose line ends with a backslash.
    return "-- " + shown.replace("${", "$ {") + ("." if shown.endswith("\\") else "")


def noted(note: str, sql: str) -> str:
    """The SQL, below the note as a comment if there is one."""
    return f"{comment(note)}\n{sql}" if note else sql


def case(branches: Iterable[When], otherwise: str | None = None, subject: str = "") -> str:
    """A CASE with a line for each branch. Without a branch, it is `otherwise` alone."""
    lines = []
    for test, value, note in branches:
        is_short = "\n" not in test and len(test) + len(value.split("\n")[0]) < WIDTH
        then = f" THEN {value}" if is_short else "\n" + indent(f"THEN {value}")
        lines.append(noted(note, f"WHEN {test}{then}"))
    if not lines:
        return otherwise or "NULL"
    if otherwise is not None:
        lines.append(f"ELSE {otherwise}")
    return "\n".join([f"CASE {subject}".strip(), *map(indent, lines), "END"])


def if_else(test: str, then: str, otherwise: str | None = None) -> str:
    """A CASE that gives `then` if the test is true, and `otherwise` if it is false or NULL."""
    line = f"CASE WHEN {test} THEN {then}{f' ELSE {otherwise}' if otherwise else ''} END"
    return line if _fits(line) else case([When(test, then)], otherwise)


def chain(operator: str, terms: Sequence[str]) -> str:
    """Terms joined by an operator: on one line if they fit, and otherwise a line for each."""
    line = f" {operator} ".join(terms)
    if _fits(line):
        return line
    return "\n".join([terms[0], *(indent(f"{operator} {term}") for term in terms[1:])])


def bracketed(items: Sequence[str]) -> str:
    """A list in brackets, such as a call's arguments, wrapped over lines if it is long."""
    if _fits(line := ", ".join(items)):
        return f"({line})"
    lines = [items[0]]
    for item in items[1:]:
        if _fits(joined := f"{lines[-1]}, {item}"):
            lines[-1] = joined
        else:
            lines.append(item)
    return "(\n" + ",\n".join(map(indent, lines)) + "\n)"


def one_of(value: str, listed: Sequence[str]) -> str:
    """A test of whether a value is in a list, which must not be empty."""
    return f"{value} IN {bracketed(listed)}" if listed[1:] else f"{value} = {listed[0]}"


def select(items: Iterable[str]) -> str:
    return "SELECT\n" + indent(",\n".join(items))


def _fits(line: str) -> bool:
    return len(line) <= WIDTH and "\n" not in line
