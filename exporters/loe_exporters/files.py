"""Exports a model file to disk. This is the operation behind `loe export`."""

import json
from pathlib import Path
from typing import Any, Literal, assert_never

from loe_exporters.onnx.export import experts_to_onnx, league_to_onnx, to_onnx
from loe_exporters.sql.export import to_sql
from loe_serve.files import atomic_write
from loe_serve.model.model import Model, load

FormatName = Literal["onnx", "onnx-league", "onnx-experts", "sql"]


def export_file(model_path: Path, form: FormatName, out: Path, **sql_settings: Any) -> None:
    """Export the model in `model_path` to `out`, which for "onnx-experts" is a folder.

    `sql_settings` are passed on to `to_sql`. Nothing is written unless the whole export agrees with
    the model.
    """
    model = load(model_path)
    match form:
        case "onnx":
            _write(out, to_onnx(model).SerializeToString())
        case "onnx-league":
            _write(out, league_to_onnx(model).SerializeToString())
        case "onnx-experts":
            _write_experts(model, out)
        case "sql":
            _write(out, to_sql(model, **sql_settings).encode())
        case _:
            assert_never(form)


def _write_experts(model: Model, folder: Path) -> None:
    graphs, manifest = experts_to_onnx(model)
    folder.mkdir(exist_ok=True)
    for entry, graph in zip(manifest["experts"], graphs, strict=True):
        _write(folder / entry["file"], graph.SerializeToString())
    _write(folder / "manifest.json", json.dumps(manifest, indent=2).encode())


def _write(path: Path, content: bytes) -> None:
    with atomic_write(path) as stream:
        stream.write(content)
