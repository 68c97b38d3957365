"""The models being served, kept in step with their files."""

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


class Registry:
    """A bad file is an error at the start. Later it leaves the old model serving."""

    def __init__(self, source: Path, metrics: Metrics) -> None:
        self._source = source
        self._is_folder = source.is_dir()
        self._metrics = metrics
        self._asked = asyncio.Event()
        self._seen: dict[Path, _Stamp] = {}
        self._failed: dict[Path, _Stamp] = {}
        self._by_file: dict[Path, ServedModel] = {}
        for file in self._files():
            self._seen[file] = _stamp(file)
            self._by_file[file] = ServedModel(file.stem, load(file))
        self.by_key = _index(self._by_file.values())
        """By name and by digest, and by "" if there is one model. Replaced whole, never changed."""

    @property
    def models(self) -> Collection[ServedModel]:
        return self._by_file.values()

    def reload_now(self) -> None:
        self._asked.set()

    async def follow(self, store: Store, seconds: float) -> None:
        """Reloads when asked, and every `seconds` unless that is 0."""
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds or None):
                    await self._asked.wait()
            if self._asked.is_set():
                self._asked.clear()
                self._seen.clear()
            results: list[str] = []
            by_file = await asyncio.to_thread(self._read_changes, store, results)
            for result in results:
                self._metrics.counts["loe_reloads", result] += 1
            if by_file != self._by_file:
                self._by_file, self.by_key = by_file, _index(by_file.values())
                # A model has cycles, and a serving process seldom collects on its own.
                gc.collect()

    def _files(self) -> list[Path]:
        if not self._is_folder:
            return [self._source]
        # Hidden names are editors' and copiers' unfinished files.
        files = [f for f in self._source.iterdir() if f.suffix == ".loe" and f.name[0] != "."]
        if not files:
            raise ModelError(f"{self._source} holds no .loe file")
        return sorted(files)

    def _read_changes(self, store: Store, results: list[str]) -> dict[Path, ServedModel]:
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
        # Stamped before it is read, so that a write during the read shows at the next look.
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
            if isinstance(error, AuditError | OSError):  # the file itself may be good
                del self._seen[file]
            self._report(file, stamp, error, results)
            return None
        log(logging.INFO, "model loaded", model=served.name, digest=model.digest)
        results.append("loaded")
        return served

    def _report(self, path: Path, stamp: _Stamp, error: Exception, results: list[str]) -> None:
        if self._failed.get(path) != stamp:
            self._failed[path] = stamp
            results.append("failed")
            if isinstance(error, LoeError | OSError):
                log(logging.ERROR, "reload failed", file=str(path), cause=str(error))
            else:
                log(logging.ERROR, "reload failed", error, file=str(path))


def _stamp(file: Path) -> _Stamp:
    """It follows links, which is how Kubernetes swaps a ConfigMap's files."""
    try:
        status = file.stat()
    except OSError:
        return ()
    return (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _index(models: Collection[ServedModel]) -> dict[str, ServedModel]:
    index = {served.name: served for served in models}
    index |= {served.model.digest: served for served in models}
    return index | ({"": next(iter(models))} if len(models) == 1 else {})
