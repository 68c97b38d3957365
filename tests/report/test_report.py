from dataclasses import astuple

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import r2_score, roc_auc_score

from loe_serve import LoEClassifier, RuleLoEClassifier, RuleLoERegressor, load
from loe_serve.cli.demo.loan_book import synthetic_loan_book
from loe_serve.evaluation import estimates
from loe_serve.operations.evaluate import evaluate_file
from loe_serve.tables.options import ReadOptions
from tests.commands import loe
from tests.report.support import HOSTILE, make_report, opened

POLICY = {"bad_label": "default", "approve_up_to": 0.1, "decline_from": 0.3}


def renamed(book):
    return book.rename(columns={"debt_ratio": HOSTILE})


@pytest.fixture(scope="module")
def made(loan_book, tmp_path_factory):
    folder, training = tmp_path_factory.mktemp("report"), renamed(loan_book[:1500])
    estimator = RuleLoEClassifier(max_rules=6, policy=POLICY, random_state=0)
    estimator.fit(training.drop(columns="outcome"), training["outcome"])
    book = renamed(synthetic_loan_book(1200, seed=1))
    book["region"] = np.resize(["north", "<b>south</b>", "north", None], len(book))
    book.loc[:29, "credit_score"] = np.nan
    return make_report(estimator, book, folder, "--group", "region"), book, folder


@pytest.mark.filterwarnings("ignore::loe_serve.UnseenValueWarning")
def test_the_figures_are_those_of_the_served_answers(made):
    figures, book, folder = made
    model, bad = load(folder / "m.loe"), (book["outcome"] == "default").to_numpy()
    risk, actions = model.predict_proba(book)[:, 0], model.predict_action(book)
    decisions = [model.decide(row) for row in book.to_dict("records")]
    scores = figures["performance"]
    assert scores["accuracy"]["value"] == pytest.approx(
        np.mean(model.predict(book) == book["outcome"])
    )
    assert scores["gini"] == pytest.approx(2 * roc_auc_score(bad, risk) - 1)
    assert scores["ks"] == pytest.approx(stats.ks_2samp(risk[bad], risk[~bad]).statistic)
    for shown, rule in zip(figures["rules"], model.rules, strict=True):
        decided = np.array([d.rule is rule and not d.partial for d in decisions])
        assert (shown["data"]["decided"], shown["training"]["decided"]) == (
            decided.sum(),
            rule.decided.total_rows,
        )
        assert shown["data"]["observed"]["value"] == pytest.approx(bad[decided].mean())
    assert figures["fallback"]["rows"] == sum(d.partial for d in decisions) > 0
    assert figures["unseen"] == {"credit_score": 30}
    today = [point for point in figures["cut_offs"] if point["approve_up_to"] <= 0.1][-1]
    assert today["rows"] == (actions == "APPROVE").sum()
    assert today["observed"]["value"] == pytest.approx(bad[actions == "APPROVE"].mean())
    north = figures["groups"]["values"][0]
    assert north["actions"]["DECLINE"]["value"] == pytest.approx(
        np.mean(actions[book["region"] == "north"] == "DECLINE")
    )
    assert sum(point["rows"] for point in figures["calibration"]) == len(book)
    assert all(0.65 < baseline["auc"] < 0.9 for baseline in figures["baselines"].values())
    assert set(figures["ranking"]["combined"]) == {feature.name for feature in model.required}
    assert not figures["model"]["is_training_data"]


def test_intervals_are_scipys():
    hits = np.arange(40) < 7
    wilson = stats.binomtest(7, 40).proportion_ci(method="wilson")
    assert astuple(estimates.rate(hits, np.full(40, 3.0))) == pytest.approx((0.175, *wilson))
    student = stats.ttest_1samp(np.arange(9.0), 0).confidence_interval()
    assert astuple(estimates.mean(np.arange(9.0), np.ones(9))) == pytest.approx((4, *student))


def test_estimates_differ_only_if_both_have_intervals_that_do_not_overlap():
    low, touching, high = (estimates.Estimate(at, at - 1, at + 1) for at in (0, 2, 3))
    assert low.differs_from(high)
    assert high.differs_from(low)
    assert not low.differs_from(touching)
    assert not low.differs_from(estimates.mean(np.array([9.0]), np.ones(1)))


