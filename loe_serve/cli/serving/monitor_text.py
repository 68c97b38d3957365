"""Prints a monitoring report, as tables for people or as JSON."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import assert_never

from loe_serve.cli.output import console, counted, escaped, table
from loe_serve.monitoring.breaches import Breach, OutcomeBreach, RateBreach, StabilityBreach
from loe_serve.monitoring.limits import CheckStatus
from loe_serve.monitoring.performance import OutcomeChecks, SegmentCheck
from loe_serve.monitoring.rates import ALL_PERIODS, PeriodRates, RateCheck
from loe_serve.monitoring.report import MonitoredModel, MonitoringReport
from loe_serve.monitoring.score_shift import CharacteristicShift, ScoreShift
from loe_serve.monitoring.segments import SCORE_BANDS
from loe_serve.monitoring.stability import StabilityCheck

_BINS_NAMED = 3


def print_json(report: MonitoringReport) -> None:
    """Print the whole report as one JSON object, with its status and its breaches first."""
    form = {"status": report.status, "breaches": _breach_lines(report), **asdict(report)}
    print(json.dumps(form, indent=2))


def print_tables(report: MonitoringReport) -> None:
    """Print each model's tables, and then the verdict and the breaches."""
    for model in report.models:
        _print_model(model)
    if counts := report.outcomes:
        print(
            f"Outcomes: {counts.used:,} used, {counts.repeated:,} repeated, "
            f"{counts.blank:,} blank, {counts.unmatched:,} for none of these decisions"
            + (f", {counts.unresolved:,} unresolved" if counts.unresolved else "")
        )
    print(_verdict(report))
    for line in _breach_lines(report):
        print(escaped(f"  {line}"))


def _print_model(model: MonitoredModel) -> None:
    heading = f"{_title(model)}: {counted(model.decisions, 'decision')}"
    if model.without_inputs:
        heading += f", of which {model.without_inputs:,} no longer have inputs"
    print(escaped(heading), end="\n\n")
    _print_table(
        ["Stability", "PSI", "Status", "Moved most (training -> live)"],
        map(_stability_row, model.stability),
    )
    if model.score_shift:
        _print_score_shift(model.score_shift, has_cards=model.card_mix is not None)
    _print_table(["Period", "Decisions", "Fallback", "Referral"], map(_period_row, model.periods))
    if model.performance:
        is_banded = model.mix.name == SCORE_BANDS
        _print_outcomes(model.performance, "Score band" if is_banded else "Decided by")


def _print_score_shift(shift: ScoreShift, *, has_cards: bool) -> None:
    """Print the characteristic analysis. `has_cards` says that there is more than one card."""
    change = shift.live_mean - shift.training_mean
    print(
        f"Mean score: {shift.training_mean:.1f} in training and {shift.live_mean:.1f} live, "
        f"a shift of {change:+z.1f} points",
        end="\n\n",
    )
    rows = [["card mix", f"{shift.card_mix:+z.1f}", ""]] if has_cards else []
    rows += [_shift_row(one, has_cards=has_cards) for one in shift.characteristics]
    _print_table(["Shift due to", "Points", "Bin with the largest part (training -> live)"], rows)


def _shift_row(characteristic: CharacteristicShift, *, has_cards: bool) -> list[str]:
    """The characteristic's shift, and the bin that pushed furthest in the same direction."""
    sign = -1 if characteristic.shift < 0 else 1
    main = max(characteristic.bins, key=lambda one: sign * one.shift)
    card = f"card {main.card}, " if has_cards else ""
    move = f"{card}{main.name}: {main.training_share:.1%} -> {main.live_share:.1%}"
    return [characteristic.name, f"{characteristic.shift:+z.1f}", move if main.shift else ""]


def _print_outcomes(checks: OutcomeChecks, heading: str) -> None:
    observed = f"Observed {_measure(checks.bad_label)}"
    _print_table(
        [heading, "Decisions", "Outcomes", "Expected", observed, "95% interval", "Status"],
        (_segment_row(segment, checks.bad_label) for segment in checks.rules),
    )


