"""Exports a model file to disk. This is the operation behind `loe export`."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, assert_never

import onnx
import onnxruntime

from loe_exporters.data_check import UserFile
from loe_exporters.onnx.check import expected_outputs, run_graph, run_routed
from loe_exporters.onnx.export import experts_to_onnx, league_alone, league_to_onnx, to_onnx
from loe_exporters.parity import expected_columns
from loe_exporters.pmml.check import evaluator_name, run_pmml
from loe_exporters.pmml.export import to_pmml
from loe_exporters.sql.check import check_query
from loe_exporters.sql.dialects import ENGINES
from loe_exporters.sql.engines import local_dialect
from loe_exporters.sql.files import run_on_file
from loe_exporters.sql.query import build_query
from loe_serve.errors import DataError
from loe_serve.files import atomic_write
from loe_serve.lending.review.workbook import to_workbook
from loe_serve.model.model import Model, load
from loe_serve.model.predictor import ModelKind

FormatName = Literal["onnx", "onnx-league", "onnx-experts", "sql", "pmml", "xlsx"]

_ONNXRUNTIME = f"onnxruntime {onnxruntime.__version__}"


@dataclass(frozen=True)
class SqlSettings:
    """The arguments of `to_sql`."""

    dialect: str = "duckdb"
    table: str = "applications"
    carry: Sequence[str] = ()
    explain: bool = False


@dataclass(frozen=True)
class ExportChecks:
    """What was and was not run before an export was written."""

    agreed: tuple[str, ...] = ()
    """Each run that agreed with the model, in words: what ran, in which engine, on which rows."""
    not_run: tuple[str, ...] = ()
    """Each check that a user could expect, but that did not run, with the reason."""


def export_file(
    model_path: Path,
    form: FormatName,
    out: Path,
    *,
    sql: SqlSettings | None = None,
    check_on: UserFile | None = None,
) -> ExportChecks:
    """Export the model in `model_path` to `out`, which for "onnx-experts" is a folder.

    The export is run on boundary rows, and on the file `check_on` if one is given. Nothing is
    written if any run differs from the model.
    """
    model = load(model_path)
    match form:
        case "onnx":
            content, checks = _graph(model, to_onnx(model), check_on)
        case "onnx-league":
            content, checks = _graph(league_alone(model), league_to_onnx(model), check_on)
        case "onnx-experts":
            return _write_experts(model, out, check_on)
        case "sql":
            content, checks = _query(model, sql or SqlSettings(), check_on)
        case "pmml":
            content, checks = _pmml(model, check_on)
        case "xlsx":
            if check_on:
                raise DataError("--check-on is not for --format xlsx: a workbook decides nothing")
            content, checks = to_workbook(model), ExportChecks()
        case _:
            assert_never(form)
    _write(out, content)
    return checks


def _graph(
    model: Model, graph: onnx.ModelProto, check_on: UserFile | None
) -> tuple[bytes, ExportChecks]:
    agreed = [f"the graph in {_ONNXRUNTIME} on boundary rows"]
    if check_on:
        rows = check_on.compare(model, expected_outputs, partial(run_graph, graph))
        agreed.append(f"the graph in {_ONNXRUNTIME} on {rows}")
    return graph.SerializeToString(), ExportChecks(tuple(agreed))


def _write_experts(model: Model, folder: Path, check_on: UserFile | None) -> ExportChecks:
    graphs, manifest = experts_to_onnx(model)
    agreed = [f"each graph in {_ONNXRUNTIME} on boundary rows"]
    if check_on:
        whole = model if model.kind is ModelKind.SCORECARD else league_alone(model)
        rows = check_on.compare(whole, expected_outputs, partial(run_routed, whole, graphs))
        agreed.append(f"each graph in {_ONNXRUNTIME} on its share of {rows}")
    folder.mkdir(exist_ok=True)
    for entry, graph in zip(manifest["experts"], graphs, strict=True):
        _write(folder / entry["file"], graph.SerializeToString())
    _write(folder / "manifest.json", json.dumps(manifest, indent=2).encode())
    return ExportChecks(tuple(agreed))


def _query(model: Model, sql: SqlSettings, check_on: UserFile | None) -> tuple[bytes, ExportChecks]:
    query = build_query(model, sql.dialect, sql.table, sql.carry, sql.explain)
    agreed = [", and on ".join(check_query(model, sql.dialect, sql.explain))]
    local = local_dialect(sql.dialect)
    if check_on:
        rows = check_on.compare(
            model,
            expected_columns,
            lambda _: run_on_file(model, local, check_on.path, check_on.reading),
            at_once=True,
        )
        what = "the query" if local == sql.dialect else "DuckDB's form of the query"
        part = ", without its explanation," if sql.explain else ""
        agreed.append(f"{what}{part} in {ENGINES[local]} on {rows}, in its own column types")
    omission = f"the query was not run in {ENGINES[sql.dialect]}, which needs a server"
    return query.encode(), ExportChecks(tuple(agreed), () if local == sql.dialect else (omission,))


def _pmml(model: Model, check_on: UserFile | None) -> tuple[bytes, ExportChecks]:
    document, evaluator = to_pmml(model), evaluator_name()
    if evaluator is None:
        rows = f"on boundary rows or on {check_on.path}" if check_on else "on any row"
        omission = (
            f"the document was not run {rows}; that needs Java and the package pypmml "
            "(pip install 'loe-serve[pmml]')"
        )
        return document.encode(), ExportChecks(not_run=(omission,))
    agreed = [f"the document in {evaluator} on boundary rows"]
    if check_on:
        rows = check_on.compare(model, expected_columns, partial(run_pmml, document))
        agreed.append(f"the document in {evaluator} on {rows}")
    return document.encode(), ExportChecks(tuple(agreed))


def _write(path: Path, content: bytes) -> None:
    with atomic_write(path) as stream:
        stream.write(content)
