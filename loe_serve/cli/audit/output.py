"""How the commands that read an audit log list problems and conclude."""

from collections.abc import Iterable

import typer

from loe_serve.cli.output import counted, plain


def print_all(problems: Iterable[object]) -> int:
    """Prints each as it is found, and gives their number."""
    count = 0
    for problem in problems:
        print(plain(str(problem)))
        count += 1
    return count


def conclude(problems: int, covered: str) -> None:
    if problems:
        print(f"FAILED: {counted(problems, 'problem')} ({covered})")
        raise typer.Exit(1)
    print(f"OK: {covered}")
