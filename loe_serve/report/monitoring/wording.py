"""The sentences and table rows of a monitoring report, which the terminal and the page share."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import assert_never

from loe_serve.monitoring.breaches import Breach, OutcomeBreach, RateBreach, StabilityBreach
from loe_serve.monitoring.limits import CheckStatus
from loe_serve.monitoring.performance import OutcomeChecks, SegmentCheck
from loe_serve.monitoring.rates import ALL_PERIODS, PeriodRates, RateCheck
from loe_serve.monitoring.report import MonitoredModel, MonitoringReport
from loe_serve.monitoring.score_shift import CharacteristicShift, ScoreShift
from loe_serve.monitoring.segments import SCORE_BANDS
from loe_serve.monitoring.stability import StabilityCheck

_BINS_NAMED = 3
_SMALLEST_P_SHOWN = 0.0001


@dataclass(frozen=True)
class TextTable:
    """A table whose cells are plain text, not yet escaped."""

    headings: list[str]
    rows: list[list[str]]


def title(model: MonitoredModel) -> str:
    """The model's names, and the start of its digest."""
    return f"{', '.join(model.names)} {model.digest[:12]}"


def verdict(report: MonitoringReport) -> str:
    """The report's status, and how many checks it rests on."""
    if not report.models:
        return "TOO FEW: no decisions match"
    if report.status is CheckStatus.TOO_FEW:
        return "TOO FEW: nothing has enough decisions to be judged"
    breached = report.count(CheckStatus.BREACH)
    judged = report.count(CheckStatus.BREACH, CheckStatus.OK)
    text = f"{report.status.upper()}: {breached:,} of {judged:,} checks past a threshold"
    waiting = report.count(CheckStatus.TOO_FEW, CheckStatus.UNOBSERVED)
    return text + (f"; {waiting:,} more with too few decisions or outcomes" if waiting else "")


def breach_lines(report: MonitoringReport) -> list[str]:
    """A line for each breach."""
    return [
        f"{title(model)}: {_breach_text(breach)}"
        for model in report.models
        for breach in report.breaches(model)
    ]


def watch_lines(report: MonitoringReport) -> list[str]:
    """A line for each figure that is high, but is no breach."""
    lines = []
    for model in report.models:
        texts = [f"PSI of {one.name} is {one.psi:.3f}" for one in model.stability if one.watch]
        texts += _recent_drift(model)
        if checks := model.performance:
            texts += [_outcome_text(one, checks.bad_label) for one in checks.segments if one.watch]
        lines += [f"{title(model)}: {text}" for text in texts]
    return lines


def outcome_rows_line(report: MonitoringReport) -> str | None:
    """What became of the outcomes in the file or the log, or None if there were none."""
    if not (counts := report.outcomes):
        return None
    return (
        f"Outcomes: {counts.used:,} used, {counts.repeated:,} repeated, "
        f"{counts.blank:,} blank, {counts.unmatched:,} for none of these decisions"
        + (f", {counts.unresolved:,} unresolved" if counts.unresolved else "")
    )


def score_shift_line(shift: ScoreShift) -> str:
    """The mean score in training and live."""
    return (
        f"Mean score: {shift.training_mean:.1f} in training and {shift.live_mean:.1f} live, "
        f"a shift of {shift.live_mean - shift.training_mean:+z.1f} points"
    )


def stability_table(model: MonitoredModel) -> TextTable:
    """A row for each stability index."""
    headings = ["Stability", "PSI", "Status", "Moved most (training -> live)"]
    return TextTable(headings, [_stability_row(check) for check in model.stability])


def score_shift_table(model: MonitoredModel, shift: ScoreShift) -> TextTable:
    """The characteristic analysis."""
    has_cards = model.card_mix is not None
    rows = [["card mix", f"{shift.card_mix:+z.1f}", ""]] if has_cards else []
    rows += [_shift_row(one, has_cards=has_cards) for one in shift.characteristics]
    headings = ["Shift due to", "Points", "Bin with the largest part (training -> live)"]
    return TextTable(headings, rows)


def rates_table(model: MonitoredModel) -> TextTable:
    """A row for each period, and one for all periods together."""
    headings = ["Period", "Decisions", "Fallback", "Referral"]
    return TextTable(headings, [_period_row(rates) for rates in model.periods])


def overrides_table(model: MonitoredModel) -> TextTable:
    """How the final decisions departed from the model's actions, by period and overall."""

    def share(count: int, total: int) -> str:
        return f"{count:,} of {total:,} ({count / total:.1%})" if total else "-"

    headings = ["Period", "Overridden", "Approvals declined", "Declines approved"]
    headings += ["Referrals approved", "Referrals open"]
    rows = []
    for rates in model.overrides:
        referrals = rates.referrals
        reviewed = referrals.approved + referrals.declined
        rows.append(
            [
                rates.period,
                "-" if rates.override_rate is None else f"{rates.override_rate:.1%}",
                share(rates.approvals.declined, rates.approvals.decisions),
                share(rates.declines.approved, rates.declines.decisions),
                share(referrals.approved, reviewed),
                f"{referrals.decisions - reviewed:,}",
            ]
        )
    return TextTable(headings, rows)


