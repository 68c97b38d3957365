"""`loe init`."""

from pathlib import Path
from typing import Annotated

import typer

from loe_serve.cli.options import DataFile, check_output, reads_a_table
from loe_serve.cli.output import note, warn
from loe_serve.errors import DataError
from loe_serve.files import atomic_write
from loe_serve.tables.options import ReadOptions

_MOST_LABELS = 20


@reads_a_table
def init(
    data: DataFile,
    *,
    target: Annotated[
        str | None, typer.Option(help="The outcome; by default the last column.")
    ] = None,
    out: Annotated[Path, typer.Option(help="The policy file to write.")] = Path("loe.toml"),
    reading: ReadOptions,
) -> None:
    """Write a commented lending policy to start from."""
    from loe_serve.lending.policy.starter import likely_codes, starter
    from loe_serve.model.values import number_text
    from loe_serve.tables.table import Table
    from loe_serve.tables.training import read_training_table

    check_output(out)
    if out.exists():
        raise DataError(f"{out} exists and may hold your work; remove it, or give another --out")
    target = target or next(name for name in reversed(Table(data, reading).names) if name)
    table = read_training_table(data, reading, target=target)
    if not 2 <= len(set(table.target.tolist())) <= _MOST_LABELS:
        raise DataError(f"{target!r} does not look like a loan's outcome; name that with --target")
    for warning in table.warnings:
        warn(warning)
    for name, column in table.columns.items():
        if column.dtype != object and (codes := likely_codes(column)):
            note(f"{name}: likely special codes {', '.join(map(number_text, codes))}")
    with atomic_write(out) as stream:
        stream.write(starter(table.columns, table.target, table.warnings).encode())
    note(f"wrote {out} for the target {target!r}; edit it, then pass it to `loe train --config`")
