import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loe_serve import DataError, Model, ModelError
from loe_serve.model.clauses import Clause, Range
from loe_serve.model.envelope import seal, unseal
from loe_serve.model.json_form import model_json
from loe_serve.model.results import ResultColumns
from loe_serve.model.scorecard.scale import Scale
from loe_serve.v1 import model_pb2
from tests import scorecards, strategies
from tests.service.support import small_model


def holds(clause, value, codes):
    if value is None:
        return clause["missing"]
    if isinstance(value, str) or value in codes:
        return value in clause["values"]
    if clause["range"] is None:
        return False
    above, at_most = clause["range"]["above"], clause["range"]["at_most"]
    return (above is None or value > above) and (at_most is None or value <= at_most)


def scored_by_hand(printed, row):
    """The card's ID and the score, from nothing but the JSON of `loe show`."""
    codes = {feature["name"]: feature.get("special_values", []) for feature in printed["features"]}

    def fits(clause):
        return holds(clause, row[clause["feature"]], codes[clause["feature"]])

    card = next(card for card in printed["cards"] if all(map(fits, card["clauses"])))
    points = (
        next((one["points"] for one in own["bins"] if fits(one)), own["unseen_points"])
        for own in card["characteristics"]
    )
    return card["id"], card["base_points"] + sum(points)


@given(scorecards.with_policies, st.lists(strategies.rows, min_size=10, max_size=10))
def test_the_printed_card_is_the_model_for_a_row_and_for_a_table(model, rows):
    printed = model_json(model)
    table = ResultColumns(model, model.read(rows)).as_dict()
    for at, row in enumerate(rows):
        decision = model.decide(row)
        assert (table["rule_id"][at], decision.score) == scored_by_hand(printed, row)
        assert decision.pd == pytest.approx(1 / (1 + 50 * 2 ** ((decision.score - 600) / 20)))
        for name in ("score", "pd", "action", "prediction"):
            assert table[name][at] == getattr(decision, name)
        assert decision.grade == (table["grade"][at] if model.policy.grades else None)


@given(scorecards.with_policies | scorecards.without_policies)
def test_any_scorecard_survives_the_file(model):
    assert Model.from_bytes(model.to_bytes()) == model


def test_the_scale_doubles_the_odds_every_pdo_points():
    scale = Scale(pdo=40, base_score=700, base_odds=20)
    assert [scale.pd(score) for score in (660, 700, 740)] == [1 / 11, 1 / 21, 1 / 41]
    assert scale.score(math.log(1 / 40)) == pytest.approx(740)


def test_a_scorecard_needs_format_2_and_plain_rules_do_not(scorecard_model):
    assert [unseal(m.to_bytes())[0] for m in (scorecard_model, small_model())] == [2, 1]
    message = model_pb2.Model.FromString(unseal(scorecard_model.to_bytes())[1])
    message.format_version = 1
    with pytest.raises(ModelError, match="invalid model"):
        Model.from_bytes(seal(message.SerializeToString(), 1))
    with pytest.raises(DataError, match="only a scorecard"):
        small_model().predict_score([])


def test_an_unseen_value_earns_the_average_points_and_is_referred(scorecard_model, loan_book):
    row = loan_book[scorecard_model.predict_action(loan_book) == "APPROVE"].iloc[0].to_dict()
    scores = [scorecard_model.decide(row | {"purpose": own}).score for own in loan_book["purpose"]]
    decision = scorecard_model.decide(row | {"purpose": "yacht"})
    assert (decision.score, decision.unseen) == (round(np.mean(scores)), ["purpose"])
    assert decision.action == "REFER"


def test_cut_offs_and_grades_by_score_include_their_own_value(loan_book):
    policy = {"bad_label": "default", "approve_from_score": 560, "decline_up_to_score": 530}
    model = scorecards.learned(loan_book, policy=policy | {"grades": {"B": 540, "A": 570}})
    table = ResultColumns(model, model.read(loan_book)).as_dict()
    scores = table["score"]
    assert {530, 531, 559, 560, 569, 570} <= set(scores)
    expected = np.select([scores >= 560, scores <= 530], ["APPROVE", "DECLINE"], "REFER")
    assert table["action"].tolist() == expected.tolist()
    assert table["grade"].tolist() == np.where(scores >= 570, "A", "B").tolist()


def test_the_counts_are_those_of_the_training_rows(routed_scorecard_model, loan_book):
    model = routed_scorecard_model
    decisions = model.decide_table(model.read(loan_book))
    bands = [segment.training_rows for segment in model.predictor.segments]
    assert np.bincount(decisions.segments).tolist() == bands
    for position, card in enumerate(model_json(model)["cards"]):
        rows = decisions.source == position
        bad_rate = (loan_book["outcome"][rows] == "default").mean()
        assert (card["rows"], card["bad_rate"]) == (rows.sum(), pytest.approx(bad_rate))
        assert decisions.risks[rows].mean() == pytest.approx(bad_rate, rel=0.02)
        for own in card["characteristics"]:
            assert sum(one["rows"] for one in own["bins"]) == rows.sum()


def with_card(model, **changes):
    cards = (replace(model.scorecard.cards[0], **changes), *model.scorecard.cards[1:])
    return replace(model, scorecard=replace(model.scorecard, cards=cards))


def with_bins(model, change):
    first, *others = model.scorecard.cards[0].characteristics
    return with_card(model, characteristics=(replace(first, bins=change(first.bins)), *others))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda m: with_bins(m, lambda bins: bins[1:]), "no bin for some values"),
        (lambda m: with_bins(m, lambda bins: bins + bins[:1]), "overlap"),
        (lambda m: with_bins(m, lambda b: (replace(b[0], points=10**5), *b[1:])), "within 20,000"),
        (lambda m: with_card(m, clauses=(Clause("debt_ratio", Range(3)),)), "everyone else"),
        (lambda m: replace(m, scorecard=replace(m.scorecard, scale=Scale(pdo=0))), "scale"),
        (lambda m: replace(m, scorecard=replace(m.scorecard, bands=())), "bands"),
        (lambda m: replace(m, policy=replace(m.policy, approve_from_score=1)), "disagree"),
        (lambda m: replace(m, target=replace(m.target, bad_class=None)), "one is bad"),
    ],
)
def test_an_invalid_scorecard_is_refused(scorecard_model, edit, message):
    with pytest.raises(ModelError, match=message):
        edit(scorecard_model).to_bytes()
