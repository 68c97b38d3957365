"""Admits only approved models to a server, by the approvers' keys as they are now."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from loe_serve.errors import LoeError, ModelError
from loe_serve.service.runtime.logs import log
from loe_serve.service.runtime.reloading import Stamp, stamp_of
from loe_serve.service.runtime.settings import Settings
from loe_serve.v1.audit_pb2 import Approval

if TYPE_CHECKING:
    from loe_serve.approvals.approvers import Approvers


class ApprovalGate:
    """Checks models' approvals. Without the setting `approvers` it admits every model.

    While the keys cannot be read it admits none, so that a withdrawn key is never used again. The
    approvals package is imported only if it is needed, because cryptography slows the start.
    """

    def __init__(self, settings: Settings) -> None:
        self._folder, self._needed = settings.approvers, settings.min_approvals
        self._approvers = self._read()
        self._problem = ""
        self._changes = 0

    def reload(self) -> None:
        """Read the keys again. If they have changed, so does every `stamp`."""
        try:
            approvers, problem = self._read(), ""
        except (LoeError, OSError) as error:
            approvers, problem = None, str(error)
        if (approvers, problem) != (self._approvers, self._problem):
            self._approvers, self._problem = approvers, problem
            self._changes += 1
            if approvers:
                log(logging.INFO, "credentials loaded", kind="approvers")

    def stamp(self, model_file: Path) -> Stamp:
        """A stamp that changes with the model's file, its approvals or the keys."""
        if self._folder is None:
            return stamp_of(model_file)
        from loe_serve.approvals.files import files_beside

        files = (model_file, *files_beside(model_file))
        return (self._changes, *(part for file in files for part in stamp_of(file)))

    def admit(self, model_file: Path, digest: str) -> list[Approval]:
        """The approvals beside a model's file that count. Too few raise a NotApprovedError."""
        if self._problem:
            raise ModelError(f"the approvals of {model_file} cannot be checked: {self._problem}")
        return self._approvers.approvals_of(model_file, digest) if self._approvers else []

    def readmit(self, name: str, digest: str, recorded: Iterable[Approval]) -> list[Approval]:
        """As `admit`, for a model from the archive and the approvals of its last release."""
        label = f"the last served version of {name!r}"
        return self._approvers.accept(label, digest, recorded) if self._approvers else []

    def _read(self) -> "Approvers | None":
        if self._folder is None:
            return None
        from loe_serve.approvals.approvers import read_approvers

        return read_approvers(self._folder, self._needed)
