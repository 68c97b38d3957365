from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loe_serve import Advisor
from tests import strategies
from tests.lending.sample_cards import (
    BEST,
    allowed_values,
    directed_scorecards,
    small_scorecard,
)
from tests.lending.support import UNDER_AGE


def is_best_range(characteristic, at):
    ranges = {i: one.points for i, one in enumerate(characteristic.bins) if one.clause.range}
    return at in ranges and ranges[at] == max(ranges.values())


def expected_features(model, decision):
    """The features after the knock-outs, worked out by deciding every change of a routing one."""
    policy, row, card = model.policy, decision.row, model.scorecard.cards[decision.source]
    doubtful = {*decision.invalid, *(name for name in policy.tested if row[name] is None)}
    doubtful = sorted(doubtful.union(decision.unseen if policy.on_unseen_value else ()))
    if policy.action_at(decision.pd) == "APPROVE":
        return doubtful
    points = [
        (own, own.bins[at].points if at >= 0 else own.unseen_points)
        for own, at in zip(card.characteristics, decision.bins, strict=True)
        if not (model.by_name[own.feature].direction and is_best_range(own, at))
    ]
    imperfect = [(own, earned) for own, earned in points if earned < own.best_points]
    lost = [(own.baseline - p, own.feature) for own, p in imperfect if p < own.baseline]
    lost = lost or [(own.best_points - p, own.feature) for own, p in imperfect]
    for name in model.predictor.routing_features:
        for value in allowed_values(model, name, row[name]):
            after = model.decide(row | {name: value})
            if after.action == "APPROVE" and after.source != decision.source:
                lost.append((after.score - decision.score, name))
    ranked = [name for _, name in sorted((-round(loss, 6), name) for loss, name in lost)]
    return list(dict.fromkeys(doubtful + ranked)) if ranked else None


def assert_reasons_are_as_defined(model, rows):
    advisor = Advisor(model)
    for decision in map(model.decide, rows):
        reasons, basis = advisor.reasons(decision)
        if decision.action == "APPROVE":
            assert (reasons, basis) == ((), None)
            continue
        assert reasons
        assert basis == "points"
        knock_outs = model.policy_engine.knocked_out(decision.row, decision.invalid)
        tested = [clause.feature for rule in knock_outs for clause in rule.clauses]
        if (expected := expected_features(model, decision)) is not None:
            if model.policy_engine.referred(decision.row):
                assert "R" in [reason.code for reason in reasons]
                assert set(expected) <= {name for reason in reasons for name in reason.features}
                continue
            named = [name for reason in reasons for name in reason.features]
            assert named == list(dict.fromkeys(tested + expected))


@settings(max_examples=150)
@given(directed_scorecards, st.lists(strategies.rows, min_size=8, max_size=8))
def test_reasons_follow_their_definition_on_random_cards(model, rows):
    assert_reasons_are_as_defined(model, rows)


def test_reasons_follow_their_definition_on_learned_cards(routed_scorecard_model, loan_book):
    assert_reasons_are_as_defined(routed_scorecard_model, loan_book[:120].to_dict("records"))


def told(model, **changes):
    """The texts of the reasons for the best applicant with some values changed."""
    return [reason.text for reason in Advisor(model).reasons(model.decide(BEST | changes)).reasons]


def test_the_largest_loss_comes_first_and_the_best_bin_is_never_named():
    assert told(small_scorecard(), income=1000, debt=70) == ["income", "debt"]
    assert told(small_scorecard(), income=3000, debt=70) == ["debt"]
    assert told(small_scorecard(), income=1000) == ["income"]


def test_the_baseline_can_be_that_of_the_applicants_at_the_cut_off():
    model = small_scorecard(approve_from_score=570, reason_baseline="cut-off")
    assert told(model, income=3000, debt=70) == ["debt", "income"]


def test_with_nothing_below_its_baseline_the_best_bins_are_the_measure():
    assert told(small_scorecard(approve_from_score=570), income=3000) == ["income"]


def test_with_the_best_bins_the_route_is_named_and_otherwise_the_score():
    model = small_scorecard(approve_from_score=600)
    assert told(model) == ["home"]
    cards = replace(model.scorecard, cards=model.scorecard.cards[1:])
    single = replace(model, scorecard=cards)
    reasons = Advisor(single).reasons(single.decide(BEST))
    assert reasons == ((("score", "The score is below the cut-off", ()),), "points")


def test_a_routing_feature_is_a_reason_only_if_its_change_alone_would_approve():
    assert told(small_scorecard(), home="rent", income=3000) == ["home", "income"]
    assert told(small_scorecard(), home="rent", income=1000, debt=10) == ["income"]
    under_age = small_scorecard(knock_outs=[UNDER_AGE])
    assert told(under_age, home="rent", income=3000, age=17) == ["Under age", "income"]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"age": 17}, "Under age"),
        ({"age": None}, "age is missing"),
        ({"income": 1e9}, "income is outside its valid range"),
        ({"home": "boat"}, "home has a value that the model does not know"),
    ],
)
def test_what_overrides_the_score_comes_first_and_alone_if_the_score_passes(changes, expected):
    model = small_scorecard(knock_outs=[UNDER_AGE], features={"income": {"max": 1e6}})
    assert told(model, debt=70, **changes) == [expected]
    stricter = small_scorecard(
        knock_outs=[UNDER_AGE], features={"income": {"max": 1e6}}, approve_from_score=560
    )
    assert told(stricter, debt=70, **changes) == [expected, "debt"]


def test_features_with_one_wording_are_one_reason():
    shared = {"reason": "Affordability", "reason_code": "A"}
    model = small_scorecard(features={"income": shared, "debt": shared})
    reasons = Advisor(model).reasons(model.decide(BEST | {"income": 1000, "debt": 70})).reasons
    assert reasons == (("A", "Affordability", ("income", "debt")),)
