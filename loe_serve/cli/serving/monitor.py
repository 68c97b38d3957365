"""`loe monitor`."""

import json
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from loe_serve.cli.audit import options
from loe_serve.cli.options import reads_a_table
from loe_serve.cli.output import console, counted, plain, table, warn
from loe_serve.errors import DataError
from loe_serve.monitoring.limits import Limits, Status
from loe_serve.tables.options import ReadOptions

if TYPE_CHECKING:
    from loe_serve.monitoring.report import Report


class Period(StrEnum):
    DAY = "day"
    WEEK = "week"
    MONTH = "month"


@reads_a_table
def monitor(
    audit: options.Location,
    model: options.ModelName = None,
    since: options.Since = None,
    until: options.Until = None,
    period: Annotated[Period, typer.Option(help="The span of each rate, in UTC.")] = Period.WEEK,
    outcomes: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A table of decision_id and the outcome.")
    ] = None,
    target: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The outcome's column, if renamed.")
    ] = None,
    bad_label: Annotated[
        str | None, typer.Option(metavar="LABEL", help="If not the model's bad class.")
    ] = None,
    max_psi: Annotated[
        float, typer.Option(help="Highest population stability index.")
    ] = Limits.max_psi,
    max_fallback: Annotated[
        float | None, typer.Option(min=0, max=1, help="Highest share of partial matches.")
    ] = None,
    max_referral: Annotated[
        float | None, typer.Option(min=0, max=1, help="Highest share of referrals.")
    ] = None,
    bad_rate_margin: Annotated[
        float,
        typer.Option(min=0, max=1, help="How far above the expected rate an interval may start."),
    ] = Limits.bad_rate_margin,
    mean_margin: Annotated[
        float | None, typer.Option(help="The same for a regression's mean, on either side.")
    ] = None,
    min_decisions: Annotated[
        int, typer.Option(help="Fewest decisions to judge an index or a rate by.")
    ] = Limits.min_decisions,
    min_outcomes: Annotated[
        int, typer.Option(help="Fewest outcomes to judge a rule by.")
    ] = Limits.min_outcomes,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    *,
    reading: ReadOptions,
) -> None:
    """Compare logged decisions, and their outcomes, with training. Exits with 1 on a breach."""
    from loe_serve.audit.locations import open_store
    from loe_serve.monitoring.report import monitor_log
    from loe_serve.monitoring.wording import breaches

    limits = Limits(
        max_psi=max_psi,
        max_fallback=max_fallback,
        max_referral=max_referral,
        bad_rate_margin=bad_rate_margin,
        mean_margin=mean_margin,
        min_decisions=min_decisions,
        min_outcomes=min_outcomes,
    )
    only = options.chosen(None, model, None, since, until, None)
    source = None
    if outcomes:
        from loe_serve.cli.serving.monitor_outcomes import outcome_source

        source = outcome_source(outcomes, reading, target, bad_label)
    elif (target, bad_label, mean_margin) != (None, None, None):
        raise DataError("--target, --bad-label and --mean-margin need --outcomes")
    with open_store(audit) as store:
        report = monitor_log(store, only, period, limits, source)
    if report.outcomes and not report.outcomes.used:
        warn(f"{outcomes} has no outcome for any of these decisions")
    if as_json:
        form = {"status": report.status, "breaches": breaches(report), **asdict(report)}
        print(json.dumps(form, indent=2))
    else:
        _print(report)
    if report.status is Status.BREACH:
        raise typer.Exit(1)


def _print(report: "Report") -> None:
    from loe_serve.monitoring import wording

    for model in report.models:
        heading = f"{wording.title(model)}: {counted(model.decisions, 'decision')}"
        if model.without_inputs:
            heading += f", of which {model.without_inputs:,} no longer have inputs"
        print(plain(heading), end="\n\n")
        for headings, *rows in wording.grids(model):
            grid = table(*headings)
            for row in rows:
                grid.add_row(*map(plain, row))
            console().print(grid)
            print()
    if counts := report.outcomes:
        print(
            f"Outcomes: {counts.used:,} used, {counts.repeated:,} repeated, "
            f"{counts.blank:,} blank, {counts.unmatched:,} for none of these decisions"
        )
    print(wording.verdict(report))
    for breach in wording.breaches(report):
        print(plain(f"  {breach}"))
