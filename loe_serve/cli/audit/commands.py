"""Registers the commands of `loe audit`."""

import typer

from loe_serve.cli.audit import export, reading, releases, replay, retention, verify

app = typer.Typer(help="Read, check and maintain an audit log.", no_args_is_help=True)

app.command("list")(reading.list_records)
for command in (
    reading.show,
    export.export,
    releases.releases,
    verify.verify,
    replay.replay,
    verify.keygen,
    verify.checkpoint,
    retention.erase,
    retention.purge,
    retention.hold,
    retention.release,
):
    app.command()(command)