def _print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    grid = table(*headings)
    for row in rows:
        grid.add_row(*map(escaped, row))
    console().print(grid)
    print()


def _title(model: MonitoredModel) -> str:
    return f"{', '.join(model.names)} {model.digest[:12]}"


def _verdict(report: MonitoringReport) -> str:
    if not report.models:
        return "TOO FEW: no decisions match"
    if report.status is CheckStatus.TOO_FEW:
        return "TOO FEW: nothing has enough decisions to be judged"
    breached = report.count(CheckStatus.BREACH)
    judged = report.count(CheckStatus.BREACH, CheckStatus.OK)
    text = f"{report.status.upper()}: {breached:,} of {judged:,} checks past a threshold"
    waiting = report.count(CheckStatus.TOO_FEW, CheckStatus.UNOBSERVED)
    return text + (f"; {waiting:,} more with too few decisions or outcomes" if waiting else "")


def _breach_lines(report: MonitoringReport) -> list[str]:
    return [
        f"{_title(model)}: {_breach_text(breach)}"
        for model in report.models
        for breach in report.breaches(model)
    ]


def _breach_text(breach: Breach) -> str:
    match breach:
        case StabilityBreach(name, psi, limit):
            return f"PSI of {name} is {psi:.3f}, above {limit:g}"
        case RateBreach(kind, period, rate, limit):
            when = "overall" if period == ALL_PERIODS else f"in {period}"
            return f"{kind} rate {when} is {rate:.1%}, above {limit:.1%}"
        case OutcomeBreach(segment, bad_label):
            expected, observed, interval = _figures(segment, bad_label)
            return (
                f"{_measure(bad_label)} of {segment.name} is {observed} ({interval}), "
                f"against {expected} expected"
            )
        case _:
            assert_never(breach)


def _stability_row(check: StabilityCheck) -> list[str]:
    status = _status_text(check.status)
    if check.status is CheckStatus.TOO_FEW:
        needs = f"has {check.decisions:,} of the {check.decisions_needed:,} decisions needed"
        return [check.name, "-", status, needs]
    if check.psi is None:
        return [check.name, "-", status, "the model has no training counts"]
    moves = []
    for counts in check.moved_most(_BINS_NAMED):
        training, live = check.shares(counts)
        moves.append(f"{counts.name} {training:.1%} -> {live:.1%}")
    return [check.name, f"{check.psi:.3f}", status, "; ".join(moves)]


def _period_row(rates: PeriodRates) -> list[str]:
    fallback, referral = _rate_text(rates.fallback), _rate_text(rates.referral)
    return [rates.period, f"{rates.decisions:,}", fallback, referral]


def _segment_row(segment: SegmentCheck, bad_label: str | None) -> list[str]:
    counts = f"{segment.decisions:,}", f"{segment.outcomes:,}"
    return [segment.name, *counts, *_figures(segment, bad_label), _status_text(segment.status)]


def _rate_text(check: RateCheck | None) -> str:
    if check is None:
        return "-"
    if check.status is CheckStatus.NOT_JUDGED:
        return f"{check.rate:.1%}"
    return f"{check.rate:.1%} {_status_text(check.status)}"


def _status_text(status: CheckStatus) -> str:
    return status.replace("_", " ")


def _measure(bad_label: str | None) -> str:
    return "mean" if bad_label is None else "bad rate"


def _figures(segment: SegmentCheck, bad_label: str | None) -> tuple[str, str, str]:
    """The expected figure, the observed figure and its interval, as text."""

    def text(figure: float | None) -> str:
        if figure is None:
            return "-"
        return f"{figure:.6g}" if bad_label is None else f"{figure:.1%}"

    interval = " to ".join(map(text, segment.interval)) if segment.interval else "-"
    return text(segment.expected), text(segment.observed), interval
