"""Measures a model on parts of the data: training against test, and each period."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from loe_serve.evaluation.calibration_tests import SegmentTest, segment_tests
from loe_serve.evaluation.discrimination import Discrimination, discrimination, gini, gini_change
from loe_serve.evaluation.drift import Shift, score_shift, tested_together
from loe_serve.evaluation.estimates import Estimate
from loe_serve.evaluation.intervals import Z_95
from loe_serve.evaluation.performance import Performance, measure_performance
from loe_serve.evaluation.periods import PeriodLength, Periods
from loe_serve.evaluation.scored import ScoredSample
from loe_serve.evaluation.significance import FALSE_ALARM_RATE, holm
from loe_serve.model.policy import Action
from loe_serve.model.predictor import ModelKind
from loe_serve.model.values import Flags

# With fewer rows of an outcome, the normal approximation of a Gini is too rough to test by.
_FEWEST_TO_TEST_GINI = 20


@dataclass(frozen=True)
class Part:
    """A model's figures on some rows. One that the model or the rows cannot give is None."""

    name: str
    rows: int
    observed: Estimate | None
    """The bad rate, or the mean of a regression's first target."""
    predicted: float | None
    """The mean PD, or the mean prediction of a regression's first target."""
    approval_rate: Estimate | None
    discrimination: Discrimination
    performance: Performance


@dataclass(frozen=True)
class GiniComparison:
    """The Gini in training and on the test rows."""

    training: Estimate
    test: Estimate
    change: Estimate
    """The test Gini minus the training Gini."""
    is_by_segment: bool
    """Whether both rank whole rules or bands, because only training's stored counts are known."""


@dataclass(frozen=True)
class Period:
    """One period. It holds its test rows or, if it has none, its training rows."""

    part: Part
    is_training: bool
    score_shift: Shift | None
    calibration: SegmentTest | None = None
    gini_p_value: float | None = None
    """Of the hypothesis that its Gini is no lower than the other periods', adjusted by Holm."""

    @property
    def ranks_worse(self) -> bool:
        """Whether its Gini is below that of the other periods by more than chance."""
        return self.gini_p_value is not None and self.gini_p_value < FALSE_ALARM_RATE


@dataclass(frozen=True)
class PeriodResults:
    """The results of each period of one date column."""

    column: str
    length: PeriodLength
    periods: tuple[Period, ...]


def measure_part(scored: ScoredSample, name: str, rows: Flags) -> Part:
    """Measure one or more rows."""
    sample, outputs, bad_class = scored.sample.take(rows), scored.outputs[rows], scored.bad_class
    ranking, predicted, approval_rate = Discrimination(None, None), None, None
    if bad_class is not None:
        ranking = discrimination(outputs[:, bad_class], sample.y == bad_class, sample.weights)
    if bad_class is not None or not scored.has_classes:
        predicted = float(np.average(outputs[:, bad_class or 0], weights=sample.weights))
    if scored.actions is not None:
        approval_rate = scored.rate_among(rows, scored.actions == Action.APPROVE.value)
    return Part(
        name=name,
        rows=len(sample),
        observed=scored.observed(rows, bad_class),
        predicted=predicted,
        approval_rate=approval_rate,
        discrimination=ranking,
        performance=measure_performance(sample, outputs, bad_class, scored.classes[rows]),
    )


def compare_ginis(
    training: Estimate | None, test: Estimate | None, *, is_by_segment: bool = False
) -> GiniComparison | None:
    """Set two Ginis side by side, if there are two."""
    change = gini_change(training, test)
    return (
        GiniComparison(training, test, change, is_by_segment)
        if training and test and change
        else None
    )


def compare_with_stored_counts(scored: ScoredSample) -> GiniComparison | None:
    """Compare with training by the outcomes that the model stores for each rule or band.

    A league stores none. Both Ginis ignore the order within a band, so that they compare fairly.
    """
    model, bad = scored.model, scored.bad_class
    tallies = [segment.outcomes for segment in model.predictor.segments if segment.outcomes]
    if bad is None or not tallies:
        return None
    rows, weights = np.array([t.rows for t in tallies]), np.array([t.weights for t in tallies])
    if model.kind is ModelKind.SCORECARD:
        risks = -np.arange(len(tallies), dtype=float)
    else:
        target = replace(model.target, bad_class=bad)
        stated = [*(rule.risk(target) for rule in model.rules), target.bad_rate(tallies[-1])]
        risks = np.array([target.bad_rate(target.totals) if r is None else r for r in stated])
    cells = np.repeat(np.arange(rows.size), rows.ravel())
    segments, classes = np.divmod(cells, rows.shape[1])
    training = gini(risks[segments], classes == bad, (weights / rows.clip(1)).ravel()[cells])
    test = gini(risks[scored.decisions.segments], scored.sample.y == bad, scored.sample.weights)
    return compare_ginis(training, test, is_by_segment=True)


def results_by_period(
    scored: ScoredSample, column: str, periods: Periods, evaluated: Flags, training: Flags
) -> PeriodResults:
    """Measure each period on its `evaluated` rows or, if it has none, on its other rows.

    Only periods that have evaluated rows are tested, and each test allows for their number.
    """
    masks = [periods.positions == at for at in range(len(periods.names))]
    masks = [rows & evaluated if (rows & evaluated).any() else rows for rows in masks]
    segments, calibration, p_values = scored.decisions.segments, {}, {}
    shifts = tested_together([score_shift(scored.model, segments[rows]) for rows in masks])
    if scored.bad_class is not None:
        risks, is_bad, weights = scored.risks_and_outcomes()
        own = risks[evaluated], is_bad[evaluated], weights[evaluated]
        tests = segment_tests(*own, periods.positions[evaluated], periods.names)
        calibration = {test.name: test for test in tests}
        p_values = _gini_p_values(scored, periods.names, masks, evaluated)
    results = (
        Period(
            measure_part(scored, name, rows),
            is_training=bool(training[rows].all()),
            score_shift=shift,
            calibration=calibration.get(name),
            gini_p_value=p_values.get(name),
        )
        for name, rows, shift in zip(periods.names, masks, shifts, strict=True)
    )
    return PeriodResults(column, periods.length, tuple(results))


def _gini_p_values(
    scored: ScoredSample, names: Sequence[str], masks: Sequence[Flags], evaluated: Flags
) -> dict[str, float]:
    """Test, on one side, each period's Gini against that of all the other evaluated rows."""
    risks, is_bad, weights = scored.risks_and_outcomes()
    found = {}
    for name, rows in zip(names, masks, strict=True):
        sides = evaluated & ~rows, evaluated & rows
        if (
            min(np.bincount(is_bad[side], minlength=2).min() for side in sides)
            < _FEWEST_TO_TEST_GINI
        ):
            continue
        change = gini_change(*(gini(risks[side], is_bad[side], weights[side]) for side in sides))
        if change and change.high is not None and change.high > change.value:
            found[name] = float(ndtr(Z_95 * change.value / (change.high - change.value)))
    return dict(zip(found, holm(list(found.values())), strict=True))
