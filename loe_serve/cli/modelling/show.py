"""`loe show`: print a model as tables or as JSON."""

import json
from typing import Annotated

import typer

from loe_serve.cli.options import ModelFile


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
        print(json.dumps(model_json(loaded), indent=2, ensure_ascii=False))
    else:
        print_model(loaded)
