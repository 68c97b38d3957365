import itertools
import math

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from loe_serve import DataError, RuleLoEClassifier, RuleLoERegressor
from loe_serve.cli.demo.loan_book import synthetic_loan_book
from loe_serve.model.clauses import Origin, all_hold
from loe_serve.model.rule_set.counting import count_rules
from loe_serve.model.rule_set.rules import Basis
from loe_serve.train.rules import estimates
from loe_serve.train.rules.extraction import league_drafts
from loe_serve.train.rules.refine.annealing import Schedule, Search
from loe_serve.train.rules.refine.candidates import unpack_rules
from loe_serve.train.rules.refine.centring import centre_thresholds
from loe_serve.train.rules.refine.grid import FeatureGrid, _round_quantiles
from loe_serve.train.rules.refine.scoring import Objective
from loe_serve.train.rules.refine.search_data import build_search_data
from loe_serve.train.rules.refine.state import PackedRules, empty_rules
from tests.samples import sample_of


@pytest.fixture(scope="module")
def data(loan_book):
    return loan_book.drop(columns="outcome"), loan_book["outcome"]


def assert_guarantees_hold(model, frame):
    """Each rule predicts from its decided rows, decides enough of them, and needs every clause."""
    columns = model.read(frame)
    for rule in model.rules:
        assert rule.basis in (Basis.DECIDED, Basis.ESTIMATE)
        assert rule.label is None or rule.label == np.argmax(rule.decided.weights)
        assert rule.decided.total_rows >= min(20, len(frame) // 40)
        for gone in rule.clauses:
            rest = [clause for clause in rule.clauses if clause is not gone]
            assert all_hold(rest, columns).sum() > rule.matched.total_rows


def test_refined_rules_keep_the_guarantees(loan_model, data):
    assert_guarantees_hold(loan_model, data[0])


def test_refinement_beats_the_published_rules_and_a_tree_on_new_rows(loan_model, data):
    new = synthetic_loan_book(20_000, seed=1)
    truth = new.pop("outcome") == "repaid"
    published = RuleLoEClassifier(refine=False, random_state=0).fit(*data)
    tree = DecisionTreeClassifier(max_leaf_nodes=12, random_state=0)
    tree.fit(pd.get_dummies(data[0]), data[1])
    ours = roc_auc_score(truth, loan_model.predict_proba(new)[:, 1])
    assert ours > roc_auc_score(truth, published.predict_proba(new)[:, 1])
    assert ours > roc_auc_score(truth, tree.predict_proba(pd.get_dummies(new))[:, 1])
    assert loan_model.decide_table(loan_model.read(new)).partial.mean() < 0.01


def test_a_planted_rule_is_found_with_its_category_set_and_code():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 40, (2000, 3)), columns=["months", "a", "b"])
    frame["months"] = frame["months"].mask(rng.random(2000) < 0.2, -7)
    frame["purpose"] = rng.choice(list("pqrst"), 2000)
    y = frame["purpose"].isin(["p", "s"]) & ((frame["months"] > 24) | (frame["months"] == -7))
    fitted = RuleLoEClassifier(special_values=[-7], random_state=0).fit(frame, y)
    texts = [fitted.model_.rule_text(rule) for rule in fitted.rules_]
    assert fitted.score(frame, y) == 1
    assert len(texts) <= 3
    assert any("months > 24 or is -7" in text or "months <= 24" in text for text in texts)


