"""The figures as one HTML page that needs no network and runs no script."""

import warnings

from jinja2 import Environment, PackageLoader, StrictUndefined

from loe_serve.evaluation.measures import Figures
from loe_serve.report.pictures import pictures


def render(figures: Figures) -> str:
    environment = Environment(
        loader=PackageLoader("loe_serve.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser's fonts draw the text
        drawn = pictures(figures)
    return environment.get_template("report.html").render(figures=figures, pictures=drawn)
