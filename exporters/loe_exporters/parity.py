"""Runs an export, and refuses it if any answer differs from the model's."""

import json
from collections.abc import Mapping
from typing import Any

import duckdb
import numpy as np
import onnx
import onnxruntime
import pyarrow

from loe_exporters.onnx_models import INPUTS_KEY
from loe_exporters.probes import Table
from loe_exporters.rule_graph import label_table
from loe_serve.errors import ExportError
from loe_serve.model.model import Model

EXACT = 1e-9
FLOAT32 = 1e-3
"""For an expert that skl2onnx converted."""


def model_answers(model: Model, table: Table) -> dict[str, Any]:
    """What the evaluator says, under the names of the graphs' outputs."""
    columns = model.read(table)
    decisions = model.decide_table(columns)
    answers: dict[str, Any] = {"value": decisions.outputs}
    if model.target.classes:
        labels = label_table(model.target)[decisions.outputs.argmax(axis=1)]
        answers = {"label": labels, "probabilities": decisions.outputs}
    if not model.rules:
        return answers | {"expert": decisions.source}
    answers["rule_id"] = np.array([rule.id for rule in model.rules], dtype=object)[decisions.source]
    answers["partial"] = decisions.partial
    if model.policy:
        answers["action"] = model.actions(columns)
    return answers


def sql_answers(model: Model, table: Table) -> dict[str, Any]:
    """The same, under the names of the query's columns."""
    answers = model_answers(model, table)
    named = {
        "rule_id": answers["rule_id"],
        "match": np.where(answers["partial"], "partial", "full"),
    }
    if model.target.classes:
        named["prediction"] = np.array(model.target.classes, object)[
            answers["probabilities"].argmax(1)
        ]
        named["probability"] = answers["probabilities"].max(axis=1)
    else:
        named |= dict(zip(model.target.prediction_names, answers["value"].T, strict=True))
    return named | ({"action": answers["action"]} if model.policy else {})


def feeds(exported: onnx.ModelProto, table: Table) -> dict[str, Any]:
    (names,) = (
        json.loads(entry.value) for entry in exported.metadata_props if entry.key == INPUTS_KEY
    )
    columns = {own: table[feature] for feature, own in names.items()}
    return {
        own: (np.where(column.astype(bool), column, "") if column.dtype == object else column)[
            :, None
        ]
        for own, column in columns.items()
    }


def run_onnx(exported: onnx.ModelProto, table: Table) -> dict[str, Any]:
    session = onnxruntime.InferenceSession(
        exported.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    names = [output.name for output in exported.graph.output]
    return dict(zip(names, session.run(names, feeds(exported, table)), strict=True))


def run_duckdb(sql: str, table_name: str, table: Table) -> dict[str, Any]:
    arrays = [
        pyarrow.array(column, pyarrow.string() if column.dtype == object else pyarrow.float64())
        for column in table.values()
    ]
    with duckdb.connect() as connection:
        connection.register(table_name, pyarrow.table(arrays, names=list(table)))
        return dict(connection.execute(sql).fetchnumpy())


def require_same(
    expected: Mapping[str, Any], actual: Mapping[str, Any], table: Table, tolerance: float = EXACT
) -> None:
    for name, wanted in expected.items():
        if wanted.dtype.kind == "f":
            same = np.isclose(actual[name], wanted, rtol=tolerance, atol=tolerance)
            same = same.all(axis=tuple(range(1, same.ndim)))
        else:
            same = np.asarray(actual[name] == wanted)
        if name == "label" and tolerance > EXACT:  # rounding may tip a near tie between classes
            second, first = np.sort(expected["probabilities"], axis=1)[:, -2:].T
            same |= first - second <= 2 * tolerance
        if not same.all():
            row = int(same.argmin())
            example = {
                feature: column[row : row + 1].tolist()[0] for feature, column in table.items()
            }
            raise ExportError(
                f"the export differs from the model in {name} on {(~same).sum():,} "
                f"rows, so it is not written; one is {example}"
            )
