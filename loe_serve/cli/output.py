"""Terminal output. Results go to stdout; progress and warnings go to stderr."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.table import Table

from loe_serve.terminal import escaped as escaped

# The line width for a pipe or a file. It is large so that a table's rows are not wrapped.
_PIPE_WIDTH = 1000


def print_json(form: object) -> None:
    """Print indented JSON. Letters stay as they are, and unprintable characters are escaped."""
    text = json.dumps(form, indent=2, ensure_ascii=False)
    print("".join(c if c.isprintable() or c == "\n" else json.dumps(c)[1:-1] for c in text))


def counted(number: int, noun: str) -> str:
    """A number with its noun in the singular or plural, such as "1 rule" or "1,200 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def console(*, stderr: bool = False) -> Console:
    """A rich console that treats markup as plain text, and wraps lines only on a terminal."""
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else _PIPE_WIDTH
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def table(*headers: str) -> Table:
    """An empty table in the style that all commands share. Long cells wrap and are never cut."""
    result = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for header in headers:
        result.add_column(header, overflow="fold")
    return result


def note(text: str) -> None:
    """Print one line on stderr."""
    print(escaped(text), file=sys.stderr)


def warn(text: str) -> None:
    """Print one line on stderr, marked as a warning."""
    note(f"warning: {text}")


def warn_ignored(why: str, **flags: object) -> None:
    """Warn of each of these flags that was given, although it has no effect.

    A flag's value is None or False if it was not given. `why` completes the sentence: for
    ``warn_ignored("without --outcomes", id_column=name)`` it is "--id-column has no effect without
    --outcomes".
    """
    for name, value in flags.items():
        if value is not None and value is not False:
            warn(f"--{name.replace('_', '-')} has no effect {why}")


@contextmanager
def progress_bars() -> Iterator[None]:
    """Show the stages of training on stderr: as a bar on a terminal, and as lines elsewhere."""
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
