"""Turns a draft's steps into a new model file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from loe_serve.errors import DataError
from loe_serve.files import atomic_write
from loe_serve.lending.review.edits import Recounted
from loe_serve.model.history import Edit, last_fingerprint
from loe_serve.model.model import Model
from loe_serve.workbench.journal import Step


def as_one_edit(original: Model, steps: Sequence[Step], rows: int, author: str, note: str) -> Model:
    """The last step's model, with all the steps in its history as one edit of the original.

    The models in between were never files, so the history does not name them. `rows` is the number
    of rows that the steps were counted on.
    """
    changes: list[str] = []
    model, counted = original, Recounted(rows).text
    for step in steps:
        has_record = len(step.model.edits) > len(model.edits)
        changes += step.model.edits[-1].changes if has_record else step.texts
        model = step.model
    if counted in changes:  # Most steps end with it, and once is enough.
        changes = [*(text for text in changes if text != counted), counted]
    fingerprint = last_fingerprint(model.training, model.edits)
    record = Edit(original.digest, author, note, tuple(changes), fingerprint)
    return replace(model, edits=(*original.edits, record))


def write_new(model: Model, path: Path) -> None:
    """Write a model under a name that nothing has yet, or raise a DataError that says why not."""
    content = model.to_bytes()
    try:
        with atomic_write(path, overwrite=False) as stream:
            stream.write(content)
    except FileExistsError:
        raise DataError(f"{path} already exists; choose another name") from None
    except OSError as error:
        raise DataError(f"cannot write {path}: {(error.strerror or '').lower()}") from None
    except ValueError:
        raise DataError(f"{str(path)!r} cannot be the name of a file") from None
