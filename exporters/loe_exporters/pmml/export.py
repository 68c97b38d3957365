"""The public function that exports to PMML."""

from loe_exporters.parity import expected_columns, require_same
from loe_exporters.pmml.check import evaluator_name, run_pmml
from loe_exporters.pmml.document import build_document, predictor_writer
from loe_exporters.probes import probe_rows
from loe_exporters.source import export_inputs, model_of


def to_pmml(source: object) -> str:
    """Export a rule set or a scorecard, with its lending policy, as a PMML 4.4 document.

    If pypmml and Java are installed, the document is run on boundary rows, and is returned only if
    it answers as the model does. Otherwise it is returned unchecked. Either way it has the same
    text, and carries verification rows with which an engine can check itself.

    Parameters
    ----------
    source : Model or fitted estimator
        The rule set or scorecard to export.

    Returns
    -------
    str
        The XML, to be saved as UTF-8. Its outputs are the columns that ``loe predict`` writes, and
        a scorecard's ``reason_code_1``, ``reason_code_2`` and so on. The engine computes a
        scorecard's ``pd`` and ``probability``, so their last digits can differ.

    Raises
    ------
    ExportError
        If `source` is a league, if XML cannot hold one of the names or values, or if the document
        and the model answer differently.
    """
    model = model_of(source)
    predictor_writer(model)  # refuses a league before its probes are made
    # A table needs a column to have rows, even if the model requires none.
    probes = probe_rows(model, export_inputs(model) or model.inputs.accepted[:1])
    document = build_document(model, probes)
    if evaluator_name():
        require_same(expected_columns(model, probes), run_pmml(document, probes), probes)
    return document
