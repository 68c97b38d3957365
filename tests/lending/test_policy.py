import numpy as np
import pandas as pd
import pytest

from loe_serve import DataError, LoEClassifier, RuleLoEClassifier
from tests.lending.support import GOOD, UNDER_AGE, lender

CUTS = {"bad_label": "default", "approve_up_to": 0.1, "decline_from": 0.3}
RANGE = {"features": {"age": {"min": 0, "max": 120}}, "knock_outs": [UNDER_AGE]}


@pytest.mark.filterwarnings("ignore::loe_serve.UnseenValueWarning")
@pytest.mark.parametrize(
    ("policy", "changes", "action"),
    [
        ({}, {}, "APPROVE"),
        ({}, {"debt": 45}, "DECLINE"),
        ({"approve_up_to": 0.0, "decline_from": 1.0}, {}, "APPROVE"),
        ({"approve_up_to": 0.0, "decline_from": 1.0}, {"debt": 45}, "DECLINE"),
        ({}, {"loan_purpose": "new"}, "REFER"),
        ({}, {"loan_purpose": "new", "debt": 45}, "REFER"),
        ({"on_unseen_value": "follow"}, {"loan_purpose": "new", "debt": 45}, "DECLINE"),
        ({"on_unseen_value": "follow"}, {"loan_purpose": "new"}, "REFER"),
        ({"on_unseen_value": "follow", "on_partial_match": "follow"}, {"debt": None}, "APPROVE"),
        ({"on_partial_match": "decline"}, {"debt": None}, "DECLINE"),
        (RANGE, {"age": 17.99}, "DECLINE"),
        (RANGE, {"age": 18}, "APPROVE"),
        (RANGE | {"on_unseen_value": "follow"}, {"age": None}, "REFER"),
        (RANGE, {"age": 0}, "DECLINE"),
        (RANGE, {"age": -1}, "REFER"),
        (RANGE, {"age": 121}, "REFER"),
    ],
)
def test_actions(policy, changes, action):
    model, row = lender(**policy), GOOD | changes
    assert model.decide(row).action == model.predict_action([row])[0] == action
    assert model.decide(row).prediction == lender().decide(row).prediction


def test_a_knock_out_leaves_the_rules_alone_and_changes_the_digest():
    plain, strict = lender(), lender(knock_outs=[UNDER_AGE])
    assert plain.rules == strict.rules
    assert plain.digest != strict.digest
    assert strict.policy.knock_outs[0].clauses[0].text(strict.by_name["age"]) == "age < 18"
    with pytest.raises(DataError, match="absent feature 'age'"):
        strict.decide({name: GOOD[name] for name in GOOD if name != "age"})


def test_a_knock_out_may_list_a_category_that_never_had_a_loan():
    rule = {"when": [{"feature": "loan_purpose", "one_of": ["gambling"]}], "reason": "Purpose"}
    with pytest.warns(UserWarning, match="'gambling'"):
        model = lender(knock_outs=[rule])
    assert model.decide(GOOD | {"loan_purpose": "gambling"}).action == "DECLINE"


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_a_risky_minority_segment_is_declined_at_its_true_rate(class_weight):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"segment": ["thin"] * 100 + ["thick"] * 900})
    y = np.array(["default"] * 30 + ["repaid"] * 960 + ["default"] * 10)
    order = rng.permutation(1000)
    policy = CUTS | {"decline_from": 0.1}
    estimator = RuleLoEClassifier(policy=policy, class_weight=class_weight, random_state=0)
    model = estimator.fit(frame.iloc[order], y[order]).model_
    decision = model.decide({"segment": "thin"})
    assert (decision.action, model.target.bad_rate(decision.rule.decided)) == ("DECLINE", 0.3)
    assert model.decide({"segment": "thick"}).action == "APPROVE"


@pytest.mark.parametrize("kind", [RuleLoEClassifier, LoEClassifier])
def test_a_prohibited_column_reaches_nothing(loan_book, kind):
    frame, y = loan_book.drop(columns="outcome")[:500], loan_book["outcome"][:500]
    policy = {"features": {"leak": {"prohibited": True}}}
    fitted = kind(policy=policy, random_state=0).fit(frame.assign(leak=y == "default"), y)
    without = kind(random_state=0).fit(frame, y).model_
    assert (fitted.model_.features, fitted.model_.league) == (without.features, without.league)
    assert fitted.model_.rules == without.rules
    assert (fitted.predict(frame) == without.predict(frame)).all()
    if kind is LoEClassifier:
        assert fitted.feature_importances_[-1] == 0


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (CUTS | {"bad_label": "Bad"}, "labels are 'default', 'repaid'"),
        (CUTS | {"approve_up_to": 0.5}, "approve_up_to is above decline_from"),
        (CUTS | {"decline_from": 30}, "decline_from: .* less than or equal to 1"),
        (CUTS | {"aprove_up_to": 0.1}, "aprove_up_to: no such key"),
        ({"approve_up_to": 0.1}, "need all of"),
        ({"features": {"sexx": {"prohibited": True}}}, "'sexx'"),
        ({"features": {"debt_ratio": {"risk": "rises"}}}, "needs the bad label"),
        (CUTS | {"features": {"job": {"min": 0}}}, "'job' holds categories"),
        (CUTS | {"knock_outs": [UNDER_AGE]}, "'age'"),
        ({"features": {"debt_ratio": {"special_values": [[-7]]}}}, "give a list such as"),
        ({"features": {"debt_ratio": {"special_values": [np.nan]}}}, "finite number"),
        (
            CUTS | {"knock_outs": [{"when": [{"feature": "debt_ratio"}], "reason": "x"}]},
            "knock_outs.0.when.0: .*holds for no value",
        ),
    ],
)
def test_a_faulty_policy_names_its_fault(loan_book, policy, message):
    with pytest.raises(DataError, match=message):
        RuleLoEClassifier(policy=policy).fit(
            loan_book.drop(columns="outcome"), loan_book["outcome"]
        )


@pytest.mark.parametrize(
    ("when", "message"),
    [
        ([{"feature": "loan_purpose", "one_of": ["A"]}], "the data spells 'a'"),
        ([{"feature": "loan_purpose", "one_of": [""]}], "empty text is missing"),
        ([{"feature": "loan_purpose", "above": 1}], "takes one_of"),
        ([{"feature": "age", "below": 18}, {"feature": "age", "above": 75}], "two knock-outs"),
    ],
)
def test_a_knock_out_that_could_never_hold_is_refused(when, message):
    with pytest.raises(DataError, match=message):
        lender(knock_outs=[{"when": when, "reason": "Out"}])


def test_a_reason_code_may_be_a_number():
    assert lender(features={"debt": {"reason_code": 12}}).policy.of("debt").reason_code == "12"


def test_a_league_takes_no_cut_offs(loan_book):
    with pytest.raises(DataError, match="league takes no cut-offs"):
        LoEClassifier(policy=CUTS).fit(loan_book.drop(columns="outcome"), loan_book["outcome"])
