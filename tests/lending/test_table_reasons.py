"""The reasons of a table are those of its rows, one by one."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings

from loe_serve.lending.reasons.rankings import NO_ENTRY, finish
from loe_serve.lending.reasons.table import BASES, TableAdvisor
from loe_serve.model.clauses import Clause, Range
from loe_serve.model.policy import Evidence, Referral
from loe_serve.model.results import ResultColumns
from tests.lending.support import models_with_policy
from tests.scorecards import random_scorecard
from tests.strategies import CATEGORIES, NUMBERS


def grid_rows(rng, count=80):
    values = dict.fromkeys("xyz", (None, *NUMBERS)) | {"c": (None, "new", *CATEGORIES * 3)}
    return [{n: own[rng.integers(len(own))] for n, own in values.items()} for _ in range(count)]


def with_wording(model, rng):
    """Add at random a shared text, a favourable code and a referral."""
    policy = model.policy
    features = [
        replace(
            policy.of(name),
            reason="shared" if rng.integers(3) == 0 else "",
            favourable=(-9.0,) if name == "y" and rng.integers(2) else (),
        )
        for name in "xyzc"
    ]
    referrals = [Referral((Clause("z", Range(1.0, None)),), "R", "referred")][: rng.integers(2)]
    policy = replace(policy, features=tuple(features), referrals=tuple(referrals))
    return replace(model, policy=policy)


def assert_same_as_rows(model, rows):
    advisor, columns = TableAdvisor(model), model.read(rows)
    table = finish(advisor.table_reasons(columns, ResultColumns(model, columns)))
    found = [
        (tuple(table.reasons[at] for at in own if at != NO_ENTRY), BASES[basis])
        for own, basis in zip(table.positions, table.bases, strict=True)
    ]
    assert found == [advisor.reasons(model.decide(row)) for row in rows]


@pytest.mark.parametrize("first_seed", [0, 30])
def test_random_scorecards(first_seed):
    for seed in range(first_seed, first_seed + 30):
        rng = np.random.default_rng(seed)
        assert_same_as_rows(with_wording(random_scorecard(seed), rng), grid_rows(rng))


@settings(max_examples=60)
@given(models_with_policy())
def test_random_rule_sets(model):
    rng = np.random.default_rng(int(model.digest[:8], 16))
    evidence = tuple(
        Evidence(name, 0, (0.5,), tuple(rng.integers(-2, 3, cells) / 2))
        for name, cells in {"x": 3, "y": 5, "z": 3}.items()
    )
    policy = replace(model.policy, weighs_reasons=bool(rng.integers(5)), evidence=evidence)
    assert_same_as_rows(with_wording(replace(model, policy=policy), rng), grid_rows(rng))


def test_learned_cards_with_routes(routed_scorecard_model, loan_book):
    assert_same_as_rows(routed_scorecard_model, loan_book[:1500].to_dict("records"))
