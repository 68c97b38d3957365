"""The PMML export, run in pypmml."""

import os
import random
import subprocess
import sys
from dataclasses import replace
from itertools import product
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.protocol import CREDIT, special_values
from loe_exporters import to_pmml
from loe_exporters.parity import expected_columns, require_same
from loe_exporters.pmml import check, export
from loe_exporters.pmml.check import run_pmml
from loe_exporters.pmml.document import NAMESPACE, build_document
from loe_exporters.pmml.elements import element, ref, typed
from loe_exporters.pmml.features import FeatureFields
from loe_exporters.pmml.fields import Fields
from loe_exporters.pmml.markup import as_xml
from loe_serve import (
    ExportError,
    LoEClassifier,
    RuleLoEClassifier,
    RuleLoERegressor,
    ScoreLoEClassifier,
)
from loe_serve.model.features import Feature, Kind, Profile
from loe_serve.model.scorecard.cards import Card
from loe_serve.model.scorecard.scale import Scale
from tests import scorecards, strategies
from tests.cases import model_from_case
from tests.exports.engines import reading
from tests.exports.support import awkward_model, table_of
from tests.exports.test_committee_controls import controlled_models
from tests.formulas import INPUTS, parsed, random_formula, random_rows
from tests.lending.support import UNDER_AGE, lender

pytestmark = pytest.mark.skipif(not check.evaluator_name(), reason="needs pypmml and Java")
some_rows = st.lists(strategies.rows, min_size=30, max_size=30)


def assert_agrees(model, table, document=None):
    got = run_pmml(document or build_document(model, table), table)
    expected = expected_columns(model, table)
    assert {name for name in got if not name.startswith("reason_code_")} == set(expected)
    require_same(expected, got, table, tolerance=1e-15)


def features_in_engine(model, table):
    """The features' values, from the model's document with other outputs in place of its own."""
    inputs = [own.name for own in model.required]
    names = FeatureFields(model, Fields(inputs, ())).names
    text = build_document(model, table).replace(f' xmlns="{NAMESPACE}"', "")
    root = ElementTree.fromstring(text)
    root.set("xmlns", NAMESPACE)
    root[-1].remove(root[-1][-1])
    root.find(".//Output")[:] = [
        element(
            "OutputField",
            ref(field),
            name=f"shown {name}",
            displayName=name,
            feature="transformedValue",
            **typed("double" if model.by_name[name].is_number else "string"),
        )
        for name, field in names.items()
    ]
    return run_pmml(as_xml(root), table)


def test_the_document_gives_the_reference_answers(resolution_cases):
    for case in resolution_cases:
        (model, ids), queries = model_from_case(case), case["queries"]
        table = table_of(model, [query["features"] for query in queries])
        got = run_pmml(build_document(model, table), table)
        assert got["rule_id"].tolist() == [ids[query["rule_id"]] for query in queries]
        for name in ("prediction", "match"):
            assert got[name].tolist() == [query[name] for query in queries]


@settings(max_examples=30)
@given(strategies.models | controlled_models(), some_rows, st.sampled_from([None, 0.5, 2.0]))
def test_any_rule_set_answers_as_the_model(model, rows, unused):
    assert_agrees(model, table_of(model, [row | {"unused": unused} for row in rows]))


@settings(max_examples=15)
@given(scorecards.with_policies | scorecards.without_policies, some_rows)
def test_any_scorecard_answers_as_the_model(model, rows):
    assert_agrees(model, table_of(model, rows))


def test_formulas_give_the_same_bits():
    rng = random.Random(17)
    formulas = [*(random_formula(rng) for _ in range(60)), "1 / (" * 15 + "a" + " + 1)" * 15]
    derived = [
        Feature(f"f{n}", Kind.NUMBER, profile=Profile(1, (), (0.0,), (1,)), expression=parsed(text))
        for n, text in enumerate(formulas)
    ]
    model = reading(*INPUTS, *derived)
    table = table_of(model, random_rows(rng, 150))
    got, expected = features_in_engine(model, table), model.read(table)
    for own in derived:
        np.testing.assert_array_equal(got[own.name], expected[own.name], own.expression.text)


