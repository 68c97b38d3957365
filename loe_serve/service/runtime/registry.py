"""Loads the models to be served, and reloads them when their files change."""

import asyncio
import gc
import logging
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from loe_serve.audit.store import Store
from loe_serve.errors import AuditError, LoeError, ModelError
from loe_serve.model.model import load
from loe_serve.service.runtime.answers import ServedModel
from loe_serve.service.runtime.logs import log
from loe_serve.service.runtime.metrics import Metrics

_Stamp = tuple[int, ...]
"""A file's inode, size and times. If they are unchanged, the file is taken to be unchanged."""


class Registry:
    """The models in one file or folder.

    A bad file stops the server from starting. During a reload it is only reported, and the model
    that it would have replaced goes on serving.
    """

    def __init__(self, source: Path, metrics: Metrics) -> None:
        self._source = source
        self._is_folder = source.is_dir()
        self._metrics = metrics
        self._reload_requested = asyncio.Event()
        self._seen: dict[Path, _Stamp] = {}
        self._failed: dict[Path, _Stamp] = {}
        self._by_file: dict[Path, ServedModel] = {}
        for file in self._files():
            self._seen[file] = _stamp(file)
            self._by_file[file] = ServedModel(file.stem, load(file))
        self.by_key = _index(self._by_file.values())
        """Each model under its name and its digest, and under "" if it is the only one.

        A reload replaces the whole dict, so a call never sees half of a reload.
        """

    @property
    def models(self) -> Collection[ServedModel]:
        return self._by_file.values()

    def reload_now(self) -> None:
        """Ask `watch` to read every file again, whether or not it seems to have changed."""
        self._reload_requested.set()

    async def watch(self, store: Store, seconds: float) -> None:
        """Reload on request, and every `seconds` unless that is 0, until cancelled.

        A new model is archived in `store` before it answers any call.
        """
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds or None):
                    await self._reload_requested.wait()
            if self._reload_requested.is_set():
                self._reload_requested.clear()
                self._seen.clear()
            results: list[str] = []
            by_file = await asyncio.to_thread(self._read_changes, store, results)
            for result in results:
                self._metrics.count_reload(result)
            if by_file != self._by_file:
                self._by_file, self.by_key = by_file, _index(by_file.values())
                # Free the old models now: they hold reference cycles, and a serving process
                # seldom runs the garbage collector by itself.
                gc.collect()

    def _files(self) -> list[Path]:
        if not self._is_folder:
            return [self._source]
        # Skip hidden files: editors and copying tools give such names to unfinished files.
        files = [f for f in self._source.iterdir() if f.suffix == ".loe" and f.name[0] != "."]
        if not files:
            raise ModelError(f"{self._source} holds no .loe file")
        return sorted(files)

    def _read_changes(self, store: Store, results: list[str]) -> dict[Path, ServedModel]:
        """Return the models to serve from now on, which are never none.

        "loaded", "removed" or "failed" is added to `results` for each change. This runs on another
        thread, so it leaves the counting to its caller.
        """
        try:
            files = self._files()
        except (OSError, ModelError) as error:
            self._report(self._source, (), error, results)
            return self._by_file
        self._failed = {file: stamp for file, stamp in self._failed.items() if file in files}
        self._seen = {file: stamp for file, stamp in self._seen.items() if file in files}
        by_file = {}
        for file in files:
            if served := self._read_if_changed(file, store, results) or self._by_file.get(file):
                by_file[file] = served
        if not by_file:
            return self._by_file
        for file in self._by_file.keys() - by_file.keys():
            log(logging.INFO, "model removed", model=file.stem)
            results.append("removed")
        return by_file

    def _read_if_changed(self, file: Path, store: Store, results: list[str]) -> ServedModel | None:
        """Load and archive the file's model. Return None if it is unchanged or cannot be used."""
        # Take the stamp first, so that the next check notices a write made during this read.
        stamp, old = _stamp(file), self._by_file.get(file)
        if self._seen.get(file) == stamp:
            return None
        self._seen[file] = stamp
        try:
            model = load(file)
            if old and old.model.digest == model.digest:
                return None
            served = ServedModel(file.stem, model)
            store.archive(model)
        except Exception as error:
            if isinstance(error, AuditError | OSError):  # the file may be good, so try it again
                del self._seen[file]
            self._report(file, stamp, error, results)
            return None
        log(logging.INFO, "model loaded", model=served.name, digest=model.digest)
        results.append("loaded")
        return served

    def _report(self, path: Path, stamp: _Stamp, error: Exception, results: list[str]) -> None:
        """Log and count a failed reload, once for each version of the file."""
        if self._failed.get(path) != stamp:
            self._failed[path] = stamp
            results.append("failed")
            if isinstance(error, LoeError | OSError):
                log(logging.ERROR, "reload failed", file=str(path), cause=str(error))
            else:
                log(logging.ERROR, "reload failed", error, file=str(path))


def _stamp(file: Path) -> _Stamp:
    """Stamp the file that a link points to, because Kubernetes updates a ConfigMap by links."""
    try:
        status = file.stat()
    except OSError:
        return ()
    return (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _index(models: Collection[ServedModel]) -> dict[str, ServedModel]:
    index = {served.name: served for served in models}
    index |= {served.model.digest: served for served in models}
    return index | ({"": next(iter(models))} if len(models) == 1 else {})
