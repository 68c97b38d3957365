"""Prints a model's results on its training rows beside those on its held-out rows."""

from typing import assert_never

from loe_serve.cli.output import console, escaped, table
from loe_serve.evaluation.estimates import Estimate
from loe_serve.evaluation.performance import ClassifierPerformance, RegressionPerformance
from loe_serve.evaluation.sides import Side, Sides

_RATE, _SCORE, _QUANTITY = ".1%", "z.3f", "z,.6g"


def print_sides(sides: Sides) -> None:
    """Print a row for each measure, and say how the Gini changed."""
    training, held_out = (_cells(s, sides.bad_label) for s in (sides.training, sides.held_out))
    result = table("Measure (95% interval)", sides.training.part.name, sides.held_out.part.name)
    for name, text in training.items():
        if text or held_out[name]:
            result.add_row(name, text or "-", held_out[name] or "-")
    out = console()
    out.print("", result)
    change = sides.gini_change
    if change and change.low is not None and change.high is not None:
        if change.high < 0:
            verdict = "The model ranks the held-out rows worse than chance explains."
        elif change.low > 0:
            verdict = "The model ranks the held-out rows better than chance explains."
        else:
            verdict = "Chance can explain that."
        out.print(f"\nHeld-out minus training Gini: {_text(change, '+z.3f')}. {verdict}")


def _cells(side: Side, bad_label: str | None) -> dict[str, str]:
    """The text of each measure by its name. It is empty for one that does not apply."""
    part = side.part
    cells = {"Rows": f"{part.rows:,}"}
    match measures := part.performance:
        case ClassifierPerformance():
            return cells | {
                f"Bad rate ({escaped(bad_label or '')})": _text(part.observed, _RATE),
                "Predicted bad rate": _text(part.predicted, _RATE),
                "Gini": _text(part.discrimination.gini or measures.gini, _SCORE),
                "AUC": _text(measures.auc, _SCORE),
                "KS": _text(part.discrimination.ks or measures.ks, _SCORE),
                "Brier score": _text(measures.brier, ".4f"),
                # With one bad class, accuracy says little more than the bad rate does.
                "Accuracy": _text(measures.accuracy if bad_label is None else None, _RATE),
                "Approved": _text(part.approval_rate, _RATE),
                "Bad rate of the approved": _text(side.approved_bad_rate, _RATE),
            }
        case RegressionPerformance():
            return cells | {
                "Mean outcome": _text(part.observed, _QUANTITY),
                "Mean prediction": _text(part.predicted, _QUANTITY),
                "R²": _text(measures.r2, _SCORE),
                "RMSE": _text(measures.rmse, _QUANTITY),
                "MAE": _text(measures.mae, _QUANTITY),
            }
        case _:
            assert_never(measures)


def _text(measure: Estimate | float | None, form: str) -> str:
    if not isinstance(measure, Estimate):
        return "" if measure is None else format(measure, form)
    interval = "" if measure.low is None else f" ({measure.low:{form}} to {measure.high:{form}})"
    return f"{measure.value:{form}}{interval}"