@pytest.mark.parametrize(("tolerance", "threshold"), [(0.1, 27), (20, 29)])
def test_centring_moves_a_threshold_only_as_far_as_the_tolerance_allows(tolerance, threshold):
    x = np.repeat(np.arange(60.0), 10)
    y = np.where(abs(x - 29.5) < 2, np.arange(600) % 2 == 0, x > 30)  # 28 to 31 are half and half
    sample = sample_of(pd.DataFrame({"x": x}), y)
    cells = FeatureGrid(sample.features[0], x, ())
    search_data, _ = build_search_data(sample, [cells], None, np.random.default_rng(0))
    start = PackedRules(np.array([[(0, 0, 28, 0)]]), sizes=np.array([1]), labels=np.array([0]))
    moved = centre_thresholds(
        search_data, Objective(search_data.all_rows, 600, 1, 1.0), start, tolerance
    )
    (low,) = unpack_rules(moved, [], [cells], True)
    assert low.clauses[0].range.at_most in (threshold, 58 - threshold)


def test_a_search_drops_repeated_starting_rules_even_with_more_slots_than_rows():
    x = np.arange(10.0)
    sample = sample_of(pd.DataFrame({"x": x}), x > 4)
    grid = FeatureGrid(sample.features[0], x, ())
    search_data, _ = build_search_data(sample, [grid], None, np.random.default_rng(0))
    start = empty_rules(500, 1)
    start.clauses[:], start.sizes[:] = (0, 0, 5, 0), 1
    search = Search(search_data, Objective(search_data.all_rows, 10, 1, 1.0), start, 0)
    (draft,) = unpack_rules(search.rules, [], [grid], True)
    assert draft.clauses[0].range.at_most == 4


def test_validation_keeps_noise_from_becoming_rules():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(1500, 8))).add_prefix("x")
    y = np.where(
        rng.random(1500) < 0.7, np.digitize(frame["x0"], [-0.5, 0.5]), rng.integers(0, 3, 1500)
    )
    rules = RuleLoEClassifier(random_state=0).fit(frame, y).rules_
    assert {clause.feature for rule in rules for clause in rule.clauses} == {"x0"}


@pytest.mark.parametrize("weighted", [False, True])
def test_the_search_ranks_and_counts_as_the_service_does(data, weighted):
    rng = np.random.default_rng(0)
    sample = sample_of(*data, weights=rng.uniform(0.1, 3, len(data[1])) if weighted else None)
    grids = [FeatureGrid(feature, sample.columns[feature.name], ()) for feature in sample.features]
    search_data, _ = build_search_data(sample, grids, None, rng)
    for seed in range(10):
        search = Search(
            search_data,
            Objective(search_data.all_rows, len(sample), 5, 0.0),
            empty_rules(8, 3),
            seed,
        )
        search.anneal(empty_rules(0, 3), Schedule(400, 5.0, 1.0), 0.5, 0.0)
        drafts = unpack_rules(search.rules, [], grids, True)
        rules = count_rules(drafts, sample)
        assert [rule.clauses for rule in rules] == [draft.clauses for draft in drafts]
        current = search._work.current
        decided = current.decided[current.order][: len(rules)] * sample.weights.mean()
        assert decided == pytest.approx(np.array([rule.decided.weights for rule in rules]))


def test_provenance_says_which_clauses_refinement_changed(data):
    origins = set()
    for y in (data[1], (data[0]["debt_ratio"] > 43) & (data[0]["housing"] == "rent")):
        model = RuleLoEClassifier(random_state=0).fit(data[0][:500], y[:500]).model_
        drafts = list(league_drafts(model.league, model.by_name, True))
        for rule in model.rules:
            kept = [clause for clause in rule.clauses if clause.origin is not Origin.REFINED]
            origins |= {clause.origin for clause in rule.clauses}
            if rule.expert is not None:
                assert kept
                assert any(set(kept) <= set(d.clauses) for d in drafts if d.expert == rule.expert)
    assert Origin.REFINED in origins
    assert len(origins) > 1


