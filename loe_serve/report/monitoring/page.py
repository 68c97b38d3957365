"""Writes a monitoring report as one HTML page that needs no network and runs no script."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from loe_serve.audit.filters import Filter
from loe_serve.files import atomic_write
from loe_serve.monitoring.report import MonitoringReport
from loe_serve.report.monitoring import wording
from loe_serve.report.monitoring.charts import draw_trends
from loe_serve.report.monitoring.trials import trial_sections


def write_page(report: MonitoringReport, selection: Filter, path: Path) -> None:
    """Write the report on the decisions that `selection` chose. Users' text is escaped."""
    loader = PackageLoader("loe_serve.report.monitoring", ".")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    text = environment.get_template("page.html").render(
        report=report,
        selection=selection,
        wording=wording,
        draw_trends=draw_trends,
        trials=trial_sections(report),
    )
    with atomic_write(path) as stream:
        stream.write(text.encode(errors="backslashreplace"))
