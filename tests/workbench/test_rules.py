"""The Rules page, in a browser."""

import json

import numpy as np
import pytest
from scipy.stats import binomtest

from loe_serve.model.splitting import find_split
from tests.lending.desk import DEBT, POOR, RICH, Desk, book
from tests.workbench.support import MARKUP, Files


@pytest.fixture
def desk(tmp_path):
    (tmp_path / "desk").mkdir()
    return Desk(tmp_path / "desk")


@pytest.fixture
def bench(start, desk):
    """The three written rules: DEBT, RICH and POOR, and then "otherwise"."""
    bench = start(Files(desk.path, desk.data))
    bench.goto("/rules")
    return bench


def shown(bench):
    """The decision table: for each rule, its ID and the text of its cells."""
    return bench.settle().eval_on_selector_all(
        "tbody.rule",
        """bodies => bodies.map(body => {
          const texts = (query) => [...body.querySelectorAll(query)].map(one => one.innerText);
          return {
            id: body.id.replace("rule-", ""), if: texts(".clauses .chip").join(" and "),
            then: texts(".answer")[0], rows: Number(texts(".decided b")[0].replace(",", "")),
            observed: texts(".observed"), selected: body.matches(".selected"),
          };
        })""",
    )


def conditions(bench):
    return [line["if"] for line in shown(bench)]


def selected(bench):
    return next(line["if"] for line in shown(bench) if line["selected"])


def select(bench, text):
    rank = conditions(bench).index(text) + 1
    bench.page.get_by_role("link", name=f"Rule {rank}", exact=True).click()
    return bench.settle().locator("#selected-rule")


def fill_condition(dialog, number, feature, test=None, limit=None):
    group = dialog.get_by_role("group", name=f"Condition {number}")
    group.get_by_label("Characteristic").select_option(feature)
    if test:
        group.get_by_label("Test", exact=True).select_option(label=test)
        group.get_by_label("Limit", exact=True).fill(limit)
    return group


def assert_saved_as_shown(bench):
    """Save, and compare the file's decision for every applicant with the table and the strip."""
    lines, approval_rate = shown(bench), bench.figure("approval-rate")
    saved = bench.save()
    decisions = [saved.decide(row) for row in bench.frame.to_dict("records")]
    assert [line["id"] for line in lines] == [rule.id for rule in saved.rules]
    for line in lines:
        own = [one for one in decisions if one.rule.id == line["id"] and not one.partial]
        assert len(own) == line["rows"]
        assert all(one.action.capitalize() in line["then"] for one in own)
        assert all(f"PD {one.pd:.1%}" in line["then"] for one in own)
    assert approval_rate == f"{np.mean([one.action == 'APPROVE' for one in decisions]):.1%}"
    return saved


def test_the_table_gives_each_rule_its_rows_and_its_bad_rate_with_an_interval(bench):
    rows = book()
    fired = np.select([rows.debt >= 80, rows.income > 70, rows.income < 20], [0, 1, 2], 3)
    assert conditions(bench) == [DEBT, RICH, POOR, ""]
    for position, line in enumerate(shown(bench)):
        bad = rows.outcome[fired == position] == "bad"
        low, high = binomtest(bad.sum(), len(bad)).proportion_ci(method="wilson")
        assert line["rows"] == len(bad)
        assert line["observed"][0].split() == f"{bad.mean():.1%} {low:.1%} to {high:.1%}".split()


def test_a_threshold_is_dragged_and_its_rule_stays_selected_through_undo(bench):
    page, slider = bench.page, select(bench, RICH).get_by_role("slider")
    box = slider.bounding_box()
    slider.click()
    assert not bench.draft.steps
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.4, box["y"] + 30, steps=3)
    value = int(slider.get_attribute("aria-valuenow"))
    assert 35 < value < 45
    above = page.locator("[data-above]").inner_text()
    assert above.startswith(f"Above {value}: {(book().income > value).sum()} rows")
    page.mouse.up()
    assert selected(bench) == f"income > {value}"
    bench.press("Undo")
    assert selected(bench) == RICH
    bench.press("Redo")
    assert selected(bench) == f"income > {value}"
    assert_saved_as_shown(bench)


