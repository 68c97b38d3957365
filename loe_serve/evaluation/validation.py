"""The tests that a validator runs on a model's risks: ranking, calibration and stability."""

from dataclasses import dataclass

import numpy as np

from loe_serve.evaluation.calibration_tests import (
    CalibrationLine,
    SegmentTest,
    calibration_line,
    segment_tests,
)
from loe_serve.evaluation.drift import Drift, drift
from loe_serve.evaluation.parts import (
    GiniComparison,
    Part,
    compare_ginis,
    compare_with_stored_counts,
    measure_part,
)
from loe_serve.evaluation.scored import ScoredSample
from loe_serve.evaluation.segment_names import segment_titles


@dataclass(frozen=True)
class CalibrationTests:
    """The tests of the PDs, overall and in each rule, score band or expert's territory."""

    line: CalibrationLine
    segments: tuple[SegmentTest, ...]


@dataclass(frozen=True)
class Validation:
    """A model's figures on the evaluated rows, and how they compare with training."""

    overall: Part
    bads: int | None
    """The number of bad rows. This and `calibration` are None if no class is the bad one."""
    calibration: CalibrationTests | None
    drift: Drift
    training: Part | None
    """The training rows, if the file holds them beside the evaluated rows."""
    gini_comparison: GiniComparison | None
    """None if the evaluated rows include training rows, or if either Gini is unknown."""


def validate(scored: ScoredSample, training: Part | None, *, is_unseen: bool) -> Validation:
    """Run the tests. `is_unseen` tells that none of the rows is a training row."""
    model, segments = scored.model, scored.decisions.segments
    overall = measure_part(scored, "test", np.ones(len(segments), dtype=bool))
    bads = calibration = comparison = None
    if scored.bad_class is not None:
        risks, is_bad, weights = scored.risks_and_outcomes()
        tests = segment_tests(risks, is_bad, weights, segments, segment_titles(model))
        bads = int(is_bad.sum())
        calibration = CalibrationTests(calibration_line(risks, is_bad, weights), tests)
    if is_unseen and training:
        comparison = compare_ginis(training.discrimination.gini, overall.discrimination.gini)
    elif is_unseen:
        comparison = compare_with_stored_counts(scored)
    moves = drift(model, scored.sample.columns, segments)
    return Validation(overall, bads, calibration, moves, training, comparison)
