"""Drafting a policy as a library call."""

import re
import tomllib

import numpy as np
import pytest

from loe_serve import DataError
from loe_serve.lending.policy.config import read_config
from loe_serve.lending.policy.starter import proposed_range
from loe_serve.model.scorecard.scale import Scale
from loe_serve.operations.init import draft_policy
from loe_serve.tables.options import ReadOptions


@pytest.fixture
def loans(loan_book, tmp_path):
    loan_book.head(200).to_csv(tmp_path / "d.csv", index=False)
    return tmp_path / "d.csv"


def test_the_draft_is_a_valid_policy_for_the_last_column(loans):
    draft = draft_policy(loans, ReadOptions())
    codes = {column.name: list(column.codes) for column in draft.screening.columns if column.codes}
    assert (draft.target, codes) == ("outcome", {"months_since_delinquency": [-7]})
    assert read_config(tomllib.loads(draft.toml)).bad_label == ["default"]


def test_the_commented_scorecard_keys_are_valid_and_match_the_rates(loans):
    toml = draft_policy(loans, ReadOptions()).toml
    rates = read_config(tomllib.loads(toml))
    toml = re.sub(r"(?m)^(approve_up_to|decline_from) =.*", "", toml)
    toml = re.sub(r"(?m)^# (\[+\w+\]+$|\w+ = )", r"\1", toml)
    scores = read_config(tomllib.loads(toml))
    assert (len(scores.grades), len(scores.segments), len(scores.knock_outs)) == (4, 1, 1)
    assert len(scores.referrals) == len(scores.formulas) == 1
    assert Scale().pd(scores.approve_from_score) == pytest.approx(rates.approve_up_to, rel=0.07)
    assert Scale().pd(scores.decline_up_to_score) == pytest.approx(rates.decline_from, rel=0.07)


def test_ranges_from_a_few_loans_admit_all_the_others_but_not_a_wrong_unit(loans, loan_book):
    features = read_config(tomllib.loads(draft_policy(loans, ReadOptions()).toml)).features
    for name, column in loan_book.select_dtypes("number").items():
        own = features[name]
        ordinary = column[~column.isin(list(own.special_values))].dropna()
        assert ordinary.between(own.min, own.max).all()
        assert own.min == 0
        assert own.max < 100 * ordinary.median()


@pytest.mark.parametrize(
    ("values", "valid"),
    [
        ([350, 850], (0, 2000)),
        ([0.01, 0.15], (0, 0.3)),
        ([-1, 900], (-1000, 2000)),
        ([-25000, -7000], (-50000, 0)),
        ([0, 0], None),
        ([1, 1e308], None),
    ],
)
def test_a_proposed_range_has_round_ends(values, valid):
    assert proposed_range(np.array(values, dtype=float)) == valid


def test_a_quantity_is_not_an_outcome(loans):
    with pytest.raises(DataError, match="--target"):
        draft_policy(loans, ReadOptions(), "credit_score")
