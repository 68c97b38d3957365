"""The History page, and the undo, redo and save that every page offers."""

import os
from pathlib import Path

from loe_serve.errors import DataError
from loe_serve.workbench.forms import Form
from loe_serve.workbench.page import Context, Page, Reply, Visit
from loe_serve.workbench.sentences import reworded, summary


def history_view(visit: Visit) -> Context:
    """The steps, and how the current model differs from the original."""
    draft = visit.draft
    done = draft.steps
    steps = (*done, *draft.undone)
    befores = (draft.original, *(step.model for step in steps))
    told = list(map(reworded, steps, befores))
    return {"steps": told[: len(done)], "undone": told[len(done) :], "diff": draft.diff()}


page = Page("history", "History", view=history_view)


@page.edit("undo")
def undo(visit: Visit, _: Form) -> Reply:
    step = visit.draft.undo()
    return Reply(f"Undone: {summary(reworded(step, visit.draft.current))}")


@page.edit("redo")
def redo(visit: Visit, _: Form) -> Reply:
    before = visit.draft.current
    step = reworded(visit.draft.redo(), before)
    return Reply(f"Redone: {summary(step)}", warnings=step.warnings)


@page.fragment("saving", "saving.html")
def saving(visit: Visit) -> Context:
    """The save dialog: the differences, the number of findings, and the form."""
    return {"diff": visit.draft.diff(), "findings": visit.draft.findings()}


@page.edit("save")
def save(visit: Visit, form: Form) -> Reply:
    """Write a new model file."""
    author, note = form.required("author", "Author"), form.required("note", "Note")
    path = _typed_path(form.required("path", "File"), visit.draft.model_path.absolute().parent)
    model = visit.draft.save(path, author, note)
    return Reply(f"Saved {path}, with the digest {model.digest}.")


def _typed_path(typed: str, folder: Path) -> Path:
    """The file that the user means. A relative path starts at `folder`."""
    path = Path.home() / typed[2:] if typed.startswith("~/") else folder / typed
    if typed.endswith("/") or os.path.isdir(path):  # noqa: PTH112 (`is_dir` raises for a long name)
        raise DataError(f"{typed!r} names a folder; add a name for the file")
    # In a folder of models, `loe serve` loads only the files that end with ".loe".
    return path if path.suffix else path.with_suffix(".loe")
