"""Adding, removing and pinning the clauses of a rule."""

import json
from dataclasses import replace

import pytest

from loe_serve import DataError, ModelError
from loe_serve.lending.review.rule_set.changes import AddRule, LabelByRows, MoveThreshold
from loe_serve.lending.review.rule_set.forms import RuleForm
from loe_serve.lending.review.rule_set.lineage import successor
from loe_serve.operations.edit import edit_file, read_rules
from loe_serve.tables.options import ReadOptions
from tests.commands import loe
from tests.lending.desk import DEBT, POOR, RICH, Desk, book
from tests.lending.support import lender

GRADE_A = '{"feature": "grade", "one_of": ["A"]}'


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


@pytest.fixture(scope="module")
def pinned_desk(tmp_path_factory):
    """A desk whose clause on debt is pinned. Only edits that are refused may use it."""
    desk = Desk(tmp_path_factory.mktemp("desk"))
    desk.edit("--pin-clause", f"{desk.rules[DEBT].id}:debt")
    return desk


def test_a_clause_is_added_and_removed_and_the_rule_keeps_its_controls(desk):
    debt, rows = desk.rules[DEBT].id, book()
    desk.edit("--pin", f"{debt}=2", "--fix-action", f"{debt}=refer", "--pin-clause", f"{debt}:debt")
    said = desk.edit("--add-clause", f"{debt}={GRADE_A}").out
    rule = desk.rules[f"{DEBT} and grade is A"]
    assert f"changed {debt} to {rule.id}" in said
    assert rule.matched.total_rows == ((rows.debt >= 80) & (rows.grade == "A")).sum()
    assert (desk.model.rules[1], rule.action, rule.pinned_clauses) == (rule, "REFER", ("debt",))
    desk.edit("--remove-clause", f"{rule.id}:grade")
    assert desk.model.rules[1].id == debt


def test_a_second_clause_on_a_feature_narrows_the_first(desk):
    desk.edit("--add-clause", f'{desk.rules[DEBT].id}={{"feature": "debt", "below": 95}}')
    assert "80 <= debt < 95" in desk.rules


def test_a_pinned_clause_stays_while_the_threshold_moves_in_other_rules(desk):
    desk.edit("--add-rule", '{"when": [{"feature": "income", "at_most": 70}], "label": "good"}')
    rich, before = desk.rules[RICH].id, desk.path
    said = desk.edit("--pin-clause", f"{rich}:income").out
    assert f"pinned the clause on income in {rich}" in said
    assert "clause on income pinned" in loe("diff", before, desk.path).out
    assert f"{RICH} (pinned)" in loe("show", desk.path).out
    assert f"rule {rich} keeps its clause" in desk.edit("--threshold", "income:70=64").err
    assert {RICH, "income <= 64"} <= set(desk.rules)
    desk.edit("--round-to", "income=25")
    assert {RICH, "income <= 75", "income < 25"} <= set(desk.rules)
    said = desk.edit("--unpin-clause", f"{rich}:income", "--threshold", "income:70=72").out
    assert "unpinned the clause on income" in said
    assert desk.rules["income > 72"].pinned_clauses == ()


def test_json_changes_a_pinned_clause_only_if_it_unpins_it(desk):
    desk.edit("--pin-clause", f"{desk.rules[DEBT].id}:debt")
    rules, path = json.loads(loe("show", desk.path, "--json").out)["rules"], desk.folder / "r.json"

    def edited(first):
        path.write_text(json.dumps({"rules": [first, *rules[1:]]}))
        return edit_file(desk.path, [read_rules(path)], desk.data, ReadOptions()).model.rules[0]

    moved = rules[0] | {"clauses": [{"feature": "debt", "above": 85}]}
    with pytest.raises(DataError, match="'debt' is pinned; unpin it"):
        edited(moved)
    assert edited(moved | {"pinned_clauses": []}).pinned_clauses == ()
    longer = {key: rules[0][key] for key in ("id", "label")}
    longer["clauses"] = [*rules[0]["clauses"], {"feature": "income", "above": 1}]
    assert edited(longer).pinned_clauses == ("debt",)


