"""`loe show`: print a model as tables or as JSON."""

from typing import Annotated

import typer

from loe_serve.cli.options import ModelFile
from loe_serve.cli.output import print_json


def show(
    model: ModelFile,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")] = False,
) -> None:
    """Print a model: its rules in firing order, its scorecard, or its experts."""
    from loe_serve.cli.modelling.describe import print_model
    from loe_serve.model.json_form import model_json
    from loe_serve.model.model import load

    loaded = load(model)
    if as_json:
        print_json(model_json(loaded))
    else:
        print_model(loaded)
