"""The ONNX and SQL exports of scorecards, and the boundary rows that they are checked on."""

import json
from dataclasses import replace
from itertools import product

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import psycopg
import pytest
import skl2onnx
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from loe_exporters import experts_to_onnx, to_onnx, to_sql
from loe_exporters.onnx.assembly import assemble, graph_inputs
from loe_exporters.onnx.check import expected_outputs, run_graph
from loe_exporters.onnx.graph import Graph
from loe_exporters.onnx.kinds import predictor_graph
from loe_exporters.parity import require_same
from loe_exporters.probes import probe_rows
from loe_exporters.sql.check import run_query
from loe_exporters.sql.query import build_query
from loe_serve import ExportError, ScoreLoEClassifier
from loe_serve.model.cells import Cells
from loe_serve.model.clauses import Clause, Range
from loe_serve.model.policy import Policy
from loe_serve.model.scorecard.cards import Bin, Card, Characteristic
from loe_serve.model.scorecard.scale import Scale
from tests import scorecards, strategies
from tests.commands import loe
from tests.exports.support import assert_graph_agrees, assert_query_agrees, table_of

any_scorecard = scorecards.with_policies | scorecards.without_policies
some_rows = st.lists(strategies.rows, min_size=20, max_size=20)
OUTPUTS = ["label", "probabilities", "rule_id", "partial", "action", "score", "pd", "grade"]


def probes_of(model):
    return probe_rows(model, graph_inputs(model))


def with_scorecard(model, **changes):
    return replace(model, scorecard=replace(model.scorecard, **changes))


def assert_same_decisions(model, rows, got, label_column):
    """Compare an export's exact columns with the decisions that the service would make."""
    for position, decision in enumerate(map(model.decide, rows)):
        assert got["score"][position] == decision.score
        assert got["rule_id"][position] == model.scorecard.cards[decision.source].id
        assert got[label_column][position] == decision.label_text
        for name in ("action", "grade"):
            assert (got[name][position] if name in got else None) == getattr(decision, name)


@settings(max_examples=40)
@given(any_scorecard, some_rows)
def test_any_scorecards_graph_answers_as_the_service_would(model, rows):
    got = run_graph(assemble(model, predictor_graph(model), "test", ""), table_of(model, rows))
    assert_same_decisions(model, rows, got, "label")
    decisions = [model.decide(row) for row in rows]
    assert got["pd"].tolist() == [decision.pd for decision in decisions]
    assert got["probabilities"].tolist() == [list(decision.output) for decision in decisions]


@settings(max_examples=25)
@given(any_scorecard, some_rows)
def test_any_scorecards_query_answers_as_the_service_would(run, model, rows):
    table = table_of(model, rows)
    got = run(model, table)
    assert_same_decisions(model, rows, got, "prediction")
    assert_query_agrees(model, got, table)


@settings(max_examples=12)
@given(scorecards.with_policies)
def test_the_probes_reach_all_that_any_row_can(model):
    """Compare with every row of the grid, which has a value in each cell of each feature."""
    numbers = [np.nan, *strategies.NUMBERS]
    grid = product(numbers, numbers, numbers, [None, "new", *strategies.CATEGORIES])
    everything = pd.DataFrame(grid, columns=list("xyzc"))

    def reached(table):
        columns = model.read(table)
        decisions, found = model.decide_table(columns), set()
        cards, scores = decisions.source.tolist(), decisions.scores.tolist()
        found.update(("score", *pair) for pair in zip(cards, scores, strict=True))
        # Where the action is that of the cut-offs, they are not hidden by the rest of the policy.
        answers = set(zip(cards, scores, model.actions(columns, decisions), strict=True))
        for card, score, action in answers:
            if action == model.policy.action_at(model.scorecard.scale.pd(score)) == "APPROVE":
                found.add(("approved", card, score))
        for card, lookups in enumerate(model.predictor.scorer.lookups):
            for lookup in lookups:
                column = columns[lookup.name][decisions.source == card]
                cuts = np.array(lookup.cells.thresholds)
                edges = np.intersect1d(column, [*cuts, *np.nextafter(cuts, np.inf)])
                found.update(("edge", card, lookup.name, edge) for edge in edges)
                cells = np.unique(lookup.cells.indices(column))
                found.update(("cell", card, lookup.name, cell) for cell in cells)
        return found

    assert reached(everything) <= reached(probes_of(model))


def test_the_probes_reach_a_card_that_random_rows_would_miss(scorecard_model):
    """Only a row inside every one of four narrow ranges is left for the last card."""
    card = scorecard_model.scorecard.cards[0]
    names = [feature.name for feature in scorecard_model.features if feature.is_number][:4]
    outside = [Range(None, 1.0), Range(1.0, 2.0), Range(3.0, None)]
    routes = [(Clause(name, span, missing=True),) for name in names for span in outside]
    cards = (*(Card(route, 500, ()) for route in routes), card)
    model = with_scorecard(scorecard_model, cards=cards)
    reached = model.decide_table(model.read(probes_of(model))).source
    assert set(reached.tolist()) == set(range(len(cards)))