def test_pinned_clauses_pass_through_json_and_their_loss_is_told(desk):
    desk.edit("--pin-clause", f"{desk.rules[DEBT].id}:debt")
    form, path = json.loads(loe("show", desk.path, "--json").out), desk.folder / "shown.json"
    assert [rule["pinned_clauses"] for rule in form["rules"]] == [["debt"], [], [], []]
    form["rules"][1]["pinned_clauses"] = ["income"]
    path.write_text(json.dumps(form))
    desk.edit("--rules", path)
    assert [rule.pinned_clauses for rule in desk.model.rules] == [("debt",), ("income",), (), ()]
    path.write_text(json.dumps({"rules": form["rules"][1:]}))
    assert "which had pinned clauses: debt" in desk.edit("--rules", path).err


@pytest.mark.parametrize(
    ("flag", "value", "cause"),
    [
        ("--threshold", "debt:80=70", "is pinned; unpin it"),
        ("--threshold", "{debt}:debt:80=70", "is pinned; unpin it"),
        ("--round-to", "debt=25", "is pinned; unpin it"),
        ("--remove-clause", "{debt}:debt", "is pinned; unpin it"),
        ("--add-clause", '{debt}={{"feature": "debt", "below": 95}}', "is pinned; unpin it"),
        ("--pin-clause", "{debt}:debt", "already pinned"),
        ("--unpin-clause", "{poor}:income", "is not pinned"),
        ("--pin-clause", "{poor}:debt", "has no clause on 'debt'"),
        ("--remove-clause", "{poor}:income", "at least one clause"),
        ("--remove-clause", "{poor}", "takes ID:FEATURE"),
        ("--add-clause", '{poor}={{"feature": "income", "below": 50}}', "already has these"),
        ("--add-clause", '{poor}={{"feature": "income", "above": 50}}', "never all hold"),
        ("--add-clause", '{poor}={{"feature": "age", "above": 50}}', "not among the features"),
        ("--add-clause", 'otherwise={{"feature": "debt", "above": 5}}', "has no clauses"),
    ],
)
def test_a_clause_edit_that_cannot_be_made_says_why(pinned_desk, flag, value, cause):
    ids = {"debt": pinned_desk.rules[DEBT].id, "poor": pinned_desk.rules[POOR].id}
    assert cause in pinned_desk.edit(flag, value.format(**ids), expect=1).err


def test_a_pinned_clause_needs_the_second_format_and_a_clause_to_pin():
    model = lender()

    def pinning(*features):
        first = replace(model.rules[0], pinned_clauses=features)
        return replace(model, rules=(first, *model.rules[1:]))

    assert model.predictor.format_version == 1
    assert pinning(model.rules[0].clauses[0].feature).predictor.format_version == 2
    with pytest.raises(ModelError, match="pinned clauses"):
        pinning("age").validate()


@pytest.mark.filterwarnings("ignore:rule .* decides nobody")
def test_the_rows_can_choose_a_label_where_an_edit_would_be_refused(desk):
    def edited(*changes):
        return edit_file(desk.path, changes, desk.data, ReadOptions()).model

    widen = MoveThreshold("income", 20, 90)
    with pytest.raises(ModelError, match="majority of neither"):
        edited(widen)
    model = edited(widen, LabelByRows())
    rule = successor(desk.rules[POOR], desk.model, model)
    assert (model.rule_text(rule), rule.prediction_text(model.target)) == ("income < 90", "good")
    model = edited(AddRule(RuleForm(clauses=[{"feature": "debt", "above": 90}])), LabelByRows())
    labels = {model.rule_text(own): own.prediction_text(model.target) for own in model.rules}
    assert labels["debt > 90"] == "bad"


def test_each_rule_is_followed_when_a_threshold_moves_in_several(desk):
    desk.edit("--add-rule", '{"when": [{"feature": "income", "at_most": 70}], "label": "good"}')
    before, rules = desk.model, desk.rules
    desk.edit("--threshold", "income:70=60")
    for old, new in ((RICH, "income > 60"), ("income <= 70", "income <= 60"), (DEBT, DEBT)):
        assert successor(rules[old], before, desk.model) == desk.rules[new]
    before = desk.model
    desk.edit("--remove-rule", rules[DEBT].id)
    assert successor(rules[DEBT], before, desk.model) is None
