"""Reads text files, and writes files so that a failure never leaves half of one."""

import errno
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from loe_serve.errors import DataError


@contextmanager
def atomic_write(path: str | os.PathLike[str], *, overwrite: bool = True) -> Iterator[BinaryIO]:
    """Yield a binary stream whose content replaces `path` if the block ends without an error.

    The content goes to a temporary file in the same folder, which is synced and then renamed. A
    replaced file keeps its permissions, and its owner and group where this user may set them.
    Without `overwrite`, a FileExistsError is raised if the name is taken, even only by a link.
    """
    final = Path(path).resolve() if overwrite else Path(path).absolute()
    partial = final.with_name(f".{final.name}.{secrets.token_hex(4)}.partial")
    try:
        earlier = final.stat() if final.exists() else None
        # Private from the start, or someone could open it before it has the earlier permissions.
        mode = 0o600 if earlier else 0o666
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as stream:
            if earlier:
                _copy_access(earlier, stream.fileno())
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if overwrite:
            partial.replace(final)
        else:
            _add_name(partial, final)
        _sync_folder(final.parent)
    except OSError as error:
        if error.filename != str(partial):
            raise
        # Name the file that the user asked for, not the temporary one.
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def _add_name(partial: Path, final: Path) -> None:
    """Give a file its final name, unless that is taken. No other writer can come in between."""
    try:
        final.hardlink_to(partial)
    except FileExistsError:
        raise
    except OSError:  # Some file systems have no hard links, so reserve the name with an empty file.
        final.touch(exist_ok=False)
        partial.replace(final)


def _copy_access(earlier: os.stat_result, descriptor: int) -> None:
    """Give an open file the group, owner and permissions of the file that it will replace."""
    # Only root may give a file away, and some network file systems allow none of these changes.
    with suppress(OSError):
        os.fchown(descriptor, -1, earlier.st_gid)
        os.fchown(descriptor, earlier.st_uid, -1)
    with suppress(OSError):
        os.fchmod(descriptor, earlier.st_mode & 0o777)


def _sync_folder(folder: Path) -> None:
    """Make a rename in this folder survive a power cut."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except PermissionError:  # A drop folder can be written but not opened.
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # This means that the file system cannot sync a folder.
            raise
    finally:
        os.close(descriptor)


def read_text(path: str | os.PathLike[str]) -> str:
    """Read a UTF-8 file, without its byte-order mark. Another encoding raises a DataError."""
    try:
        return Path(path).read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise DataError(f"{os.fspath(path)} is not text in UTF-8; save it so") from None
