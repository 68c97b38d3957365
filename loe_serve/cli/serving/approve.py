"""`loe approve`: signs a model, so that a server with `--approvers` will serve it."""

from pathlib import Path
from typing import Annotated

import typer

from loe_serve.cli.options import ModelFile
from loe_serve.cli.output import escaped


def approve(
    model: ModelFile,
    key: Annotated[
        Path, typer.Option(metavar="PEM", help="Your private key, from `loe audit keygen`.")
    ],
    by: Annotated[str, typer.Option(metavar="NAME", help="Your name.")],
    note: Annotated[
        str, typer.Option(metavar="TEXT", help="Why, or a reference. The log keeps it for good.")
    ] = "",
) -> None:
    """Sign a model's digest. The approval goes in MODEL.approvals, and the model is unchanged."""
    from loe_serve.approvals import files
    from loe_serve.approvals.signatures import fingerprint, signed_at

    file, approvals = files.approve(model, key, by, note)
    print(escaped(f"Approved {model} ({approvals[-1].model_digest}). Its approvals, in {file}:"))
    for approval in approvals:
        signer = f"{approval.approver} (key {fingerprint(approval)})"
        print(escaped(f"  {signed_at(approval)}  {signer}  {approval.note}".rstrip()))
