"""Picks out of a validation what needs a person's attention.

A gap is listed only if it is both more than chance and large enough to matter. The sizes here are
rules of thumb, which docs/validate/report.md lists.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from loe_serve.evaluation.calibration_tests import SegmentTest
from loe_serve.evaluation.data_summary import DataSummary
from loe_serve.evaluation.drift import LARGE_PSI, Drift, Shift
from loe_serve.evaluation.estimates import Estimate
from loe_serve.evaluation.fairness.concerns import Concern, ConcernKind
from loe_serve.evaluation.parts import PeriodResults
from loe_serve.evaluation.segment_names import segment_noun
from loe_serve.evaluation.strategy_study import StrategyStudy
from loe_serve.evaluation.validation import Validation
from loe_serve.lending.review.findings import Finding, FindingKind
from loe_serve.model.model import Model

_FEWEST_OUTCOMES = 30
_NOTABLE_GINI_FALL, _LARGE_GINI_FALL = 0.05, 0.1
_NOTABLE_PD_RATIO, _LARGE_PD_RATIO = 1.1, 1.5
_NOTABLE_SLOPE_RATIO = 1.25
_NOTABLE_UNSEEN_SHARE = 0.01
_MOST_NAMED = 3


class Severity(StrEnum):
    """How much a finding matters, from the most to the least."""

    HIGH = "high"
    MEDIUM = "medium"
    LOW = "low"


class Topic(StrEnum):
    """What a finding is about."""

    TRAINING_ROWS = "training-rows"
    DATA = "data"
    RANKING = "ranking"
    GINI_FALL = "gini-fall"
    CALIBRATION = "calibration"
    STABILITY = "stability"
    PERIODS = "periods"
    FAIRNESS = "fairness"
    INCUMBENT = "incumbent"
    CHECKS = "checks"


@dataclass(frozen=True)
class Attention:
    """One finding of the report's summary."""

    severity: Severity
    topic: Topic
    text: str
    subjects: tuple[str, ...] = ()
    """The features, segments, periods or group columns that it is about, the worst first."""


def ranked(findings: Iterable[Attention]) -> tuple[Attention, ...]:
    """The findings from the most to the least severe, and otherwise in their given order."""
    return tuple(sorted(findings, key=lambda finding: list(Severity).index(finding.severity)))


def of_data(model: Model, data: DataSummary) -> Iterator[Attention]:
    """Findings that the rows are no fair test of the model."""
    absent = ", ".join(data.absent_columns)
    if absent:
        text = f"The file lacks {absent}, so training rows cannot be told from held-out rows."
        severity = Severity.HIGH if data.training_rows else Severity.LOW
        yield Attention(severity, Topic.TRAINING_ROWS, text, data.absent_columns)
    elif data.training_rows:
        some = f"{'' if data.is_split_exact else 'Up to '}{data.training_rows:,} of these are"
        text = (
            f"{'These are the' if data.is_training_data else some} rows that the model was counted "
            "on, so its figures here are too good."
        )
        yield Attention(Severity.HIGH, Topic.TRAINING_ROWS, text)
    totals = model.target.totals
    if totals.weights != totals.rows and not data.is_weighted:
        text = "Training had sample weights and these rows have none, so rates may not compare."
        yield Attention(Severity.MEDIUM, Topic.DATA, text)
    unseen = sorted(data.unseen.items(), key=lambda item: -item[1])
    if unseen and unseen[0][1] >= _NOTABLE_UNSEEN_SHARE * data.rows:
        named = _listed([f"{name} ({rows / data.rows:.1%} of rows)" for name, rows in unseen])
        text = f"There are values that training never saw in {named}."
        yield Attention(Severity.MEDIUM, Topic.DATA, text, tuple(dict(unseen)))


def of_ranking(validation: Validation) -> Iterator[Attention]:
    """Findings that the model ranks poorly, or worse than it did in training."""
    bads, rows = validation.bads, validation.overall.rows
    if bads is not None and min(bads, rows - bads) < _FEWEST_OUTCOMES:
        text = f"With {bads:,} bad and {rows - bads:,} good, the rows are too few to prove much."
        yield Attention(Severity.MEDIUM, Topic.DATA, text)
    found = validation.overall.discrimination.gini
    if found and found.low is not None and found.low <= 0:
        text = f"The model is not shown to rank better than chance: its Gini is {_figure(found)}."
        yield Attention(Severity.HIGH, Topic.RANKING, text)
    both = validation.gini_comparison
    if both and _is_below(both.change, 0) and -both.change.value >= _NOTABLE_GINI_FALL:
        text = (
            f"Gini falls from {both.training.value:.3f} in training to {both.test.value:.3f} here, "
            f"a change of {_figure(both.change)}."
        )
        yield Attention(_high_if(-both.change.value >= _LARGE_GINI_FALL), Topic.GINI_FALL, text)