@pytest.mark.parametrize("forgiving", [True, False])
def test_a_text_means_the_category_that_it_means_to_the_model(forgiving):
    known = ("36 months", "Own", "OWN", "Écolé", 'a.b|[c]\\"', "<&>", "7", "yes", "NA", " x ", "k")
    known = tuple(sorted([*known, "(unseen)", "a\r\n]]>😀b"]))
    texts = [*known, *map(str.swapcase, known), "36\tMONTHS\r\n", "e\u0301cole\u0301", "ecole"]
    texts += ["7.0", "07", "TRUE", "n/a", " null ", "\\N", "  ", "", None, "😀", "\N{KELVIN SIGN}"]
    feature = Feature("c", Kind.CATEGORY, (), known, Profile(1, (1,) * 13), forgiving=forgiving)
    got = features_in_engine(reading(feature), {"c": np.array(texts, object)})["c"]
    meant = [own if own in (None, *known) else "(unseen) (2)" for own in map(feature.read, texts)]
    assert got.tolist() == meant


@pytest.mark.parametrize("name", CREDIT)
def test_credit_sets_agree_on_real_and_boundary_rows(data_folder, name, monkeypatch):
    # Any rules will do here, so cut the search for good ones short.
    monkeypatch.setattr("loe_serve.train.rules.refine.refinement._MOVES_FOR_TWO_CLASSES", 10_000)
    frame = pd.read_csv(data_folder / f"{name}.csv.gz", keep_default_na=False, na_values=[""])
    frame = frame.sample(1000, random_state=0)
    X, y = frame.iloc[:, :-1], frame.iloc[:, -1]
    bad = str(y.value_counts().idxmin())
    policy = {"bad_label": bad, "approve_up_to": y.eq(y.value_counts().idxmin()).mean()}
    shared = {"special_values": special_values(name), "policy": policy | {"decline_from": 0.6}}
    for estimator in (RuleLoEClassifier(**shared), ScoreLoEClassifier(max_experts=1, **shared)):
        model = estimator.set_params(random_state=0).fit(X[:600], y[:600]).model_
        assert_agrees(model, table_of(model, frame), to_pmml(model))


def test_unusual_models_pass_the_check_on_their_boundary_rows(loan_book):
    book = loan_book[:300]
    regression = RuleLoERegressor(random_state=0)
    regression.fit(book[["job", "monthly_income"]], book[["debt_ratio", "credit_score"]])
    policy = {
        "bad_label": "<a & b> ",
        "approve_up_to": 0.1,
        "decline_from": 0.3,
        "grades": {'"A"': 560, "B\\": 500},
        "derived": {"pd": "debt_ratio / score"},
    }
    frame = book[["credit_score", "debt_ratio"]].rename(columns={"credit_score": "score"})
    named = ScoreLoEClassifier(policy=policy, class_weight="balanced", max_experts=1)
    named.fit(frame, book["outcome"].replace("default", policy["bad_label"]))
    plain = scorecards.random_scorecard(1, with_actions=False)
    base_only = (Card((), 540, (), counts=plain.target.totals),)
    for model in (
        awkward_model("rule_id"),
        lender(knock_outs=[UNDER_AGE], features={"age": {"min": 0}}),
        regression.model_,
        named.model_,
        replace(plain, scorecard=replace(plain.scorecard, scale=Scale(0.01, 510))),
        replace(plain, scorecard=replace(plain.scorecard, cards=base_only)),
    ):
        assert f'modelVersion="{model.digest}"' in to_pmml(model)
    outputs = ElementTree.fromstring(to_pmml(named)).iterfind(".//{*}OutputField")
    assert next(outputs).get("name") == "score_output"


@pytest.fixture(scope="module")
def routed(routed_scorecard_model):
    return to_pmml(routed_scorecard_model)


