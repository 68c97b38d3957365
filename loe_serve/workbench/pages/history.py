"""The History page, and the undo, redo and save that every page offers."""

from pathlib import Path

from loe_serve.workbench.forms import Form
from loe_serve.workbench.page import Context, Page, Reply, Visit

page = Page("history", "History", view=lambda visit: {})


@page.edit("undo")
def undo(visit: Visit, _: Form) -> Reply:
    return Reply(f"Undone: {'; '.join(visit.draft.undo().texts)}")


@page.edit("redo")
def redo(visit: Visit, _: Form) -> Reply:
    return Reply(f"Redone: {'; '.join(visit.draft.redo().texts)}")


@page.fragment("saving", "saving.html")
def saving(visit: Visit) -> Context:
    return {}


@page.edit("save")
def save(visit: Visit, form: Form) -> Reply:
    """Write a new model file. A name without a folder goes beside the original."""
    path = visit.draft.model_path.parent / Path(form.required("path", "File"))
    model = visit.draft.save(path, form.required("author", "Author"), form.required("note", "Note"))
    return Reply(f"Saved {path}, with the digest {model.digest}")