def of_calibration(model: Model, validation: Validation) -> Iterator[Attention]:
    """Findings that the PDs are wrong: in level, in spread, or in some segments."""
    tests, overall = validation.calibration, validation.overall
    if not tests or not overall.observed or overall.predicted is None:
        return
    pd, found = "PD" if model.gives_pd else "predicted risk", []
    observed, predicted, slope = overall.observed.value, overall.predicted, tests.line.slope
    if _excludes(tests.line.intercept, 0) and _are_apart(observed, predicted, _NOTABLE_PD_RATIO):
        text = f"The bad rate is {observed:.2%}, against a mean {pd} of {predicted:.2%}."
        found.append(Attention(_high_if(observed > predicted), Topic.CALIBRATION, text))
    if slope and _excludes(slope, 1) and _are_apart(slope.value, 1, _NOTABLE_SLOPE_RATIO):
        spread = "far apart" if slope.value < 1 else "close together"
        text = f"The {pd}s are too {spread}: the calibration slope is {_figure(slope)}, not 1."
        found.append(Attention(Severity.MEDIUM, Topic.CALIBRATION, text))
    found += _failures(tests.segments, f"{segment_noun(model)}s", pd, Topic.CALIBRATION)
    for one in found:
        # No cut-off acts on the probabilities of a model that has no PD.
        yield one if model.gives_pd else Attention(Severity.LOW, one.topic, one.text, one.subjects)


def of_drift(model: Model, drift: Drift) -> Iterator[Attention]:
    """Findings that the applicants differ from those of training."""
    if (score := drift.score) and score.has_moved:
        most = score.moved_most
        text = (
            f"The spread over the {segment_noun(model)}s has moved (PSI {score.psi:.2f}): "
            f"{most.name} went from {most.training:.1%} of the rows to {most.data:.1%}."
        )
        yield Attention(_high_if(score.psi >= LARGE_PSI), Topic.STABILITY, text)
    moved = [one for one in drift.features if one.has_moved]
    yield from _moves(moved, "Features have moved from training:", Topic.STABILITY)


def of_periods(model: Model, results: PeriodResults) -> Iterator[Attention]:
    """Findings that some periods went worse than the others, or than the PDs said."""
    periods = results.periods
    if worse := [period.part for period in periods if period.ranks_worse]:
        named = [
            f"{p.name} ({p.discrimination.gini.value:.2f})" for p in worse if p.discrimination.gini
        ]
        text = f"Gini is lower than in the other periods in {_listed(named)}."
        yield Attention(Severity.MEDIUM, Topic.PERIODS, text, tuple(part.name for part in worse))
    if model.gives_pd:
        tests = [period.calibration for period in periods if period.calibration]
        yield from _failures(tests, "periods", "PD", Topic.PERIODS)
    shifts = [(period.score_shift, period.part.name) for period in periods]
    moved = [Shift(name, s.psi, s.p_value, s.bins) for s, name in shifts if s and s.has_moved]
    opening = f"The spread over the {segment_noun(model)}s differs from training in"
    yield from _moves(sorted(moved, key=lambda one: -one.psi), opening, Topic.PERIODS)


def of_fairness(concerns: Sequence[Concern]) -> Iterator[Attention]:
    """One finding for each kind of concern about one group column. It names the worst case."""
    for kind in ConcernKind:
        if own := [concern for concern in concerns if concern.kind is kind]:
            worst = max(own, key=_size)
            others = f" (and {len(own) - 1} more of this kind)" if own[1:] else ""
            is_high = kind in (ConcernKind.GROUP_READ, ConcernKind.IMPACT_RATIO)
            text = f"{worst.text}{others}."
            # The other kinds open with the column's name, whose case must stay.
            text = text[0].upper() + text[1:] if kind is ConcernKind.GROUP_READ else text
            yield Attention(_high_if(is_high), Topic.FAIRNESS, text, (worst.column,))


