"""Loads the models to be served, and reloads them when their files change."""

import asyncio
import gc
import logging
from collections.abc import Collection
from pathlib import Path

from loe_serve.audit.store import Store
from loe_serve.errors import AuditError, ModelError
from loe_serve.model.model import load
from loe_serve.service.runtime.answers import ServedModel
from loe_serve.service.runtime.last_served import last_served, note_served
from loe_serve.service.runtime.logs import log
from loe_serve.service.runtime.metrics import Metrics
from loe_serve.service.runtime.reloading import Stamp, log_failed_reload, next_check, stamp_of


class Registry:
    """The models in one file or folder.

    A bad file is reported, and the model that it would have replaced goes on serving. After a
    restart, that model comes from the audit log. A bad file stops only a server that has never
    served from this path.
    """

    def __init__(self, source: Path, metrics: Metrics) -> None:
        self._source = source
        self._is_folder = source.is_dir()
        self._metrics = metrics
        self._reload_requested = asyncio.Event()
        self._seen: dict[Path, Stamp] = {}
        self._failed: dict[Path, Stamp] = {}
        self._bad_at_start: dict[Path, Exception] = {}
        self._by_file = self._read_at_start(self._files())
        self.by_key = _index(self._by_file.values())
        """Each model under its name and its digest, and under "" if it is the only one.

        A reload replaces the whole dict, so a call never sees half of a reload.
        """

    @property
    def models(self) -> Collection[ServedModel]:
        return self._by_file.values()

    @property
    def is_failing(self) -> bool:
        """Whether some file is now unusable, so that what is served differs from the files."""
        return bool(self._failed or self._bad_at_start)

    def read_bad_files_again(self) -> Exception | None:
        """Before `start`, read the files again if one was bad. Return the first remaining error."""
        if self._bad_at_start:
            self._serve(self._read_at_start(self._files()))
        return next(iter(self._bad_at_start.values()), None)

    def start(self, store: Store) -> None:
        """Archive the models, and take the last good version of any bad file from the archive.

        The bad file's error is raised if nothing was served from this path before, or if no model
        is left to serve.
        """
        by_file = dict(self._by_file)
        if bad := self._bad_at_start:
            digests = last_served(store, self._source)
            for file in bad:
                if digest := digests.get(file.stem):
                    by_file[file] = ServedModel(file.stem, store.model(digest))
            if not (digests and by_file):
                raise next(iter(bad.values()))
        for served in self._by_file.values():
            store.archive(served.model)
        for file, error in bad.items():
            self._report(file, self._seen[file], error, [])
            if isinstance(error, OSError):  # the file may be good, so try it again
                del self._seen[file]
            if file in by_file:
                log(logging.WARNING, "model restored", model=file.stem, digest=digests[file.stem])
        self._bad_at_start = {}
        self._note(store, by_file)
        self._serve(by_file)

    def reload_now(self) -> None:
        """Ask `watch` to read every file again, whether or not it seems to have changed."""
        self._reload_requested.set()

    async def watch(self, store: Store, seconds: float) -> None:
        """Reload on request, and every `seconds` unless that is 0, until cancelled.

        A new model is archived in `store` before it answers any call.
        """
        while True:
            if await next_check(self._reload_requested, seconds):
                self._seen.clear()
            results: list[str] = []
            by_file = await asyncio.to_thread(self._read_changes, store, results)
            for result in results:
                self._metrics.count_reload(result)
            if by_file != self._by_file:
                self._serve(by_file)
                # Free the old models now: they hold reference cycles, and a serving process
                # seldom runs the garbage collector by itself.
                gc.collect()

    def _serve(self, by_file: dict[Path, ServedModel]) -> None:
        self._by_file, self.by_key = by_file, _index(by_file.values())

    def _note(self, store: Store, by_file: dict[Path, ServedModel]) -> None:
        """Note the models in the log for the next start. Serving does not depend on the note."""
        digests = {served.name: served.model.digest for served in by_file.values()}
        try:
            note_served(store, self._source, digests)
        except AuditError as error:
            log(logging.WARNING, "models not noted", cause=str(error))

    def _read_at_start(self, files: list[Path]) -> dict[Path, ServedModel]:
        """Load the good files, and keep the errors of the bad ones. A missing path is raised."""
        self._source.stat()
        by_file, bad = {}, dict[Path, Exception]()
        for file in files:
            self._seen[file] = stamp_of(file)
            try:
                by_file[file] = ServedModel(file.stem, load(file))
            except (ModelError, OSError) as error:
                bad[file] = error
        self._bad_at_start = bad
        return by_file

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
        if by_file != self._by_file:
            self._note(store, by_file)
        return by_file

    def _read_if_changed(self, file: Path, store: Store, results: list[str]) -> ServedModel | None:
        """Load and archive the file's model. Return None if it is unchanged or cannot be used."""
        # Take the stamp first, so that the next check notices a write made during this read.
        stamp, old = stamp_of(file), self._by_file.get(file)
        if self._seen.get(file) == stamp:
            return None
        self._seen[file] = stamp
        try:
            model = load(file)
            if old and old.model.digest == model.digest:
                self._failed.pop(file, None)
                return None
            served = ServedModel(file.stem, model)
            store.archive(model)
        except Exception as error:
            if isinstance(error, AuditError | OSError):  # the file may be good, so try it again
                del self._seen[file]
            self._report(file, stamp, error, results)
            return None
        self._failed.pop(file, None)
        log(logging.INFO, "model loaded", model=served.name, digest=model.digest)
        results.append("loaded")
        return served

    def _report(self, path: Path, stamp: Stamp, error: Exception, results: list[str]) -> None:
        """Log and count a failed reload, once for each version of the file."""
        if self._failed.get(path) != stamp:
            self._failed[path] = stamp
            results.append("failed")
            log_failed_reload(path, error)


def _index(models: Collection[ServedModel]) -> dict[str, ServedModel]:
    index = {served.name: served for served in models}
    index |= {served.model.digest: served for served in models}
    return index | ({"": next(iter(models))} if len(models) == 1 else {})