def test_a_threshold_is_moved_by_keyboard_alone(bench):
    keys = bench.page.keyboard

    def tab_to(selector):
        for _ in range(40):
            keys.press("Tab")
            if bench.page.evaluate("query => document.activeElement.matches(query)", selector):
                return
        raise AssertionError(f"Tab never reaches {selector}")

    tab_to("[aria-label='Rule 3']")
    keys.press("Enter")
    assert selected(bench) == POOR
    tab_to("[role=slider]")
    for key in ("End", "Escape", "PageDown", "ArrowRight", "Enter"):
        keys.press(key)
    assert selected(bench) == "income < 11"
    for key in ("ArrowRight", "Enter"):
        keys.press(key)
    assert selected(bench) == "income < 12"
    assert_saved_as_shown(bench)


def test_a_shared_threshold_moves_in_every_rule_or_in_one_but_never_in_a_pinned_clause(start, desk):
    desk.edit("--add-rule", '{"when": [{"feature": "income", "at_most": 70}], "label": "good"}')
    bench = start(Files(desk.path, desk.data))
    panel = bench.goto("/rules").locator("#selected-rule")

    def move(value):
        panel.get_by_role("textbox", name="Threshold of income").fill(value)
        bench.press("Move")

    select(bench, RICH)
    move("60")
    assert {"income > 60", "income <= 60"} <= set(conditions(bench))
    panel.get_by_label("Move it in rule").uncheck()
    move("65")
    assert {"income > 65", "income <= 60"} <= set(conditions(bench))
    bench.press("Undo")
    bench.press("Pin the clause on income")
    assert panel.get_by_role("slider").count() == 0
    select(bench, "income <= 60")
    assert panel.get_by_label("Move it in rule").count() == 0
    move("50")
    assert {"income > 60 pinned", "income <= 50"} <= set(conditions(bench))
    saved = assert_saved_as_shown(bench)
    assert [saved.rule_text(rule) for rule in saved.rules if rule.pinned_clauses] == ["income > 60"]


def test_clauses_are_added_changed_and_removed(bench):
    select(bench, POOR)
    dialog = bench.press("Add or change clauses…").locator("#edit-clauses")
    assert dialog.get_by_label("Limit", exact=True).input_value() == "20"
    dialog.get_by_label("Test", exact=True).select_option(label="is between")
    dialog.get_by_label("Lower limit").fill("2")
    bench.press("Add a condition", dialog)
    fill_condition(dialog, 2, "grade").get_by_label("B", exact=True).check()
    bench.press("Apply")
    assert selected(bench) == "2 < income < 20 and grade is B"
    assert bench.page.get_by_role("slider").count() == 2
    bench.press("Pin the clause on grade")
    bench.press("Add or change clauses…")
    bench.press("Remove condition 2")
    bench.press("Apply")
    assert "'grade' is pinned" in dialog.get_by_role("alert").inner_text()
    bench.press("Close", dialog)
    bench.press("Unpin the clause on grade")
    bench.press("Remove the clause on grade")
    assert selected(bench) == "2 < income < 20"
    assert_saved_as_shown(bench)


