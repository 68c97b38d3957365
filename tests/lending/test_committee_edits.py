"""A committee's controls over a rule set: pins, fixed actions, referrals and recalibration."""

import json
from dataclasses import replace

import pytest

from loe_serve import load
from loe_serve.lending.policy.applying import with_order
from loe_serve.lending.review.rule_set.changes import PinRule, RemoveRule
from loe_serve.operations.edit import edit_file
from loe_serve.tables.options import ReadOptions
from tests.commands import loe
from tests.lending.desk import CUTS, DEBT, POOR, RICH, Desk, book


@pytest.fixture
def desk(tmp_path):
    desk = Desk(tmp_path)
    assert list(desk.rules) == [DEBT, RICH, POOR, "otherwise"]
    return desk


def test_a_pin_and_an_action_survive_later_edits_until_they_are_released(desk):
    poor = desk.rules[POOR].id
    said = desk.edit("--pin", f"{poor}=1", "--fix-action", f"{poor}=refer").out
    assert f"pinned {poor} at rank 1" in said
    assert f"{poor} ({POOR}): rank 3 -> 1, DECLINE -> REFER" in said
    desk.edit("--threshold", "income:20=15")
    form = desk.folder / "shown.json"
    form.write_text(loe("show", desk.path, "--json").out)
    before = desk.model.rules
    assert "changes nothing" not in desk.edit("--rules", form).err
    assert desk.model.rules == before
    assert next(iter(desk.rules)) == "income < 15"
    assert desk.model.decide({"debt": 90, "income": 14}).action == "REFER"
    poor = before[0].id
    desk.edit("--unpin", poor, "--unfix-action", poor)
    assert list(desk.rules).index("income < 15") == 2
    assert desk.model.decide({"debt": 10, "income": 14}).action == "DECLINE"


def test_an_older_pin_makes_way_and_outlasts_the_removal_of_other_rules(desk):
    desk.edit("--pin", f"{desk.rules[POOR].id}=1")
    desk.edit("--pin", f"{desk.rules[RICH].id}=1", "--pin", desk.rules[DEBT].id + "=3")
    assert list(desk.rules) == [RICH, POOR, DEBT, "otherwise"]
    desk.edit("--remove-rule", desk.rules[RICH].id)
    assert list(desk.rules) == [POOR, DEBT, "otherwise"]


def test_effects_are_typed(desk):
    changes = [PinRule(desk.rules[POOR].id, 2), RemoveRule("otherwise")]
    result = edit_file(desk.path, changes, desk.data, ReadOptions())
    moves = [(one.new.conditions, one.old.rank, one.new.rank) for one in result.effects]
    assert moves == [(POOR, 3, 2), (RICH, 2, 3)]
    assert result.model.decide({"debt": 10, "income": 50}).partial


def test_recalibrating_keeps_who_is_decided_by_which_rule(desk):
    order, later = list(desk.rules), book(debt=0.6, poor=0.9)
    assert {rule.pd for rule in desk.model.rules} == {None}
    desk.edit("--recalibrate", rows=later)
    assert list(desk.rules) == order
    assert sum(rule.pinned for rule in desk.model.rules) == 1
    assert [desk.rules[text].pd for text in (DEBT, POOR)] == pytest.approx([0.6, 0.9], abs=0.1)
    recalibrated = desk.model.rules
    desk.edit("--approve-up-to", "0.1", rows=later)
    assert desk.model.rules == recalibrated


def test_recalibrating_corrects_a_label_and_keeps_the_pd_of_a_rule_with_no_rows(desk):
    former, target = desk.rules, desk.model.target
    granted = book(poor=0.1).query("debt < 80")
    assert "the rule" in desk.edit(rows=granted, expect=1).err
    said = desk.edit("--recalibrate", rows=granted)
    assert f"changed {former[POOR].id} to {desk.rules[POOR].id}: {POOR} -> good" in said.out
    assert f"({DEBT}) decides nobody" in said.err
    assert list(desk.rules) == list(former)
    desk.edit(rows=granted)
    assert desk.rules[DEBT].pd == former[DEBT].risk(target)
    assert desk.model.decide({"debt": 90, "income": 50}).action == "DECLINE"