def test_the_interface_and_metadata(routed_scorecard_model, loan_book):
    model = routed_scorecard_model
    graph = to_onnx(model)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    types = {output.name: output.type for output in session.get_outputs()}
    assert list(types) == OUTPUTS
    assert (types["score"], types["pd"]) == ("tensor(int64)", "tensor(double)")
    metadata = {entry.key: entry.value for entry in graph.metadata_props}
    assert json.loads(metadata["loe_serve.bad_label"]) == "default"
    assert Scale(**json.loads(metadata["loe_serve.scale"])) == model.scorecard.scale
    assert [card["id"] for card in json.loads(metadata["loe_serve.cards"])] == [
        card.id for card in model.scorecard.cards
    ]
    for rows in (0, 1, len(loan_book)):
        assert_graph_agrees(model, graph, table_of(model, loan_book[:rows]), tolerance=0)


def test_the_manifest_and_the_cards_rebuild_the_scorecard(
    routed_scorecard_model, loan_book, tmp_path
):
    model, book, folder = routed_scorecard_model, loan_book[:500], tmp_path / "cards"
    model.save(tmp_path / "m.loe")
    loe("export", tmp_path / "m.loe", "--format", "onnx-experts", "--out", folder)
    manifest = json.loads((folder / "manifest.json").read_text())
    codes = {f["name"]: f.get("special_values", []) for f in manifest["features"]}

    def holds(clause):
        column = book[clause["feature"]]
        rows = column.isin(clause["values"]) | (column.isna() & clause["missing"])
        if span := clause["range"]:
            low = -np.inf if span["above"] is None else span["above"]
            high = np.inf if span["at_most"] is None else span["at_most"]
            rows |= (column > low) & (column <= high) & ~column.isin(codes[clause["feature"]])
        return rows

    free, scale = np.ones(len(book), dtype=bool), manifest["scale"]
    for expert in manifest["experts"]:
        rows = free & np.all([free, *map(holds, expert["clauses"])], axis=0)
        free &= ~rows
        graph, table = onnx.load(folder / expert["file"]), table_of(model, book[rows])
        assert_graph_agrees(model, graph, table, tolerance=0)
        got = run_graph(graph, table)
        assert set(got["rule_id"]) == {expert["id"]}
        odds = scale["base_odds"] * 2 ** ((got["score"] - scale["base_score"]) / scale["pdo"])
        assert got["pd"] == pytest.approx(1 / (1 + odds))
    assert not free.any()


def test_the_league_format_is_refused_with_what_to_use(scorecard_model, tmp_path):
    scorecard_model.save(tmp_path / "m.loe")
    flags = ["--format", "onnx-league", "--out", tmp_path / "m.onnx"]
    assert "--format onnx-experts" in loe("export", tmp_path / "m.loe", *flags, expect=1).err
    assert not (tmp_path / "m.onnx").exists()


def test_the_command_writes_a_query_with_the_columns_of_predict(
    routed_scorecard_model, loan_book, tmp_path
):
    path, book = tmp_path / "m.loe", loan_book[:200]
    routed_scorecard_model.save(path)
    book.to_csv(tmp_path / "d.csv", index=False)
    loe("export", path, "--format", "sql", "--out", tmp_path / "q.sql")
    loe("predict", path, tmp_path / "d.csv", "--out", tmp_path / "p.csv")
    table = table_of(routed_scorecard_model, book)
    got = pd.DataFrame(run_query((tmp_path / "q.sql").read_text(), "applications", table))
    pd.testing.assert_frame_equal(got, pd.read_csv(tmp_path / "p.csv"), check_dtype=False)


@pytest.mark.parametrize("export", [to_onnx, experts_to_onnx])
def test_a_graph_that_differs_at_a_bins_edge_is_refused(scorecard_model, export, monkeypatch):
    make = Graph.op

    def with_wrong_edges(graph, operator, *inputs, **attributes):
        operator = "GreaterOrEqual" if operator == "Greater" else operator
        return make(graph, operator, *inputs, **attributes)

    monkeypatch.setattr(Graph, "op", with_wrong_edges)
    with pytest.raises(ExportError, match="differs from the model"):
        export(replace(scorecard_model, policy=None))


def test_a_query_whose_cut_off_is_one_score_out_is_refused(monkeypatch):
    model = scorecards.random_scorecard(1)
    scores = model.decide_table(model.read(probes_of(model))).scores
    pd_of = model.scorecard.scale.pd
    model = replace(model, policy=Policy(pd_of(int(scores.max())), 1.0, None, None))
    to_sql(model)
    strict = replace(model.policy, approve_up_to=pd_of(int(scores.max()) + 1))
    monkeypatch.setattr(
        "loe_exporters.sql.check.build_query",
        lambda model, *rest: build_query(replace(model, policy=strict), *rest),
    )
    with pytest.raises(ExportError, match="differs from the model in action"):
        to_sql(model)


