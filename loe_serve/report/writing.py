"""Writes the two files of a report."""

from pathlib import Path

from loe_serve.evaluation.evaluation import Evaluation
from loe_serve.files import atomic_write
from loe_serve.report.html import render_html
from loe_serve.report.json_form import render_json


def write_report(evaluation: Evaluation, html_path: Path, json_path: Path) -> None:
    """Write the page and the JSON. Both are rendered before either file is replaced."""
    texts = {html_path: render_html(evaluation), json_path: render_json(evaluation)}
    for path, text in texts.items():
        with atomic_write(path) as stream:
            stream.write(text.encode())
