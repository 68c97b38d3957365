"""Reads text files, and writes files so that a failure never leaves half of one."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from loe_serve.errors import DataError


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary stream whose content replaces `path` if the block ends without an error.

    The content goes to a temporary file in the same folder, which is synced and then renamed.
    """
    final = Path(path).resolve()
    partial = final.with_name(f".{final.name}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(final)
    except OSError as error:
        if error.filename != str(partial):
            raise
        # Name the file that the user asked for, not the temporary one.
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def read_text(path: str | os.PathLike[str]) -> str:
    """Read a UTF-8 file, without its byte-order mark. Another encoding raises a DataError."""
    try:
        return Path(path).read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise DataError(f"{os.fspath(path)} is not text in UTF-8; save it so") from None