def of_incumbent(study: StrategyStudy, data: DataSummary) -> Iterator[Attention]:
    """Findings that the model does not beat the incumbent, or that its declines have outcomes."""
    if not (comparison := study.incumbent):
        return
    if (doubted := data.rows - (study.rows - study.unknown_rows)) > 0:
        text = (
            f"{doubted:,} rows have an outcome although {comparison.name} declined them. The "
            "strategy and the swap sets count it as unknown, but the other figures use it."
        )
        yield Attention(Severity.HIGH, Topic.DATA, text, (comparison.name,))
    change = comparison.gini_difference
    if change and not (change.value > 0 and _excludes(change, 0)):
        is_worse = _is_below(change, 0)
        claim = "ranks worse than" if is_worse else "is not shown to rank better than"
        text = f"The model {claim} {comparison.name}: the Ginis differ by {_figure(change)}."
        yield Attention(_high_if(is_worse), Topic.INCUMBENT, text, (comparison.name,))


def of_checks(findings: Sequence[Finding]) -> Iterator[Attention]:
    """One finding that counts those of `loe check` by kind."""
    kinds = [finding.kind for finding in findings]
    if counts := [f"{kinds.count(kind)} {kind}" for kind in FindingKind if kind in kinds]:
        is_serious = {FindingKind.DIRECTION, FindingKind.CUT_OFF} & set(kinds)
        text = f"The checks of the model itself have findings: {', '.join(counts)}."
        yield Attention(Severity.MEDIUM if is_serious else Severity.LOW, Topic.CHECKS, text)


def _size(concern: Concern) -> float:
    """A measure by which concerns of one kind can be ordered."""
    group = concern.group
    if group and group.outcomes and concern.kind is ConcernKind.CALIBRATION:
        return abs(group.outcomes.excess_bad_rate or 0)
    if group and group.proxies and concern.kind is ConcernKind.PROXY:
        return group.proxies.together.value
    ratio = group.impact.ratio if group and group.impact else None
    return 1 - min(ratio.value, 1 / ratio.value) if ratio and ratio.value else 1.0


def _failures(
    tests: Sequence[SegmentTest], nouns: str, pd: str, topic: Topic
) -> Iterator[Attention]:
    failed = sorted(
        (
            test
            for test in tests
            if test.is_miscalibrated
            and _are_apart(test.observed.value, test.mean_pd, _NOTABLE_PD_RATIO)
        ),
        key=lambda test: test.p_value,
    )
    if failed:
        named = [f"{t.name} ({t.observed.value:.1%} bad against {t.mean_pd:.1%})" for t in failed]
        text = (
            f"The {pd} fails its test in {len(failed)} of {len(tests)} {nouns}: {_listed(named)}."
        )
        is_high = any(test.observed.value >= _LARGE_PD_RATIO * test.mean_pd for test in failed)
        yield Attention(_high_if(is_high), topic, text, tuple(test.name for test in failed))


def _moves(moved: Sequence[Shift], opening: str, topic: Topic) -> Iterator[Attention]:
    if moved:
        text = f"{opening} {_listed([f'{one.name} (PSI {one.psi:.2f})' for one in moved])}."
        names = tuple(one.name for one in moved)
        yield Attention(_high_if(moved[0].psi >= LARGE_PSI), topic, text, names)


def _high_if(condition: bool) -> Severity:
    return Severity.HIGH if condition else Severity.MEDIUM


def _excludes(estimate: Estimate | None, value: float) -> bool:
    return estimate is not None and estimate.differs_from(Estimate(value, value, value))


def _is_below(estimate: Estimate, value: float) -> bool:
    return estimate.value < value and _excludes(estimate, value)


def _are_apart(one: float, other: float, ratio: float) -> bool:
    return max(one, other) >= ratio * min(one, other)


def _figure(estimate: Estimate) -> str:
    bounds = "" if estimate.low is None else f" ({estimate.low:.3f} to {estimate.high:.3f})"
    return f"{estimate.value:.3f}{bounds}"


def _listed(texts: Sequence[str]) -> str:
    more = f" and {len(texts) - _MOST_NAMED} more" if len(texts) > _MOST_NAMED else ""
    return ", ".join(texts[:_MOST_NAMED]) + more
