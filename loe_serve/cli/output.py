"""Terminal output. Results go to stdout; progress and warnings go to stderr."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.table import Table

_PIPE_WIDTH = 1000


def plain(text: str) -> str:
    """Users' text with the characters that a terminal would act on spelled out."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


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


@contextmanager
def progress_bars() -> Iterator[None]:
    """Shows the trainer's stages on stderr: as bars on a terminal, and as lines elsewhere."""
    from rich.progress import Progress

    from loe_serve.train.progress import reporting

    on_terminal = sys.stderr.isatty()
    with Progress(console=console(stderr=True), transient=True, disable=not on_terminal) as bars:
        bar = bars.add_task("Reading")

        def show(stage: str, done: int, total: int) -> None:
            bars.update(bar, description=stage, completed=done, total=total)
            if not on_terminal and not done:
                note(f"{stage}...")

        with reporting(show):
            yield
