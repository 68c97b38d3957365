"""The reason codes of a PMML scorecard, against the reasons that the service gives."""

from dataclasses import replace

import numpy as np
import pytest

from loe_exporters.pmml.check import evaluator_name, run_pmml
from loe_exporters.pmml.document import build_document
from loe_serve import Advisor
from loe_serve.lending.reasons.scorecard.space import approval_score
from loe_serve.model.clauses import Clause, Range
from loe_serve.model.policy import Meaning, Referral
from tests import scorecards, strategies
from tests.exports.support import table_of

pytestmark = pytest.mark.skipif(not evaluator_name(), reason="needs pypmml and Java")


def codes_in_engine(model, rows):
    table = table_of(model, rows)
    got = run_pmml(build_document(model, table), table)
    columns = [column for name, column in got.items() if name.startswith("reason_code_")]
    return [[code for code in codes if code is not None] for codes in zip(*columns, strict=True)]


def shortfalls(model, decision):
    """The points that the applicant has below each baseline, by feature."""
    lookups = model.predictor.scorer.lookups[decision.source]
    card = model.scorecard.cards[decision.source]
    return {
        own.feature: round(own.baseline - lookup.points_of_bin[position], 6)
        for own, lookup, position in zip(card.characteristics, lookups, decision.bins, strict=True)
    }


def compare_with_the_service(model, rows):
    """Require the service's codes, but for the differences that the manual lists.

    Returns the number of rows that had reasons and were compared.
    """
    advisor, compared = Advisor(model), 0
    # Reasons that come from trying another card have no PMML form.
    advisor._search._rerouter = None
    cut_off = approval_score(model.scorecard.scale, model.policy)
    for row, got in zip(rows, codes_in_engine(model, rows), strict=True):
        decision = model.decide(row)
        blameless = [n for n, codes in model.policy.favourable.items() if row[n] in codes]
        below = advisor._search._below_baseline[decision.source].of(decision.bins)
        if decision.score < cut_off and all(name in blameless for _, name in below):
            assert bool(got) == (decision.action != "APPROVE")
            continue
        codes = dict.fromkeys(reason.code for reason in advisor.reasons(decision).reasons)
        assert got == list(codes)[: model.policy.max_reasons], row
        compared += bool(got)
    return compared


def with_every_kind_of_reason(model, rng):
    """Add shared codes, a code for a special value, a favourable value, directions, a referral."""
    codes = {name: str(rng.choice(["", "A&"])) for name in "xyzc"}
    features = [replace(model.policy.of(name), reason_code=code) for name, code in codes.items()]
    features[1] = replace(features[1], meanings=(Meaning(-9.0, "None", "M9"),), favourable=(-7.0,))
    referral = Referral((Clause(str(rng.choice(["x", "z"])), Range(0.1, None)),), "R1", "Look")
    policy = replace(
        model.policy,
        features=tuple(features),
        referrals=(referral,),
        max_reasons=int(rng.integers(1, 6)),
    )
    directed = [replace(f, direction=int(f.name in "xy")) for f in model.features]
    return replace(model, policy=policy, features=tuple(directed))


def test_generated_cards_give_the_codes_of_the_service():
    rng, compared = np.random.default_rng(0), 0
    values = dict.fromkeys("xyz", (None, *strategies.NUMBERS))
    values["c"] = (None, "new", *strategies.CATEGORIES)
    for seed in range(30):
        model = scorecards.random_scorecard(seed)
        rows = [{n: own[rng.integers(len(own))] for n, own in values.items()} for _ in range(100)]
        model = with_every_kind_of_reason(model, rng) if seed % 3 else model
        compared += compare_with_the_service(model, rows)
    assert compared > 1500


def test_trained_cards_give_the_codes_of_the_service(
    scorecard_model, routed_scorecard_model, loan_book
):
    for model in (scorecard_model, routed_scorecard_model):
        assert compare_with_the_service(model, loan_book[:1000].to_dict("records")) > 300


def test_without_a_policy_the_codes_name_the_largest_shortfalls(scorecard_model, loan_book):
    features = tuple(replace(own, direction=0) for own in scorecard_model.features)
    model = replace(scorecard_model, policy=None, features=features)
    rows = loan_book[:200].to_dict("records")
    for row, got in zip(rows, codes_in_engine(model, rows), strict=True):
        lost = shortfalls(model, model.decide(row))
        assert got == sorted((n for n in lost if lost[n] > 0), key=lambda n: (-lost[n], n))[:4]
