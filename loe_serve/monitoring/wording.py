"""A report's figures and breaches, in words."""

from collections.abc import Iterator

from loe_serve.monitoring.limits import Limits, Status
from loe_serve.monitoring.performance import Performance, RulePerformance
from loe_serve.monitoring.rates import WHOLE_SPAN, Rate
from loe_serve.monitoring.report import ModelReport, Report
from loe_serve.monitoring.stability import Stability

_BINS_NAMED = 3

Grid = list[list[str]]
"""Headings, then rows."""


def title(model: ModelReport) -> str:
    return f"{', '.join(model.names)} {model.digest[:12]}"


def grids(model: ModelReport) -> Iterator[Grid]:
    yield [
        ["Stability", "PSI", "Status", "Moved most (training -> live)"],
        *map(_stability_row, (model.mix, *model.features)),
    ]
    yield [
        ["Period", "Decisions", "Fallback", "Referral"],
        *(
            [one.period, f"{one.decisions:,}", _rate(one.fallback), _rate(one.referral)]
            for one in model.periods
        ),
    ]
    if performance := model.performance:
        observed = f"Observed {_measure(performance)}"
        yield [
            ["Decided by", "Decisions", "Outcomes", "Expected", observed, "95% interval", "Status"],
            *(
                [
                    r.name,
                    f"{r.decisions:,}",
                    f"{r.outcomes:,}",
                    *_figures(r, performance),
                    r.status.words,
                ]
                for r in performance.rules
            ),
        ]


def breaches(report: Report) -> list[str]:
    return [
        f"{title(model)}: {text}"
        for model in report.models
        for text in _breaches(model, report.limits)
    ]


def verdict(report: Report) -> str:
    if not report.models:
        return "TOO FEW: no decisions match"
    if report.status is Status.TOO_FEW:
        return "TOO FEW: nothing has enough decisions to be judged"
    breached, judged = report.count(Status.BREACH), report.count(Status.BREACH, Status.OK)
    text = f"{report.status.upper()}: {breached:,} of {judged:,} checks past a threshold"
    waiting = report.count(Status.TOO_FEW, Status.UNOBSERVED)
    return text + (f"; {waiting:,} more with too few decisions or outcomes" if waiting else "")


def _breaches(model: ModelReport, limits: Limits) -> Iterator[str]:
    for index in (model.mix, *model.features):
        if index.status is Status.BREACH:
            yield f"PSI of {index.name} is {index.psi:.3f}, above {limits.max_psi:g}"
    for period in model.periods:
        when = "overall" if period.period == WHOLE_SPAN else f"in {period.period}"
        for name, rate, limit in (
            ("fallback", period.fallback, limits.max_fallback),
            ("referral", period.referral, limits.max_referral),
        ):
            if rate and rate.status is Status.BREACH:
                yield f"{name} rate {when} is {rate.rate:.1%}, above {limit:.1%}"
    if performance := model.performance:
        for rule in performance.rules:
            if rule.status is Status.BREACH:
                expected, observed, interval = _figures(rule, performance)
                yield (
                    f"{_measure(performance)} of {rule.name} is {observed} ({interval}), "
                    f"against {expected} expected"
                )


def _stability_row(index: Stability) -> list[str]:
    if index.psi is None:
        lack = f"has {index.decisions:,} of the {index.decisions_needed:,} decisions needed"
        why = lack if index.status is Status.TOO_FEW else "the model has no training counts"
        return [index.name, "-", index.status.words, why]
    moves = (
        "{} {:.1%} -> {:.1%}".format(one.name, *index.shares(one))
        for one in index.moved_most(_BINS_NAMED)
    )
    return [index.name, f"{index.psi:.3f}", index.status.words, "; ".join(moves)]


def _rate(rate: Rate | None) -> str:
    if rate is None:
        return "-"
    return f"{rate.rate:.1%}" + (
        "" if rate.status is Status.NOT_JUDGED else f" {rate.status.words}"
    )


def _measure(performance: Performance) -> str:
    return "mean" if performance.bad_label is None else "bad rate"


def _figures(rule: RulePerformance, performance: Performance) -> tuple[str, str, str]:
    def text(figure: float | None) -> str:
        if figure is None:
            return "-"
        return f"{figure:.6g}" if performance.bad_label is None else f"{figure:.1%}"

    interval = " to ".join(map(text, rule.interval)) if rule.interval else "-"
    return text(rule.expected), text(rule.observed), interval
