"""Referrals, valid ranges and orders, from the policy file to each route that uses them."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given

from loe_serve import DataError, load
from loe_serve.lending.policy.applying import check_columns
from loe_serve.lending.policy.conditions import Condition
from loe_serve.lending.policy.config import read_config
from loe_serve.lending.policy.facts import policy_changes, policy_facts
from tests import strategies
from tests.commands import loe
from tests.lending.support import GOOD, lender

YOUNG = {"when": [{"feature": "age", "below": 21, "missing": True}], "reason": "Young"}
CUT_OFFS = {"bad_label": "bad", "approve_up_to": 0.1, "decline_from": 0.3}
HEAD = 'bad_label = "bad"\napprove_up_to = 0.2\ndecline_from = 0.5\n'
POLICY = f"""{HEAD}
[[referrals]]
when = [{{ feature = "amount", above = 900, missing = true }}]
reason = "Large loan"

[features]
band = {{ order = [8, 9, 10, 11, "12+"] }}
term = {{ min = 6, max = 60 }}
"""


@given(strategies.models)
def test_a_printed_clause_is_a_condition_for_the_same_clause(model):
    for clause in (clause for rule in model.rules for clause in rule.clauses):
        condition = Condition.model_validate(json.loads(json.dumps(clause.to_json())))
        again = Condition.model_validate(condition.model_dump(exclude_defaults=True))
        assert again.clause(model.by_name[clause.feature], "a rule") == clause


@pytest.mark.parametrize(
    ("keys", "fault"),
    [
        ({"range": {"above": 1}, "below": 5}, "either range or"),
        ({"values": ["a"], "one_of": ["b"]}, "either one_of or values"),
        ({"range": {"above": 5, "at_most": 1}}, "holds for no value"),
        ({"range": None, "values": []}, "holds for no value"),
    ],
)
def test_a_muddled_condition_is_refused(keys, fault):
    with pytest.raises(DataError, match=fault):
        lender(referrals=[{"when": [{"feature": "age", **keys}], "reason": "Why"}])


def test_a_referral_changes_only_approvals():
    model = lender(referrals=[YOUNG], on_unseen_value="follow")
    rows = [GOOD, GOOD | {"age": 18}, GOOD | {"age": None}, GOOD | {"age": 18, "debt": 70}]
    assert model.predict_action(rows[:2]).tolist() == ["APPROVE", "REFER"]
    assert [model.decide(row).action for row in rows] == ["APPROVE", "REFER", "REFER", "DECLINE"]
    assert model.policy.referrals[0].reason_code == "referral-1"


def test_a_referral_is_checked_as_a_knock_out_is():
    with pytest.raises(DataError, match="actions need all of"):
        read_config({"referrals": [YOUNG]})
    config = read_config(CUT_OFFS | {"referrals": [YOUNG]})
    with pytest.raises(DataError, match="'age', which is not among the features"):
        check_columns(config, ["income"])
    with pytest.raises(DataError, match="a referral tests 'age', which the policy prohibits"):
        check_columns(read_config(config, {"features": {"age": {"prohibited": True}}}), ["age"])
    with pytest.raises(DataError, match=r"a referral lists 'A' .* spells 'a'"):
        lender(referrals=[{"when": [{"feature": "loan_purpose", "one_of": ["A"]}], "reason": "x"}])


def test_only_a_policy_with_something_new_needs_the_new_format():
    def version(**keys):
        return read_config(CUT_OFFS | keys).to_policy(lender().by_name, None).format_version

    assert version(features={"age": {"reason": "Age"}}) == 1
    assert version(features={"age": {"min": 18}}) == 2
    assert version(referrals=[YOUNG]) == 2


def test_a_range_without_cut_offs_is_named_in_the_refusal():
    with pytest.raises(DataError, match="min and max of 'age'"):
        read_config({"features": {"age": {"min": 18}}})


def test_referrals_orders_and_the_reach_of_ranges_are_facts():
    indebted = {"when": [{"feature": "debt", "above": 30}], "reason": "Debt"}
    features = {"age": {"min": 18}, "loan_purpose": {"order": list("edcba")}}
    facts = policy_facts(lender(referrals=[YOUNG], features=features))
    assert facts["referral age < 21 or is missing"] == "Young [referral-1]"
    assert facts["loan_purpose: order"] == "e < d < c < b < a"
    assert facts["valid ranges apply to"] == "every feature that is sent"
    both = [rule | {"reason_code": "R"} for rule in (YOUNG, indebted)]
    (change,) = policy_changes(lender(referrals=both), lender(referrals=both[::-1]))
    assert change.setting == "order of referrals"


@pytest.fixture(scope="module", params=["rules", "scorecard"])
def trained(request, tmp_path_factory):
    """A folder with loans whose risk depends only on `band`, and a model trained by POLICY."""
    folder, rng = tmp_path_factory.mktemp("overlays"), np.random.default_rng(0)
    band = rng.integers(8, 13, 600)
    pd.DataFrame(
        {
            "band": [{9: "9.0", 12: "12+"}.get(number, number) for number in band],
            "amount": rng.integers(1, 100, 600) * 10,
            "term": 12,
            "outcome": np.where(rng.random(600) < np.where(band > 10, 0.8, 0.03), "bad", "good"),
        }
    ).to_csv(folder / "d.csv", index=False)
    (folder / "p.toml").write_text(POLICY)
    flags = ["--config", folder / "p.toml", "--kind", request.param, "--out", folder / "m.loe"]
    loe("train", folder / "d.csv", "--target", "outcome", *flags)
    return folder


def test_a_column_with_an_order_is_read_as_its_categories(trained):
    band = load(trained / "m.loe").by_name["band"]
    assert band.order == ("8", "9", "10", "11", "12+")
    assert band.seen_listed == set(band.order)


def test_predict_checks_an_unused_range_if_the_file_has_the_column(trained, tmp_path):
    assert [feature.name for feature in load(trained / "m.loe").inputs.optional] == ["term"]

    def predict(text, *flags, expect=0):
        (tmp_path / "new.csv").write_text(text)
        return loe("predict", trained / "m.loe", tmp_path / "new.csv", *flags, expect=expect)

    result = predict("band,amount,term\n8,500,12\n8,500,600\n8,500,\n8,950,12\n", "--reasons")
    scored = pd.read_csv(io.StringIO(result.out))
    assert scored["action"].tolist() == ["APPROVE", "REFER", "APPROVE", "REFER"]
    assert "term" in scored["reasons"][1]
    assert "Large loan" in scored["reasons"][3]
    assert "term" not in result.err
    assert "APPROVE" in predict("band,amount\n8,500\n", "--reasons").out
    assert "term" in predict("band,amount\n8,500\n", "--carry", "term", expect=1).err


def test_an_edit_keeps_the_policy_or_replaces_all_of_it(trained, tmp_path):
    def edit(source, *flags):
        loe("edit", source, trained / "d.csv", "--out", tmp_path / "e.loe", *flags)
        return load(tmp_path / "e.loe")

    model = load(trained / "m.loe")
    changes = policy_changes(model, edit(trained / "m.loe", "--approve-up-to", "0.25"))
    assert [change.setting for change in changes] == ["approve_up_to"]
    (tmp_path / "plain.toml").write_text(HEAD)
    plain = edit(trained / "m.loe", "--config", tmp_path / "plain.toml")
    assert (plain.policy.referrals, plain.inputs.optional) == ((), ())
    assert plain.by_name["band"].order == ()
    plain.save(tmp_path / "plain.loe")
    assert policy_changes(model, edit(tmp_path / "plain.loe", "--config", trained / "p.toml")) == ()
