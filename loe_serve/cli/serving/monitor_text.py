"""Prints a monitoring report, as tables for people or as JSON."""

import json
from dataclasses import asdict

from loe_serve.cli.output import console, counted, escaped, table
from loe_serve.monitoring.report import MonitoredModel, MonitoringReport
from loe_serve.report.monitoring import wording
from loe_serve.report.monitoring.trials import trial_sections


def print_json(report: MonitoringReport) -> None:
    """Print the whole report as one JSON object, with its status and its breaches first."""
    form = {"status": report.status, "breaches": wording.breach_lines(report), **asdict(report)}
    print(json.dumps(form | {"watch": wording.watch_lines(report)}, indent=2))


def print_tables(report: MonitoringReport) -> None:
    """Print each model's tables, what to watch, and then the verdict and the breaches."""
    for model in report.models:
        _print_model(model)
    for section in trial_sections(report):
        print(*map(escaped, [section.heading, *section.lines]), sep="\n", end="\n\n")
        for text in section.tables:
            _print_table(text)
    if line := wording.outcome_rows_line(report):
        print(line)
    for line in wording.watch_lines(report):
        print(escaped(f"Watch {line}"))
    print(wording.verdict(report))
    for line in wording.breach_lines(report):
        print(escaped(f"  {line}"))


def _print_model(model: MonitoredModel) -> None:
    heading = f"{wording.title(model)}: {counted(model.decisions, 'decision')}"
    if model.without_inputs:
        heading += f", of which {model.without_inputs:,} no longer have inputs"
    print(escaped(heading), end="\n\n")
    _print_table(wording.stability_table(model))
    if model.score_shift:
        print(wording.score_shift_line(model.score_shift), end="\n\n")
        _print_table(wording.score_shift_table(model, model.score_shift))
    _print_table(wording.rates_table(model))
    if model.overrides:
        _print_table(wording.overrides_table(model))
    if model.performance:
        _print_table(wording.outcomes_table(model, model.performance))


def _print_table(text: wording.TextTable) -> None:
    grid = table(*text.headings)
    for row in text.rows:
        grid.add_row(*map(escaped, row))
    console().print(grid)
    print()
