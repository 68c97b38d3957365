"""The workbench's whole state: a model, the changes made to it so far, and the rows to judge by."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Self

from loe_serve.errors import DataError
from loe_serve.evaluation.before_after import BeforeAfter, ChangeMeasurer
from loe_serve.evaluation.fairness.splitting import GroupSpec
from loe_serve.evaluation.portfolio import Portfolio
from loe_serve.lending.policy.cut_offs import CutOffs
from loe_serve.lending.policy.editing import PolicyEdit
from loe_serve.lending.review.checks import check
from loe_serve.lending.review.comparison import ModelDiff, compare_models
from loe_serve.lending.review.edits import Change, Recounted
from loe_serve.lending.review.findings import Finding
from loe_serve.model.history import last_fingerprint
from loe_serve.model.model import Model, load
from loe_serve.model.predictor import ModelKind
from loe_serve.model.sample import Sample
from loe_serve.model.values import Flags
from loe_serve.operations.applicants import BookSettings
from loe_serve.operations.portfolio import read_portfolio
from loe_serve.operations.repeated_edits import RepeatedEdits
from loe_serve.tables.options import ReadOptions
from loe_serve.workbench.caught_warnings import caught_warnings
from loe_serve.workbench.journal import Journal
from loe_serve.workbench.journal import Step as Step
from loe_serve.workbench.saving import as_one_edit, write_new

_REMEMBERED_MODELS = 16


class StaleRevisionError(DataError):
    """A change was asked for from a page that no longer shows the draft's model."""


