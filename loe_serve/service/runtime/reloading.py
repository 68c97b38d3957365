"""Notices changes to the server's files, and keeps the last good reading of its credentials."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

from loe_serve.errors import LoeError
from loe_serve.service.runtime.logs import log
from loe_serve.service.runtime.metrics import Metrics

Stamp = tuple[int, ...]
"""A file's inode, size and times. If they are unchanged, the file is taken to be unchanged."""

_Value = TypeVar("_Value")


def stamp_of(file: Path) -> Stamp:
    """Stamp the file that a link points to, because Kubernetes updates its volumes by links."""
    try:
        status = file.stat()
    except OSError:
        return ()
    return (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


async def next_check(requested: asyncio.Event, seconds: float) -> bool:
    """Wait for a request, or for `seconds` unless that is 0. Return whether a request came."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds or None):
            await requested.wait()
    was_requested = requested.is_set()
    requested.clear()
    return was_requested


def log_failed_reload(file: Path, error: Exception) -> None:
    """Log why a file could not be used, with the error's text only if that is safe to show."""
    if isinstance(error, LoeError | OSError):
        log(logging.ERROR, "reload failed", file=str(file), cause=str(error))
    else:
        log(logging.ERROR, "reload failed", error, file=str(file))


class Credentials(Generic[_Value]):
    """Tokens or TLS material, read again whenever one of its files changes.

    An error in the first reading is raised. A later one is reported, and `current` stays as it was.
    """

    def __init__(self, kind: str, files: Sequence[Path], read: Callable[[], _Value]) -> None:
        self.kind = kind
        self.is_failing = False
        """Whether the files are now unusable, so that `current` comes from an earlier version."""
        self._files = files
        self._read = read
        self._reload_requested = asyncio.Event()
        self._seen = self._stamps()
        self.current = read()
        # A pipe can be read only once.
        self._can_reload = bool(files) and all(file.is_file() for file in files)

    def reload_now(self) -> None:
        """Ask `watch` to read the files again, whether or not they seem to have changed."""
        self._reload_requested.set()

    async def watch(self, seconds: float, metrics: Metrics) -> None:
        """Reload on request, and every `seconds` unless that is 0, until cancelled."""
        while self._can_reload:
            requested = await next_check(self._reload_requested, seconds)
            if result := await asyncio.to_thread(self._reload, requested):
                metrics.count_credential_reload(self.kind, result)

    def _stamps(self) -> list[Stamp]:
        return [stamp_of(file) for file in self._files]

    def _reload(self, requested: bool) -> str:
        """Read the files if need be. Return "loaded" or "failed" for a change, and otherwise ""."""
        stamps = self._stamps()
        changed = stamps != self._seen
        if not (changed or requested or self.is_failing):
            return ""
        self._seen, was_failing = stamps, self.is_failing
        try:
            value = self._read()
        except Exception as error:
            self.is_failing = True
            if was_failing and not changed:
                return ""
            log_failed_reload(self._files[0], error)
            return "failed"
        if self._stamps() != stamps:  # they changed while being read, so leave it to the next check
            return ""
        self.current, self.is_failing = value, False
        if not (changed or was_failing):
            return ""
        log(logging.INFO, "credentials loaded", kind=self.kind)
        return "loaded"