def test_a_shadowed_rule_and_an_action_that_is_not_read_are_warned_of(desk):
    rule = {"when": [{"feature": "debt", "above": 95}], "label": "bad", "pin": 4, "action": "REFER"}
    said = desk.edit("--add-rule", json.dumps(rule)).err
    assert "(debt > 95) decides nobody, because earlier rules" in said
    assert "give fixed_action" in said


def test_referrals_are_added_to_the_policy(desk):
    for condition in ({"feature": "grade", "one_of": ["C"]}, {"feature": "debt", "at_least": 70}):
        flag = ["--refer-if", json.dumps({"when": [condition], "reason": "Look again"})]
        desk.edit(*flag)
    assert [own.reason_code for own in desk.model.policy.referrals] == ["referral-1", "referral-2"]
    rows = {"debt": [10, 10, 70, 90], "income": [90] * 4, "grade": list("ACAC")}
    assert list(desk.model.predict_action(rows)) == ["APPROVE", "REFER", "REFER", "DECLINE"]
    assert "already refers if debt >= 70" in desk.edit(*flag, expect=1).err


def test_a_referral_that_holds_for_no_row_is_warned_of(desk):
    def warning(bound):
        referral = {"when": [{"feature": "debt", "above": bound}], "reason": "Look again"}
        return desk.edit("--refer-if", json.dumps(referral)).err

    assert "holds for no row" not in warning(98)
    assert "the referral debt > 99 holds for no row" in warning(99)


@pytest.mark.parametrize("key", ["when", "clauses"])
def test_a_fault_in_a_condition_is_named_by_the_key_that_was_written(desk, key):
    rule = {key: [{"feature": "debt", "over": 5}], "label": "bad"}
    assert f"{key}.0.over: no such key" in desk.edit("--add-rule", json.dumps(rule), expect=1).err


def test_an_overlay_on_the_training_rows_moves_no_pd(tmp_path):
    data, trained, edited = (tmp_path / name for name in ("loans.csv", "a.loe", "b.loe"))
    book()[["income", "grade", "debt", "outcome"]].to_csv(data, index=False)
    loe("train", data, "--target", "outcome", *CUTS, "--no-refine", "--out", trained)
    referral = {"when": [{"feature": "debt", "above": 70}], "reason": "Look again"}
    loe("edit", trained, data, "--refer-if", json.dumps(referral), "--out", edited)
    assert load(trained).rules[0].pd is not None
    assert load(edited).rules == load(trained).rules
    loe("edit", trained, data, "--out", tmp_path / "c.loe")
    assert "only in their history" in loe("diff", trained, tmp_path / "c.loe").out


def test_a_new_category_needs_a_place_in_a_declared_order(desk):
    *numbers, grade = desk.model.features
    replace(desk.model, features=(*numbers, with_order(grade, "CBA"))).save(desk.path)
    rows = book().replace({"grade": {"C": "D"}})
    assert "'D', which the order of 'grade' lacks" in desk.edit(rows=rows, expect=1).err
    (desk.folder / "p.toml").write_text('features.grade.order = ["D", "C", "B", "A"]')
    desk.edit("--config", desk.folder / "p.toml", *CUTS, rows=rows)
    assert desk.model.by_name["grade"].order == tuple("DCBA")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--pin otherwise", "always last"),
        ("--pin {0}=4", "from 1 to 3, not 4"),
        ("--pin {0}=0", "ranks start at 1"),
        ("--pin {0}=2 --pin {1}=2", "same rank"),
        ("--unpin {0}", "is not pinned"),
        ("--unfix-action {0}", "no fixed action"),
        ("--fix-action {0}=maybe", "ID=approve"),
        ("--add-otherwise", "already has the rule otherwise"),
        ("--remove-rule {0} --remove-rule {1} --remove-rule {2}", "no rule but otherwise"),
        ("--recalibrate --card 1", "has no cards"),
        ('--add-rule {{"when":[],"clauses":[]}}', "either when or clauses"),
        ('--refer-if {{"when":[{{"feature":"x","above":1}}],"reason":"r"}}', "names 'x'"),
    ],
)
def test_a_control_that_cannot_be_set_is_refused(desk, flags, message):
    flags = flags.format(*(rule.id for rule in desk.model.rules)).split()
    assert message in desk.edit(*flags, expect=1).err