def test_an_engine_can_show_the_cards(routed_scorecard_model, routed):
    root, cards = ElementTree.fromstring(routed), routed_scorecard_model.scorecard.cards

    def tags(parent):
        return [child.tag.removeprefix(f"{{{NAMESPACE}}}") for child in parent]

    assert tags(root) == ["Header", "DataDictionary", "TransformationDictionary", "MiningModel"]
    assert tags(root[-1]) == ["MiningSchema", "Segmentation", "ModelVerification"]
    for card, segment in zip(cards, root.iterfind(".//{*}Segment"), strict=True):
        assert segment.get("id") == card.id
        assert tags(segment[-1]) == ["MiningSchema", "Output", "Characteristics"]
        assert int(segment[-1].get("initialScore")) == card.base_points
        for own, written in zip(card.characteristics, segment[-1][-1], strict=True):
            points = [*(one.points for one in own.bins), own.unseen_points]
            assert [int(attribute.get("partialScore")) for attribute in written] == points
            assert written.get("name") == own.feature


def test_every_card_has_the_same_outputs_so_that_a_table_of_answers_lines_up(routed):
    outputs = ElementTree.fromstring(routed).iterfind(".//{*}Output")
    first, *others = [[field.get("name") for field in output] for output in outputs]
    assert others == [first, first]


def test_the_verification_rows_hold_and_reach_every_card_and_action(routed_scorecard_model, routed):
    model, root = routed_scorecard_model, ElementTree.fromstring(routed)
    rows, columns = root.findall(".//{*}ModelVerification//{*}row"), {}
    for field in root.iterfind(".//{*}VerificationField"):
        columns[field.get("field")] = [row.findtext("{*}" + field.get("column")) for row in rows]
    table = {
        own.name: np.array(columns.pop(own.name), float if own.is_number else object)
        for own in model.required
    }
    got = run_pmml(routed, table)
    require_same({n: np.array(own, got[n].dtype) for n, own in columns.items()}, got, table)
    wanted = product([card.id for card in model.scorecard.cards], ["APPROVE", "REFER", "DECLINE"])
    assert set(zip(columns["rule_id"], columns["action"], strict=True)) == set(wanted)


def test_a_document_that_differs_at_a_bins_edge_is_refused(monkeypatch):
    def wrong(*arguments):
        return build_document(*arguments).replace('"lessOrEqual"', '"lessThan"')

    monkeypatch.setattr(export, "build_document", wrong)
    with pytest.raises(ExportError, match="differs from the model"):
        to_pmml(lender())


def test_without_java_the_same_document_is_returned_unchecked(monkeypatch, tmp_path):
    model = lender()
    checked = to_pmml(model)
    for variable in ("PATH", "JAVA_HOME"):
        monkeypatch.setenv(variable, str(tmp_path))
    assert check.evaluator_name() is None
    assert to_pmml(model) == checked
    with pytest.raises(ExportError, match="needs Java"):
        run_pmml(checked, table_of(model, [{}]))


def test_what_has_no_pmml_form_is_refused(loan_book):
    league = LoEClassifier(n_rounds=1).fit(loan_book[["debt_ratio"]], loan_book["outcome"])
    with pytest.raises(ExportError, match="export a league to ONNX"):
        to_pmml(league)
    with pytest.raises(ExportError, match="cannot hold the control character"):
        to_pmml(awkward_model("bell\a"))
    with pytest.raises(ExportError, match="pypmml could not run"):
        run_pmml("<PMML>", {"x": np.zeros(1)})


def test_another_process_writes_the_same_bytes_and_leaves_no_java_behind(tmp_path):
    model = scorecards.random_scorecard(2)
    model.save(tmp_path / "m.loe")
    script = (
        "import sys, loe_serve; from loe_exporters.pmml import check, export\n"
        "text = export.to_pmml(loe_serve.load(sys.argv[1]))\n"
        "print(check._gateway().java_process.pid)\n"
        "sys.stdout.write(text)"
    )
    command, seeded = [sys.executable, "-c", script, tmp_path / "m.loe"], {"PYTHONHASHSEED": "7"}
    done = subprocess.run(command, env=os.environ | seeded, capture_output=True, check=True)
    java, text = done.stdout.decode().split("\n", 1)
    assert (text, done.stderr) == (to_pmml(model), b"")
    with pytest.raises(ProcessLookupError):
        os.kill(int(java), 0)
