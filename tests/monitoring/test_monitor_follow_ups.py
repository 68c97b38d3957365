import pandas as pd
import pytest

from loe_serve import RuleLoERegressor
from tests.commands import loe
from tests.lending.support import GOOD, lender
from tests.monitoring.support import monitored, outcomes_file, record
from tests.service.support import APPLICANT, small_model


@pytest.fixture
def log(tmp_path):
    return tmp_path / "audit.db"


def assert_stored_outcomes_report_as_the_file_does(log, path):
    from_file = monitored(log, "--outcomes", path)
    loe("audit", "import-outcomes", path, "--audit", log)
    assert from_file["outcomes"]["used"]
    assert monitored(log) == from_file


def test_the_latest_stored_outcome_counts(log, tmp_path):
    ids = record(log, lender(), [(GOOD, 20)])
    loe("audit", "record-outcome", ids[5], "--outcome", "bad", "--audit", log)
    path = outcomes_file(tmp_path, zip(ids, ["bad"] + ["good"] * 9, strict=False))
    assert_stored_outcomes_report_as_the_file_does(log, path)


def test_a_scorecard_has_stored_outcomes(log, tmp_path, scorecard_model, loan_book):
    book = loan_book.dropna().head(20)
    rows = book.drop(columns="outcome").to_dict("records")
    ids = record(log, scorecard_model, [(row, 1) for row in rows])
    path = outcomes_file(tmp_path, zip(ids, book["outcome"], strict=True))
    assert_stored_outcomes_report_as_the_file_does(log, path)


def test_a_regression_has_stored_outcomes(log, tmp_path):
    frame = pd.DataFrame({"income": range(200)})
    model = RuleLoERegressor(random_state=0).fit(frame, frame["income"].rename("outcome")).model_
    ids = record(log, model, [({"income": 5}, 3)])
    path = outcomes_file(tmp_path, zip(ids, [0.1, 7, -2.5], strict=True))
    assert_stored_outcomes_report_as_the_file_does(log, path)
    said = loe("audit", "record-outcome", ids[0], "--outcome", "inf", "--audit", log, expect=1)
    assert "finite number" in said.err


def test_a_model_with_no_bad_class_needs_one_named(log):
    (decided,) = record(log, small_model(), [(APPLICANT, 1)])
    assert "need --outcomes" in loe("monitor", "--audit", log, "--bad-label", "bad", expect=1).err
    loe("audit", "record-outcome", decided, "--outcome", "bad", "--audit", log)
    assert "name it with --bad-label" in loe("monitor", "--audit", log).err
    assert monitored(log, "--bad-label", "bad")["outcomes"]["used"] == 1


def test_override_rates(log, tmp_path):
    ids = record(log, lender(), [(GOOD, 10), (GOOD | {"debt": 70}, 4)])
    assert monitored(log)["models"][0]["overrides"] == []
    finals = [(0, "decline"), (1, "decline"), (1, "approve"), (10, "approve"), (11, "decline")]
    for row, action in finals:
        loe("audit", "record-final", ids[row], "--action", action, "--reason", "x", "--audit", log)
    (model,) = monitored(log)["models"]
    week, overall = model["overrides"]
    assert (model["decisions"], week["period"]) == (14, "2026-W10")
    assert (overall["high_side_rate"], overall["low_side_rate"]) == (1 / 10, 1 / 4)
    assert (overall["override_rate"], overall["referral_approval_rate"]) == (2 / 14, None)
    assert "14.3%" in loe("monitor", "--audit", log, "--out", tmp_path / "page.html").out
    assert "1 of 4 (25.0%)" in (tmp_path / "page.html").read_text()
