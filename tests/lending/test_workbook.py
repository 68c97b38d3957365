"""The workbook of a model's cards or rules, and `loe edit` on one that was edited."""

import datetime
import io
import zipfile
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pytest
from openpyxl.styles import Font

from loe_serve import RuleLoERegressor, load
from loe_serve.errors import DataError
from loe_serve.lending.review.edits import edit_model
from loe_serve.lending.review.rule_set.changes import AddRule, ReplaceRules
from loe_serve.lending.review.rule_set.forms import RuleForm
from loe_serve.lending.review.scorecard.changes import AddCharacteristic
from loe_serve.lending.review.workbook import read_workbook, to_workbook
from loe_serve.model.clauses import Clause, Range
from loe_serve.model.model import Model
from loe_serve.model.policy import Action
from loe_serve.model.predictor import ModelKind
from loe_serve.model.rule_set.counting import RuleDraft, count_rules
from loe_serve.model.scorecard.cards import Bin, Card, Characteristic
from loe_serve.operations.edit import estimate_pds
from tests import scorecards
from tests.commands import loe
from tests.lending.scorecard_support import INCOME, applicants, known_scorecard, points
from tests.samples import sample_of

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(recalibrat|decides no|no row falls|equal points)"
)
TABLE = applicants(1500)
TEXTS = ["=1+1", "+44", "-1", "@x", "007", "1e3", "2024-01-02", "TRUE", "#N/A", "missing", "a, b"]
TEXTS += [" x ", '"q"', "'a", "_x0041_", "two\nlines", "bell\a", "back\\", "é日本😀", "\uffff"]


def edited(model, *changes, table=TABLE):
    weights = np.ones(len(table[model.target.names[0]]))
    return edit_model(model, changes, table, weights, estimator=estimate_pds).model


@pytest.fixture(scope="module")
def card():
    """Card 2 has its base points in row 5, income in rows 6 to 9, and home in rows 10 to 12."""
    return known_scorecard(TABLE, Card((Clause("age", Range(None, 30)),), 0, (INCOME,), "Young"))


@pytest.fixture(scope="module")
def rules(card):
    """Its rules are in rows 5 to 7 and 8 to 9, and the otherwise rule is in row 10."""
    first = [{"feature": "income", "above": 4000}, {"feature": "age", "at_least": 41}]
    second = [{"feature": "income", "above": 2040}]
    forms = (RuleForm(when=when, label="good") for when in (first, second))
    policy = replace(card.policy, approve_from_score=None, decline_up_to_score=None)
    sample = sample_of(pd.DataFrame(TABLE).drop(columns="outcome"), TABLE["outcome"])
    start = count_rules([RuleDraft((Clause("age", Range()),), 1)], sample)
    model = Model(card.features, card.target, ModelKind.RULE_SET, start, policy=policy)
    return edited(model, ReplaceRules(tuple(forms)), AddRule(RuleForm(when=[])))


@pytest.fixture
def apply(tmp_path):
    def apply(model, change=None, table=TABLE, **cells):
        """Edit the last sheet of cards or rules, and apply the workbook."""
        book = openpyxl.load_workbook(io.BytesIO(to_workbook(model)))
        sheet = book.worksheets[-2]
        if change:
            change(sheet)
        for address, value in cells.items():
            sheet[address] = value
        book.save(tmp_path / "w.xlsx")
        return edited(model, read_workbook(tmp_path / "w.xlsx"), table=table)

    return apply


def test_an_unchanged_workbook_changes_nothing(card, rules, apply):
    for model in (card, rules):
        assert apply(model).digest == edited(model).digest


@pytest.mark.parametrize("seed", range(8))
def test_a_random_scorecard_reads_back_as_it_is(seed, tmp_path):
    model = scorecards.random_scorecard(seed)
    (tmp_path / "w.xlsx").write_bytes(to_workbook(model))
    sample = scorecards.grid_sample(np.random.default_rng(seed))
    assert read_workbook(tmp_path / "w.xlsx").read(model, sample) == []


