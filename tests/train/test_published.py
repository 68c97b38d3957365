"""The rules that `refine=False` gives: a surrogate's path followed by an expert's."""

import numpy as np
import pandas as pd
import pytest

from loe_serve import DataError, LoEClassifier, RuleLoEClassifier, RuleLoERegressor, load
from loe_serve.model.clauses import Clause, Origin, Range, all_hold
from loe_serve.model.rule_set.counting import RuleDraft, count_rules
from loe_serve.model.rule_set.rules import Basis, rule_id
from loe_serve.train.rules.simplification import join_neighbours
from tests.samples import sample_of


def published(**settings):
    return RuleLoEClassifier(refine=False, random_state=0, **settings)


@pytest.fixture(scope="module")
def data(loan_book):
    return loan_book.drop(columns="outcome"), loan_book["outcome"]


def test_a_rule_repeats_its_expert_where_its_surrogate_routes(data):
    model = published(prune_routing=False, max_rules=50).fit(*data).model_
    columns = sample_of(*data).columns
    for rule in (rule for rule in model.rules if rule.expert is not None):
        rows = columns.take(all_hold(rule.clauses, columns))
        surrogate, own = model.league.surrogate_of(rule.expert)
        assert (surrogate.outputs(rows).argmax(axis=1) == own).all()
        assert (
            model.league.experts[rule.expert].tree.outputs(rows).argmax(axis=1) == rule.label
        ).all()
    origins = {clause.origin for rule in model.rules for clause in rule.clauses}
    assert {Origin.ROUTING, Origin.EXPERT} <= origins


def test_pruning_drops_a_route_that_adds_no_precision():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"region": rng.choice(["north", "south"], 400), "x": rng.integers(0, 10, 400)}
    )
    league = LoEClassifier(n_experts=2, projection=["region"])

    def texts(prune):
        fitted = published(league=league, prune_routing=prune).fit(frame, frame["x"] > 4)
        return {fitted.model_.rule_text(rule) for rule in fitted.rules_}

    assert texts(True) == {"x <= 4", "x > 4"}
    frame.loc[frame["region"] == "north", "x"] *= 2
    assert any("region" in text for text in texts(False))


def test_filters_drop_weak_rules(data):
    def passes(rule):
        return rule.precision >= 0.8 and rule.coverage >= 0.1

    assert not all(map(passes, published().fit(*data).rules_))
    assert all(map(passes, published(min_precision=0.8, min_coverage=0.1).fit(*data).rules_))
    with pytest.raises(DataError, match="min_precision"):
        published(min_precision=1.0, min_coverage=0.9).fit(*data)


def test_rules_need_tree_experts(data):
    with pytest.raises(DataError, match="decision trees"):
        published(league=LoEClassifier(expert="linear", n_rounds=1)).fit(*data)


def test_the_order_of_conditions_is_not_part_of_a_rule(loan_model):
    clauses = (Clause("debt_ratio", Range(1.0)), Clause("housing", categories=("own",)))
    ids = [
        rule_id(c, label, loan_model.target)
        for c, label in ((clauses, 0), (clauses[::-1], 0), (clauses, 1))
    ]
    assert ids[0] == ids[1] != ids[2]


@pytest.mark.parametrize(("bad_in_upper_band", "rules_left"), [(0, 2), (40, 3)])
def test_neighbouring_ranges_join_unless_their_risk_differs(bad_in_upper_band, rules_left):
    ratio = np.repeat([30, 45, 55], 100)
    y = np.array(["bad"] * 100 + ["good"] * (200 - bad_in_upper_band) + ["bad"] * bad_in_upper_band)
    bands = [(Range(None, 40.0), 0), (Range(40.0, 50.0), 1), (Range(50.0, 60.0), 1)]
    drafts = [RuleDraft((Clause("ratio", span),), label) for span, label in bands]
    joined = join_neighbours(drafts, sample_of(pd.DataFrame({"ratio": ratio}), y))
    assert len(joined) == rules_left
    assert (RuleDraft((Clause("ratio", Range(40.0, 60.0)),), 1) in joined) == (rules_left == 2)


def test_an_outvoted_rule_takes_its_leafs_distribution():
    x, y = np.arange(10), np.array([1] * 6 + [1, 0, 0, 0])
    drafts = [
        RuleDraft((Clause("x", Range()),), 1, leaf=(0.2, 0.8)),
        RuleDraft((Clause("x", Range(None, 5.0)),), 1),
    ]
    first, second = count_rules(drafts, sample_of(pd.DataFrame({"x": x}), y))
    assert first.output == pytest.approx((0.5 / 7, 6.5 / 7))
    assert (second.matched.total_rows, second.decided.total_rows) == (10, 4)
    assert (second.output, second.basis) == ((0.2, 0.8), Basis.EXPERT_LEAF)


def test_regression_rules_predict_their_decided_mean(loan_book, tmp_path):
    frame, y = loan_book.drop(columns="credit_score"), loan_book["credit_score"]
    RuleLoERegressor(random_state=0).fit(frame, y).save(tmp_path / "m.loe")
    model = load(tmp_path / "m.loe")
    columns = model.read(frame)
    decisions = model.decide_table(columns)
    for index, rule in enumerate(model.rules):
        assert rule.output[0] == pytest.approx(
            y[(decisions.source == index) & ~decisions.partial].mean()
        )
        matched = all_hold(rule.clauses, columns) if rule.clauses else decisions.source == index
        assert rule.squared_error == pytest.approx(y[matched].var(ddof=0))
    errors = [rule.squared_error for rule in model.rules if not rule.is_otherwise]
    assert errors == sorted(errors)
