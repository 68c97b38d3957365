"""The text of a prediction, as the tables of rules and of experts show it."""

import numpy as np

from loe_serve.cli.output import escaped
from loe_serve.model.target import Target


def prediction_text(target: Target, output: tuple[float, ...]) -> str:
    """The likeliest label with its probability, or a regression's values."""
    if not target.classes:
        return ", ".join(f"{value:.6g}" for value in output)
    return f"{escaped(target.classes[int(np.argmax(output))])} (p {max(output):.2f})"
