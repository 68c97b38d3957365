"""Cut-offs and swap sets on arrays, against the policy engine, pandas and scikit-learn."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score, roc_curve

from loe_serve.errors import DataError
from loe_serve.evaluation.book import Book, parcel
from loe_serve.evaluation.incumbent import Higher, Incumbent, compare_with_incumbent
from loe_serve.evaluation.policy_actions import PolicyActions
from loe_serve.evaluation.strategy import Strategy
from loe_serve.lending.policy.cut_offs import with_cut_offs
from loe_serve.model.model import Model
from loe_serve.model.policy import Action, Policy
from tests.lending.sample_cards import directed_scorecard
from tests.scorecards import grid_sample


def synthetic(rows=2000, seed=0, digits=2):
    rng = np.random.default_rng(seed)
    risks = rng.beta(1, 6, rows).round(digits)
    bad = (rng.random(rows) < risks).astype(float)
    gains, losses = rng.uniform(50, 150, rows), rng.uniform(300, 700, rows)
    return PolicyActions.by_risk_alone(risks), Book(bad, rng.uniform(1, 3, rows), gains, losses)


def assert_models_give_their_points(model, columns, referral_rate):
    rng = np.random.default_rng(0)
    book = Book(rng.integers(2, size=len(columns)).astype(float), rng.uniform(1, 3, len(columns)))
    scores = model.decide_table(columns).scores
    strategy = Strategy(PolicyActions.of(model, columns), book, model, scores, referral_rate)
    for point in strategy.points(6):
        written = with_cut_offs(model, point.cut_offs, columns, book.bad, book.weights)
        actions = Model.from_bytes(written.to_bytes()).actions(columns)
        shares = [np.average(actions == action.value, weights=book.weights) for action in Action]
        assert shares == pytest.approx(
            [point.approval_rate, point.referral_rate, point.decline_rate]
        )
        approved = actions == "APPROVE"
        bad_rate = np.average(book.bad[approved], weights=book.weights[approved])
        assert point.approved.bad_rate.value == pytest.approx(bad_rate)
    return len(strategy.points())


@pytest.mark.parametrize("referral_rate", [None, 0.4])
def test_random_scorecards_give_the_rates_shown(referral_rate):
    columns = grid_sample(np.random.default_rng(0)).columns
    table = {
        name: column
        if columns.features[name].is_number
        else np.array([*columns.features[name].categories, None], object)[column]
        for name, column in ((name, columns[name]) for name in columns.features)
    }
    models = map(directed_scorecard, range(12))
    assert sum(assert_models_give_their_points(m, m.read(table), referral_rate) for m in models) > 9


@pytest.mark.parametrize("referral_rate", [None, 0.0, 0.3])
@pytest.mark.parametrize("fixed", [None, *Action])
def test_a_rule_set_gives_the_rates_shown(loan_model, loan_book, fixed, referral_rate):
    target = replace(loan_model.target, bad_class=loan_model.target.classes.index("default"))
    rules = (replace(loan_model.rules[0], action=fixed), *loan_model.rules[1:])
    model = replace(loan_model, target=target, rules=rules, policy=fixed and Policy(0.1, 0.3))
    assert assert_models_give_their_points(model, model.read(loan_book), referral_rate) > 2


def test_the_curve_is_scikit_learns_roc_curve_turned_round():
    actions, book = synthetic()
    of_bads, of_goods, _ = roc_curve(
        book.bad == 0, -actions.risks, sample_weight=book.weights, drop_intermediate=False
    )
    bads = of_bads[1:] * (book.weights @ book.bad)
    approved = bads + of_goods[1:] * (book.weights @ (1 - book.bad))
    points = Strategy(actions, book).points()
    assert [p.approval_rate for p in points] == pytest.approx(approved / book.weights.sum())
    assert [p.approved.bad_rate.value for p in points] == pytest.approx(bads / approved)


def test_each_target_finds_what_a_search_of_every_cut_off_finds():
    actions, book = synthetic()
    profit = book.weights * np.where(book.bad, -book.losses, book.gains)
    frame = pd.DataFrame({"all": book.weights, "bad": book.weights * book.bad, "profit": profit})
    totals = frame.groupby(actions.risks).sum().cumsum()
    rates, strategy = totals["all"] / book.weights.sum(), Strategy(actions, book)
    assert strategy.for_best_profit().approved.profit == pytest.approx(totals["profit"].max())
    within = rates[totals["bad"] / totals["all"] <= 0.08].max()
    assert strategy.for_bad_rate(0.08).approval_rate == pytest.approx(within)
    nearest = rates[(rates - 0.7).abs().idxmin()]
    assert strategy.for_approval_rate(0.7).approval_rate == pytest.approx(nearest)


def test_the_referral_band_is_the_widest_within_its_rate():
    actions, book = synthetic(digits=6)
    point = Strategy(actions, book, referral_rate=0.1).for_approval_rate(0.6)
    assert 0.099 < point.referral_rate <= 0.1


def test_a_pd_of_one_is_never_approved_and_no_pd_is_referred():
    actions = PolicyActions.by_risk_alone(np.array([0, 0.5, 1, np.nan]))
    points = Strategy(actions, Book(np.array([0, 0, 1, 0.0]), np.ones(4))).points()
    assert [(p.approval_rate, p.referral_rate) for p in points] == [(0.25, 0.25), (0.5, 0.25)]


def test_unknown_outcomes_count_as_applicants_but_never_as_good():
    book = Book(np.array([0, 1, 0, np.nan, np.nan]), np.ones(5), np.full(5, 10.0), np.full(5, 15.0))
    loans = book.loans(np.ones(5))
    assert (loans.share, loans.unknown_share, loans.profit) == (1, 0.4, 5)
    interval = binomtest(1, 3).proportion_ci(method="wilson")
    assert list(vars(loans.bad_rate).values()) == pytest.approx([1 / 3, *interval])


def test_a_target_bad_rate_does_not_approve_those_of_whom_nothing_is_known():
    actions = PolicyActions.by_risk_alone(np.array([0.1, 0.2, 0.3, 0.4]))
    book = Book(np.array([0, 0, np.nan, np.nan]), np.ones(4))
    assert Strategy(actions, book).for_bad_rate(0.05).approval_rate == 0.5


def test_parcelling_multiplies_the_bad_rate_of_each_band():
    risks = np.repeat([0.1, 0.5, 0.9], [11, 5, 1])
    bad = np.array([1, *[0] * 9, np.nan, 1, 0, 0, 0, np.nan, np.nan])
    parcelled = parcel(risks, bad, np.ones(17), 3)
    assert parcelled[np.isnan(bad)] == pytest.approx([0.3, 0.75, 0.75])
    assert parcel(risks, bad, np.ones(17), 20).max() == 1


def test_swap_sets_and_ginis_agree_with_pandas_and_scikit_learn():
    actions, book = synthetic(digits=12)
    book = Book(book.bad, np.ones(len(book)))
    scores = 700 - 300 * actions.risks + np.random.default_rng(1).normal(0, 40, len(book))
    found = compare_with_incumbent(actions, Incumbent.of_scores("old", scores, book), book, 0.7)
    assert (found.higher, found.direction_is_inferred) == (Higher.SAFER, True)
    new, old = (pd.Series(values).rank() <= 1400 for values in (actions.risks, -scores))
    expected = pd.Series(book.bad).groupby([new, old]).agg(["size", "mean"]).to_numpy()
    sets = (found.neither_approves, found.swap_out, found.swap_in, found.both_approve)
    assert np.array([(own.rows, own.bad_rate.value) for own in sets]) == pytest.approx(expected)
    gap = 2 * (roc_auc_score(book.bad, actions.risks) - roc_auc_score(book.bad, -scores))
    assert found.gini_difference.value == pytest.approx(gap)
    assert found.gini_difference.low > 0
    (point,) = (point for point in found.curve if point.approval_rate == 0.7)
    assert point.model.bad_rate.value == pytest.approx(book.bad[new].mean())
    assert point.incumbent.bad_rate.value == pytest.approx(book.bad[old].mean())


def test_ties_are_shared_whatever_the_order_of_the_rows():
    risks, bad = np.repeat([0.1, 0.3], 10), np.array([0.0] * 15 + [1] * 5)
    for order in (slice(None), slice(None, None, -1)):
        actions, book = PolicyActions.by_risk_alone(risks[order]), Book(bad[order], np.ones(20))
        found = compare_with_incumbent(actions, Incumbent.of_model("itself", actions), book, 0.7)
        assert list(vars(found.model.tie).values()) == pytest.approx([10, 0.4, 0.5, 1])
        assert found.model.approved.bad_rate.value == pytest.approx(2 / 14)
        assert found.swap_in.rows == found.swap_out.rows == 0


def test_a_rate_beyond_the_knock_outs_is_not_called_equal():
    actions, book = synthetic()
    approved = actions.approved & (np.arange(len(book)) % 2 == 0)
    incumbent = Incumbent.of_scores("old", actions.risks, book)
    found = compare_with_incumbent(replace(actions, approved=approved), incumbent, book, 0.8)
    assert not found.rates_are_equal
    assert found.model.approved.rows == 1000
    assert max(point.approval_rate for point in found.curve) <= 0.5


def test_the_direction_of_noise_is_refused_nineteen_times_in_twenty():
    (_, book), rng, refused = synthetic(500), np.random.default_rng(2), 0
    for _ in range(300):
        try:
            Incumbent.of_scores("noise", rng.random(500), book)
        except DataError:
            refused += 1
    assert 273 <= refused <= 295
