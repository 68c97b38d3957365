"""Typed edits of a policy's knock-outs, referrals and reasons, on both kinds of model."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from loe_serve import DataError, Model
from loe_serve.lending.policy.config import KnockOutConfig, ReferralConfig
from loe_serve.lending.policy.editing import PolicyEdit
from loe_serve.lending.review.edits import edit_model
from loe_serve.lending.review.policy_edits import (
    AddKnockOut,
    AddReferral,
    RemoveOverlay,
    RewordFeature,
    RewordOverlay,
    RewordSpecialValue,
)
from tests.lending.scorecard_support import POLICY, applicants, known_scorecard
from tests.lending.support import lender

YOUNG = {"when": [{"feature": "age", "below": 19}], "reason": "Young"}
OLD = {"when": [{"feature": "age", "above": 49}], "reason": "Old"}


def knock_out(keys):
    return AddKnockOut(KnockOutConfig.model_validate(keys))


class Case:
    """A model, rows to edit it on, and the keys of its policy file."""

    def __init__(self, kind):
        if kind == "scorecard":
            self.table, self.keys = applicants(600), POLICY
            self.model = known_scorecard(self.table)
            return
        self.model = lender()
        self.keys = {"bad_label": "bad", "approve_up_to": 0.1, "decline_from": 0.3}
        values = [[1000.0, 6000.0, -9.0, np.nan], [10.0, 70.0], [18.0, 30.0, 50.0], list("abcde")]
        names = ["income", "debt", "age", "loan_purpose"]
        rows = pd.MultiIndex.from_product(values, names=names).to_frame(index=False)
        self.table = {name: rows[name].to_numpy() for name in names}
        self.table[self.model.target.names[0]] = self.model.predict(rows).astype(object)

    def edited(self, *changes, policy=None):
        weights = np.ones(len(self.table["age"]))
        model = edit_model(self.model, changes, self.table, weights, policy=policy).model
        return Model.from_bytes(model.to_bytes())

    def written(self, **keys):
        """The model under a policy file with these further keys."""
        return self.edited(policy=PolicyEdit(replacement=self.keys | keys))


@pytest.fixture(params=["rule set", "scorecard"])
def case(request):
    return Case(request.param)


def test_edits_give_the_model_that_a_policy_file_gives(case):
    edited = case.edited(
        knock_out(OLD),
        knock_out(YOUNG),
        RemoveOverlay("knock-out", 0),
        RewordOverlay("knock-out", 0, " Under age "),
        AddReferral(ReferralConfig.model_validate(OLD)),
        RewordOverlay("referral", 0, "Retires soon", "R7"),
        RewordFeature("age", "Short history"),
        RewordFeature("income", "Low income", "I1", "No income given"),
    )
    written = case.written(
        knock_outs=[YOUNG | {"reason": "Under age", "reason_code": "knock-out-2"}],
        referrals=[OLD | {"reason": "Retires soon", "reason_code": "R7"}],
        features={
            "age": {"reason": "Short history"},
            "income": {
                "reason": "Low income",
                "reason_code": "I1",
                "reason_if_missing": "No income given",
            },
        },
    )
    assert replace(edited, edits=()) == replace(written, edits=())
    assert set(edited.predict_action(case.table)[case.table["age"] < 19]) == {"DECLINE"}
    assert "income: reason: none -> Low income" in edited.edits[-1].changes


def test_undoing_each_edit_restores_the_policy(case):
    there_and_back = case.edited(
        knock_out(OLD),
        RemoveOverlay("knock-out", 0),
        RewordFeature("income", "Low income"),
        RewordFeature("income"),
    )
    assert there_and_back.policy == case.edited().policy


def test_a_default_code_is_never_given_twice(case):
    changes = (knock_out(OLD), knock_out(YOUNG), RemoveOverlay("knock-out", 0), knock_out(OLD))
    codes = [own.reason_code for own in case.edited(*changes).policy.knock_outs]
    assert codes == ["knock-out-2", "knock-out-3"]


def test_a_knock_out_warns_that_missing_values_are_referred(case):
    with pytest.warns(UserWarning, match="'income' is missing in 30 of the rows"):
        case.edited(knock_out({"when": [{"feature": "income", "below": 1500}], "reason": "Low"}))


def test_a_special_value_gets_wording_and_loses_it():
    case = Case("rule set")
    worded = RewordSpecialValue("income", -9, "No record", "N1")
    features = {"income": {"special_values": {-9: {"reason": "No record", "reason_code": "N1"}}}}
    assert case.edited(worded).policy == case.written(features=features).policy
    assert case.edited(worded, RewordSpecialValue("income", -9)).policy == case.edited().policy
    with pytest.raises(DataError, match="needs a reason too"):
        case.edited(RewordSpecialValue("income", -9, "", "N1"))


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ([knock_out(OLD), knock_out(OLD)], "already declines if age > 49"),
        ([knock_out(OLD | {"reason": " "})], "a knock-out needs a reason"),
        ([knock_out(OLD), RewordOverlay("knock-out", 0, "")], "a knock-out needs a reason"),
        ([knock_out(OLD), RemoveOverlay("knock-out", -1)], "no knock-out number 0"),
        ([RemoveOverlay("referral", 0)], "no referral number 1"),
        ([RewordFeature("Age", "Why")], "'Age', which is not among the features"),
        ([RewordSpecialValue("age", -9, "Why")], "-9 is not a special value of 'age'"),
    ],
)
def test_a_mistaken_edit_is_refused(case, changes, fault):
    with pytest.raises(DataError, match=fault):
        case.edited(*changes)


def test_the_edits_need_cut_offs(case):
    case.model = replace(case.model, policy=None)
    for change in (knock_out(OLD), RewordFeature("age", "Why")):
        with pytest.raises(DataError, match="needs a policy"):
            case.edited(change)
    first = PolicyEdit(approve_up_to=0.1, decline_from=0.3)
    assert case.edited(knock_out(OLD), policy=first).policy.knock_outs
