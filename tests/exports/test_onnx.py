"""The ONNX exports, run in onnxruntime."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
import skl2onnx
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from loe_exporters import experts_to_onnx, league_to_onnx, to_onnx
from loe_exporters.onnx.assembly import assemble
from loe_exporters.onnx.check import run_graph
from loe_exporters.onnx.graph import Graph
from loe_exporters.onnx.kinds import predictor_graph
from loe_exporters.probes import probe_rows
from loe_serve import ExportError, LoEClassifier, LoERegressor, RuleLoEClassifier, RuleLoERegressor
from loe_serve.model.league.encoding import encode
from tests import strategies
from tests.cases import model_from_case
from tests.commands import loe
from tests.exports.support import assert_graph_agrees, awkward_model, table_of
from tests.lending.support import models_with_policy


def metadata(graph):
    """The graph's metadata, without the prefix of its keys."""
    return {entry.key.removeprefix("loe_serve."): entry.value for entry in graph.metadata_props}


def test_the_graph_gives_the_reference_answers(resolution_cases):
    for case in resolution_cases:
        model, ids = model_from_case(case)
        queries = case["queries"]
        got = run_graph(to_onnx(model), table_of(model, [q["features"] for q in queries]))
        assert got["rule_id"].tolist() == [ids[q["rule_id"]] for q in queries]
        assert got["label"].tolist() == [q["prediction"] for q in queries]
        assert got["partial"].tolist() == [q["match"] == "partial" for q in queries]


@settings(max_examples=80)
@given(
    strategies.models | models_with_policy(), st.lists(strategies.rows, min_size=20, max_size=20)
)
def test_any_rule_set_answers_as_the_service_would(model, rows):
    got = run_graph(assemble(model, predictor_graph(model), "test", ""), table_of(model, rows))
    for position, decision in enumerate(map(model.decide, rows)):
        assert (got["rule_id"][position], got["partial"][position]) == (
            decision.rule.id,
            decision.partial,
        )
        assert tuple(got["probabilities"][position]) == decision.output
        assert decision.action is None or got["action"][position] == decision.action


def test_the_interface_and_metadata(loan_model, loan_book):
    graph = to_onnx(loan_model)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    assert [(i.name, i.type, i.shape) for i in session.get_inputs()] == [
        (f.name, "tensor(double)" if f.is_number else "tensor(string)", ["N", 1])
        for f in loan_model.required
    ]
    assert [o.name for o in session.get_outputs()] == [
        "label",
        "probabilities",
        "rule_id",
        "partial",
    ]
    first = json.loads(metadata(graph)["rules"])[0]
    assert (first["text"], first["precision"]) == (
        loan_model.rule_text(loan_model.rules[0]),
        loan_model.rules[0].precision,
    )
    assert metadata(graph)["digest"] == loan_model.digest
    assert to_onnx(loan_model).SerializeToString() == graph.SerializeToString()
    for rows in (0, 1):
        assert_graph_agrees(loan_model, graph, table_of(loan_model, loan_book[:rows]))


def test_awkward_names_stay_and_a_collision_is_recorded():
    names = json.loads(metadata(to_onnx(awkward_model()))["inputs"])
    assert {name: own for name, own in names.items() if name != own} == {
        "label": "label_input_input"
    }


def test_an_export_that_differs_at_a_boundary_is_not_written(
    loan_model_path, tmp_path, monkeypatch
):
    make = Graph.op
    monkeypatch.setattr(
        Graph,
        "op",
        lambda g, kind, *a, **k: make(g, kind.replace("LessOrEqual", "Less"), *a, **k),
    )
    result = loe(
        "export", loan_model_path, "--format", "onnx", "--out", tmp_path / "m.onnx", expect=1
    )
    assert "differs from the model" in result.err
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("expert", ["tree", "linear"])
@pytest.mark.parametrize("metric", ["l1", "mahalanobis"])
@pytest.mark.parametrize(
    ("kind", "target"), [(LoEClassifier, "purpose"), (LoERegressor, ["debt_ratio", "credit_score"])]
)
def test_a_league_agrees_even_at_near_ties(loan_book, expert, metric, kind, target):
    frame = loan_book[:500].drop(columns=target)
    projection = [name for name in frame if name != "job"]
    league = kind(
        expert=expert,
        metric=metric,
        projection=projection,
        n_rounds=2,
        special_values=[-7],
        random_state=0,
    )
    model = league.fit(frame, loan_book[target][:500]).model_
    assert_graph_agrees(model, to_onnx(league), table_of(model, loan_book))
    probes = model.read(probe_rows(model, model.required))
    nearest, second = np.sort(model.league.distances(encode(model.league.terms, probes)), axis=1)[
        :, :2
    ].T
    assert (second - nearest <= 1e-13 * second).sum() > 20


