"""The step from a graph's inputs to its features, as `Inputs.feature_columns` takes it."""

from collections.abc import Mapping
from dataclasses import replace

from loe_exporters.onnx.features import FeatureTensors
from loe_exporters.onnx.formulas import add_formula
from loe_exporters.onnx.graph import Graph
from loe_serve.model.model import Model


def feature_tensors(graph: Graph, model: Model, inputs: Mapping[str, str]) -> FeatureTensors:
    """Add the nodes that give the features. `inputs` holds doubles and category codes, by name."""
    snaps = model.inputs.snaps
    read = {
        name: _as_decimals(graph, tensor, snaps[name]) if name in snaps else tensor
        for name, tensor in inputs.items()
    }
    features = FeatureTensors(graph, model.by_name, read)
    derived = {
        feature.name: add_formula(feature.expression, features)
        for feature in model.inputs.derived
        if feature.expression
    }
    return replace(features, tensors=read | derived)


def _as_decimals(graph: Graph, numbers: str, decimals: Mapping[float, float]) -> str:
    """Replace some widened four-byte values by their decimals."""

    def is_stored(tensor: str, stored: float) -> str:
        return graph.op("Equal", tensor, graph.constant(stored))

    # Where is slow, so it runs only on the few rows that change.
    rows = graph.rows_where(graph.chain("Or", [is_stored(numbers, own) for own in decimals]))
    found = replaced = graph.op("Gather", numbers, rows)
    for stored, decimal in decimals.items():
        replaced = graph.op("Where", is_stored(found, stored), graph.constant(decimal), replaced)
    return graph.op("ScatterElements", numbers, rows, replaced)
