"""Finds the model in whatever a caller passes to an export function, and the inputs to read."""

from loe_serve.errors import ExportError
from loe_serve.model.features import Feature
from loe_serve.model.model import Model


def model_of(source: object) -> Model:
    """Return a Model as it is, or the model of a fitted estimator. Refuse anything else."""
    model = getattr(source, "model_", source)
    if not isinstance(model, Model):
        raise ExportError(
            f"expected a Model or a fitted loe-serve estimator: {type(source).__name__}"
        )
    return model


def export_inputs(model: Model) -> tuple[Feature, ...]:
    """The inputs that an export reads: the required ones, and then those with only a valid range.

    A graph or a query cannot do without an input, so callers give the latter as missing if unknown.
    """
    return (*model.inputs.required, *model.inputs.optional)
