"""The entry point: every command, and the one place where errors become messages."""

import io
import os
import sys
import warnings
from typing import Annotated, Any

import typer

from loe_serve import __version__
from loe_serve.cli.audit import commands as audit
from loe_serve.cli.demo import demo
from loe_serve.cli.modelling import edit, init, show, train
from loe_serve.cli.output import note, warn
from loe_serve.cli.review import check, diff, interpret, report
from loe_serve.cli.scoring import export, predict, recourse
from loe_serve.cli.serving import monitor, serve
from loe_serve.errors import LoeError

# Typer exports only this subclass of the error that its parser raises.
_UsageError: Any = typer.BadParameter.__base__

app = typer.Typer(
    help="Learn small ranked rule sets, and serve them as audited decisions.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    init.init,
    train.train,
    show.show,
    predict.predict,
    recourse.recourse,
    check.check,
    interpret.interpret,
    edit.edit,
    diff.diff,
    report.report,
    export.export,
    serve.serve,
    monitor.monitor,
):
    app.command()(command)
app.add_typer(audit.app, name="audit")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"loe-serve {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    warnings.showwarning = lambda message, *_, **__: warn(str(message))
    try:
        sys.exit(app(prog_name="loe", standalone_mode=False))
    except _UsageError as error:
        if (message := error.format_message()).startswith("Usage:"):  # no command was given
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
