"""Exports of "otherwise" rules, PDs, fixed actions, referrals and ranges of unused features."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loe_exporters import to_onnx, to_sql
from loe_exporters.onnx.assembly import assemble
from loe_exporters.onnx.check import run_graph
from loe_exporters.onnx.kinds import predictor_graph
from loe_exporters.sql import check
from loe_exporters.sql.query import build_query
from loe_serve import ExportError
from loe_serve.model.clauses import Clause
from loe_serve.model.features import Feature, Kind
from loe_serve.model.policy import Action, FeaturePolicy, Referral
from loe_serve.model.rule_set.rules import rule_id
from loe_serve.model.target import Tally
from tests import strategies
from tests.committee import CASES, committee_model
from tests.exports.support import table_of
from tests.lending.support import models_with_policy

NO_ROWS = Tally((0, 0), (0.0, 0.0))


@st.composite
def controlled_models(draw):
    model = draw(models_with_policy())
    rules = [rule for rule in model.rules if rule.clauses]
    if draw(st.booleans()):
        own_id = rule_id((), rules[0].label, model.target)
        rules.append(replace(rules[0], id=own_id, clauses=(), pinned=False))
    rules = [
        replace(
            rule,
            pd=draw(st.sampled_from([None, 0.1, 0.3, 0.7])),
            action=draw(st.sampled_from([None, None, *Action])),
            decided=draw(st.sampled_from([rule.decided, NO_ROWS])),
        )
        for rule in rules
    ]
    referrals = tuple(
        Referral(
            (Clause.from_json(draw(strategies.clauses(f)), model.by_name[f["name"]]),), "R", "why"
        )
        for f in draw(st.lists(st.sampled_from(strategies.FEATURES), max_size=2))
    )
    policy = replace(
        model.policy,
        referrals=referrals,
        features=(*model.policy.features, FeaturePolicy("unused", maximum=1.0)),
        checks_all_ranges=draw(st.booleans()),
    )
    features = (*model.features, Feature("unused", Kind.NUMBER))
    return replace(model, features=features, rules=tuple(rules), policy=policy)


applicants = st.lists(
    st.builds(lambda row, value: row | {"unused": value}, strategies.rows, strategies.numbers),
    min_size=20,
    max_size=20,
)


def assert_answers_agree(model, rows, got, partial):
    decisions = [model.decide(row) for row in rows]
    assert got["rule_id"].tolist() == [decision.rule.id for decision in decisions]
    assert partial.tolist() == [decision.partial for decision in decisions]
    assert got["action"].tolist() == [decision.action for decision in decisions]
    np.testing.assert_array_equal(got["pd"], np.array([d.pd for d in decisions], dtype=float))


@settings(max_examples=60)
@given(controlled_models(), applicants)
def test_any_graph_answers_as_the_model(model, rows):
    got = run_graph(assemble(model, predictor_graph(model), "test", ""), table_of(model, rows))
    assert_answers_agree(model, rows, got, got["partial"])


@settings(max_examples=30)
@given(controlled_models(), applicants)
def test_any_query_answers_as_the_model(run, model, rows):
    got = run(model, table_of(model, rows))
    assert_answers_agree(model, rows, got, got["match"] == "partial")


def test_known_applicants_get_their_action_and_pd(run):
    model = committee_model()
    table, graph = table_of(model, [row for row, _, _ in CASES]), to_onnx(model)
    assert [one.name for one in graph.graph.input] == ["income", "debt", "loan_purpose", "age"]
    metadata = {entry.key: entry.value for entry in graph.metadata_props}
    assert json.loads(metadata["loe_serve.range_checked"]) == ["age"]
    for got in (run_graph(graph, table), run(model, table)):
        assert list(got)[-1] == "pd"
        assert list(zip(got["action"], got["pd"], strict=True)) == [case[1:] for case in CASES]


def test_a_rule_without_a_pd_passes_the_check_and_gives_null():
    model = committee_model()
    first = replace(model.rules[0], pd=None, decided=NO_ROWS)
    model = replace(model, rules=(first, *model.rules[1:]))
    assert "CAST(NULL AS DOUBLE)" in to_sql(model)
    rows = [row for row, _, _ in CASES]
    without_pd = np.isnan(run_graph(to_onnx(model), table_of(model, rows))["pd"])
    assert without_pd.any()
    assert without_pd.tolist() == [model.decide(row).rule is first for row in rows]


@pytest.mark.parametrize("forgotten", [{"referrals": ()}, {"checks_all_ranges": False}])
def test_the_check_finds_a_forgotten_control_among_many_ranges(forgotten, monkeypatch):
    model = committee_model()
    more = [replace(model.by_name["age"], name=f"age{number}") for number in range(60)]
    ranges = tuple(FeaturePolicy(feature.name, 0.0, 100.0) for feature in more)
    policy = replace(model.policy, features=ranges)
    model = replace(model, features=(*model.features, *more), policy=policy)
    wrong = replace(model, policy=replace(policy, **forgotten))
    monkeypatch.setattr(check, "build_query", lambda _, *rest: build_query(wrong, *rest))
    with pytest.raises(ExportError, match="differs from the model in action"):
        to_sql(model)
