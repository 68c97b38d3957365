from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from loe_serve import DataError, LoEClassifier, LoERegressor, load
from loe_serve.model.history import Setting
from loe_serve.model.model import Model
from loe_serve.model.recounting import recounted
from loe_serve.operations.revise import revise_league
from loe_serve.train.league.revision import Revision
from loe_serve.train.league.stored import StoredLeague
from loe_serve.train.progress import reporting

QUICK = {"n_rounds": 3, "random_state": 0, "importance_trees": 2}


@pytest.fixture(scope="module")
def book(loan_book):
    return loan_book[:600]


def stored(model):
    return Model.from_bytes(model.to_bytes())


def revised(model, frame, **steps):
    table = {
        name: column.to_numpy(float)
        if column.dtype.kind in "fi"
        else column.to_numpy(object, na_value=None)
        for name, column in frame.items()
    }
    sample = recounted(model.features, model.target, table, np.ones(len(frame)))
    return stored(revise_league(stored(model), Revision(**steps), sample))


def fitted(book, **parameters):
    return LoEClassifier(**QUICK | parameters).fit(book.drop(columns="outcome"), book["outcome"])


def with_setting(model, name, text):
    settings = [Setting(name, text) if own.name == name else own for own in model.training.settings]
    return replace(model, training=replace(model.training, settings=tuple(settings)))


@pytest.mark.parametrize(
    "estimator",
    [
        LoEClassifier(max_depth=1, **QUICK),
        LoEClassifier(projection=2, class_weight="balanced", validation_fraction=0.2, **QUICK),
        LoEClassifier(
            expert=[LogisticRegression(C=2), DecisionTreeClassifier(max_depth=1), "tree"], **QUICK
        ),
        LoERegressor(**QUICK),
    ],
)
def test_a_file_is_revised_as_its_estimator_is(estimator, book):
    target = "outcome" if isinstance(estimator, LoEClassifier) else book.select_dtypes("number")
    if not isinstance(target, str):
        target = target.dropna(axis=1).columns[0]
    data = book.drop(columns=target), book[target]
    model = estimator.fit(*data).model_
    for steps in (
        {"freeze": [0], "deepen": [1], "add": 1},
        {"remove": [2], "forbid": {1: ["purpose"]}},
        {"freeze": [1]},
    ):
        estimator, model = estimator.revise(*data, **steps), revised(model, book, **steps)
        wanted = estimator.model_.league
        assert replace(model.league, importances=()) == replace(wanted, importances=())
        assert model.league.importances == pytest.approx(wanted.importances, abs=0.05)
    assert model.edits[0].changes[:3] == ("froze expert 0", "deepened expert 1", "added 1 expert")
    assert [slot.frozen for slot in StoredLeague(model).slots] == [False, True, False]


@pytest.mark.parametrize("expert", ["tree", "linear"])
def test_a_frozen_expert_stays_the_same_on_other_rows(expert, book, loan_book):
    model = fitted(book, expert=expert).model_
    other = loan_book[600:1200].copy()
    other.loc[other.index[:50], "purpose"] = "a new purpose"
    after = revised(model, other, freeze=[1], add=1).league
    assert after.terms == model.league.terms
    assert replace(after.experts[1], rows=0) == replace(model.league.experts[1], rows=0)
    assert after.experts[0] != model.league.experts[0]


def test_every_round_is_reported(book):
    model, seen = fitted(book).model_, []
    with reporting(lambda _, done, total: seen.append((done, total))):
        revised(model, book, add=1)
    assert seen == [(0, 3), (1, 3), (2, 3), (3, 3)]


def test_experts_keep_their_depth_when_training_has_dropped_one(book):
    model = revised(fitted(book, max_depth=1).model_, book, deepen=[1])
    slots = StoredLeague(with_setting(model, "n_experts", "4")).slots
    assert [slot.template.max_depth for slot in slots] == [1, 2, 1]


@pytest.mark.parametrize("name", ["tree-league", "linear-league", "regression-league"])
def test_the_leagues_of_the_first_release_can_be_revised(name):
    model = load(Path(__file__).parents[1] / "released" / "0.1.0" / f"{name}.loe")
    assert len(StoredLeague(model).check(Revision(add=1))) == len(model.league.experts) + 1


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("performance", '"mine"', "performance function of its own"),
        ("expert", '{"SVC": {}}', "of the kind SVC"),
        ("expert", '{"Ridge": {"alpha": "x"}}', "settings cannot be read"),
        ("random_state", "{", "settings cannot be read"),
    ],
)
def test_settings_that_cannot_be_followed_are_refused(book, name, text, message):
    with pytest.raises(DataError, match=message):
        StoredLeague(with_setting(fitted(book).model_, name, text))
