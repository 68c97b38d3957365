"""`loe init`: write a lending policy to start from."""

from pathlib import Path
from typing import Annotated

import typer

from loe_serve.cli.options import DataFile, check_output
from loe_serve.cli.output import note, warn
from loe_serve.cli.table_command import read_options
from loe_serve.errors import DataError
from loe_serve.files import atomic_write


def init(
    data: DataFile,
    *,
    target: Annotated[
        str | None, typer.Option(help="The outcome; by default the last column.")
    ] = None,
    out: Annotated[Path, typer.Option(help="The policy file to write.")] = Path("loe.toml"),
    context: typer.Context,
) -> None:
    """Summarise a loan file's columns, and write a commented lending policy to start from."""
    from loe_serve.cli.modelling.describe_screening import print_screening
    from loe_serve.operations.init import draft_policy

    check_output(out)
    if out.exists():
        raise DataError(f"{out} exists and may hold your work; remove it, or give another --out")
    draft = draft_policy(data, read_options(context), target)
    for warning in draft.warnings:
        warn(warning)
    print_screening(draft.screening)
    with atomic_write(out) as stream:
        stream.write(draft.toml.encode())
    note(
        f"wrote {out} for the target {draft.target!r}; "
        "edit it, then pass it to `loe train --config`"
    )
