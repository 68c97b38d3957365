"""Loads the models to be served, and reloads them when their files change."""

import asyncio
import logging
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from loe_serve.audit.group_commit import GroupCommit
from loe_serve.audit.releases import last_served
from loe_serve.audit.store import Store
from loe_serve.audit.writer import Writer
from loe_serve.errors import AuditError, ModelError, NotApprovedError
from loe_serve.model.model import load
from loe_serve.service.runtime.answers import ServedModel
from loe_serve.service.runtime.approval_gate import ApprovalGate
from loe_serve.service.runtime.logs import log
from loe_serve.service.runtime.metrics import Metrics
from loe_serve.service.runtime.releasing import ReleaseRecorder
from loe_serve.service.runtime.reloading import Stamp, log_failed_reload, next_check
from loe_serve.service.runtime.settings import Settings
from loe_serve.v1.audit_pb2 import Approval


class _Admitted(NamedTuple):
    """A model that may be served, and the approvals that it was admitted with."""

    served: ServedModel
    approvals: list[Approval]


_ByFile = dict[Path, _Admitted]


class Registry:
    """The models in one file or folder.

    A bad or unapproved file is reported, and the model that it would have replaced goes on serving.
    After a restart, that model comes from the audit log. A bad file stops only a server that has
    never served from this path.
    """

    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        self._source = settings.models
        self._is_folder = self._source.is_dir()
        self._default = settings.default_model
        self._metrics = metrics
        self._gate = ApprovalGate(settings)
        self.releases = ReleaseRecorder(self._source)
        self._reload_requested = asyncio.Event()
        self._seen: dict[Path, Stamp] = {}
        self._failed: dict[Path, Stamp] = {}
        self._bad_at_start: dict[Path, Exception] = {}
        self._by_file: _ByFile = {}
        self.by_key: dict[str, ServedModel] = {}
        """Each model under its name and its digest, and under "" if it is the default or alone.

        A reload replaces the whole dict, so a call never sees half of a reload.
        """
        self._read_at_start()

    @property
    def models(self) -> Collection[ServedModel]:
        return [admitted.served for admitted in self._by_file.values()]

    @property
    def is_failing(self) -> bool:
        """Whether some file is now unusable, so that what is served differs from the files."""
        return bool(self._failed or self._bad_at_start)

    def read_bad_files_again(self) -> Exception | None:
        """Before `start`, read the bad files again. Return the error that a new log would leave."""
        if self._bad_at_start:
            self._gate.reload()
            self._read_at_start()
        return self._obstacle(self._by_file, has_served=False)

    def start(self, writer: Writer) -> None:
        """Archive the models and record their releases. Bad files are replaced from the archive.

        A bad file's error is raised if nothing was served from this path before, or if the default
        model or every model is lacking.
        """
        store, bad = writer.store, self._bad_at_start
        starts = last_served(store, self._source) if bad else {}
        restored = {}
        for file in bad:
            if start := starts.get(file.stem):
                digest, recorded = start.header.model_digest, start.header.model_start.approvals
                try:
                    approvals = self._gate.readmit(file.stem, digest, recorded)
                except NotApprovedError:
                    continue
                restored[file] = _Admitted(ServedModel(file.stem, store.model(digest)), approvals)
        by_file = self._by_file | restored
        if obstacle := self._obstacle(by_file, has_served=bool(starts)):
            raise obstacle
        for served in self.models:
            store.archive(served.model)
        self.releases.start_first(writer, dict(by_file.values()))
        for file, error in bad.items():
            self._report(file, self._seen[file], error, [])
            if isinstance(error, OSError):  # the file may be good, so try it again
                del self._seen[file]
        for served, _ in restored.values():
            log(logging.WARNING, "model restored", model=served.name, digest=served.model.digest)
        self._bad_at_start = {}
        self._serve(by_file)

    def reload_now(self) -> None:
        """Ask `watch` to read every file again, whether or not it seems to have changed."""
        self._reload_requested.set()

    async def watch(self, audit: GroupCommit, seconds: float) -> None:
        """Reload on request, and every `seconds` unless that is 0, until cancelled.

        A new model is archived, and its release recorded, before it answers any call.
        """
        while True:
            if await next_check(self._reload_requested, seconds):
                self._seen.clear()
            results: list[str] = []
            by_file = await asyncio.to_thread(self._read_changes, audit.store, results)
            if by_file != self._by_file:
                await self._switch(audit, by_file, results)
            for result in results:
                self._metrics.count_reload(result)

    async def _switch(self, audit: GroupCommit, by_file: _ByFile, results: list[str]) -> None:
        """Serve these models from now on, unless the log cannot record the new ones' starts."""
        old = self._by_file
        new = {file: admitted for file, admitted in by_file.items() if admitted != old.get(file)}
        try:
            await self.releases.start(audit, dict(new.values()))
        except AuditError as error:
            for file in new:
                self._report(file, self._seen.pop(file), error, results)
            return
        if "" in self.by_key and len(by_file) > 1 and not self._default:
            log(logging.WARNING, "no default model: every request must now name its model")
        self._serve(by_file)
        for file, (served, _) in new.items():
            self._failed.pop(file, None)
            log(logging.INFO, "model loaded", model=served.name, digest=served.model.digest)
            results.append("loaded")
        for file, (served, _) in old.items():
            if file in new:
                self.releases.end_soon(audit, served, "replaced")
            elif file not in by_file:
                self.releases.end_soon(audit, served, "removed")
                log(logging.INFO, "model removed", model=served.name)
                results.append("removed")

    def _serve(self, by_file: _ByFile) -> None:
        self._by_file = by_file
        self.by_key = _index(self.models, self._default)

    def _obstacle(self, by_file: _ByFile, *, has_served: bool) -> Exception | None:
        """The error of a bad file that prevents a start with these models, if there is one."""
        for file, error in self._bad_at_start.items():
            is_needed = not by_file or (file.stem == self._default and file not in by_file)
            # A model that awaits its approval is no mistake, so the others may start without it.
            if is_needed or not (has_served or isinstance(error, NotApprovedError)):
                return error
        return None

    def _read_at_start(self) -> None:
        """Load the files not yet loaded, and keep the errors of the bad ones."""
        self._source.stat()  # a missing path is raised
        files = self._files()
        if self._default and self._default not in (names := [file.stem for file in files]):
            raise ModelError(
                f"the default model {self._default!r} is not in {self._source}, "
                f"which has {', '.join(names)}"
            )
        by_file, bad = dict(self._by_file), dict[Path, Exception]()
        for file in files:
            if file not in by_file:
                self._seen[file] = self._gate.stamp(file)
                try:
                    model = load(file)
                    approvals = self._gate.admit(file, model.digest)
                    by_file[file] = _Admitted(ServedModel(file.stem, model), approvals)
                except (ModelError, OSError) as error:
                    bad[file] = error
        self._bad_at_start = bad
        self._serve(by_file)

    def _files(self) -> list[Path]:
        if not self._is_folder:
            return [self._source]
        # Skip hidden files: editors and copying tools give such names to unfinished files.
        files = [f for f in self._source.iterdir() if f.suffix == ".loe" and f.name[0] != "."]
        if not files:
            raise ModelError(f"{self._source} holds no .loe file")
        return sorted(files)

    def _read_changes(self, store: Store, results: list[str]) -> _ByFile:
        """Return the models to serve from now on, which are never none.

        "failed" is added to `results` for each new failure. This runs on another thread, so it
        leaves the counting to its caller.
        """
        self._gate.reload()
        try:
            files = self._files()
        except (OSError, ModelError) as error:
            self._report(self._source, (), error, results)
            return self._by_file
        # Callers rely on the default model, so the loss of its file counts as a bad file.
        files += [f for f in self._by_file if f.stem == self._default and f not in files]
        self._failed = {file: stamp for file, stamp in self._failed.items() if file in files}
        self._seen = {file: stamp for file, stamp in self._seen.items() if file in files}
        by_file = {}
        for file in files:
            if admitted := self._read_if_changed(file, store, results) or self._by_file.get(file):
                by_file[file] = admitted
        return by_file or self._by_file

    def _read_if_changed(self, file: Path, store: Store, results: list[str]) -> _Admitted | None:
        """Load and archive the file's model. Return None if it is unchanged or cannot be used."""
        stamp: Stamp = ()
        try:
            # Take the stamp first, so that the next check notices a write made during this read.
            stamp, old = self._gate.stamp(file), self._by_file.get(file)
            if self._seen.get(file) == stamp:
                return None
            self._seen[file] = stamp
            model = load(file)
            # Also for a model that is live, so that the loss of its approval is reported.
            approvals = self._gate.admit(file, model.digest)
            if old and old.served.model.digest == model.digest:
                self._failed.pop(file, None)
                return None
            admitted = _Admitted(ServedModel(file.stem, model), approvals)
            store.archive(model)
        except Exception as error:
            if isinstance(error, AuditError | OSError):  # the file may be good, so try it again
                self._seen.pop(file, None)
            self._report(file, stamp, error, results)
            return None
        return admitted

    def _report(self, path: Path, stamp: Stamp, error: Exception, results: list[str]) -> None:
        """Log and count a failed reload, once for each version of the file."""
        if self._failed.get(path) != stamp:
            self._failed[path] = stamp
            results.append("failed")
            log_failed_reload(path, error)


def _index(models: Collection[ServedModel], default: str | None) -> dict[str, ServedModel]:
    by_name = {served.name: served for served in models}
    index = by_name | {served.model.digest: served for served in models}
    if default is None and len(by_name) == 1:
        (default,) = by_name
    return index | ({"": by_name[default]} if default in by_name else {})
