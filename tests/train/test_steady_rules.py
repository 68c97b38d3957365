"""What makes a rule set fit to sign: honest PDs, an explicit default, and no odd clauses."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from loe_serve import RuleLoEClassifier, ScoreLoEClassifier
from loe_serve.model.json_form import model_json

POLICY = {"bad_label": True}


def book(rows, seed, noise_columns=6):
    """Applicants whose risk rises smoothly with debt and falls with score, and their true risk."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, noise_columns))).add_prefix("noise").round(2)
    frame["debt"], frame["score"] = rng.normal(size=(2, rows)).round(2)
    frame["zip"] = rng.choice([f"z{code}" for code in range(40)], rows)
    risk = expit(-2.4 + 0.8 * frame["debt"] - 0.7 * frame["score"])
    return frame, rng.random(rows) < risk, risk.to_numpy()


@pytest.fixture(scope="module")
def model():
    frame, is_bad, _ = book(2500, 0)
    return RuleLoEClassifier(policy=POLICY, random_state=0).fit(frame, is_bad).model_


def test_a_pd_is_nearer_the_true_risk_than_the_training_rate_is(model):
    new, _, risk = book(40_000, 1)
    fired = model.decide_table(model.read(new)).source
    truth = pd.Series(risk).groupby(fired).transform("mean")
    pds = np.array([rule.pd for rule in model.rules])
    rates = np.array([model.target.bad_rate(rule.decided) for rule in model.rules])
    assert np.abs(pds[fired] - truth).mean() < np.abs(rates[fired] - truth).mean()


def test_a_smooth_risk_gives_no_two_sided_range_and_no_list_of_noise_codes(model):
    clauses = [clause for rule in model.rules for clause in rule.clauses]
    assert "zip" not in {clause.feature for clause in clauses}
    assert all(len(clause.thresholds) == 1 for clause in clauses)


def test_a_two_sided_range_that_is_real_is_kept():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.integers(18, 80, 2000)})
    is_bad = rng.random(2000) < np.where(frame["age"].between(35, 55), 0.05, 0.5)
    rules = RuleLoEClassifier(max_rules=2, random_state=0).fit(frame, is_bad).rules_
    assert rules[0].clauses[0].thresholds == pytest.approx((34, 55), abs=1)


def test_the_otherwise_rule_is_last_and_takes_only_values_that_training_saw(model):
    assert [rule.is_otherwise for rule in model.rules] == [False] * (len(model.rules) - 1) + [True]
    new, _, _ = book(2000, 2)
    decided = model.decide_table(model.read(new))
    remaining = new[decided.source == len(model.rules) - 1]
    assert len(remaining)
    assert not decided.partial.any()
    blank = model.decide_table(model.read(remaining.assign(debt=np.nan)))
    assert blank.partial.all()
    assert (blank.source < len(model.rules) - 1).all()


def test_class_weights_do_not_move_the_pd():
    frame, is_bad, _ = book(2500, 0)
    estimator = RuleLoEClassifier(policy=POLICY, class_weight="balanced", random_state=0)
    model = estimator.fit(frame, is_bad).model_
    fired = model.decide_table(model.read(frame)).source
    pds = np.array([rule.pd for rule in model.rules])[fired]
    assert pds.mean() == pytest.approx(is_bad.mean(), abs=0.005)
    assert estimator.predict_proba(frame)[:, 1].mean() > 0.3


@pytest.mark.parametrize("kind", [RuleLoEClassifier, ScoreLoEClassifier])
def test_ordered_categories_form_runs_of_neighbours(kind):
    rng = np.random.default_rng(0)
    order = ["new", "bronze", "silver", "gold", "platinum", "diamond"]
    steps = rng.integers(0, 6, 3000)
    is_bad = rng.random(3000) < np.array([0.5, 0.2, 0.45, 0.1, 0.25, 0.03])[steps]
    policy = POLICY | {"features": {"tier": {"order": order}}}
    frame = pd.DataFrame({"tier": np.array(order)[steps]})
    model = kind(policy=policy, random_state=0).fit(frame, is_bad).model_
    described = model_json(model)
    if kind is RuleLoEClassifier:
        clauses = [clause for rule in described["rules"] for clause in rule["clauses"]]
    else:
        clauses = described["cards"][0]["characteristics"][0]["bins"]
    assert len(clauses) > 1
    for clause in clauses:
        places = sorted(map(order.index, clause["values"]))
        assert places == list(range(places[0], places[-1] + 1))


def test_training_warns_of_an_unstable_set_and_of_no_other():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(1500, 25))).add_prefix("x").round(2)
    faint = rng.random(1500) < expit(-1.5 + 0.25 * frame.sum(axis=1))
    with pytest.warns(UserWarning, match="the rule set is unstable"):
        RuleLoEClassifier(policy=POLICY, random_state=0).fit(frame, faint)
    plain = rng.random(1500) < np.where(frame["x0"] > 0.5, 0.6, 0.05)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        RuleLoEClassifier(policy=POLICY, random_state=0).fit(frame, plain)
