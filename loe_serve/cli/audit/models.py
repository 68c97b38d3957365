"""`loe audit models`: lists the models that a log has archived, or writes one to a file."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from loe_serve.cli.audit import options
from loe_serve.cli.output import escaped, note, warn_ignored
from loe_serve.errors import AuditError

if TYPE_CHECKING:
    from loe_serve.audit.archived_models import ArchivedModel


def models(
    audit: options.Location,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON a model.")] = False,
    extract: Annotated[
        str | None,
        typer.Option(metavar="DIGEST", help="The model to write: 8 or more digits of its digest."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Where to write it.")
    ] = None,
) -> None:
    """List the archived models, or extract one as the file that was served."""
    from loe_serve.audit.archived_models import archived_models, find_archived
    from loe_serve.audit.locations import open_store

    if (extract is None) != (out is None):
        raise AuditError("give --extract and --out together")
    with open_store(audit) as store:
        if extract is not None and out is not None:
            warn_ignored("with --extract", json=as_json)
            options.refuse_to_overwrite(out, audit)
            model = find_archived(store, extract)
            model.save(out)
            print(escaped(f"Wrote model {model.digest} to {out}"))
            return
        found = archived_models(store)
    for archived in found:
        print(json.dumps(asdict(archived)) if as_json else escaped(_line(archived)))
    if not found:
        note("the log has no archived model")


def _line(model: "ArchivedModel") -> str:
    use = f"{', '.join(model.names)}, first recorded {model.first_recorded}"
    what = model.kind or f"UNUSABLE ({model.error})"
    return f"{model.model_digest}  {what}  {use if model.first_recorded else 'in no record'}"
