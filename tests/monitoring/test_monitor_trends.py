import numpy as np
import pandas as pd
import pytest

from loe_serve import LoEClassifier, RuleLoERegressor
from loe_serve.cli.demo.loan_book import synthetic_loan_book
from tests.audit.support import MARKUP
from tests.commands import loe
from tests.lending.support import GOOD, lender
from tests.monitoring.support import by_name, monitored, outcomes_file, record
from tests.report.support import opened

DAYS = ["2025-12-31", "2026-01-01", "2026-03-15"]


@pytest.fixture(scope="module")
def history(scorecard_model, tmp_path_factory):
    """Three days of decisions. The last has low credit scores, and no outcomes yet."""
    folder, model = tmp_path_factory.mktemp("history"), scorecard_model
    book = synthetic_loan_book(1440, seed=5).drop(columns="outcome")
    book["day"] = np.repeat(DAYS, [600, 600, 240])
    book.loc[1200:, "credit_score"] = (book["credit_score"] - 70).clip(350)
    book["pd"] = model.decide_table(model.read(book)).risks
    book["score"] = model.predict_score(book)
    ids = []
    for day, part in book.groupby("day"):
        rows = part.astype(object).where(part.notna(), None).to_dict("records")
        ids += record(folder / "audit.db", model, [(row, 1) for row in rows], day)
    book["is_bad"] = np.random.default_rng(0).random(len(book)) < 1.5 * book["pd"]
    labels = np.where(book["is_bad"], "default", "repaid")[:1200]
    path = outcomes_file(folder, zip(ids, labels, strict=False))
    return folder / "audit.db", ("--outcomes", path, "--period", "month"), book


def test_each_period_has_the_figures_of_its_own_decisions(history):
    log, flags, book = history
    (model,) = monitored(log, *flags, expect=1)["models"]
    means = book.groupby("day")[["pd", "score", "is_bad"]].mean()
    trends, outcomes = pd.DataFrame(model["trends"]), pd.DataFrame(model["performance"]["periods"])
    assert list(trends["first_day"]) == ["2025-12-01", "2026-01-01", "2026-03-01"]
    np.testing.assert_allclose(trends[["mean_pd", "mean_score"]], means[["pd", "score"]])
    np.testing.assert_allclose(outcomes[["expected", "observed"]][:2], means[["pd", "is_bad"]][:2])
    assert list(outcomes["status"]) == ["not_judged", "not_judged", "unobserved"]
    np.testing.assert_allclose(trends.filter(like="_rate").sum(axis=1), 1)
    (alone,) = monitored(log, "--since", "2026-03-01", expect=1)["models"]
    psis = [check["psi"] for check in (alone["mix"], *alone["features"])]
    assert [index["psi"] for index in model["trends"][-1]["stability"]] == psis
    assert alone["periods"][0]["referral"]["rate"] == model["trends"][-1]["referral_rate"]


def test_a_rise_in_every_band_is_a_breach_overall(history):
    log, flags, book = history
    report = monitored(log, *flags, expect=1)
    overall = report["models"][0]["performance"]["overall"]
    assert overall["expected"] == pytest.approx(book["pd"][:1200].mean())
    assert (overall["status"], overall["outcomes"]) == ("breach", 1200)
    assert "bad rate of all loans" in report["breaches"][-1]


def test_recent_drift_that_old_traffic_dilutes_is_watched(history):
    report = monitored(history[0])
    (model,) = report["models"]
    assert [trend["period"] for trend in model["trends"]] == ["2026-W01", "2026-W11"]
    assert by_name(model["features"])["credit_score"]["status"] == "ok"
    assert any("credit_score" in line and "in 2026-W11" in line for line in report["watch"])


def test_the_page_shows_the_verdict_and_the_trends(history, tmp_path):
    log, flags, _ = history
    report = monitored(log, *flags, "--since", DAYS[0], "--out", tmp_path / "m.html", expect=1)
    with opened(tmp_path / "m.html", images=6) as page:
        assert page.inner_text("#verdict").startswith("BREACH")
        assert page.locator("#breaches li").all_inner_texts() == report["breaches"]
        assert page.locator("#watch li").all_inner_texts() == report["watch"]
        assert "from 2025-12-31" in page.inner_text("#selection")
        row = page.locator(".by-period tr", has_text="credit_score").locator("td")
        assert [cell.get_attribute("class") for cell in row.all()] == [None, None, "breach"]


def test_the_page_takes_every_kind_and_keeps_users_text_as_text(tmp_path):
    log, name = tmp_path / "audit.db", f"_$<script>{MARKUP}$"
    frame = pd.DataFrame({name: np.arange(200.0)})
    league = LoEClassifier(random_state=0).fit(frame, frame[name] > 80).model_
    regression = RuleLoERegressor(random_state=0).fit(frame, frame[name].rename("outcome")).model_
    record(log, league, [({name: 1}, 300)])
    record(log, lender(), [(GOOD, 1)])
    ids = record(log, regression, [({name: 5}, 40)])
    loe("monitor", "--audit", log, "--out", tmp_path / "all.html", expect=1)
    with opened(tmp_path / "all.html", images=2 + 3 + 2) as page:
        assert "PSI of _$<script>" in page.inner_text("#breaches")
    path = outcomes_file(tmp_path, zip(ids, [4, 6] * 20, strict=True))
    flags = ("monitor", "--audit", log, "--out", tmp_path / "one.html", "--model")
    loe(*flags, regression.digest, "--outcomes", path)
    assert "Chart: Observed mean" in (tmp_path / "one.html").read_text()
    loe(*flags, "absent")
    assert "TOO FEW: no decisions match" in (tmp_path / "one.html").read_text()


@pytest.mark.parametrize(
    ("name", "message"),
    [("log.html", "would overwrite"), ("m.json", "end in .html"), ("no/m.html", "existing folder")],
)
def test_a_page_is_not_written_in_the_wrong_place(tmp_path, name, message):
    record(tmp_path / "log.html", lender(), [(GOOD, 1)])
    result = loe("monitor", "--audit", tmp_path / "log.html", "--out", tmp_path / name, expect=1)
    assert (message in result.err, result.out) == (True, "")