def test_rules_are_added_pinned_and_removed(bench):
    dialog = bench.press("Add a rule…").locator("#add-rule")
    fill_condition(dialog, 1, "debt", "is above", "1,000")
    dialog.get_by_label("Pin at rank").fill("1")
    dialog.get_by_label("Action").select_option(label="Always refer")
    bench.press("Add the rule")
    assert "matches no row" in dialog.get_by_role("alert").inner_text()
    dialog.get_by_label("Limit", exact=True).fill("60")
    bench.press("Add the rule")
    assert conditions(bench)[0] == selected(bench) == "debt > 60"
    assert "Refer" in shown(bench)[0]["then"]
    assert dialog.get_by_label("Characteristic").input_value() == ""
    hidden = bench.page.locator("tbody.rule", has_text=DEBT)
    assert "never fires" in hidden.locator(".finding").inner_text()

    panel = select(bench, POOR)
    panel.get_by_role("textbox", name="Rank").fill("1")
    bench.press("Pin")
    assert conditions(bench)[:2] == [POOR, "debt > 60"]
    panel.get_by_role("combobox", name="Action").select_option(label="Always approve")
    bench.press("Set")
    select(bench, "debt > 60")
    bench.press("Unpin")
    assert conditions(bench)[:2] == [POOR, DEBT]
    select(bench, RICH)
    bench.press("Remove rule")
    assert RICH not in conditions(bench)
    assert assert_saved_as_shown(bench).rules[0].action == "APPROVE"


def test_without_an_otherwise_rule_the_table_counts_the_unmatched_rows(bench):
    rest = shown(bench)[-1]["rows"]
    select(bench, "")
    bench.press("Remove rule")
    assert bench.page.locator("#unmatched .decided b").inner_text() == str(rest)
    assert "match no rule in full" in bench.page.locator("[data-findings=rules]").inner_text()
    bench.press("Add an otherwise rule")
    assert (selected(bench), shown(bench)[-1]["rows"]) == ("", rest)


def test_a_refused_edit_says_why_and_changes_nothing(start, desk):
    bench, rule = start(Files(desk.path, desk.data)), desk.rules[DEBT].id
    move = {"rule": rule, "feature": "debt", "old": 80}
    line = {"feature": "debt", "numbers": "bounded", "low_test": "at_least", "low": "80"}
    for action, fields, cause in [
        ("move-threshold", {**move, "new": "8o"}, "must be a number"),
        ("move-threshold", {**move, "new": "80.0"}, "is already 80"),
        ("move-threshold", {**move, "new": "1e300"}, "matches no row"),
        ("pin", {"rule": rule, "rank": 9}, "from 1 to 3"),
        ("pin", {"rule": rule, "rank": 1.5}, "whole number"),
        ("remove", {"rule": "r0"}, "There is no rule r0"),
        ("fix-action", {"rule": rule, "fixed_action": "maybe"}, "approve, refer or decline"),
        ("add", {"conditions": json.dumps([line])}, "already has the rule"),
        ("add", {"conditions": json.dumps([line]), "rank": 0}, "Ranks start at 1"),
        ("add-otherwise", {}, "already has the rule otherwise"),
    ]:
        answer = bench.post(f"/rules/{action}", **fields)
        assert answer.status == 422
        assert cause in answer.text
    assert not bench.draft.steps


def test_messages_are_sentences_that_name_a_rule_by_its_number(bench):
    def notice():
        return bench.page.locator("#notices .notice").inner_text()

    rank = conditions(bench).index(POOR) + 1
    panel = select(bench, POOR)
    panel.get_by_label("Rank").and_(panel.locator("input")).fill("1")
    bench.press("Pin", panel.locator("#pin-form"))
    assert notice() == f"Pinned rule {rank} at rank 1."
    bench.press("Remove rule")
    assert notice().startswith(f"Removed rule 1: {POOR} -> ")
    bench.press("Undo")
    assert notice().startswith("Undone: Removed rule 1: ")
    history = " ".join(bench.goto("/history").locator(".steps, .differences").all_inner_texts())
    assert f"Pinned rule {rank} at rank 1" in history
    assert f"Rule 1 was rank {rank}" in history
    assert not [rule for rule in bench.draft.original.rules if rule.id in history]