def test_exact_ties_and_one_class_experts():
    x = np.repeat([0.0, 2.0, 10.0, 11.0], 10)[:, None]
    y = np.repeat(["a", "a", "b", "c"], 10)
    league = LoEClassifier(n_experts=2, expert="linear", n_rounds=1, init="target").fit(x, y)
    assert sorted(expert.linear is None for expert in league.model_.league.experts) == [False, True]
    got = run_graph(to_onnx(league), {"x0": np.array([5.75, 5.751])})
    assert (got["expert"].tolist(), got["probabilities"][0].tolist()) == ([0, 1], [1, 0, 0])
    flat = LoEClassifier().fit(np.ones((4, 1)), [0, 1, 1, 1])
    assert run_graph(to_onnx(flat), {"x0": np.zeros(3)})["label"].tolist() == [1, 1, 1]


def test_the_manifest_and_the_experts_rebuild_the_league(
    loan_book, loan_model, loan_model_path, tmp_path
):
    loe("export", loan_model_path, "--format", "onnx-experts", "--out", tmp_path / "experts")
    manifest = json.loads((tmp_path / "experts" / "manifest.json").read_text())
    book = loan_book[:300]
    codes = {f["name"]: f.get("special_values", []) for f in manifest["features"]}

    def encoded(term):
        column = book[term["feature"]]
        if test := term.get("indicator"):
            return column.isin(test["values"]) | (column.isna() & test["missing"])
        return column.mask(column.isna() | column.isin(codes[term["feature"]]), term["median"])

    matrix = np.array([*map(encoded, manifest["terms"])], dtype=float).T
    nearest = np.argmin(
        [np.abs(matrix - e["anchor"]) @ manifest["scales"] for e in manifest["experts"]], axis=0
    )
    table = {
        f.name: np.array([*map(f.read, book[f.name])], float if f.is_number else object)
        for f in loan_model.features
    }
    by_expert = [
        run_graph(onnx.load(tmp_path / "experts" / e["file"]), table) for e in manifest["experts"]
    ]
    whole = run_graph(league_to_onnx(loan_model), table)
    assert whole["expert"].tolist() == nearest.tolist()
    assert np.array_equal(
        whole["probabilities"],
        [by_expert[e]["probabilities"][row] for row, e in enumerate(nearest)],
    )


@pytest.mark.parametrize("export", [league_to_onnx, experts_to_onnx])
def test_a_rule_set_that_holds_no_league_is_refused(export):
    with pytest.raises(ExportError, match="has no league"):
        export(awkward_model())


def test_an_estimator_that_is_not_fitted_is_refused():
    with pytest.raises(ExportError, match="fitted loe-serve estimator: LoEClassifier"):
        to_onnx(LoEClassifier())


@pytest.fixture(scope="module")
def numbers():
    """Three numeric columns, with class labels and regression values that depend on them."""
    x = np.random.default_rng(0).normal(size=(300, 3))
    return x, np.where(x[:, 0] + x[:, 1] ** 2 > 0.5, "high", "low"), x[:, 0] * 2 + np.abs(x[:, 1])


def test_other_experts_go_through_skl2onnx(numbers):
    x, labels, values = numbers
    experts = [
        RandomForestClassifier(3),
        make_pipeline(StandardScaler(), GaussianNB()),
        LinearSVC(),
    ]
    table = {f"x{index}": column for index, column in enumerate(x.T)}
    league = LoEClassifier(expert=experts, n_rounds=2, random_state=0).fit(x, labels)
    assert run_graph(to_onnx(league), table)["label"].tolist() == league.predict(x).tolist()
    assert len(experts_to_onnx(league)[0]) == 3
    forest = LoERegressor(expert=RandomForestRegressor(3), n_rounds=2, random_state=0).fit(
        x, values
    )
    assert run_graph(to_onnx(forest), table)["value"][:, 0] == pytest.approx(
        forest.predict(x), abs=1e-5
    )


def test_an_expert_that_skl2onnx_lacks_is_named(numbers):
    class Homemade(GaussianNB):
        pass

    with pytest.raises(ExportError, match="cannot convert Homemade"):
        to_onnx(LoEClassifier(expert=Homemade(), n_rounds=1, random_state=0).fit(*numbers[:2]))


@pytest.mark.parametrize("kind", [LoEClassifier, LoERegressor, RuleLoEClassifier, RuleLoERegressor])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_skl2onnx_converts_a_pipeline(numbers, kind, dtype):
    x, y = numbers[0].astype(dtype), numbers[1 if "Classifier" in kind.__name__ else 2]
    pipeline = make_pipeline(StandardScaler(), kind(random_state=0)).fit(x, y)
    graph = skl2onnx.to_onnx(pipeline, x[:1])
    onnx.checker.check_model(graph)
    got = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"X": x})
    assert got[0].ravel().tolist() == pipeline.predict(x).tolist()


def test_skl2onnx_converts_named_columns_with_categories(loan_book):
    frame = loan_book[["debt_ratio", "housing"]][:300].assign(
        band=(loan_book["credit_score"] // 100)
    )
    fitted = RuleLoEClassifier(categorical=["band"], random_state=0).fit(
        frame, loan_book["outcome"][:300]
    )
    graph = skl2onnx.to_onnx(
        fitted, frame.astype({"housing": object})[:1], options={"zipmap": False}
    )
    feeds = {name: np.asarray(frame[name])[:, None] for name in frame}
    got = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, feeds)
    assert np.array_equal(got[1], fitted.predict_proba(frame))
    assert "band" in fitted.model_.predictor.resolver.cells