def moves_against(model, feature, direction, risk):
    """Whether the risk ever moves against a direction between two fully matched rows."""
    axes = {}
    for name, cells in model.predictor.resolver.cells.items():
        ordinary = [
            *cells.thresholds,
            math.inf if not cells.thresholds else cells.thresholds[-1] + 1,
        ]
        ordinary = [min(v, 1e9) for v in ordinary] if cells.feature.is_number else []
        axes[name] = ordinary if name == feature else [*ordinary, None, *cells.feature.listed]
    if feature not in axes:
        return False
    steps = axes.pop(feature)
    rows = pd.DataFrame(itertools.product(*axes.values(), steps), columns=[*axes, feature])
    decisions = model.decide_table(model.read(rows))
    risks = np.where(
        decisions.partial, np.nan, np.array([*map(risk, model.rules)])[decisions.source]
    )
    risks = direction * risks.reshape(-1, len(steps))
    return bool((risks < np.fmax.accumulate(risks, axis=1)).any())


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", [RuleLoEClassifier, RuleLoERegressor])
def test_required_directions_hold_for_the_whole_set(kind, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.uniform(0, 10, (700, 3)).round(1), columns=["up", "down", "free"])
    signal = np.sin(frame["up"]) + frame["up"] / 4 + np.cos(frame["down"]) - frame["down"] / 4
    y = signal + np.sin(frame["free"]) + rng.normal(0, 0.5, 700)
    y = y > 0 if kind is RuleLoEClassifier else y

    def risk(rule):
        return rule.output[-1]

    free = kind(random_state=seed).fit(frame, y).model_
    bound = kind(monotone={"up": 1, "down": -1}, random_state=seed).fit(frame, y).model_
    assert moves_against(free, "up", 1, risk) or moves_against(free, "down", -1, risk)
    assert not moves_against(bound, "up", 1, risk)
    assert not moves_against(bound, "down", -1, risk)
    assert {"up", "down"} <= set(bound.predictor.resolver.cells)


def test_refined_regression_beats_a_tree_with_as_many_leaves():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(size=(4000, 4))).add_prefix("x")
    y = frame["x0"] * frame["x1"] * 4 + np.sin(5 * frame["x2"]) + rng.normal(0, 0.2, 4000)
    ours = RuleLoERegressor(random_state=0).fit(frame[:2000], y[:2000])
    tree = DecisionTreeRegressor(max_leaf_nodes=len(ours.rules_)).fit(frame[:2000], y[:2000])
    assert ours.score(frame[2000:], y[2000:]) > tree.score(frame[2000:], y[2000:])
    assert_guarantees_hold(ours.model_, frame[:2000])


def test_a_large_sample_is_searched_in_part_and_counted_in_full(data, monkeypatch):
    monkeypatch.setattr(estimates, "SMOOTHED_ROWS", 500)
    model = RuleLoEClassifier(random_state=0).fit(*data).model_
    full = ~model.decide_table(model.read(data[0])).partial
    assert sum(rule.decided.total_rows for rule in model.rules) == full.sum() > 2950
    assert_guarantees_hold(model, data[0])


def test_a_feature_with_hundreds_of_categories():
    rng = np.random.default_rng(0)
    codes = rng.zipf(1.3, 3000).clip(max=300)
    frame = pd.DataFrame({"branch": [f"b{code}x" for code in codes]})
    assert RuleLoEClassifier(random_state=0).fit(frame, codes % 2).score(frame, codes % 2) > 0.9


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"monotone": {"job": 1}}, "holds categories"),
        ({"monotone": {"age": 1}}, "'age'"),
        ({"monotone": {"debt_ratio": 2}}, "monotone="),
        ({"monotone": {"debt_ratio": 1}, "refine": False}, "need refine=True"),
        ({"min_precision": 0.9}, "refine=False"),
    ],
)
def test_settings_that_cannot_be_met_are_refused(data, settings, message):
    with pytest.raises(DataError, match=message):
        RuleLoEClassifier(**settings).fit(*data)


def test_round_cuts_are_multiples_of_an_exact_power_of_ten():
    cuts = _round_quantiles(np.linspace(0.001, 0.003, 5000))[1:-1]  # the tails are finer
    assert np.array_equal(cuts, np.round(cuts / 1e-5) * 1e-5)
