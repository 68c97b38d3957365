"""A small scorecard with known bins and points, and rows that it describes truly."""

from dataclasses import replace

import numpy as np

from loe_serve.lending.policy.applying import with_policy
from loe_serve.lending.policy.config import read_config
from loe_serve.model.clauses import Clause, Range
from loe_serve.model.model import Model
from loe_serve.model.predictor import ModelKind
from loe_serve.model.scorecard.cards import Bin, Card, Characteristic, Scorecard
from loe_serve.model.scorecard.counting import counted
from loe_serve.model.scorecard.scale import Scale
from loe_serve.train import dataset

POLICY = {"bad_label": "bad", "approve_from_score": 540, "decline_up_to_score": 510}
AWKWARD = 'flat, "shared"=1'
INCOME = Characteristic(
    "income",
    (
        Bin(Clause("income", Range(None, 2040), missing=True), 0),
        Bin(Clause("income", Range(2040, 4000)), 20),
        Bin(Clause("income", Range(4000, None)), 50),
    ),
)
HOME = Characteristic(
    "home: kind",
    (
        Bin(Clause("home: kind", categories=(AWKWARD, "rent")), 0),
        Bin(Clause("home: kind", categories=("missing", "own")), 30),
    ),
)


def applicants(rows=6000):
    """Their true score is 480, plus INCOME, plus HOME, plus 20 for an age above 40."""
    rng = np.random.default_rng(0)
    income = rng.integers(100, 600, rows) * 10.0
    income[::20] = np.nan
    home = rng.choice(np.array([AWKWARD, "rent", "missing", "own"], dtype=object), rows)
    age = rng.integers(18, 70, rows).astype(float)
    score = 480 + 20 * (income > 2040) + 30 * (income > 4000) + 20 * (age > 40)
    score += 30 * np.isin(home, ["missing", "own"])
    is_bad = rng.random(rows) < [Scale().pd(own) for own in score.tolist()]
    outcome = np.where(is_bad, "bad", "good").astype(object)
    return {"income": income, "home: kind": home, "age": age, "outcome": outcome}


def known_scorecard(table, *cards):
    """These cards, and then one for everyone else with INCOME and HOME, under POLICY."""
    features = {name: column for name, column in table.items() if name != "outcome"}
    columns = dataset.read_features(features, {}, (), read_config({}))
    labels, y = np.array(["bad", "good"], dtype=object), (table["outcome"] == "good").astype(int)
    sample = dataset.class_sample(columns, labels, y, np.ones(len(y)), "outcome", None)
    sample = replace(sample, target=replace(sample.target, bad_class=0))
    scorecard = Scorecard(Scale(), (*cards, Card((), 0, (INCOME, HOME))))
    scorecard = counted(scorecard, sample, calibrate=True)
    model = Model(tuple(sample.features), sample.target, ModelKind.SCORECARD, scorecard=scorecard)
    return with_policy(model, read_config(POLICY), sample)


def points(model, feature, card=-1):
    """The points of each of a characteristic's bins, by the bin's text."""
    (own,) = (c for c in model.scorecard.cards[card].characteristics if c.feature == feature)
    return {one.clause.text(model.by_name[feature]): one.points for one in own.bins}