@pytest.mark.parametrize("name", ["=SUM(A1)", " a\tb ", "007"])
def test_text_stays_text_and_long_numbers_stay_exact(name, apply):
    table = TABLE | {name: np.resize(np.array(TEXTS, dtype=object), 1500)}
    bins = tuple(Bin(Clause(name, categories=(text,)), at) for at, text in enumerate(TEXTS))
    route = (Clause("age", Range(0.1 + 0.2, 30.123456789012344)),)
    model = known_scorecard(table, Card(route, 0, (Characteristic(name, bins),), "=name\0"))
    model = edited(model, AddCharacteristic("age", (25 + 1 / 3,)), table=table)
    book = openpyxl.load_workbook(io.BytesIO(to_workbook(model)))
    assert {cell.data_type for sheet in book for row in sheet for cell in row} == {"s", "n"}
    listed = {cell.value: cell.number_format for cell in book["Card 1"]["E"]}
    assert [listed[text] for text in TEXTS[:9]] == ["@"] * 9
    assert apply(model, table=table).digest == edited(model, table=table).digest


def test_a_sheet_has_the_figures_and_holds_no_date(card):
    content = to_workbook(card)
    book = openpyxl.load_workbook(io.BytesIO(content))
    assert book.sheetnames == ["Summary", "Card 1", "Card 2", "Features"]
    rows = (TABLE["age"] > 30) & (TABLE["income"] > 4000)
    line = [cell.value for cell in book["Card 2"][8]]
    assert line[:7] == ["Bin", "income", 4000, None, None, 50, rows.sum()]
    assert line[8] == pytest.approx(np.mean(TABLE["outcome"][rows] == "bad"))
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        assert {own.date_time[0] for own in archive.infolist()} == {1980}
        assert b"modified" not in archive.read("docProps/core.xml")


def test_points_thresholds_and_bins_are_applied(card, apply):
    new_bins = {"B13": "age", "D13": "below 50", "F13": 0, "B14": "age", "C14": "at least 50"}
    model = apply(card, F7=25, D7=4500, C8="4500", E6=None, F14=9, **new_bins)
    assert list(points(model, "income").items())[:3] == [
        ("income <= 2040", 0),
        ("2040 < income <= 4500", 25),
        ("income > 4500", 50),
    ]
    assert points(model, "age") == {"age < 50": 0, "age >= 50": 9}
    assert points(model, "income", 0) == points(card, "income", 0)


def test_rows_and_cards_can_be_deleted_and_columns_added(card, apply):
    def change(sheet):
        sheet.delete_rows(10, 3)
        sheet.insert_cols(3)
        sheet["C4"], sheet["C6"], sheet.title = "Remarks", "=TODAY()", "Everyone"
        sheet["G4"] = "POINTS"
        del sheet.parent["Card 1"]

    (only,) = apply(card, change).scorecard.cards
    assert [own.feature for own in only.characteristics] == ["income"]


def test_rules_and_actions_are_applied(rules, apply):
    added = {"A11": "Rule", "F11": "decline", "H11": "yes", "B12": "age", "D12": 20}
    model = apply(rules, C6=4500, F8="Always refer", **added)
    assert [(model.rule_text(rule), rule.action, rule.pinned) for rule in model.rules[:3]] == [
        ("income > 4500 and age >= 41", None, False),
        ("income > 2040", Action.REFER, False),
        ("age <= 20", Action.DECLINE, True),
    ]
    assert apply(model).digest == edited(model).digest
    assert apply(model, F8=None).rules[1].action is None
    assert apply(rules, F5="decline").rules[0].action is Action.DECLINE
    assert apply(rules, lambda sheet: sheet.delete_rows(5, 3)).rules[0].id == rules.rules[1].id


def test_a_pinned_clause_is_shown_kept_and_changed_only_once_unpinned(rules, apply):
    pinned = apply(rules, H6="yes")
    assert pinned.rules[0].pinned_clauses == ("income",)
    assert apply(pinned).digest == edited(pinned).digest
    older = apply(pinned, C7=45).rules[0]
    assert (older.id != pinned.rules[0].id, older.pinned_clauses) == (True, ("income",))
    with pytest.raises(DataError, match=r"cell H6: .* 'income' is pinned; unpin it"):
        apply(pinned, C6=4500)
    with pytest.raises(DataError, match=r"cell A5: .* 'income' is pinned; unpin it"):
        apply(pinned, lambda sheet: sheet.delete_rows(6))
    freed = apply(pinned, C6=4500, H6=None)
    assert freed.rule_text(freed.rules[0]) == "income > 4500 and age >= 41"
    assert not freed.rules[0].pinned_clauses


def test_a_regressions_threshold_is_applied(apply):
    table = {"x": np.arange(40.0), "y": np.arange(40.0) ** 2}

    model = (
        RuleLoERegressor(max_rules=2)
        .fit(pd.DataFrame({"x": table["x"]}), pd.Series(table["y"], name="y"))
        .model_
    )
    assert [rule.id for rule in apply(model, table=table).rules] == [r.id for r in model.rules]
    new = apply(model, table=table, C6=3, D6=7)
    assert "3 < x <= 7" in map(new.rule_text, new.rules)