def outcomes_table(model: MonitoredModel, checks: OutcomeChecks) -> TextTable:
    """A row for each segment, and one for all of them together."""
    first = "Score band" if model.mix.name == SCORE_BANDS else "Decided by"
    headings = [first, *_outcome_headings(checks), "Status"]
    rows = [
        [*_outcome_cells(one, checks.bad_label), _status_text(one.status, watch=one.watch)]
        for one in checks.segments
    ]
    if checks.bad_label is not None:
        headings += ["p", "Adjusted p"]
        for row, one in zip(rows, checks.segments, strict=True):
            row += [_p_text(one.p_value), _p_text(one.adjusted_p_value)]
    return TextTable(headings, rows)


def outcomes_by_period_table(checks: OutcomeChecks) -> TextTable:
    """A row of outcomes for each period of decisions."""
    rows = [_outcome_cells(one, checks.bad_label) for one in checks.periods]
    return TextTable(["Decided in", *_outcome_headings(checks)], rows)


def measure(bad_label: str | None) -> str:
    """What the outcomes are summed up by."""
    return "mean" if bad_label is None else "bad rate"


def _recent_drift(model: MonitoredModel) -> Iterator[str]:
    """The indexes that are high in their latest measured period, but that older traffic dilutes."""
    for at, check in enumerate(model.stability):
        measured = [trend for trend in model.trends if trend.stability[at].psi is not None]
        if measured and check.status is not CheckStatus.BREACH:
            period, latest = measured[-1].period, measured[-1].stability[at]
            if latest.is_high:
                yield f"PSI of {check.name} is {latest.psi:.3f} in {period}"


def _outcome_headings(checks: OutcomeChecks) -> list[str]:
    observed = f"Observed {measure(checks.bad_label)}"
    return ["Decisions", "Outcomes", "Expected", observed, "95% interval"]


def _outcome_cells(check: SegmentCheck, bad_label: str | None) -> list[str]:
    return [check.name, f"{check.decisions:,}", f"{check.outcomes:,}", *_figures(check, bad_label)]


def _outcome_text(check: SegmentCheck, bad_label: str | None) -> str:
    expected, observed, interval = _figures(check, bad_label)
    text = f"{measure(bad_label)} of {check.name} is {observed} ({interval})"
    return f"{text}, against {expected} expected"


def _p_text(p_value: float | None) -> str:
    if p_value is None:
        return ""
    return f"<{_SMALLEST_P_SHOWN}" if p_value < _SMALLEST_P_SHOWN else f"{p_value:.4f}"


def _status_text(status: CheckStatus, *, watch: bool = False) -> str:
    return "watch" if watch else status.replace("_", " ")


def _breach_text(breach: Breach) -> str:
    match breach:
        case StabilityBreach(name, psi, limit):
            return f"PSI of {name} is {psi:.3f}, above {limit:g}"
        case RateBreach(kind, period, rate, limit):
            when = "overall" if period == ALL_PERIODS else f"in {period}"
            return f"{kind} rate {when} is {rate:.1%}, above {limit:.1%}"
        case OutcomeBreach(segment, bad_label):
            return _outcome_text(segment, bad_label)
        case _:
            assert_never(breach)


def _stability_row(check: StabilityCheck) -> list[str]:
    status = _status_text(check.status, watch=check.watch)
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


def _shift_row(characteristic: CharacteristicShift, *, has_cards: bool) -> list[str]:
    """The characteristic's shift, and the bin that pushed furthest in the same direction."""
    sign = -1 if characteristic.shift < 0 else 1
    main = max(characteristic.bins, key=lambda one: sign * one.shift)
    card = f"card {main.card}, " if has_cards else ""
    move = f"{card}{main.name}: {main.training_share:.1%} -> {main.live_share:.1%}"
    return [characteristic.name, f"{characteristic.shift:+z.1f}", move if main.shift else ""]


def _period_row(rates: PeriodRates) -> list[str]:
    fallback, referral = _rate_text(rates.fallback), _rate_text(rates.referral)
    return [rates.period, f"{rates.decisions:,}", fallback, referral]


def _rate_text(check: RateCheck | None) -> str:
    if check is None:
        return "-"
    if check.status is CheckStatus.NOT_JUDGED:
        return f"{check.rate:.1%}"
    return f"{check.rate:.1%} {_status_text(check.status)}"


def _figures(segment: SegmentCheck, bad_label: str | None) -> tuple[str, str, str]:
    """The expected figure, the observed figure and its interval, as text."""

    def text(figure: float | None) -> str:
        if figure is None:
            return "-"
        return f"{figure:.6g}" if bad_label is None else f"{figure:.1%}"

    interval = " to ".join(map(text, segment.interval)) if segment.interval else "-"
    return text(segment.expected), text(segment.observed), interval
