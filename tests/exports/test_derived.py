"""Derived features have the same bits in every runtime, and every kind of export computes them."""

import itertools
import math
import random
import sys

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import skl2onnx

from loe_exporters import experts_to_onnx, league_to_onnx, to_onnx, to_sql
from loe_exporters.onnx import formulas as onnx_formulas
from loe_exporters.parity import require_same
from loe_exporters.probes import probe_rows
from loe_exporters.sql import formulas as sql_formulas
from loe_exporters.sql.check import expected_columns
from loe_serve import ExportError, LoERegressor, RuleLoEClassifier, ScoreLoEClassifier
from loe_serve.model.expressions import Operator
from loe_serve.model.features import Feature, Kind, Profile
from tests.exports.engines import onnx_features, plain, reading, sql_features
from tests.formulas import INPUTS, parsed, random_formula, random_rows
from tests.service.support import running

TYPES = {own.name: "float8" if own.is_number else "text" for own in INPUTS}
LARGEST = sys.float_info.max


def deriving(formulas):
    profile = Profile(1, (), (0.0,), (1,))
    derived = [
        Feature(f"f{n}", Kind.NUMBER, profile=profile, expression=parsed(text))
        for n, text in enumerate(formulas)
    ]
    return reading(*INPUTS, *derived)


def random_case():
    rng = random.Random(16)
    return deriving([random_formula(rng) for _ in range(60)]), random_rows(rng, 120)


def extreme_case():
    """Each operator on pairs of numbers at the borders of overflow and underflow."""
    powers = [2.0**n for n in (-1074, -1022, -538, -537, -500, -51, -1, 0, 1, 512, 970, 1023)]
    sizes = [*powers, *(math.nextafter(p, 0) for p in powers[1::2]), 1.5 * 2.0**-538, LARGEST]
    pairs = itertools.product([0.0, *sizes], [*sizes, -LARGEST, -5e-324])
    formulas = [
        f"{left} {sign} {right}"
        for sign in "+-*/"
        for left, right in [("a", "`b c`"), ("a", "1e308"), ("5e-324", "a"), ("a + 1e308", "0")]
    ]
    formulas += ["a * 1.00000001", "a / (1 + 1e-9)", "a - 1e-60"]
    formulas += ["coalesce(1e308 * 1e308, 1 / 0, a)", "1 / (" * 15 + "a" + " + 1)" * 15]
    return deriving(formulas), [{"a": a, "b c": b, "d": 1.0, "home": "own"} for a, b in pairs]


@pytest.fixture(scope="module", params=[random_case, extreme_case])
def case(request):
    """A model, some rows, and a check of a runtime's columns against Python's for single rows."""
    model, rows = request.param()
    decided = [model.decide(row).row for row in rows]
    values = [row[own.name] for row in decided for own in model.inputs.derived]
    assert 0.05 < values.count(None) / len(values) < 0.6

    def assert_same_bits(columns):
        for own in model.inputs.derived:
            for row, value in zip(decided, columns[own.name], strict=True):
                assert repr(value) == repr(row[own.name]), (own.expression.text, row)

    return model, rows, assert_same_bits


def test_a_table_and_onnxruntime_give_the_same_bits(case):
    model, rows, assert_same_bits = case
    columns = model.read(rows)
    assert_same_bits({own.name: plain(columns[own.name]) for own in model.inputs.derived})
    table = {
        own.name: np.array([row[own.name] for row in rows], float if own.is_number else object)
        for own in INPUTS
    }
    assert_same_bits(onnx_features(model, table))


def test_sql_gives_the_same_bits(case, database):
    model, rows, assert_same_bits = case
    assert_same_bits(sql_features(database, model, TYPES, [row.values() for row in rows]))


def test_the_service_gives_the_same_bits(case, tmp_path):
    model, rows, assert_same_bits = case
    with running(model, tmp_path / "audit.db") as service:
        answers = service.client.decide_batch(rows)
    columns = {own.name: [] for own in model.inputs.derived}
    for traced in (own for answer in answers for own in answer.trace.derived):
        value = traced.observed
        columns[traced.feature].append(None if value.HasField("null_value") else value.number_value)
    assert_same_bits(columns)


@pytest.fixture(scope="module")
def book():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 60, (600, 2)) * 1000.0, columns=["amount", "income"])
    return frame, (frame["amount"] > 1.3 * frame["income"]) ^ (rng.random(600) < 0.05)


@pytest.fixture(scope="module", params=[RuleLoEClassifier, ScoreLoEClassifier])
def fitted(request, book):
    policy = {
        "bad_label": "bad",
        "approve_up_to": 0.1,
        "decline_from": 0.3,
        "derived": {"ratio": "amount / income", "total": "amount + income"},
        "features": {"total": {"max": 100_000}},
    }
    return request.param(policy=policy, random_state=0).fit(
        book[0], np.where(book[1], "bad", "good")
    )


def test_exports_take_only_the_inputs(fitted, book, run):
    model = fitted.model_
    assert "ratio" in [own.name for own in model.used]
    probes = probe_rows(model, model.required)
    assert list(probes) == ["amount", "income"]
    require_same(expected_columns(model, probes), run(model, probes), probes)


def test_every_kind_of_graph_takes_only_the_inputs(fitted, book):
    for graph in (to_onnx(fitted), *experts_to_onnx(fitted)[0]):
        assert {own.name for own in graph.graph.input} <= {"amount", "income"}
    converted = skl2onnx.to_onnx(fitted, book[0].to_numpy()[:1])
    session = onnxruntime.InferenceSession(converted.SerializeToString())
    labels = session.run(None, {"X": book[0].to_numpy()})[0]
    assert labels.tolist() == fitted.predict(book[0]).tolist()


def test_a_league_of_regressions_computes_its_ratio(book):
    policy = {"derived": {"ratio": "amount / income"}}
    league = LoERegressor(policy=policy, random_state=0).fit(book[0], book[1] * 1.0)
    graph = league_to_onnx(league)
    assert [own.name for own in graph.graph.input] == ["amount", "income"]
    assert "amount / income" in {e.key: e.value for e in graph.metadata_props}["loe_serve.derived"]


def test_the_check_finds_a_ratio_that_is_wrong_in_its_last_bit(fitted, monkeypatch):
    add_formula, arithmetic = onnx_formulas.add_formula, sql_formulas.arithmetic

    def too_large(expression, inputs):
        graph, value = inputs.graph, add_formula(expression, inputs)
        return graph.op("Mul", value, graph.for_each_row(graph.constant(1 + 2**-52), value))

    def too_large_in_sql(operator, *rest):
        return f"{arithmetic(operator, *rest)} * {1 + 2**-52 * (operator is Operator.DIVIDE)}e0"

    monkeypatch.setattr("loe_exporters.onnx.inputs.add_formula", too_large)
    monkeypatch.setattr(sql_formulas, "arithmetic", too_large_in_sql)
    for export in (to_onnx, to_sql):
        with pytest.raises(ExportError, match="differs from the model"):
            export(fitted)
