import json

import pytest
from sklearn.frozen import FrozenEstimator

from loe_serve import DataError, LoEClassifier, RuleLoEClassifier


@pytest.fixture(scope="module")
def data(loan_book):
    return loan_book.drop(columns="outcome"), loan_book["outcome"]


@pytest.fixture(scope="module")
def league(data):
    return LoEClassifier(max_depth=1, n_rounds=4, random_state=0).fit(*data)


def experts(league):
    return league.model_.league.experts


def test_removing_hands_the_rows_to_the_others(league, data):
    revised = league.revise(*data, remove=[1], n_rounds=1)
    assert [e.anchor for e in experts(revised)] == [experts(league)[i].anchor for i in (0, 2)]
    assert sum(expert.rows for expert in experts(revised)) == len(data[1])
    assert len(experts(league)) == 3


def test_a_frozen_expert_stays_while_the_rest_move(league, data):
    revised = league.revise(*data, add=1, freeze=[0])
    before, after = experts(league)[0], experts(revised)[0]
    assert len(experts(revised)) == 4
    assert (after.anchor, after.tree) == (before.anchor, before.tree)
    first, last = revised.history_[0].anchors, revised.history_[-1].anchors
    assert (first == last).all(axis=1).tolist() == [True, False, False, False]


def test_deepening_adds_a_level_to_one_expert_and_is_recorded(league, data):
    revised = league.revise(*data, deepen=[1], n_rounds=1).revise(*data, n_rounds=1)
    assert [len(expert.tree.nodes) for expert in experts(revised)] == [3, 7, 3]
    settings = {setting.name: setting.json for setting in revised.model_.training.settings}
    assert json.loads(settings["revisions"])[0] == {"deepen": [1], "n_rounds": 1}


def test_features_can_be_allowed_and_forbidden(league, data):
    favourite = experts(league)[1].tree.clauses[0].feature
    revised = league.revise(*data, allow={0: ["purpose"]}, forbid={1: [favourite]})
    assert experts(revised)[0].tree.clauses[0].feature == "purpose"
    assert experts(revised)[1].tree.clauses[0].feature != favourite


def test_rules_can_come_from_a_revised_league(league, data):
    revised = league.revise(*data, deepen=[0])
    rules = RuleLoEClassifier(league=FrozenEstimator(revised), refine=False).fit(*data)
    assert rules.model_.league == revised.model_.league
    with pytest.raises(DataError, match="other data"):
        rules.fit(data[0][1:], data[1][1:])


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ({"remove": [3]}, "no expert 3"),
        ({"remove": [0, 1, 2]}, "at least one expert"),
        ({"freeze": [0], "deepen": [0]}, "both frozen and changed"),
        ({"forbid": {0: ["age"]}}, "'age'"),
        ({"sample_weight": range(3000)}, "the data and weights"),
    ],
)
def test_impossible_steps_are_refused(league, data, steps, message):
    with pytest.raises(DataError, match=message):
        league.revise(*data, **steps)
