"""Arguments that several commands share."""

import inspect
import os
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import typer

from loe_serve.errors import DataError
from loe_serve.tables.options import ReadOptions

_SQLITE_MAGIC = b"SQLite format 3\0"

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file.")]
DataFile = Annotated[Path, typer.Argument(metavar="DATA", help="CSV, TSV, Parquet or xlsx.")]


def reads_a_table(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command a flag for each field of ReadOptions, and passes them as `reading`."""
    flags = []
    for field in fields(ReadOptions):
        kind, text = get_args(field.type)
        repeats = get_origin(kind) is tuple
        option = typer.Option(help=text)
        flags.append(
            inspect.Parameter(
                field.name,
                inspect.Parameter.KEYWORD_ONLY,
                default=None if repeats else field.default,
                annotation=Annotated[list[str] | None if repeats else kind, option],
            )
        )

    @wraps(command)
    def with_reading(**arguments: Any) -> None:
        given = {flag.name: arguments.pop(flag.name) for flag in flags}
        settings: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in given.items()
            if value is not None
        }
        command(**arguments, reading=ReadOptions(**settings))

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "reading"]
    with_reading.__signature__ = inspect.Signature([*own, *flags])  # type: ignore[attr-defined]
    with_reading.__annotations__ = {p.name: p.annotation for p in (*own, *flags)}
    return with_reading


def check_output(out: Path, *inputs: Path | None) -> None:
    """Refuses, before the long work, a file that could not be written or must not be lost."""
    if not out.parent.is_dir() or out.is_dir():
        raise DataError(f"--out {out} is not a file in an existing folder")
    if out.exists() and any(given and given.exists() and out.samefile(given) for given in inputs):
        raise DataError(f"--out {out} is also an input; choose another name")
    if not os.access(out.parent, os.W_OK) or (out.exists() and not out.stat().st_mode & 0o222):
        raise DataError(f"--out {out} is read-only; choose another place")
    if out.is_file():
        with out.open("rb") as stream:
            if stream.read(len(_SQLITE_MAGIC)) == _SQLITE_MAGIC:
                raise DataError(f"--out {out} is a database, perhaps an audit log; choose another")
    elif out.exists():
        raise DataError(f"--out {out} is a device or a pipe; name a file")
