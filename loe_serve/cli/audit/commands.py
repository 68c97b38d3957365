"""`loe audit`: its commands, gathered."""

import typer

from loe_serve.cli.audit import reading as audit_reading
from loe_serve.cli.audit import replay as audit_replay
from loe_serve.cli.audit import retention as audit_retention
from loe_serve.cli.audit import verify as audit_verify

app = typer.Typer(help="Read, check and maintain an audit log.", no_args_is_help=True)

app.command("list")(audit_reading.list_records)
app.command()(audit_reading.show)
app.command()(audit_reading.export)
app.command()(audit_verify.verify)
app.command()(audit_replay.replay)
app.command()(audit_verify.keygen)
app.command()(audit_verify.checkpoint)
app.command()(audit_retention.erase)
app.command()(audit_retention.purge)
app.command()(audit_retention.hold)
app.command()(audit_retention.release)
