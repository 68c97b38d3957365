"""Terminal output. Results go to stdout; progress and warnings go to stderr."""

import sys

from rich import box
from rich.console import Console
from rich.table import Table

_PIPE_WIDTH = 1000


def plain(text: str) -> str:
    """Users' text with the characters that a terminal would act on spelled out."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def console(*, stderr: bool = False) -> Console:
    """A console that reads no markup in text, and folds lines only on a terminal."""
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else _PIPE_WIDTH
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def table(*headers: str) -> Table:
    result = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for header in headers:
        result.add_column(header, overflow="fold")
    return result


def note(text: str) -> None:
    print(plain(text), file=sys.stderr)


def warn(text: str) -> None:
    note(f"warning: {text}")
