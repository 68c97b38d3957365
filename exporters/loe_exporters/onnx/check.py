"""Runs a graph in onnxruntime, and compares its answers with the model's."""

import json
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

from loe_exporters.input_probes import Table
from loe_exporters.onnx.assembly import INPUTS_KEY, graph_inputs
from loe_exporters.onnx.outputs import output_labels
from loe_exporters.parity import FLOAT64_TOLERANCE, Answers, require_same
from loe_exporters.probes import probe_rows
from loe_serve.model.model import Model
from loe_serve.model.results import ResultColumns


def check_graph(
    model: Model, exported: onnx.ModelProto, tolerance: float, omitted: Collection[str] = ()
) -> None:
    """Raise an ExportError unless the graph answers as the model does on every boundary row.

    `omitted` names the model's outputs that this graph leaves out on purpose.
    """
    probes = probe_rows(model, graph_inputs(model))
    expected, actual = expected_outputs(model, probes), run_graph(exported, probes)
    for name in omitted:
        del expected[name]
    if model.target.classes and tolerance > FLOAT64_TOLERANCE:
        # Where the two likeliest classes nearly tie, float32 rounding may rightly change the label.
        second, first = np.sort(expected["probabilities"], axis=1)[:, -2:].T
        near_tie = first - second <= 2 * tolerance
        expected["label"] = np.where(near_tie, actual["label"], expected["label"])
    require_same(expected, actual, probes, tolerance)


def check_card_graphs(model: Model, graphs: Sequence[onnx.ModelProto]) -> None:
    """Raise an ExportError unless each card's graph answers as the scorecard does.

    A graph is judged only on the boundary rows that the routing sends to its card.
    """
    probes = probe_rows(model, graph_inputs(model))
    require_same(expected_outputs(model, probes), run_routed(model, graphs, probes), probes)


def expected_outputs(model: Model, table: Table) -> Answers:
    """The model's result columns for a table, in the form that a graph gives them.

    A graph gives a typed label and the probability of every class, or a regression's values as one
    matrix. It has the flag `partial` in place of the text `match`. Other columns are the same.
    """
    target, results = model.target, ResultColumns(model, model.read(table))
    decisions = results.decisions
    expected: Answers
    if target.classes:
        label = output_labels(target)[decisions.classes]
        expected = {"label": label, "probabilities": decisions.outputs}
    else:
        expected = {"value": decisions.outputs}
    for name, column in results.as_dict().items():
        if name == "match":
            expected["partial"] = decisions.partial
        elif name not in (*target.prediction_names, "probability"):
            expected[name] = column
    return expected


def run_graph(exported: onnx.ModelProto, table: Table) -> Answers:
    """Run a graph on a table, and return every output by its name."""
    session = onnxruntime.InferenceSession(
        exported.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    names = [output.name for output in exported.graph.output]
    return dict(zip(names, session.run(names, input_feed(exported, table)), strict=True))


def run_routed(model: Model, graphs: Sequence[onnx.ModelProto], table: Table) -> Answers:
    """Answer each row by the graph of the card or the expert that the model sends it to."""
    source = model.decide_table(model.read(table)).source
    by_graph = [run_graph(exported, table) for exported in graphs]
    rows = np.arange(len(source))
    routed = {name: np.stack([own[name] for own in by_graph])[source, rows] for name in by_graph[0]}
    return routed | {"expert": source}


def input_feed(exported: onnx.ModelProto, table: Table) -> dict[str, NDArray[Any]]:
    """A table as the graph's inputs: each of shape [N, 1], with empty text in place of None."""
    metadata = {entry.key: entry.value for entry in exported.metadata_props}
    feed = {}
    for name, name_in_graph in json.loads(metadata[INPUTS_KEY]).items():
        column = table[name]
        if column.dtype == object:
            column = np.where(column.astype(bool), column, "")
        feed[name_in_graph] = column[:, None]
    return feed
