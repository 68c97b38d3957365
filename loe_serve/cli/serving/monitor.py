"""`loe monitor`: checks the decisions in an audit log for drift."""

from pathlib import Path
from typing import Annotated

import typer

from loe_serve.cli.audit import options
from loe_serve.cli.output import warn
from loe_serve.cli.table_command import read_options
from loe_serve.errors import DataError
from loe_serve.monitoring.limits import CheckStatus, MonitoringLimits
from loe_serve.monitoring.rates import Period


def monitor(
    audit: options.Location,
    model: options.ModelName = None,
    since: options.Since = None,
    until: options.Until = None,
    period: Annotated[
        Period, typer.Option(help="Give the rates for each such period, in UTC.")
    ] = Period.WEEK,
    outcomes: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A data file with a decision_id column and an outcome column."
        ),
    ] = None,
    target: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN", help="The outcome column, if not named after the model's target."
        ),
    ] = None,
    bad_label: Annotated[
        str | None,
        typer.Option(metavar="LABEL", help="The bad outcome, if not the model's own bad class."),
    ] = None,
    max_psi: Annotated[
        float, typer.Option(help="Highest population stability index.")
    ] = MonitoringLimits.max_psi,
    max_fallback: Annotated[
        float | None, typer.Option(min=0, max=1, help="Highest share of partial matches.")
    ] = None,
    max_referral: Annotated[
        float | None, typer.Option(min=0, max=1, help="Highest share of referrals.")
    ] = None,
    bad_rate_margin: Annotated[
        float,
        typer.Option(
            min=0, max=1, help="How far a bad rate's interval may lie above the expected rate."
        ),
    ] = MonitoringLimits.bad_rate_margin,
    mean_margin: Annotated[
        float | None,
        typer.Option(help="How far a regression mean's interval may lie from the expected mean."),
    ] = None,
    min_decisions: Annotated[
        int, typer.Option(help="Decisions needed to judge a stability index or a rate.")
    ] = MonitoringLimits.min_decisions,
    min_outcomes: Annotated[
        int, typer.Option(help="Outcomes needed to judge a rule or a score band.")
    ] = MonitoringLimits.min_outcomes,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    *,
    context: typer.Context,
) -> None:
    """Compare logged decisions, and their outcomes, with training. Exits with 1 on a breach."""
    from loe_serve.cli.serving.monitor_text import print_json, print_tables
    from loe_serve.operations.monitor import OutcomeFile, monitor_decisions

    limits = MonitoringLimits(
        max_psi=max_psi,
        max_fallback=max_fallback,
        max_referral=max_referral,
        bad_rate_margin=bad_rate_margin,
        mean_margin=mean_margin,
        min_decisions=min_decisions,
        min_outcomes=min_outcomes,
    )
    only = options.record_filter(model=model, since=since, until=until)
    if not outcomes and (target, bad_label, mean_margin) != (None, None, None):
        raise DataError("--target, --bad-label and --mean-margin need --outcomes")
    file = OutcomeFile(outcomes, read_options(context), target, bad_label) if outcomes else None
    report = monitor_decisions(audit, only, period, limits, file)
    if report.outcomes and not report.outcomes.used:
        warn(f"{outcomes} has no outcome for any of these decisions")
    if as_json:
        print_json(report)
    else:
        print_tables(report)
    if report.status is CheckStatus.BREACH:
        raise typer.Exit(1)
