"""`loe monitor`: checks the decisions in an audit log for drift."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from loe_serve.cli.audit import options
from loe_serve.cli.output import note, warn, warn_ignored
from loe_serve.cli.table_command import read_options
from loe_serve.errors import DataError
from loe_serve.monitoring.limits import CheckStatus, MonitoringLimits
from loe_serve.monitoring.rates import Period

if TYPE_CHECKING:
    from loe_serve.monitoring.report import MonitoringReport


def monitor(
    audit: options.Location,
    model: options.ModelName = None,
    since: options.Since = None,
    until: options.Until = None,
    period: Annotated[
        Period, typer.Option(help="Give the rates and trends for each such period, in UTC.")
    ] = Period.WEEK,
    outcomes: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="A data file with decision_id and outcomes, to use instead of the log's.",
        ),
    ] = None,
    target: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN", help="The outcome column, if not named after the model's target."
        ),
    ] = None,
    bad_label: Annotated[
        list[str] | None,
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
        typer.Option(min=0, max=1, help="Add this to each expected bad rate before testing it."),
    ] = MonitoringLimits.bad_rate_margin,
    false_alarm_rate: Annotated[
        float,
        typer.Option(help="How often chance may breach a model's bad rates, or its PSIs."),
    ] = MonitoringLimits.false_alarm_rate,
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
    out: Annotated[
        Path | None,
        typer.Option(metavar="PAGE.html", help="Also write an HTML page, with trends by period."),
    ] = None,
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
        false_alarm_rate=false_alarm_rate,
    )
    only = options.record_filter(model=model, since=since, until=until)
    if not outcomes and target is not None:
        raise DataError("--target names a column, so you need --outcomes")
    if len(set(bad_label or ())) > 1:
        raise DataError(
            "give --bad-label once; a model that was trained with several needs none here"
        )
    label = bad_label[0] if bad_label else None
    file = OutcomeFile(outcomes, read_options(context), target, label) if outcomes else None
    if out:
        if out.suffix.lower() not in (".html", ".htm"):
            raise DataError(f"--out names an HTML page, so it must end in .html: {out}")
        options.refuse_to_overwrite(out, audit, *([outcomes] if outcomes else []))
    report = monitor_decisions(audit, only, period, limits, file, label)
    if not outcomes:
        warn_ignored("without --outcomes", **read_options(context).given)
    if not report.outcomes:
        _report_outcome_flags(label, limits)
    elif not report.outcomes.used:
        warn(f"{outcomes or 'the log'} has no outcome for any of these decisions")
    if model is not None and not report.models:
        warn(f"no selected decision was made by the model {model!r}")
    _warn_of_unused_limits(report)
    if out:
        from loe_serve.report.monitoring.page import write_page

        write_page(report, only, out)
        note(f"wrote {out}")
    if as_json:
        print_json(report)
    else:
        print_tables(report)
    if report.status is CheckStatus.BREACH:
        raise typer.Exit(1)


def _report_outcome_flags(bad_label: str | None, limits: MonitoringLimits) -> None:
    """When there are no outcomes, refuse or name the flags that apply only to them."""
    if (bad_label, limits.mean_margin) != (None, None):
        raise DataError("--bad-label and --mean-margin need --outcomes, or outcomes in the log")
    warn_ignored(
        "without --outcomes",
        bad_rate_margin=limits.bad_rate_margin != MonitoringLimits.bad_rate_margin,
        min_outcomes=limits.min_outcomes != MonitoringLimits.min_outcomes,
    )


def _warn_of_unused_limits(report: "MonitoringReport") -> None:
    """Name the thresholds that apply to none of the monitored models."""
    limits = report.limits
    periods = [period for model in report.models for period in model.periods]
    if periods and not any(period.fallback for period in periods):
        warn_ignored("on a model with no partial matches", max_fallback=limits.max_fallback)
    if periods and not any(period.referral for period in periods):
        warn_ignored("on a model with no policy", max_referral=limits.max_referral)
    checks = [model.performance for model in report.models if model.performance]
    if checks and checks[0].bad_label is not None:
        warn_ignored("on a classifier", mean_margin=limits.mean_margin)
    elif checks:
        is_given = limits.bad_rate_margin != MonitoringLimits.bad_rate_margin
        warn_ignored("on a regression", bad_rate_margin=is_given)