@pytest.fixture(scope="module")
def unusual_models(loan_book):
    """Scorecards with awkward text and class weights, with an extreme scale, and with no bins."""
    names = {"credit_score": "score", "debt_ratio": "x1", "housing": "a`b\\'\"; --\n"}
    frame = loan_book[list(names)][:600].rename(columns=names)
    frame[names["housing"]] = [f"{value}\\'); ${{x}}" for value in frame[names["housing"]]]
    policy = {
        "bad_label": "1",
        "approve_up_to": 0.1,
        "decline_from": 0.3,
        "grades": {"it's ${A}": 560, "B\\": 500},
    }
    estimator = ScoreLoEClassifier(
        force=list(frame), class_weight={0: 1, 1: 6}, policy=policy, max_experts=1, random_state=0
    )
    awkward = estimator.fit(frame, (loan_book["outcome"][:600] == "default").astype(int)).model_
    steep = with_scorecard(
        scorecards.random_scorecard(1, with_actions=False), scale=Scale(0.01, 510)
    )
    flat = with_scorecard(awkward, cards=(Card((), 540, (), counts=awkward.target.totals),))
    return {"awkward": awkward, "steep": steep, "flat": flat}


@pytest.mark.parametrize("name", ["awkward", "steep", "flat"])
def test_an_unusual_scorecard_as_a_graph(unusual_models, name):
    model = unusual_models[name]
    assert_graph_agrees(model, to_onnx(model), probes_of(model), tolerance=0)


@pytest.mark.parametrize("name", ["awkward", "steep", "flat"])
def test_an_unusual_scorecard_as_a_query(unusual_models, name, run):
    model = unusual_models[name]
    table = probes_of(model)
    assert_query_agrees(model, run(model, table), table)


def test_a_feature_with_more_cells_than_a_byte_can_count():
    model = scorecards.random_scorecard(1, with_actions=False)

    def card(route, offset):
        cells = Cells(model.by_name["y"], (np.arange(150) + offset).tolist())
        bins = tuple(
            Bin(cells.clause([cell]), cell, model.target.totals) for cell in range(len(cells))
        )
        return Card(route, 400, (Characteristic("y", bins),), counts=model.target.totals)

    model = with_scorecard(model, cards=(card((Clause("c", missing=True),), 0.0), card((), 0.5)))
    assert_graph_agrees(model, to_onnx(model), probes_of(model), tolerance=0)


def test_class_weights_move_the_label_and_an_input_named_score_is_renamed(unusual_models):
    model = unusual_models["awkward"]
    graph = to_onnx(model)
    got = run_graph(graph, probes_of(model))
    assert ((got["label"] == 1) & (got["pd"] < 0.5)).any()
    assert "score_input" in [entry.name for entry in graph.graph.input]


def test_postgres_adds_up_the_points_once_and_still_uses_an_index(scorecard_model, postgres):
    query = build_query(scorecard_model, "postgres", "t", ["id"])
    columns = [f"{f.name} {'float8' if f.is_number else 'text'}" for f in scorecard_model.required]
    with psycopg.connect(postgres.url()) as connection:
        connection.execute(f"CREATE TEMP TABLE t (id int PRIMARY KEY, {', '.join(columns)})")
        explain = f"EXPLAIN (VERBOSE, FORMAT JSON) SELECT * FROM ({query}) AS s WHERE id = 7"
        plan = json.dumps(connection.execute(explain).fetchone()[0])
    assert "Index Cond" in plan
    assert plan.count(" + ") < 2 * len(scorecard_model.scorecard.cards[0].characteristics)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_skl2onnx_converts_a_pipeline(dtype):
    x = np.random.default_rng(0).normal(size=(400, 3)).astype(dtype)
    estimator = ScoreLoEClassifier(max_experts=1, random_state=0)
    pipeline = make_pipeline(StandardScaler(), estimator).fit(x, (x[:, 0] > x[:, 1]).astype(int))
    graph = skl2onnx.to_onnx(pipeline, x[:1])
    onnx.checker.check_model(graph)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    label, score = session.run(["label", "score"], {"X": x})
    assert label.tolist() == pipeline.predict(x).tolist()
    assert score.tolist() == estimator.predict_score(pipeline[0].transform(x)).tolist()
    with pytest.raises(ExportError, match="target_opset of 12"):
        skl2onnx.to_onnx(pipeline, x[:1], target_opset=11)


def test_skl2onnx_gives_every_output_of_routed_cards_with_a_policy(loan_book):
    book = loan_book[:1000]
    frame = book.drop(columns="outcome")
    estimator = ScoreLoEClassifier(
        policy=scorecards.POLICY, segments=scorecards.SEGMENTS, random_state=0
    )
    model = estimator.fit(frame, book["outcome"]).model_
    table = {
        f.name: np.array([*map(f.read, frame[f.name])], float if f.is_number else object)
        for f in model.features
    }
    feed = {
        name: (np.where(own.astype(bool), own, "") if own.dtype == object else own)[:, None]
        for name, own in table.items()
    }
    sample = pd.DataFrame({name: pd.Series(own[0], dtype=own.dtype) for name, own in feed.items()})
    graph = skl2onnx.to_onnx(estimator, sample)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    got = session.run(OUTPUTS, {entry.name: feed[entry.name] for entry in session.get_inputs()})
    require_same(expected_outputs(model, table), dict(zip(OUTPUTS, got, strict=True)), table, 0)
