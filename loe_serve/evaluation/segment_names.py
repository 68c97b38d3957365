"""What the report calls a model's segments."""

from typing import assert_never

from loe_serve.model.model import Model
from loe_serve.model.predictor import ModelKind


def segment_noun(model: Model) -> str:
    """The word for one of the model's segments."""
    return _naming(model)[0]


def segment_titles(model: Model) -> list[str]:
    """A name for each of `Predictor.segments`. A rule goes by its place in the firing order."""
    return _naming(model)[1]


def _naming(model: Model) -> tuple[str, list[str]]:
    names = [segment.name for segment in model.predictor.segments]
    match model.kind:
        case ModelKind.RULE_SET:
            return "rule", [*(f"rule {at}" for at in range(1, len(names))), "partial matches"]
        case ModelKind.SCORECARD:
            return "score band", names
        case ModelKind.LEAGUE:
            return "expert", names
        case _:
            assert_never(model.kind)