def test_the_json_keeps_its_keys(made):
    figures = made[0]
    segment = {"rows", "share", "observed", "accuracy"}
    assert set(figures) >= {
        *("model", "performance", "baselines", "calibration", "unseen", "rules", "fallback"),
        *("cut_offs", "findings", "actions", "league", "groups", "ranking"),
    }
    assert set(figures["model"]) >= {
        *("digest", "target", "classes", "bad_label", "bad_label_is_declared", "training_rows"),
        *("rows", "training_is_weighted", "is_weighted", "is_training_data", "data_fingerprint"),
        "unresolved_rows",
        *("settings", "policy", "edits"),
    }
    assert set(figures["performance"]) >= {"accuracy", "auc", "gini", "ks", "brier"}
    assert set(figures["performance"]["accuracy"]) >= {"value", "low", "high"}
    rule = figures["rules"][0]
    assert set(rule) >= {"id", "text", "prediction", "action", "training", "data", "differs"}
    assert set(rule["training"]) >= {"matched", "decided", "observed", "precision"}
    assert set(figures["cut_offs"][0]) >= segment | {"approve_up_to"}
    assert set(figures["groups"]["values"][0]) >= segment | {"value", "actions"}
    assert set(figures["findings"][0]) >= {"kind", "text", "examples"}
    assert set(figures["league"]) >= {
        "performance",
        "importances",
        "territories",
        "map",
        "agreement",
    }


def test_a_model_with_no_policy_is_evaluated_on_its_rarer_class(loan_model, loan_book, tmp_path):
    book = loan_book[:19].copy()  # too few rows for the slow feature ranking
    book.loc[0, "outcome"] = None
    book.to_csv(tmp_path / "d.csv", index=False)
    with pytest.warns(UserWarning, match="no outcome"):
        evaluation = evaluate_file(loan_model, tmp_path / "d.csv", ReadOptions())
    assert (evaluation.bad_label, evaluation.data.rows) == ("default", 18)
    assert not evaluation.actions
    decisions = [loan_model.decide(row) for row in book[1:].to_dict("records")]
    tallies = [d.rule.decided for d in decisions if not d.partial and not d.unseen]
    bad_rates = np.array([tally.rows[0] / tally.total_rows for tally in tallies])
    approved = {each.approve_up_to: each.approved.rows for each in evaluation.details.cut_offs}
    assert len(set(approved.values())) > 1
    assert approved == {cut_off: (bad_rates <= cut_off).sum() for cut_off in approved}


def test_the_page_renders_with_no_network_and_users_text_stays_text(made):
    figures, _, folder = made
    with opened(folder / "r.html", images=4) as page:
        assert page.locator("#rules tbody").count() == len(figures["rules"])
        assert f"{figures['performance']['auc']:.3f}" in page.inner_text("#performance")
        assert HOSTILE in page.inner_text("#rules")
        assert "<b>south</b>" in page.inner_text("#groups")


def test_a_regression_has_its_own_measures_and_training_rows_are_flagged(loan_book, tmp_path):
    book = loan_book[:300].drop(columns="outcome")
    frame, y = book.drop(columns=["credit_score", "job"]), book["credit_score"]
    estimator = RuleLoERegressor(max_rules=4, random_state=0).fit(frame, y)
    figures = make_report(estimator, book, tmp_path, "--group", "job")
    assert figures["performance"]["r2"] == pytest.approx(r2_score(y, estimator.predict(frame)))
    assert "Ridge regression" in figures["baselines"]
    assert figures["model"]["is_training_data"]
    assert "too good" in (tmp_path / "r.html").read_text()


def test_small_errors_are_not_shown_as_zero_and_lost_weights_are_flagged(loan_book, tmp_path):
    book = loan_book[:15].assign(loss=1e-6)
    frame, y = loan_book[:100][["debt_ratio"]], loan_book[:100]["credit_score"].rename("loss") / 1e7
    estimator = RuleLoERegressor(refine=False, random_state=0).fit(frame, y, np.arange(1, 101))
    figures = make_report(estimator, book, tmp_path)
    scores = figures["performance"]
    page = (tmp_path / "r.html").read_text()
    assert scores["r2"] is None
    assert f"<td>{scores['rmse']:.3g}</td>" in page
    assert figures["model"]["training_is_weighted"]
    assert not figures["model"]["is_weighted"]
    assert "Training had sample weights" in page


def test_a_league_of_several_classes_on_few_rows(loan_book, tmp_path):
    frame = pd.DataFrame(loan_book[:300])
    estimator = LoEClassifier(n_rounds=2, random_state=0).fit(
        frame.drop(columns="purpose"), frame["purpose"]
    )
    figures = make_report(estimator, frame[:40], tmp_path)
    assert "rules" not in figures
    assert "agreement" not in figures["league"]
    assert sum(part["rows"] for part in figures["league"]["territories"]) == 40


def test_a_group_must_not_be_the_outcome(made):
    folder = made[2]
    result = loe("report", folder / "m.loe", folder / "d.csv", "--group", "outcome", expect=1)
    assert "is the outcome" in result.err
