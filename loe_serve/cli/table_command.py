"""The flags that say how to read a table, declared once for every command that reads one.

Such a command is registered with ``cls=TableCommand``. It takes a ``context: typer.Context``
parameter, and gets the values of the flags from ``read_options(context)``.
"""

from functools import cache
from typing import Annotated, Any

import typer
from typer.main import get_command

from loe_serve.cli.command import Command
from loe_serve.tables.options import ReadOptions

_CONTEXT_KEY = "loe_serve.read_options"


def reading_flags(
    encoding: Annotated[
        str, typer.Option(help="Text encoding of a CSV file, such as cp1252 or utf-16.")
    ] = ReadOptions.encoding,
    delimiter: Annotated[
        str | None, typer.Option(help="Separator between cells: one character, or 'tab'.")
    ] = None,
    decimal: Annotated[
        str | None, typer.Option(help="Decimal mark, '.' or ','; the other marks thousands.")
    ] = None,
    header_row: Annotated[
        int | None, typer.Option(help="Row that holds the column names, counted from 1.")
    ] = None,
    no_header: Annotated[
        bool,
        typer.Option("--no-header", help="The first row is data; columns are column_1 and so on."),
    ] = False,
    skip_row: Annotated[
        list[str] | None, typer.Option(help="Number of a row to leave out, such as units.")
    ] = None,
    sheet: Annotated[
        str | None, typer.Option(help="Name of the sheet to read in an xlsx workbook.")
    ] = None,
    text: Annotated[
        list[str] | None, typer.Option(help="Column of categories in which NA and 007 stay text.")
    ] = None,
    missing: Annotated[
        list[str] | None, typer.Option(help="Another spelling of a missing value.")
    ] = None,
    rename: Annotated[
        list[str] | None, typer.Option(help="POSITION=NAME: name a column, counted from 1.")
    ] = None,
) -> ReadOptions:
    """Turn the values of the reading flags into `ReadOptions`. The parameters declare the flags."""
    return ReadOptions(
        encoding=encoding,
        delimiter=delimiter,
        decimal=decimal,
        header_row=header_row,
        no_header=no_header,
        skip_row=tuple(skip_row or ()),
        sheet=sheet,
        text=tuple(text or ()),
        missing=tuple(missing or ()),
        rename=tuple(rename or ()),
    )


class TableCommand(Command):
    """A command that has the reading flags after its own."""

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.params.extend(_reading_parameters())

    def invoke(self, ctx: Any) -> Any:
        """Move the reading flags' values into the context, and run the command with the rest."""
        values = {flag.name: ctx.params.pop(flag.name) for flag in _reading_parameters()}
        ctx.meta[_CONTEXT_KEY] = reading_flags(**values)
        return super().invoke(ctx)


def read_options(context: typer.Context) -> ReadOptions:
    """The reading flags that the running `TableCommand` was given."""
    options: ReadOptions = context.meta[_CONTEXT_KEY]
    return options


@cache
def _reading_parameters() -> list[Any]:
    """The parser's object for each reading flag.

    Typer builds them from `reading_flags`, because their constructor differs between its versions.
    """
    app = typer.Typer(add_completion=False)
    app.command()(reading_flags)
    return get_command(app).params
