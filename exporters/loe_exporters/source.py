"""Finds the model in whatever a caller passes to an export function."""

from loe_serve.errors import ExportError
from loe_serve.model.model import Model


def model_of(source: object) -> Model:
    """Return a Model as it is, or the model of a fitted estimator. Refuse anything else."""
    model = getattr(source, "model_", source)
    if not isinstance(model, Model):
        raise ExportError(
            f"expected a Model or a fitted loe-serve estimator: {type(source).__name__}"
        )
    return model
