"""Scorecards for tests: learned from the synthetic loan book, and random ones on a small grid."""

from dataclasses import replace

import numpy as np
from hypothesis import strategies as st

from loe_serve import ScoreLoEClassifier
from loe_serve.lending.policy.applying import with_policy
from loe_serve.lending.policy.config import read_config
from loe_serve.model.cells import Cells
from loe_serve.model.clauses import all_hold, all_seen
from loe_serve.model.model import Model
from loe_serve.model.predictor import ModelKind
from loe_serve.model.scorecard.cards import Bin, Card, Characteristic, Scorecard
from loe_serve.model.scorecard.counting import counted
from loe_serve.model.scorecard.scale import Scale
from loe_serve.train import dataset
from tests.strategies import BOUNDS, CATEGORIES, CODES, NUMBERS

POLICY = {
    "bad_label": "default",
    "approve_up_to": 0.12,
    "decline_from": 0.25,
    "grades": {"A": 590, "B": 560, "C": 530, "D": 500},
    "knock_outs": [
        {"when": [{"feature": "debt_ratio", "above": 65}], "reason_code": "K1", "reason": "Debt"}
    ],
    "features": {
        "credit_score": {"min": 300, "max": 850, "risk": "falls", "reason": "Score is too low"},
        "debt_ratio": {"risk": "rises", "changeable": True, "reason_code": "D1"},
        "monthly_income": {"changeable": True, "reason_if_missing": "No income declared"},
        "months_since_delinquency": {"special_values": {"-7": "No delinquency on record"}},
        "purpose": {"changeable": True},
    },
}
SEGMENTS = [
    {
        "name": "stretched renters",
        "when": [
            {"feature": "housing", "one_of": ["rent"]},
            {"feature": "debt_ratio", "above": 35},
        ],
    },
    {"name": "other renters", "when": [{"feature": "housing", "one_of": ["rent"]}]},
]


def learned(book, **parameters):
    estimator = ScoreLoEClassifier(**{"policy": POLICY, "random_state": 0} | parameters)
    return estimator.fit(book.drop(columns="outcome"), book["outcome"]).model_


def grid_sample(rng):
    """Rows of the features that `strategies.rows` draws. Training never saw z missing."""
    ordinary = [value for value in NUMBERS if value not in CODES]
    values = {
        "x": [*NUMBERS, np.nan],
        "y": [*NUMBERS, np.nan],
        "z": ordinary,
        "c": [*CATEGORIES, None],
    }
    table = {name: rng.permutation(np.resize(np.array(own), 400)) for name, own in values.items()}
    columns = dataset.read_features(table, {"y": CODES}, (), read_config({}))
    labels, y = np.array(["bad", "good"], dtype=object), rng.integers(2, size=400)
    return dataset.class_sample(columns, labels, y, np.ones(400), "outcome", None)


def random_bins(feature, rng):
    """Clauses that share out all the values of a feature that training saw."""
    cells = Cells(
        feature, rng.choice(BOUNDS, rng.integers(4)).tolist() if feature.is_number else ()
    )
    groups = [[cell] for cell in range(len(cells.ranges))]
    for cell in cells.holding(all_seen(feature))[len(groups) :]:
        at = rng.integers(len(groups) + 1)
        groups[at : at + 1] = [[*(groups[at] if at < len(groups) else ()), cell]]
    return [cells.clause(group) for group in groups]


def random_scorecard(seed, *, with_actions=True):
    """Up to three cards with few distinct points, so that ties and cut-offs are often met."""
    rng = np.random.default_rng(seed)
    sample = grid_sample(rng)
    sample = replace(sample, target=replace(sample.target, bad_class=0))

    def some_features(fewest, most):
        return rng.permutation(sample.features)[: rng.integers(fewest, most + 1)]

    def card(clauses):
        characteristics = (
            Characteristic(
                f.name, tuple(Bin(c, 10 * int(rng.integers(4))) for c in random_bins(f, rng))
            )
            for f in some_features(1, 4)
        )
        return Card(clauses, 470 + 10 * int(rng.integers(3)), tuple(characteristics))

    routes, free = [], np.ones(len(sample), dtype=bool)
    for _ in range(rng.integers(3)):
        route = tuple(rng.choice(random_bins(feature, rng)) for feature in some_features(1, 2))
        taken = free & all_hold(route, sample.columns)
        if 0 < taken.sum() < free.sum():
            routes.append(route)
            free &= ~taken
    cards = counted(Scorecard(Scale(), tuple(map(card, [*routes, ()]))), sample, calibrate=False)
    model = Model(tuple(sample.features), sample.target, ModelKind.SCORECARD, scorecard=cards)
    if not with_actions:
        return model
    approve = 500 + 10 * int(rng.integers(5))
    features = {name: {"changeable": bool(rng.integers(4))} for name in "xyzc"}
    features["x"] |= {"max": 1.0} if rng.integers(3) == 0 else {}
    knock_out = {"when": [{"feature": "y", "above": 1.0}], "reason": "Knocked out"}
    policy = {
        "bad_label": "bad",
        "approve_from_score": approve,
        "decline_up_to_score": approve - 10 * int(rng.integers(1, 3)),
        "on_unseen_value": str(rng.choice(["refer", "decline", "follow"])),
        "reason_baseline": str(rng.choice(["average", "cut-off"])),
        "grades": {"A": 530, "B": 500, "C": 480} if rng.integers(2) else {},
        "knock_outs": [knock_out] if rng.integers(3) == 0 else [],
        "features": features,
    }
    return with_policy(model, read_config(policy), sample)


seeds = st.integers(0, 2**32)
with_policies = seeds.map(random_scorecard)
without_policies = seeds.map(lambda seed: random_scorecard(seed, with_actions=False))
