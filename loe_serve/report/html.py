"""Renders an evaluation as one HTML page that needs no network and runs no script."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from loe_serve.evaluation.drift import NOTABLE_PSI
from loe_serve.evaluation.evaluation import Evaluation
from loe_serve.evaluation.segment_names import segment_noun
from loe_serve.lending.policy.facts import policy_facts
from loe_serve.report.charts import draw_charts
from loe_serve.report.fairness_html import fairness_sections
from loe_serve.report.json_form import training_settings
from loe_serve.report.sections import kind_sections
from loe_serve.report.strategy_tables import strategy_sections
from loe_serve.report.summary import LINKS, untested


def render_html(evaluation: Evaluation) -> str:
    """The text of the page. Users' text in it is escaped."""
    environment = Environment(
        loader=PackageLoader("loe_serve.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    model, sections = evaluation.model, kind_sections(evaluation)
    return environment.get_template("report.html").render(
        evaluation=evaluation,
        model=model,
        rule_set=sections.rule_set,
        league=sections.league,
        scorecard=sections.scorecard,
        charts=draw_charts(evaluation, sections),
        settings=training_settings(model),
        policy=policy_facts(model),
        validation=evaluation.validation,
        segment_noun=segment_noun(model),
        notable_psi=NOTABLE_PSI,
        links=LINKS,
        strategy=strategy_sections(evaluation.strategy),
        untested=untested(evaluation),
        fairness=fairness_sections(evaluation.fairness, evaluation.min_impact_ratio),
    )
