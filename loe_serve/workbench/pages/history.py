"""The History page, and the undo, redo and save that every page offers."""

from pathlib import Path

from loe_serve.workbench.forms import Form
from loe_serve.workbench.page import Context, Page, Reply, Visit


def history_view(visit: Visit) -> Context:
    """How the current model differs from the original."""
    return {"diff": visit.draft.diff()}


page = Page("history", "History", view=history_view)


@page.edit("undo")
def undo(visit: Visit, _: Form) -> Reply:
    return Reply(f"Undone: {'; '.join(visit.draft.undo().texts)}")


@page.edit("redo")
def redo(visit: Visit, _: Form) -> Reply:
    step = visit.draft.redo()
    return Reply(f"Redone: {'; '.join(step.texts)}", warnings=step.warnings)


@page.fragment("saving", "saving.html")
def saving(visit: Visit) -> Context:
    """The save dialog: the differences, the number of findings, and the form."""
    return {**history_view(visit), "findings": visit.draft.findings()}


@page.edit("save")
def save(visit: Visit, form: Form) -> Reply:
    """Write a new model file. A relative path starts at the original's folder."""
    author, note = form.required("author", "Author"), form.required("note", "Note")
    path = visit.draft.model_path.parent / Path(form.required("path", "File"))
    model = visit.draft.save(path, author, note)
    return Reply(f"Saved {path}, with the digest {model.digest}")
