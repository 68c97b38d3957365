"""`loe workbench`: see and change a model in the browser."""

import gc
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from loe_serve.cli.options import DataFile, ModelFile
from loe_serve.cli.output import note, warn
from loe_serve.cli.review import book_flags as flags
from loe_serve.cli.review.group_flags import BandsFlag, GroupFlag, ReferenceFlag, group_specs
from loe_serve.cli.table_command import read_options


def workbench(
    model: ModelFile,
    data: DataFile,
    *,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The port on 127.0.0.1; 0 takes any free one.")
    ] = 0,
    audit: Annotated[
        str | None,
        typer.Option(metavar="FILE|URL", help="An audit log to look up decisions in, read-only."),
    ] = None,
    draft: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Where unsaved edits are kept [default: MODEL.draft]."),
    ] = None,
    target: Annotated[
        str | None, typer.Option(help="The outcome's column, if the model names another.")
    ] = None,
    group: GroupFlag = None,
    bands: BandsFlag = None,
    reference: ReferenceFlag = None,
    weight: flags.Weight = None,
    gain: flags.Gain = None,
    loss: flags.Loss = None,
    context: typer.Context,
) -> None:
    """See a model in the browser, change it, and see at once who in DATA is affected."""
    from loe_serve.audit.locations import open_store
    from loe_serve.workbench.draft import ModelDraft
    from loe_serve.workbench.page import Workbench
    from loe_serve.workbench.server import WorkbenchServer

    if audit is not None:
        # A log that cannot be read is refused now, and not when someone first looks in it.
        with open_store(audit):
            pass
    with ModelDraft.open(
        model,
        data,
        read_options(context),
        book=flags.book_settings(context),
        target_column=target,
        groups=group_specs(group, bands, reference),
        journal=draft,
    ) as opened:
        server = WorkbenchServer(Workbench(opened, audit), port)
        for notice in opened.notices:
            warn(notice)
        note(f"Edits are kept in {opened.journal_path}. Ctrl-C stops the workbench.")
        print(f"The workbench is at {server.address}", flush=True)
        # Otherwise the garbage collector walks all the libraries' objects in the middle of an edit.
        gc.collect()
        gc.freeze()
        with suppress(KeyboardInterrupt):
            server.run()