class ModelDraft:
    """A model that is being edited, with undo and redo. Get one from `open`, and `close` it.

    Any thread may call it. A change is on disk before its method returns, and one that is refused
    leaves the draft as it was.
    """

    def __init__(
        self,
        original: Model,
        model_path: Path,
        data_path: Path,
        portfolio: Portfolio,
        journal: Path,
    ) -> None:
        self.original = original
        self.model_path, self.data_path = model_path, data_path
        self.notices: tuple[str, ...] = ()
        """What the user should know about the data before they trust the figures or edit."""
        self._lock = threading.RLock()
        self._edits = RepeatedEdits(original, portfolio)
        self._measurer = ChangeMeasurer(original, portfolio)
        # The first figures also show whether the data will do, before any file is made.
        self._measurer.figures(original)
        self._has_other_rows = self._edits.has_other_rows(original)
        self._findings = lru_cache(_REMEMBERED_MODELS)(_findings)
        self._journal = Journal(journal, original.digest, self._edits.fingerprint(original))
        try:
            self._edits.prepare(self.current)
        except BaseException:
            self._journal.close()
            raise

    @classmethod
    def open(
        cls,
        model_path: Path,
        data_path: Path,
        reading: ReadOptions | None = None,
        *,
        book: BookSettings | None = None,
        target_column: str | None = None,
        groups: Sequence[GroupSpec] = (),
        journal: Path | None = None,
    ) -> Self:
        """Read a model and its data, and take up any edits that the journal holds.

        `book` names the weights, gains and losses. By default the journal is beside the model, with
        ".draft" added to its name.
        """
        original = load(model_path)
        with caught_warnings() as notices:
            portfolio = read_portfolio(
                original,
                data_path,
                reading or ReadOptions(),
                book or BookSettings(),
                target_column=target_column,
                groups=groups,
            )
            journal = journal or model_path.with_name(f"{model_path.name}.draft")
            draft = cls(original, model_path, data_path, portfolio, journal)
        draft.notices = (*notices, *draft._notices_of_rows())
        return draft

    def close(self) -> None:
        """Release the journal, so that another workbench can take it up."""
        with self._lock:
            self._journal.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def journal_path(self) -> Path:
        return self._journal.path

    @property
    def revision(self) -> int:
        """A number that rises with every edit, undo and redo, also across restarts."""
        return self._journal.place.revision

    @property
    def steps(self) -> tuple[Step, ...]:
        """The steps that are in force, oldest first."""
        with self._lock:
            return self._journal.steps[: self._journal.place.done]

    @property
    def undone(self) -> tuple[Step, ...]:
        """The steps that `redo` would bring back, in that order."""
        with self._lock:
            return self._journal.steps[self._journal.place.done :]

    @property
    def can_undo(self) -> bool:
        return bool(self.steps)

    @property
    def can_redo(self) -> bool:
        return bool(self.undone)

    @property
    def current(self) -> Model:
        """The model with every step that is in force."""
        return steps[-1].model if (steps := self.steps) else self.original

    @property
    def portfolio(self) -> Portfolio:
        """All the rows, with the current model's bad label deciding which outcomes are bad."""
        with self._lock:
            return self._measurer.portfolio_for(self.current)

    @property
    def sample(self) -> Sample:
        """The rows that have an outcome and were not held out, as the current model's features.

        If the data has only held-out rows, it gives those, so that a page has something to show.
        """
        with self._lock:
            return self._edits.sample(self.current)

    def sample_to_count(self) -> Sample:
        """The `sample` to refit a model on. A DataError is raised if no edit may use these rows."""
        with self._lock:
            return self._edits.sample_to_count(self.current)

    @contextmanager
    def at_revision(self, revision: int) -> Iterator[None]:
        """Keep other threads from changing the draft, or refuse if it has changed already."""
        with self._lock:
            if revision != self.revision:
                raise StaleRevisionError(
                    "the model has changed since this page was shown, perhaps in another tab; "
                    "reload the page to see it"
                )
            yield

    def edit(self, changes: Sequence[Change] = (), policy: PolicyEdit | None = None) -> Step:
        """Make changes to the current model, as one step."""
        with self._lock:
            parent = self.current
            is_uncounted = _counted_on(parent) == _counted_on(self.original)
            is_first_count = self._has_other_rows and is_uncounted
            with caught_warnings() as warned:
                result = self._edits.edit(parent, changes, policy)
            texts = [one.text for one in result.changes if not isinstance(one, Recounted)]
            if (
                not texts
                and not is_first_count
                and not compare_models(parent, result.model).differs
            ):
                raise DataError("this would change nothing")
            if not texts or is_first_count:
                texts = [one.text for one in result.changes]  # The new count is news too.
            return self.adopt(result.model, texts, warned)

    def move_cut_offs(self, cut_offs: CutOffs) -> Step:
        """Move the cut-offs, as one step. The model is not counted again."""
        with self._lock:
            model = self._edits.move_cut_offs(self.current, cut_offs)
            return self.adopt(model, model.edits[-1].changes)

    def adopt(self, model: Model, texts: Sequence[str], warnings: Sequence[str] = ()) -> Step:
        """Take a model that was made elsewhere, as one step. `texts` say what was done."""
        with self._lock:
            step = Step(tuple(texts), tuple(warnings), model)
            # Measured first, so that a model which cannot be shown never reaches the journal.
            self._measurer.figures(model)
            self._journal.append(step)
            return step

    def undo(self) -> Step:
        """Take back the last step, and return it."""
        with self._lock:
            if not self.can_undo:
                raise DataError("there is nothing to undo")
            self._move(-1)
            return self.undone[0]

    def redo(self) -> Step:
        """Bring back the step that was last undone, and return it."""
        with self._lock:
            if not self.can_redo:
                raise DataError("there is nothing to redo")
            self._move(1)
            return self.steps[-1]

    def figures(self) -> BeforeAfter:
        """The original's and the current model's figures, and who gets another answer."""
        with self._lock:
            return self._measurer.figures(self.current)

    def swap_rows(self, old: str, new: str) -> Flags:
        """Which of the portfolio's rows are in the swap set from the answer `old` to `new`."""
        with self._lock:
            return self._measurer.swap_rows(self.current, old, new)

    def findings(self) -> tuple[Finding, ...]:
        """What `loe check` finds in the current model. A league cannot be checked, and has none."""
        # Without the lock, so that a slow check does not hold up the next edit.
        return self._findings(self.current)

    def diff(self) -> ModelDiff:
        """How the current model differs from the original, with the swap sets of all the rows."""
        with self._lock:
            return compare_models(self.original, self.current, self.figures().everyone.swaps)

    @property
    def changes(self) -> tuple[str, ...]:
        """What the steps in force did, in order."""
        return tuple(text for step in self.steps for text in step.texts)

    @property
    def has_unsaved_changes(self) -> bool:
        with self._lock:
            return self.can_undo and self.current.digest != self._journal.place.saved

    @property
    def suggested_path(self) -> Path:
        """A name beside the original that no file has yet."""
        path = self.model_path
        names = (path.with_name(f"{path.stem}-v{number}.loe") for number in count(2))
        return next(name for name in names if not os.path.lexists(name))

    def save(self, path: Path, author: str, note: str) -> Model:
        """Write the current model to a new file. The steps become one record of its history."""
        with self._lock:
            current = self.current
            if not self.can_undo:
                raise DataError("there is no change to save")
            model = as_one_edit(self.original, self.steps, len(self.sample), author, note)
            write_new(model, path)
            # The file is saved whether or not the journal can note it.
            with suppress(DataError):
                self._journal.move_to(replace(self._journal.place, saved=current.digest))
            return model

    def _notices_of_rows(self) -> Iterator[str]:
        """Say if the figures may be too good, or if an edit will change more than is asked."""
        if self._edits.refusal:
            yield self._edits.refusal
            return
        if not self.portfolio.held_out:
            yield (
                "none of these rows was held out from training, so edits are measured on the rows "
                "that they are counted on, and the figures may be too good"
            )
        if self.original.kind is ModelKind.RULE_SET and self._has_other_rows:
            yield (
                "the rules were counted on other rows; the first edit of any kind counts them "
                "again on these, which can change their order, PDs and actions"
            )

    def _move(self, steps: int) -> None:
        place = self._journal.place
        self._journal.move_to(replace(place, done=place.done + steps, revision=place.revision + 1))


def _counted_on(model: Model) -> str:
    return last_fingerprint(model.training, model.edits)


def _findings(model: Model) -> tuple[Finding, ...]:
    return () if model.kind is ModelKind.LEAGUE else tuple(check(model))
