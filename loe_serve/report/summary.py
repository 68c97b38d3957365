"""What the report's summary says besides its findings."""

from loe_serve.evaluation.attention import Topic
from loe_serve.evaluation.evaluation import Evaluation

LINKS = {
    Topic.RANKING: ("performance", "Performance"),
    Topic.GINI_FALL: ("training-and-test", "Training against test"),
    Topic.CALIBRATION: ("calibration", "Calibration"),
    Topic.STABILITY: ("drift", "Stability"),
    Topic.PERIODS: ("by-period", "Periods"),
    Topic.FAIRNESS: ("fair-lending", "Fair lending"),
    Topic.INCUMBENT: ("strategy-and-incumbent", "Strategy"),
    Topic.CHECKS: ("findings", "Checks"),
}
"""For a topic that has a section on the page, the ID of that section and the text of the link."""


def untested(evaluation: Evaluation) -> list[str]:
    """What the report could not test, and why, so that no finding is not taken for a pass."""
    validation = evaluation.validation
    lacking = {
        "Gini and calibration, because the model has no bad label": not validation.calibration,
        "training against test, which needs both training rows and others": not (
            validation.training or validation.gini_comparison
        ),
        "results by period (--date)": not evaluation.periods,
        "fair lending (--group)": not evaluation.fairness,
        "the incumbent (--incumbent)": evaluation.model.gives_pd
        and not (evaluation.strategy and evaluation.strategy.incumbent),
    }
    return [text for text, is_lacking in lacking.items() if is_lacking]
