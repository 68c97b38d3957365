"""Refits a draft's league in the background, so that the pages keep answering meanwhile."""

import logging
import threading
from dataclasses import dataclass, replace

from loe_serve.errors import DataError, LoeError
from loe_serve.model.model import Model
from loe_serve.model.sample import Sample
from loe_serve.operations.revise import revise_league
from loe_serve.train.league.revision import Revision
from loe_serve.train.league.stored import StoredLeague
from loe_serve.train.progress import reporting
from loe_serve.workbench.caught_warnings import caught_warnings
from loe_serve.workbench.draft import ModelDraft, StaleRevisionError

_log = logging.getLogger(__name__)


class _CancelledError(Exception):
    """Raised inside training, to stop it."""


@dataclass(frozen=True)
class Progress:
    """A refit that is under way."""

    revision: Revision
    rounds_done: int = 0
    rounds: int = 0
    """It is 0 until the first round starts."""
    is_stopping: bool = False


@dataclass(frozen=True)
class Ending:
    """How a refit ended."""

    text: str
    failed: bool
    draft_revision: int
    """The draft's revision at the time. After a later change the text is out of date."""


class Refitter:
    """Runs one refit at a time. A finished refit becomes one step of the draft."""

    def __init__(self) -> None:
        self.progress: Progress | None = None
        self.ending: Ending | None = None
        self._lock = threading.Lock()

    def start(self, draft: ModelDraft, revision: Revision) -> None:
        """Begin a refit. A DataError is raised at once if the changes are impossible."""
        started_at, parent, sample = draft.revision, draft.current, draft.sample_to_count()
        StoredLeague(parent).check(revision)
        with self._lock:
            if self.progress:
                raise DataError("a refit is already under way; wait for it, or cancel it")
            self.progress, self.ending = Progress(revision), None
            arguments = (draft, started_at, parent, revision, sample)
            # A daemon, so that a long refit does not keep a stopped workbench alive.
            threading.Thread(target=self._run, args=arguments, name="refit", daemon=True).start()

    def cancel(self) -> None:
        """Have the refit stop at the end of its present round."""
        with self._lock:
            if not self.progress:
                raise DataError("the refit has already ended; Undo takes back a finished one")
            self.progress = replace(self.progress, is_stopping=True)

    def _run(
        self, draft: ModelDraft, started_at: int, parent: Model, revision: Revision, sample: Sample
    ) -> None:
        def advance(_stage: str, done: int, total: int) -> None:
            self._stop_if_cancelled()
            # If the draft has changed, this raises now and saves the remaining rounds.
            with draft.at_revision(started_at), self._lock:
                assert self.progress
                self.progress = replace(self.progress, rounds_done=done, rounds=total)

        failed = True
        try:
            with caught_warnings() as warned, reporting(advance):
                model = revise_league(parent, revision, sample)
            self._stop_if_cancelled()
            with draft.at_revision(started_at):
                step = draft.adopt(model, model.edits[-1].changes, warned)
            text, failed = f"Done: {'; '.join(step.texts)}.", False
        except _CancelledError:
            text, failed = "The refit was cancelled, and the league is unchanged.", False
        except StaleRevisionError:
            text = "The refit was discarded, because the model was changed while it ran."
        except LoeError as error:
            text = f"The refit failed: {error}"
        except Exception:
            # Nobody waits for this thread, so the page would otherwise show progress for ever.
            _log.exception("the refit failed")
            text = "The refit failed unexpectedly. The workbench's terminal shows the cause."
        ending = Ending(text, failed, draft.revision)
        with self._lock:
            self.ending, self.progress = ending, None

    def _stop_if_cancelled(self) -> None:
        if self.progress and self.progress.is_stopping:
            raise _CancelledError
