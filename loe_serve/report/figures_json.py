"""The JSON of the figures that many sections of the report share."""

from typing import Any, assert_never

from loe_serve.evaluation.estimates import Estimate
from loe_serve.evaluation.performance import (
    ClassifierPerformance,
    Performance,
    RegressionPerformance,
)

_Json = dict[str, Any]


def estimate_json(estimate: Estimate | None) -> _Json | None:
    """A figure with its interval."""
    if estimate is None:
        return None
    return {"value": estimate.value, "low": estimate.low, "high": estimate.high}


def performance_json(measures: Performance) -> _Json:
    """The measures of a classifier or of a regression."""
    match measures:
        case ClassifierPerformance(accuracy=accuracy, auc=auc, gini=gini, ks=ks, brier=brier):
            ranking = {"auc": auc, "gini": gini, "ks": ks}
            return {"accuracy": estimate_json(accuracy), **ranking, "brier": brier}
        case RegressionPerformance(r2=r2, rmse=rmse, mae=mae, bias=bias):
            return {"r2": r2, "rmse": rmse, "mae": mae, "bias": bias}
        case _:
            assert_never(measures)
