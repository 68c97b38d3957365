"""The summary, training against test, periods and stability, through `loe report`."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from loe_serve import load
from loe_serve.cli.demo.loan_book import synthetic_loan_book
from loe_serve.report.charts import draw_charts
from tests.commands import loe
from tests.report.support import HOSTILE, opened

POLICY = ("--bad-label", "default", "--approve-up-to", "0.1", "--decline-from", "0.3")
INPUTS = ["credit_score", "debt_ratio"]


def loans(rows, seed):
    """Loans of the 24 months of 2022 and 2023, with a column that plays no part in the outcome."""
    book = synthetic_loan_book(rows, seed)[[*INPUTS, "outcome"]]
    days = np.random.default_rng(seed + 100).integers(730, size=rows)
    book["opened"] = (np.datetime64("2022-01-01") + days).astype(str)
    book["sex"] = np.resize(["f", "m"], rows)
    return book


def train(folder, book, *flags):
    book.to_csv(folder / "train.csv", index=False)
    loe("train", folder / "train.csv", "--ignore", "sex", "--out", folder / "m.loe", *flags)
    return folder


def report(folder, book, *flags, expect=0):
    book.to_csv(folder / "d.csv", index=False)
    files = folder / "m.loe", folder / "d.csv", "--out", folder / "r.html"
    result = loe("report", *files, *flags, expect=expect)
    return result.err if expect else json.loads((folder / "r.json").read_text())


def findings(figures, topic):
    return [finding for finding in figures["attention"] if finding["topic"] == topic]


def gini_of(model, book):
    risks = model.decide_table(model.read({name: book[name].to_numpy() for name in INPUTS})).risks
    return 2 * roc_auc_score(book["outcome"] == "default", risks) - 1


@pytest.fixture(autouse=True)
def without_slow_sections(monkeypatch):
    monkeypatch.setattr("loe_serve.report.html.draw_charts", lambda *_: {})
    monkeypatch.setattr("loe_serve.evaluation.evaluation.rank_features", lambda *_: None)
    monkeypatch.setattr("loe_serve.evaluation.evaluation.baselines", lambda *_: ())


@pytest.fixture(scope="module", params=["rules", "scorecard"])
def folder(request, tmp_path_factory):
    """A model that was trained on 2022 and the first half of 2023."""
    hold_out = "--date", "opened", "--hold-out-from", "2023-07-01"
    flags = "--target", "outcome", "--kind", request.param, *POLICY, *hold_out
    return train(tmp_path_factory.mktemp("validation"), loans(4000, 0), *flags)


def test_the_training_file_is_evaluated_on_its_held_out_rows(folder):
    book, model = loans(4000, 0), load(folder / "m.loe")
    late = book["opened"] >= "2023-07-01"
    figures = report(folder, book.sample(frac=1, random_state=0))
    assert figures["model"]["rows"] == figures["model"]["rows_held_out"] == late.sum()
    assert figures["model"]["training_rows_set_aside"] == (~late).sum()
    assert not findings(figures, "training-rows")
    both = figures["training_and_test"]["gini"]
    assert both["training"]["value"] == pytest.approx(gini_of(model, book[~late]))
    assert both["test"] == figures["discrimination"]["gini"]
    assert figures["performance"]["gini"] == pytest.approx(gini_of(model, book[late]))
    quarters = book.groupby(pd.PeriodIndex(book["opened"], freq="Q").strftime("%Y-Q%q"))
    for period, (name, rows) in zip(figures["periods"]["values"], quarters, strict=True):
        assert (period["name"], period["rows"]) == (name, len(rows))
        assert period["is_training"] == (name < "2023-Q3") == (period["calibration"] is None)
        assert period["gini"]["value"] == pytest.approx(gini_of(model, rows))


def test_training_rows_are_called_out(folder):
    book = loans(4000, 0)
    figures = report(folder, book, "--all-rows")
    first = figures["attention"][0]
    assert (first["severity"], first["topic"]) == ("high", "training-rows")
    assert first["text"].startswith(f"{(book['opened'] < '2023-07-01').sum():,} of these")
    assert "training_and_test" not in figures
    undated = report(folder, book.drop(columns="opened"))
    assert findings(undated, "training-rows")[0]["subjects"] == ["opened"]


def test_a_clean_book_is_compared_with_the_stored_counts_and_raises_no_alarm(folder):
    book = loans(4000, 0)
    figures = report(folder, loans(600, 1), "--group", "sex")
    assert {finding["topic"] for finding in figures["attention"]} <= {"checks"}
    both = figures["training_and_test"]["gini"]
    exact = gini_of(load(folder / "m.loe"), book[book["opened"] < "2023-07-01"])
    assert both["by_segment"]
    assert both["training"]["value"] == pytest.approx(
        exact, abs=0.02 if "cards" in figures else 1e-9
    )
    for shift in (figures["stability"]["score"], *figures["stability"]["features"]):
        before, now = np.array([[one["training"], one["data"]] for one in shift["bins"]]).T
        assert shift["psi"] == pytest.approx(
            stats.entropy(before, now) + stats.entropy(now, before)
        )


def test_planted_faults_lead_the_page(folder, monkeypatch):
    monkeypatch.setattr("loe_serve.report.html.draw_charts", draw_charts)
    book = loans(3000, 2).rename(columns={"opened": HOSTILE})
    rng, last = np.random.default_rng(0), book[HOSTILE] >= "2023-10-01"
    book["old_score"] = -rng.normal(book["outcome"] == "default", 0.3)
    book.loc[last, "outcome"] = rng.choice(["default", "repaid"], last.sum())
    book["debt_ratio"] -= 8
    book["age"] = (book["credit_score"] / 10 - 30).round()
    flags = "--date", HOSTILE, "--incumbent", "old_score", "--gain", "1", "--loss", "5"
    groups = "--group", "sex", "--group", "age", "--bands", "age=33,36", "--min-impact-ratio", "0.8"
    figures = report(folder, book, *flags, *groups)
    assert ["debt_ratio"] in [each["subjects"] for each in findings(figures, "stability")]
    assert findings(figures, "periods")[0]["subjects"][0] == "2023-Q4"
    assert [p["name"] for p in figures["periods"]["values"] if p["ranks_worse"]] == ["2023-Q4"]
    high = {each["topic"] for each in figures["attention"] if each["severity"] == "high"}
    assert high >= {"calibration", "gini-fall", "stability", "fairness", "incumbent"}
    assert [each["column"] for each in figures["fairness"]] == ["sex", "age"]
    lowest = min(group["impact_ratio"] for group in figures["fairness"][1]["groups"])
    assert f"a ratio of {lowest:.3f}" in findings(figures, "fairness")[0]["text"]
    assert figures["strategy"]["most_profitable"]
    images = (folder / "r.html").read_text().count("<img")
    with opened(folder / "r.html", images) as page:
        box = page.locator("#attention").bounding_box()
        assert box["y"] + box["height"] < page.viewport_size["height"]
        assert page.locator("#attention tr").count() == len(figures["attention"])
        for link in page.locator("#attention a").all():
            assert page.locator(link.get_attribute("href")).count() == 1
        assert HOSTILE in page.inner_text("#by-period")
        page.emulate_media(media="print")
        page.set_viewport_size({"width": 703, "height": 1000})  # A4 within the page's margins
        assert page.evaluate("document.documentElement.scrollWidth") <= 703


def test_outcomes_of_declined_applicants_are_doubted(folder):
    book = loans(500, 3)
    book["decision"] = np.where(book["credit_score"] > 620, "approved", "declined")
    book.loc[:9, "outcome"] = None
    doubted = ((book["decision"] == "declined") & book["outcome"].notna()).sum()
    figures = report(folder, book, "--incumbent", "decision")
    assert findings(figures, "data")[0]["text"].startswith(f"{doubted} rows have an outcome")


def test_a_regression_has_both_sides_and_periods(tmp_path):
    book = loans(400, 0)
    flags = "--target", "debt_ratio", "--task", "regression", "--ignore", "opened"
    train(tmp_path, book, *flags, "--hold-out", "0.25")
    figures = report(tmp_path, book, "--date", "OPENED", "--period", "year")
    assert figures["training_and_test"]["training"]["rows"] == 300
    assert sum(period["rows"] for period in figures["periods"]["values"]) == 100
    assert "calibration_tests" not in figures
    assert "need --date" in report(tmp_path, book, "--period", "year", expect=1)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--date", "closed"), "no date column 'closed'"),
        (("--date", "outcome"), "is the outcome"),
        (("--date", "sex"), "cannot be read as a date"),
        (("--date", "day"), "ambiguous"),
        (("--min-impact-ratio", "0.8"), "needs --group"),
    ],
)
def test_flags_that_do_not_fit_are_refused(folder, flags, cause):
    assert cause in report(folder, loans(30, 1).assign(day="03/04/2024"), *flags, expect=1)
