"""The public functions. Each takes a Model or a fitted estimator, and checks what it returns."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import onnx

from loe_exporters import parity, sql
from loe_exporters.inputs import Inputs
from loe_exporters.league_graph import expert_outputs
from loe_exporters.onnx_models import build, fed_features, model_outputs
from loe_exporters.probes import probe_rows
from loe_serve.errors import ExportError
from loe_serve.model.json_form import feature_json
from loe_serve.model.model import Model
from loe_serve.model.predictor import ModelKind


def to_onnx(source: Any) -> onnx.ModelProto:
    """The graph of what the model answers by: its rules with any policy, or else its league."""
    model = _model_of(source)
    return _checked(model, build(model, _digest(model), "loe_serve", model_outputs))


def league_to_onnx(source: Any) -> onnx.ModelProto:
    """The graph of the league, even if the model answers by rules that came from it."""
    model = _model_of(source)
    league = _league_of(model)
    return _checked(league, build(league, _digest(model), "loe_serve_league", model_outputs))


def experts_to_onnx(source: Any) -> tuple[list[onnx.ModelProto], dict[str, Any]]:
    """A graph for each expert, and a manifest that says how to choose among them."""
    model = _model_of(source)
    whole, digest, graphs = _league_of(model), _digest(model), []
    league = whole.league
    assert league
    for index, expert in enumerate(league.experts):
        # A league of one expert and no distance answers as that expert does.
        scales = (0.0,) * len(league.scales)
        alone = replace(
            whole, league=replace(league, experts=(expert,), scales=scales, whitening=())
        )
        graphs.append(
            _checked(alone, build(alone, digest, f"loe_serve_expert_{index}", _only_expert))
        )
    manifest = {
        "digest": digest,
        "features": [feature_json(feature) for feature in model.features],
        "classes": list(model.target.classes),
        "terms": [
            {"feature": term.feature}
            | (
                {"indicator": term.indicator.to_json()}
                if term.indicator
                else {"median": term.median}
            )
            for term in league.terms
        ],
        "metric": "mahalanobis" if league.whitening else "l1",
        "scales": list(league.scales),
        "whitening": [list(axis.values) for axis in league.whitening],
        "experts": [
            {"file": f"expert_{index}.onnx", "anchor": list(expert.anchor), "rows": expert.rows}
            for index, expert in enumerate(league.experts)
        ],
    }
    return graphs, manifest


def to_sql(
    source: Any, *, dialect: str = "duckdb", table: str = "applications", carry: Sequence[str] = ()
) -> str:
    """One SELECT over `table`, with the `carry` columns and then those of `loe predict`."""
    model = _model_of(source)
    if not model.rules:
        raise ExportError("only a rule set has an SQL form; export a league to ONNX")
    if dialect not in sql.DIALECTS:
        raise ExportError(f"the dialect is one of {', '.join(sql.DIALECTS)}, not {dialect!r}")
    query = sql.select(model, dialect, table, [carry] if isinstance(carry, str) else carry)
    probes = probe_rows(model, model.required)
    answers = parity.run_duckdb(sql.select(model, "duckdb", "probes", ()), "probes", probes)
    parity.require_same(parity.sql_answers(model, probes), answers, probes)
    return query


def _only_expert(model: Model, inputs: Inputs) -> dict[str, str]:
    assert model.league
    return expert_outputs(model.league.experts[0], model.league, model.target, inputs)


def _checked(model: Model, exported: onnx.ModelProto) -> onnx.ModelProto:
    probes = probe_rows(model, fed_features(model))
    actual = parity.run_onnx(exported, probes)
    expected = {
        name: v for name, v in parity.model_answers(model, probes).items() if name in actual
    }
    is_rounded = _has_foreign_expert(model) and not model.rules
    parity.require_same(expected, actual, probes, parity.FLOAT32 if is_rounded else parity.EXACT)
    return exported


def _model_of(source: Any) -> Model:
    model = getattr(source, "model_", source)
    if not isinstance(model, Model):
        raise ExportError(
            f"expected a Model or a fitted loe-serve estimator: {type(source).__name__}"
        )
    return model


def _league_of(model: Model) -> Model:
    if model.league is None:
        raise ExportError("the model has no league: its rules were brought, or an edit dropped it")
    return replace(model, kind=ModelKind.LEAGUE, rules=(), policy=None)


def _has_foreign_expert(model: Model) -> bool:
    return model.league is not None and any(expert.foreign for expert in model.league.experts)


def _digest(model: Model) -> str:
    """A model that no file can hold has none."""
    return "" if _has_foreign_expert(model) else model.digest
