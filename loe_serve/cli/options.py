"""The arguments that several commands share, and the check of an `--out` file."""

import os
from pathlib import Path
from typing import Annotated

import typer

from loe_serve.errors import DataError

_SQLITE_MAGIC = b"SQLite format 3\0"

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file.")]
DataFile = Annotated[Path, typer.Argument(metavar="DATA", help="CSV, TSV, Parquet or xlsx.")]


def check_output(out: Path, *inputs: Path | None, flag: str = "--out") -> None:
    """Refuse an `--out` file that cannot be written or must not be replaced.

    It must not be one of the command's `inputs`, read-only, a SQLite database, a device or a pipe.
    Commands call this first, so that a mistake does not surface only after the long work.
    """
    if not out.parent.is_dir() or out.is_dir():
        raise DataError(f"{flag} {out} is not a file in an existing folder")
    if out.exists() and any(given and given.exists() and out.samefile(given) for given in inputs):
        raise DataError(f"{flag} {out} is also an input; choose another name")
    if not os.access(out.parent, os.W_OK) or (out.exists() and not out.stat().st_mode & 0o222):
        raise DataError(f"{flag} {out} is read-only; choose another place")
    if out.is_file():
        with out.open("rb") as stream:
            if stream.read(len(_SQLITE_MAGIC)) == _SQLITE_MAGIC:
                raise DataError(f"{flag} {out} is a database, perhaps an audit log; choose another")
    elif out.exists():
        raise DataError(f"{flag} {out} is a device or a pipe; name a file")
