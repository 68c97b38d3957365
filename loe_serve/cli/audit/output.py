"""The output that `loe audit verify` and `replay` share: a line a problem, then a verdict."""

from collections.abc import Iterable

import typer

from loe_serve.cli.output import counted, escaped


def print_lines(lines: Iterable[str]) -> int:
    """Print each line as soon as it is produced, and return the number of lines."""
    count = 0
    for line in lines:
        print(escaped(line))
        count += 1
    return count


def conclude(problems: int, covered: str) -> None:
    """Print OK or FAILED with what the check `covered`, and exit with 1 if there were problems."""
    if problems:
        print(f"FAILED: {counted(problems, 'problem')} ({covered})")
        raise typer.Exit(1)
    print(f"OK: {covered}")
