from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from loe_serve.cli.demo.loan_book import synthetic_loan_book
from loe_serve.lending.review.checks import check
from loe_serve.operations.evaluate import evaluate_file
from loe_serve.tables.options import ReadOptions
from tests import scorecards
from tests.report.support import HOSTILE, make_report, opened

pytestmark = pytest.mark.filterwarnings("ignore::loe_serve.UnseenValueWarning")


def renamed(book):
    return book.rename(columns={"credit_score": HOSTILE})


@pytest.fixture(scope="module")
def model(loan_book):
    """Two cards of two characteristics, whose labels are moved by class weights."""
    policy = {key: value for key, value in scorecards.POLICY.items() if key != "features"}
    return scorecards.learned(
        renamed(loan_book[:1500][["credit_score", "debt_ratio", "housing", "outcome"]]),
        policy=policy | {"grades": {"<i>A</i>": 560, "B": 530, "C": 500}},
        segments=[{"name": "<b>renters</b>", "when": [{"feature": "housing", "one_of": ["rent"]}]}],
        force=[HOSTILE, "debt_ratio"],
        max_features=3,
        class_weight="balanced",
    )


@pytest.fixture(scope="module")
def book():
    book = renamed(synthetic_loan_book(800, seed=1))
    book.loc[:29, HOSTILE] = np.nan
    return book.assign(w=np.resize([1, 2, 5], len(book)), region=np.resize(["n", "s"], len(book)))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("scorecard-report")


@pytest.fixture(scope="module")
def figures(model, book, folder):
    return make_report(model, book, folder, "--group", "region", "--weight", "w")


@pytest.fixture(scope="module")
def served(model, book):
    """The book, with the answer that each row gets when it is decided alone."""
    decisions = [model.decide(row) for row in book.to_dict("records")]
    names = ("score", "pd", "grade", "source", "bins", "action", "prediction")
    answers = {name: [getattr(one, name) for one in decisions] for name in names}
    return book.assign(bad=book["outcome"] == "default", **answers)


def mean(rows, column):
    return pytest.approx(np.average(rows[column], weights=rows["w"]))


def test_each_bin_is_counted_on_the_rows_of_its_card(figures, model, served):
    for position, card in enumerate(model.scorecard.cards):
        shown, rows = figures["cards"][position], served[served["source"] == position]
        assert (shown["id"], shown["data"]["rows"]) == (card.id, len(rows))
        assert shown["mean_pd"] == mean(rows, "pd")
        auc = roc_auc_score(rows["bad"], rows["pd"], sample_weight=rows["w"])
        assert shown["performance"]["auc"] == pytest.approx(auc)
        totals = rows.groupby("bad")["w"].sum()
        for at, own in enumerate(card.characteristics):
            lines, terms = shown["characteristics"][at]["bins"], []
            stored = [(one.points, one.counts.total_rows) for one in own.bins]
            stored += [(own.unseen_points, 0)] * (own.feature == HOSTILE)
            assert [(line["points"], line["training"]["rows"]) for line in lines] == stored
            for number, part in rows.groupby(rows["bins"].str[at]):
                data = lines[number]["data"]
                assert (data["rows"], data["observed"]["value"]) == (len(part), mean(part, "bad"))
                goods, bads = part.groupby("bad")["w"].sum() / totals
                if np.isnan(goods + bads):
                    assert data["woe"] is None
                else:
                    assert data["woe"] == pytest.approx(np.log(goods / bads))
                    terms.append((goods - bads) * np.log(goods / bads))
            value = shown["characteristics"][at]["information_value"]["data"]
            assert value == pytest.approx(sum(terms))


def test_bands_and_grades_set_the_mean_pd_against_the_bad_rate(figures, model, served):
    starts = [band.from_score for band in model.scorecard.bands[1:]]
    by_band = served.groupby(np.searchsorted(starts, served["score"], side="right"))
    pairs = [(figures["bands"][at], rows) for at, rows in by_band]
    pairs += [(one, served[served["grade"] == one["name"]]) for one in figures["grades"]]
    for shown, rows in pairs:
        observed = shown["observed"]
        assert (shown["rows"], shown["mean_pd"]) == (len(rows), mean(rows, "pd"))
        assert observed["value"] == mean(rows, "bad")
        assert shown["differs"] != (observed["low"] <= shown["mean_pd"] <= observed["high"])
    assert sum(band["training"]["rows"] for band in figures["bands"]) == 1500
    assert 0 < figures["scores"]["psi"] < 0.1


