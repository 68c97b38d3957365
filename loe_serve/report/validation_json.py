"""Renders the summary and the validator's tests as keys of the report's JSON."""

from typing import Any

from loe_serve.evaluation.calibration_tests import SegmentTest
from loe_serve.evaluation.drift import Shift
from loe_serve.evaluation.evaluation import Evaluation
from loe_serve.evaluation.parts import Part, Period
from loe_serve.evaluation.validation import Validation
from loe_serve.report.figures_json import estimate_json, performance_json

_Json = dict[str, Any]


def validation_json(evaluation: Evaluation) -> _Json:
    """The keys that apply to the evaluation. docs/validate/report.md lists them."""
    validation, drift = evaluation.validation, evaluation.validation.drift
    form: _Json = {
        "attention": [
            {"severity": a.severity, "topic": a.topic, "text": a.text, "subjects": a.subjects}
            for a in evaluation.attention
        ],
        "stability": {
            "score": _shift(drift.score) if drift.score else None,
            "features": [_shift(shift) for shift in drift.features],
        },
    }
    if tests := validation.calibration:
        form["discrimination"] = _discrimination(validation.overall)
        form["calibration_tests"] = {
            "intercept": estimate_json(tests.line.intercept),
            "slope": estimate_json(tests.line.slope),
            "segments": [_test(test) for test in tests.segments],
        }
    if validation.training or validation.gini_comparison:
        form["training_and_test"] = _training_and_test(validation)
    if results := evaluation.periods:
        periods = [_period(period) for period in results.periods]
        form["periods"] = {"column": results.column, "length": results.length, "values": periods}
    return form


def _discrimination(part: Part) -> _Json:
    ranking = part.discrimination
    return {"gini": estimate_json(ranking.gini), "ks": estimate_json(ranking.ks)}


def _part(part: Part) -> _Json:
    return {
        "rows": part.rows,
        "observed": estimate_json(part.observed),
        "predicted": part.predicted,
        "approval_rate": estimate_json(part.approval_rate),
        **_discrimination(part),
        "performance": performance_json(part.performance),
    }


def _training_and_test(validation: Validation) -> _Json:
    ginis = None
    if both := validation.gini_comparison:
        ginis = {
            "training": estimate_json(both.training),
            "test": estimate_json(both.test),
            "change": estimate_json(both.change),
            "by_segment": both.is_by_segment,
        }
    training = _part(validation.training) if validation.training else None
    return {"training": training, "test": _part(validation.overall), "gini": ginis}


def _period(period: Period) -> _Json:
    return {
        "name": period.part.name,
        "is_training": period.is_training,
        **_part(period.part),
        "psi": period.score_shift.psi if period.score_shift else None,
        "calibration": _test(period.calibration) if period.calibration else None,
        "ranks_worse": period.ranks_worse,
    }


def _test(test: SegmentTest) -> _Json:
    return {
        "name": test.name,
        "rows": test.rows,
        "bads": test.bads,
        "mean_pd": test.mean_pd,
        "observed": estimate_json(test.observed),
        "p_value": test.p_value,
        "adjusted_p_value": test.adjusted_p_value,
        "fails": test.is_miscalibrated,
    }


def _shift(shift: Shift) -> _Json:
    return {
        "name": shift.name,
        "psi": shift.psi,
        "adjusted_p_value": shift.p_value,
        "has_moved": shift.has_moved,
        "bins": [{"name": b.name, "training": b.training, "data": b.data} for b in shift.bins],
    }
