"""The entry point of `loe`. It registers every command, and turns errors into messages."""

import io
import os
import sys
import warnings
from functools import cache
from typing import Annotated, Any

import typer

from loe_serve import __version__
from loe_serve.cli.audit import commands as audit
from loe_serve.cli.command import Command
from loe_serve.cli.demo import demo
from loe_serve.cli.modelling import edit, init, show, train
from loe_serve.cli.output import note, warn
from loe_serve.cli.review import alternatives, check, diff, interpret, report, strategy, workbench
from loe_serve.cli.scoring import export, predict, recourse
from loe_serve.cli.serving import approve, monitor, serve
from loe_serve.cli.table_command import TableCommand
from loe_serve.errors import LoeError

# Typer does not export the base class of its parser's errors, so it is reached through a subclass.
_UsageError: Any = typer.BadParameter.__base__

app = typer.Typer(
    help="Learn small rule sets and scorecards, and serve them as audited decisions.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
# `loe --help` lists the commands in this order. TableCommand adds the flags for reading a table.
app.command()(demo.demo)
app.command(cls=TableCommand)(init.init)
app.command(cls=TableCommand)(train.train)
app.command()(show.show)
app.command(cls=TableCommand)(predict.predict)
app.command()(recourse.recourse)
app.command(cls=TableCommand)(check.check)
app.command(cls=TableCommand)(interpret.interpret)
app.command(cls=TableCommand)(edit.edit)
app.command(cls=TableCommand)(workbench.workbench)
app.command(cls=TableCommand)(strategy.strategy)
app.command(cls=TableCommand)(diff.diff)
app.command(cls=TableCommand)(report.report)
app.command(cls=TableCommand)(alternatives.alternatives)
app.command(cls=TableCommand)(export.export)
app.command()(approve.approve)
app.command()(serve.serve)
app.command(cls=TableCommand)(monitor.monitor)
app.add_typer(audit.app, name="audit")
for registered in (*app.registered_commands, *audit.app.registered_commands):
    if registered.cls is not TableCommand:
        registered.cls = Command


def _print_version(asked: bool) -> None:
    if asked:
        print(f"loe-serve {__version__}")
        raise typer.Exit


@app.callback()
def _global_options(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    # Typer needs a callback to declare a flag that comes before the command's name.
    pass


def main() -> None:
    """Run the command line, and print each warning or error as one line on stderr.

    The exit status is 2 for a wrong flag, and 1 for any other error.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    warn_once = cache(warn)  # A file may be opened, or a model fitted, several times.
    warnings.showwarning = lambda message, *_, **__: warn_once(str(message))
    try:
        sys.exit(app(prog_name="loe", standalone_mode=False))
    except _UsageError as error:
        if (message := error.format_message()).startswith("Usage:"):  # No command was given.
            error.show()
        else:
            note(f"error: {' '.join(message.splitlines())}")
        sys.exit(2)
    except LoeError as error:
        note(f"error: {error}")
        sys.exit(1)
    except OSError as error:
        where = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        note(f"error: {where}{error.strerror or error}")
        sys.exit(1)
    except ModuleNotFoundError as error:  # The serving image leaves out most dependencies.
        module = (error.name or "").partition(".")[0]
        package = "scikit-learn" if module == "sklearn" else module
        note(
            f"error: this command needs the package {package}, which is not installed; install "
            "loe-serve with all of its dependencies, by `pip install .` in its source folder"
        )
        sys.exit(1)
    except MemoryError:
        note("error: there is not enough memory for this input")
        sys.exit(1)
