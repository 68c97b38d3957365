"""Random scorecards with directions and knock-outs, and one that is small enough to read."""

from dataclasses import replace

import numpy as np
import pandas as pd

from loe_serve.lending.policy.applying import declared_feature, declared_target, with_policy
from loe_serve.lending.policy.config import read_config
from loe_serve.model.clauses import Clause, Range
from loe_serve.model.model import Model
from loe_serve.model.policy import KnockOut, Referral
from loe_serve.model.predictor import ModelKind
from loe_serve.model.scorecard.cards import Bin, Card, Characteristic, Scorecard
from loe_serve.model.scorecard.counting import counted
from loe_serve.model.scorecard.scale import Scale
from tests import scorecards
from tests.samples import sample_of


def directed_scorecard(seed):
    """A random scorecard with random directions, and sometimes a knock-out or a referral."""
    model, rng = scorecards.random_scorecard(seed), np.random.default_rng([seed, 1])
    features = tuple(
        replace(f, direction=int(rng.integers(-1, 2))) if f.is_number else f for f in model.features
    )
    clauses = (Clause("x", Range(at_most=0.0)), Clause("c", categories=("a",)))
    more = (KnockOut(clauses, "K2", "Both"),) if rng.integers(3) == 0 else ()
    policy = replace(model.policy, knock_outs=model.policy.knock_outs + more)
    if rng.integers(3) == 0:
        clauses = (Clause("z", Range(above=0.1)), Clause("c", categories=("b",)))
        policy = replace(policy, referrals=(Referral(clauses, "R", "Referred"),))
    return replace(model, features=features, policy=policy)


directed_scorecards = scorecards.seeds.map(directed_scorecard)


def is_valid_number(model, name, value):
    feature, valid = model.by_name[name], model.policy_engine.validity.get(name)
    is_ordinary = isinstance(value, float) and value not in feature.special_values
    return is_ordinary and (valid is None or valid.holds(feature, value))


def allowed_values(model, name, value, *, advised=False):
    """The values that a feature may move to from `value`. Advice also keeps to its trend."""
    feature = model.by_name[name]
    if not feature.is_number:
        return [c for c in feature.categories if c != value and feature.was_seen(c)]
    marks = [mark for mark in feature.profile.marks if mark != value]
    if is_valid_number(model, name, value):
        trends = {own.feature: own.trend for own in model.policy.evidence if advised}
        direction = feature.direction or trends.get(name, 0)
        return [mark for mark in marks if (mark - value) * direction <= 0]
    return marks


BEST = {"income": 6000, "debt": 10, "home": "own", "age": 50}


def small_scorecard(route=None, **settings):
    """Two cards, with `settings` as further keys of the policy file. It approves from 550.

    Both give 0, 30 or 50 points for an income up to 2000, up to 4000 or above, and 20 for a debt up
    to 40. The first card, for renters unless `route` is given, has 470 base points, and the second
    has 500.
    """
    grid = pd.MultiIndex.from_product(
        [[1000.0, 2000, 3000, 4000, 5000, 6000], [10.0, 40, 45, 70], ["own", "rent"], [17.0, 50]],
        names=list(BEST),
    ).to_frame(index=False)
    grid = pd.concat([grid] * 8, ignore_index=True)
    cut_offs = {"bad_label": "bad", "approve_from_score": 550, "decline_up_to_score": 520}
    config = read_config(cut_offs | settings)
    sample = sample_of(grid, np.where(grid["income"] > 2000, "good", "bad"))
    sample = replace(sample, target=declared_target(sample.target, config))

    def characteristic(name, cuts, points):
        ranges = map(Range, [None, *cuts], [*cuts, None])
        return Characteristic(name, tuple(map(Bin, (Clause(name, r) for r in ranges), points)))

    def card(clauses, base_points):
        income = characteristic("income", [2000.0, 4000.0], [0, 30, 50])
        return Card(clauses, base_points, (income, characteristic("debt", [40.0], [20, 0])))

    route = route or Clause("home", categories=("rent",))
    cards = (card((route,), 470), card((), 500))
    scorecard = counted(Scorecard(Scale(), cards), sample, calibrate=False)
    features = tuple(declared_feature(feature, config) for feature in sample.features)
    model = Model(features, sample.target, ModelKind.SCORECARD, scorecard=scorecard)
    return with_policy(model, config, sample)