def test_the_distribution_holds_every_row(figures, served):
    intervals, bad_weights = figures["scores"]["distribution"], served["w"] * served["bad"]
    assert sum(one["rows"] for one in intervals) == len(served)
    for one in intervals:
        inside = served["score"].between(one["from_score"], one["to_score"])
        assert one["share_of_bads"] == pytest.approx(bad_weights[inside].sum() / bad_weights.sum())


def test_the_curve_passes_through_the_policys_cut_off(figures, model, served):
    scale, scores = model.scorecard.scale, figures["scores"]
    approve, decline = scores["approve_from_score"], scores["decline_up_to_score"]
    assert scale.pd(approve) <= 0.12 < scale.pd(approve - 1)
    assert scale.pd(decline + 1) < 0.25 <= scale.pd(decline)
    (today,) = (one for one in figures["cut_offs"] if one["approve_from_score"] == approve)
    approved = served[served["action"] == "APPROVE"]
    assert today["rows"] == figures["actions"]["APPROVE"]["rows"] == len(approved)
    assert today["observed"]["value"] == mean(approved, "bad")
    counts = [one["rows"] for one in figures["cut_offs"]]
    assert counts == sorted(counts)
    assert counts[-1] == (served[HOSTILE].notna() & ~(served["debt_ratio"] > 65)).sum()


def test_accuracy_is_of_the_served_label_and_not_the_likelier_class(figures, served):
    rows = served.assign(hit=served["prediction"] == served["outcome"])
    assert ((rows["prediction"] == "default") != (rows["pd"] > 0.5)).any()
    assert figures["performance"]["accuracy"]["value"] == mean(rows, "hit")
    north = figures["groups"]["values"][0]
    assert north["accuracy"]["value"] == mean(rows[rows["region"] == "n"], "hit")


def test_it_has_the_checks_the_baselines_and_the_exact_ranking(figures, model):
    assert [one["text"] for one in figures["findings"]] == [one.text for one in check(model)] != []
    assert len(figures["baselines"]) == 2
    assert "scorecard" in figures["ranking"]["lists"]


def test_the_page_plots_each_characteristic_and_users_text_stays_text(figures, folder):
    characteristics = sum(len(card["characteristics"]) for card in figures["cards"])
    with opened(folder / "r.html", images=3 + characteristics) as page:
        assert page.locator(".characteristic").count() == characteristics
        assert HOSTILE in "".join(page.locator(".characteristic").all_inner_texts())
        assert "<b>renters</b>" in page.inner_text("#cards")
        assert "<i>A</i>" in page.inner_text("#grades")
        assert str(figures["scores"]["approve_from_score"]) in page.inner_text("#cut-offs .current")


def test_one_row_with_no_policy_leaves_a_card_empty(model, book, tmp_path):
    figures = make_report(replace(model, policy=None), book[-1:], tmp_path)
    assert not {"actions", "grades"} & set(figures)
    assert figures["scores"]["approve_from_score"] is None
    (empty,) = (card for card in figures["cards"] if not card["data"]["rows"])
    own = empty["characteristics"][0]
    assert (empty["mean_pd"], own["psi"], own["information_value"]["data"]) == (None, None, None)


def test_on_its_training_rows_both_sides_agree(model, loan_book, tmp_path):
    renamed(loan_book[:1500]).to_csv(tmp_path / "d.csv", index=False)
    evaluation = evaluate_file(model, tmp_path / "d.csv", ReadOptions())
    assert evaluation.data.is_training_data
    assert evaluation.details.psi == 0
    for own in (own for card in evaluation.details.cards for own in card.characteristics):
        assert own.psi == 0
        assert [one.training for one in own.bins] == [one.data for one in own.bins]
