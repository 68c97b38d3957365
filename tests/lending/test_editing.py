"""Editing and comparing models in memory, with no file and no command."""

from itertools import product

import numpy as np
import pytest

from loe_serve import DataError, Model
from loe_serve.lending.policy.editing import PolicyEdit
from loe_serve.lending.policy.facts import PolicyChange
from loe_serve.lending.review.comparison import compare_models
from loe_serve.lending.review.edits import Recounted, edit_model
from loe_serve.lending.review.rule_set.changes import (
    AddRule,
    MoveThreshold,
    RemoveRule,
    ReplaceRules,
    RoundThresholds,
    RuleAdded,
    RuleRemoved,
    RuleRewritten,
)
from loe_serve.lending.review.rule_set.forms import RuleForm
from loe_serve.lending.review.swaps import SwapCounter, SwapSet
from tests.lending.support import lender

HIGH_DEBT = RuleForm(label="bad", clauses=[{"feature": "debt", "range": {"above": 60}}])
APPROVING = "income > 3000 and debt <= 40 and loan_purpose is one of {a, b}"


@pytest.fixture(scope="module")
def parent():
    return lender()


@pytest.fixture(scope="module")
def rows(parent):
    """Eight applicants, of whom the two with a high income and a debt of at most 45 repaid."""
    income, debt = np.array(list(product([1000.0, 6000], [10.0, 45, 55, 70]))).T
    outcome = np.where((income > 3000) & (debt <= 45), "good", "bad")
    table = {"income": income, "debt": debt, "age": np.full(8, 50.0)}
    table["loan_purpose"] = np.array(["c", *"aaaaaaa"], dtype=object)
    table[parent.target.names[0]] = outcome.astype(object)
    return table, np.ones(8)


def ids(model):
    return {model.rule_text(rule): rule.id for rule in model.rules}


def test_an_edit_returns_what_it_did_and_stores_it_as_text(parent, rows):
    changes = [RemoveRule(ids(parent)["debt > 40"]), AddRule(HIGH_DEBT)]
    policy = PolicyEdit(approve_up_to=0.2)
    result = edit_model(parent, changes, *rows, policy=policy, author="risk", note="looser")
    removed, added = ids(parent)["debt > 40"], ids(result.model)["debt > 60"]
    assert result.changes == (
        RuleRemoved(removed, "debt > 40 -> bad"),
        RuleAdded(added, "debt > 60 -> bad"),
        PolicyChange("approve_up_to", "0.1", "0.2"),
        Recounted(8),
    )
    (record,) = Model.from_bytes(result.model.to_bytes()).edits
    assert (record.parent_digest, record.author, record.note) == (parent.digest, "risk", "looser")
    # These texts are part of the digest, so they must not be reworded.
    assert record.changes == (
        f"removed {removed}: debt > 40 -> bad",
        f"added {added}: debt > 60 -> bad",
        "approve_up_to: 0.1 -> 0.2",
        "counted on 8 rows",
    )


def test_a_threshold_can_move_in_one_rule_alone(parent, rows):
    old = ids(parent)["debt > 40"]
    result = edit_model(parent, [MoveThreshold("debt", 40, 50, old)], *rows)
    new = ids(result.model)["debt > 50"]
    assert result.changes == (RuleRewritten(old, new, "debt > 50 -> bad"), Recounted(8))
    assert result.model.edits[0].changes[0] == f"changed {old} to {new}: debt > 50 -> bad"
    assert APPROVING in ids(result.model)


def test_replacing_the_rules_removes_the_others(parent, rows):
    result = edit_model(parent, [ReplaceRules((HIGH_DEBT,))], *rows)
    assert list(ids(result.model)) == ["debt > 60"]
    assert [type(change) for change in result.changes] == [RuleRemoved] * 4 + [RuleAdded, Recounted]


def test_a_diff_gives_the_rules_and_the_swap_sets_of_an_edit(parent, rows):
    child = edit_model(parent, [RoundThresholds("debt", 25)], *rows).model
    counter = SwapCounter(parent, child)
    counter.add(rows[0], rows[0])
    result = compare_models(parent, child, counter.result())
    assert {rule.old.conditions for rule in result.rules if not rule.new} == {
        "debt > 40",
        APPROVING,
    }
    assert {rule.new.conditions for rule in result.rules if not rule.old} == {
        "debt > 50",
        APPROVING.replace("40", "50"),
    }
    assert result.swaps.sets[0] == SwapSet("DECLINE", "APPROVE", 1, rows_with_outcome=1, bad_rows=0)
    assert (result.same_digest, result.policy) == (False, ())
    same = compare_models(parent, parent)
    assert (same.same_digest, same.rules) == (True, ())


def test_an_edit_that_cannot_be_made_names_its_cause(parent, rows):
    table, weights = rows
    with pytest.raises(DataError, match="no column 'age'"):
        edit_model(parent, [], {name: table[name] for name in table if name != "age"}, weights)
    with pytest.raises(DataError, match="leaves no rule"):
        edit_model(parent, [ReplaceRules(())], table, weights)
    with pytest.raises(DataError, match="step above 0"):
        RoundThresholds("debt", 0)
    with pytest.raises(DataError, match="must be finite"):
        MoveThreshold("debt", 40, np.nan)


def test_a_diff_of_rule_sets_shows_a_category_that_is_no_longer_referred(parent, rows):
    table, weights = rows
    purposes = np.array(["c", "boat", *"aaaaaa"], dtype=object)
    old = edit_model(parent, [], table, weights).model
    new = edit_model(parent, [], table | {"loan_purpose": purposes}, weights).model
    texts = [difference.text for difference in compare_models(old, new).seen_values]
    assert "~ value seen in training (loan_purpose is boat): no -> yes" in texts


def test_a_diff_shows_knock_outs_that_are_reordered_or_share_their_conditions():
    young = {"when": [{"feature": "age", "at_most": 17}], "reason": "Young", "reason_code": "K1"}
    owing = {"when": [{"feature": "debt", "above": 90}], "reason": "Debt", "reason_code": "K2"}
    old = lender(knock_outs=[young, owing])
    (change,) = compare_models(old, lender(knock_outs=[owing, young])).policy
    assert change.text == "order of knock-outs: age <= 17; debt > 90 -> debt > 90; age <= 17"
    doubled = lender(knock_outs=[young | {"reason": "A minor"}, young, owing])
    (change,) = compare_models(old, doubled).policy
    assert "A minor" in change.new
