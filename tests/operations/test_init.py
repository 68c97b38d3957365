"""Drafting a policy as a library call."""

import tomllib

import pytest

from loe_serve import DataError
from loe_serve.lending.policy.config import read_config
from loe_serve.operations.init import draft_policy
from loe_serve.tables.options import ReadOptions


@pytest.fixture
def loans(loan_book, tmp_path):
    loan_book.head(200).to_csv(tmp_path / "d.csv", index=False)
    return tmp_path / "d.csv"


def test_the_draft_is_a_valid_policy_for_the_last_column(loans):
    draft = draft_policy(loans, ReadOptions())
    assert (draft.target, draft.likely_codes) == ("outcome", {"months_since_delinquency": (-7,)})
    assert read_config(tomllib.loads(draft.toml)).bad_label == "default"


def test_a_quantity_is_not_an_outcome(loans):
    with pytest.raises(DataError, match="--target"):
        draft_policy(loans, ReadOptions(), "credit_score")