def test_a_button_that_is_pressed_twice_in_haste_acts_once(bench):
    bench.page.get_by_role("button", name="Remove rule").hover()
    for clicks in (1, 2):  # The page is rendered again between the halves of this double click.
        bench.page.mouse.down(click_count=clicks)
        bench.page.mouse.up(click_count=clicks)
        assert (bench.refusal(), len(bench.draft.steps)) == ("", 1)
    form = bench.page.locator("[action='/rules/remove']")
    form.evaluate("form => { form.requestSubmit(); form.requestSubmit(); }")
    assert (bench.refusal(), len(bench.draft.steps)) == ("", 2)


def test_typing_chooses_in_a_conditions_lists_and_the_focus_stays_with_the_rule(bench):
    page, panel = bench.page, select(bench, DEBT)
    bench.press("Add or change clauses…")
    bench.press("Add a condition")
    for text in ("income", "is above"):
        page.keyboard.type(text)
        page.keyboard.press("Tab")
    page.keyboard.type("1\n")
    assert selected(bench) == f"{DEBT} and income > 1"
    panel.get_by_role("button", name="Remove the clause on income").press("Enter")
    assert selected(bench) == DEBT
    assert page.evaluate("document.activeElement.id") == "selected-rule"


def test_a_category_stays_text_in_the_editor_and_in_the_table(start, desk):
    desk.path = desk.folder / "rules.json"
    desk.edit("--target", "outcome", "--add-otherwise", rows=book().replace({"A": MARKUP}))
    bench = start(Files(desk.path, desk.data))
    bench.goto("/rules")
    dialog = bench.press("Add a rule…").locator("#add-rule")
    fill_condition(dialog, 1, "grade").get_by_label(MARKUP).check()
    bench.press("Add the rule")
    assert selected(bench) == f"grade is {json.dumps(MARKUP)}"
    assert bench.page.locator("main img").count() == 0


def test_a_rule_whose_clauses_have_no_threshold_has_no_histogram(start, desk):
    when = [{"feature": "grade", "one_of": ["A"]}, {"feature": "debt", "range": {}}]
    desk.edit("--add-rule", json.dumps({"when": when, "label": "good", "pin": 1}))
    answer = start(Files(desk.path, desk.data)).request("GET", "/rules")
    assert answer.status == 200
    assert "Clause on grade" in answer.text
    assert "histogram" not in answer.text


@pytest.mark.parametrize(
    ("name", "feature", "heading"),
    [
        ("rules", "debt_ratio", "Bad rate"),
        ("plain rules", "debt_ratio", "Share of default"),
        ("derived rules", "monthly_debt", "Bad rate"),
        ("multi-class", "debt_ratio", "Share with the label"),
        ("regression", "debt_ratio", "Mean credit_score"),
    ],
)
def test_every_kind_of_rule_set_takes_a_rule_and_a_new_threshold(start, name, feature, heading):
    bench = start(name)
    page = bench.goto("/rules")
    assert page.get_by_role("columnheader", name=heading).count() == 1
    dialog = bench.press("Add a rule…").locator("#add-rule")
    fill_condition(dialog, 1, feature, "is at least", "30.25")
    dialog.get_by_label("Pin at rank").fill("1")
    bench.press("Add the rule")
    page.get_by_role("textbox", name=f"Threshold of {feature}").fill("35.25")
    bench.press("Move")
    assert selected(bench) == f"{feature} >= 35.25"
    lines, saved = shown(bench), bench.save()
    assert [(line["id"], line["rows"]) for line in lines] == [
        (rule.id, rule.decided.total_rows) for rule in saved.rules
    ]
    if hold_out := saved.training.hold_out:
        portfolio, rows = bench.draft.portfolio, bench.frame
        held_out = find_split(hold_out, saved.target, portfolio.table, np.ones(len(rows))).held_out
        bad = rows.outcome[held_out & (rows[feature] >= 35.25)] == "default"
        assert lines[0]["observed"][1].startswith(f"{bad.mean():.1%}")