def struck(sheet):
    sheet["F7"].font = Font(strike=True)


def percentage(sheet):
    sheet["D7"].number_format = "0%"


@pytest.mark.parametrize(
    ("kind", "cells", "message"),
    [
        ("card", {"F7": 2.5}, "'Card 2', cell F7: points must be a whole number"),
        ("card", {"F7": None}, "cell F7: a number .* is empty"),
        ("card", {"F7": "=F6+1"}, "cell F7: its formula has no saved result"),
        ("card", {"F7": "#REF!"}, "cell F7: it holds the error"),
        ("card", {"change": struck}, "cell F7: it is struck through"),
        ("card", {"change": percentage}, "cell D7: a percentage could mean"),
        ("card", {"D7": "4,500"}, "cell D7: a number .* not '4,500'"),
        ("card", {"D7": datetime.date(2024, 5, 1)}, "cell D7: it has become a date"),
        ("card", {"D7": 4500}, "cell C8: this bin overlaps that of cell D7"),
        ("card", {"D7": 3500}, "cell D7: no bin holds 3500 < income <= 4000; .* cell C8"),
        ("card", {"D7": 5}, "cell D7: it must be higher than cell C7"),
        ("card", {"B7": "incme"}, "cell B7: 'incme' is not among"),
        ("card", {"E10": "rnet"}, "cell E10: .* not one of its categories"),
        ("card", {"E10": '"rent'}, "cell E10: .* close every quote"),
        ("card", {"C10": 3}, "cell C10: the category"),
        ("card", {"F4": "Score"}, "'Card 2' needs one column with the heading 'Points'"),
        ("card", {"change": lambda sheet: sheet.delete_rows(6, 3)}, "cell B6: .* has no bins"),
        ("card", {"change": lambda sheet: sheet.parent.remove(sheet)}, "'Card 1': every card"),
        ("rules", {"F5": "maybe"}, "'Rules', cell F5: 'maybe' is not one of approve"),
        ("rules", {"F6": "refer"}, "cell F6: a condition takes nothing under 'Action'"),
        ("rules", {"G5": "fine"}, "cell G5: 'fine' is not one of"),
        ("rules", {"C6": 1e9}, "cell A5: the rule matches no row"),
        ("rules", {"B7": "income", "C7": None, "D7": 5}, "cell B7: .* never both hold"),
        ("rules", {"change": lambda sheet: sheet.delete_rows(8)}, "cell A8: .* says Rule"),
        ("rules", {"change": lambda sheet: sheet.delete_rows(9)}, "cell A8: .* no condition"),
    ],
)
def test_a_mistake_names_its_place(kind, cells, message, apply, request):
    with pytest.raises(DataError, match=message):
        apply(request.getfixturevalue(kind), **cells)


def test_an_edit_that_has_no_effect_is_warned_of(rules, apply):
    def change_cut_off(sheet):
        summary = sheet.parent["Summary"]
        next(row for row in summary if "Approve" in str(row[0].value))[1].value = "9%"

    with pytest.warns(UserWarning, match=r"'Summary', cell B\d+: this sheet is not read"):
        assert apply(rules, change_cut_off).policy == edited(rules).policy
    with pytest.warns(UserWarning, match="cell A11: a moved rule keeps its new place only"):
        apply(rules, lambda sheet: sheet.move_range("A5:M7", rows=6))


def test_the_command_applies_only_the_models_own_workbook(card, rules, tmp_path):
    data, out, book = tmp_path / "loans.csv", tmp_path / "new.loe", tmp_path / "card.xlsx"
    pd.DataFrame(TABLE).to_csv(data, index=False)
    card.save(tmp_path / "card.loe")
    rules.save(tmp_path / "rules.loe")
    workbook = openpyxl.load_workbook(io.BytesIO(to_workbook(card)))
    workbook["Card 2"]["F7"] = 22
    workbook.save(book)

    def edit(source, expect):
        return loe("edit", tmp_path / source, data, "--rules", book, "--out", out, expect=expect)

    assert "20 -> 22" in edit("card.loe", 0).out
    assert points(load(out), "income")["2040 < income <= 4000"] == 22
    assert "the workbook is of the model" in edit("rules.loe", 1).err
    openpyxl.Workbook().save(book)
    assert "has no sheet 'Summary'" in edit("card.loe", 1).err
    book.write_text("{}")
    assert "not a readable workbook" in edit("card.loe", 1).err
