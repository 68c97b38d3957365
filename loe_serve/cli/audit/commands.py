"""Registers the commands of `loe audit`."""

import typer

from loe_serve.cli.audit import (
    export,
    follow_ups,
    migrate,
    models,
    notice,
    reading,
    releases,
    replay,
    retention,
    verify,
)
from loe_serve.cli.table_command import TableCommand

app = typer.Typer(help="Read, check and maintain an audit log.", no_args_is_help=True)

app.command("list")(reading.list_records)
for command in (
    reading.show,
    notice.notice,
    export.export,
    releases.releases,
    follow_ups.record_final,
    follow_ups.record_outcome,
    verify.verify,
    replay.replay,
    verify.keygen,
    verify.checkpoint,
    retention.erase,
    retention.purge,
    retention.reapply,
    retention.hold,
    retention.release,
    models.models,
    migrate.migrate,
):
    app.command()(command)
app.command(cls=TableCommand)(follow_ups.import_outcomes)
