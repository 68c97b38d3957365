"""Puts a whole document together. This is the one place that chooses by the kind of model."""

from collections.abc import Callable
from functools import partial
from typing import assert_never
from xml.etree.ElementTree import Element

from loe_exporters.input_probes import Table
from loe_exporters.parity import expected_columns
from loe_exporters.pmml.elements import element
from loe_exporters.pmml.features import FeatureFields
from loe_exporters.pmml.fields import Fields
from loe_exporters.pmml.inputs import data_field
from loe_exporters.pmml.markup import as_xml
from loe_exporters.pmml.reasons import reason_columns
from loe_exporters.pmml.rule_set import rule_set_pmml
from loe_exporters.pmml.scorecard import scorecard_pmml
from loe_exporters.pmml.verification import model_verification
from loe_exporters.source import export_inputs
from loe_serve.errors import ExportError
from loe_serve.model.league.predictor import LeaguePredictor
from loe_serve.model.model import Model
from loe_serve.model.rule_set.predictor import RuleSetPredictor
from loe_serve.model.scorecard.predictor import ScorecardPredictor

NAMESPACE = "http://www.dmg.org/PMML-4_4"

_Writer = Callable[[FeatureFields], tuple[Element, Element]]


def build_document(model: Model, examples: Table) -> str:
    """Write the document that `to_pmml` returns. This does not run it in an evaluator.

    The verification rows are chosen from `examples`.
    """
    write_predictor, reasons = predictor_writer(model)
    inputs, expected = export_inputs(model), expected_columns(model, examples)
    fields = Fields([feature.name for feature in inputs], [*expected, *reasons])
    target, predictor = write_predictor(FeatureFields(model, fields))
    given = {feature.name: examples[feature.name] for feature in inputs}
    predictor.append(model_verification(given, expected, fields.results))
    header = element(
        "Header",
        element("Application", name="loe-serve"),
        description=f"loe-serve model {model.digest}",
        modelVersion=model.digest,
    )
    declared = [*map(data_field, inputs), target]
    root = element(
        "PMML",
        header,
        element("DataDictionary", *declared, numberOfFields=len(declared)),
        element("TransformationDictionary", *fields.functions, *fields.derived),
        predictor,
        xmlns=NAMESPACE,
        version="4.4",
    )
    return as_xml(root)


def predictor_writer(model: Model) -> tuple[_Writer, list[str]]:
    """The function that writes the predictor, and its reason outputs. A league is refused."""
    match model.predictor:
        case RuleSetPredictor() as predictor:
            return partial(rule_set_pmml, model, predictor), []
        case ScorecardPredictor() as predictor:
            return partial(scorecard_pmml, model, predictor), reason_columns(model)
        case LeaguePredictor():
            raise ExportError(
                "only a rule set or a scorecard has a PMML form; export a league to ONNX"
            )
        case _:
            assert_never(model.predictor)
