"""The flags that all table-reading commands share."""

from dataclasses import fields

import typer
from typer.main import get_command

from loe_serve.cli.table_command import TableCommand, read_options
from loe_serve.tables.options import ReadOptions


def options_from(arguments):
    app = typer.Typer()

    @app.command(cls=TableCommand)
    def command(context: typer.Context):
        return read_options(context)

    return get_command(app).main(arguments.split(), standalone_mode=False)


def test_without_flags_the_options_have_their_defaults():
    assert options_from("") == ReadOptions()


def test_every_reading_option_has_a_flag():
    options = options_from(
        "--encoding cp1252 --delimiter tab --decimal , --header-row 2 --skip-row 3 --skip-row 9 "
        "--sheet loans --text zip --missing none --rename 1=id"
    )
    assert options == ReadOptions(
        "cp1252", "tab", ",", 2, ("3", "9"), "loans", ("zip",), ("none",), ("1=id",)
    )
    unset = [own.name for own in fields(ReadOptions) if getattr(options, own.name) == own.default]
    assert unset == ["no_header"]  # it excludes --header-row
    assert options_from("--no-header") == ReadOptions(no_header=True)
