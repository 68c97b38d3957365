"""Shadows and splits, served for real and checked against the models' own predictions."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from loe_serve import Application, LoERegressor, ScoreLoEClassifier
from tests.commands import loe
from tests.monitoring.support import monitored, outcomes_file
from tests.service.support import running_from

POLICY = {"bad_label": "bad", "approve_up_to": 0.3, "decline_from": 0.6}
ROWS = 600
# Too many to reach, so that drift is not judged and the command exits with 0.
UNJUDGED = ("--min-decisions", "9999", "--min-outcomes", "9999")


@pytest.fixture(scope="module")
def book():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(ROWS, 2)).round(2), columns=["debt", "bureau"])
    return frame, frame.debt + 2 * frame.bureau + random.normal(size=ROWS)


@pytest.fixture(scope="module")
def cards(book):
    frame, loss = book
    y = pd.Series(np.where(loss > 0, "bad", "good"), name="outcome")
    fit = [
        ScoreLoEClassifier(policy=POLICY, random_state=0).fit(x, y)
        for x in (frame[["debt"]], frame)
    ]
    return y, *(one.model_ for one in fit)


def decide_all(folder, frame, champion, rival, **settings):
    champion.save(folder / "loans.loe")
    rival.save(folder / "<next>.loe")
    rows = [
        Application(row, subject_ref=f"c{at}") for at, row in enumerate(frame.to_dict("records"))
    ]
    with running_from(folder, folder / "audit.db", default_model="loans", **settings) as service:
        return service.client.decide_batch(rows)


def with_outcomes(folder, answers, outcomes):
    rows = zip((answer.decision_id for answer in answers), outcomes, strict=True)
    return (*UNJUDGED, "--outcomes", outcomes_file(folder, rows))


def test_a_shadow_is_compared_and_never_counts_as_a_decision(tmp_path, book, cards):
    (frame, _), (y, old, new) = book, cards
    answers = decide_all(tmp_path, frame, old, new, shadow=["loans=<next>"])
    flags = with_outcomes(tmp_path, answers, y)
    report = monitored(tmp_path / "audit.db", *flags)
    assert [(one["names"], one["decisions"]) for one in report["models"]] == [(["loans"], ROWS)]
    (shadow,) = report["shadows"]
    was, now = old.predict_action(frame), new.predict_action(frame)
    assert shadow["agreement"] == pytest.approx((was == now).mean())
    assert sum(one["decisions"] for one in shadow["swap_sets"]) == ROWS
    for one in shadow["swap_sets"]:
        rows = (was == one["champion"]) & (now == one["shadow"])
        assert one["bad_rate"] == pytest.approx((y[rows] == "bad").mean())
    gini = next(one for one in shadow["measures"] if one["name"] == "gini")
    for key, model in (("champion", old), ("shadow", new)):
        auc = roc_auc_score(y == "bad", -model.predict_score(frame))
        assert gini[key] == pytest.approx(2 * auc - 1)
    assert gini["difference_interval"][0] > 0

    page = tmp_path / "page.html"
    printed = loe("monitor", "--audit", tmp_path / "audit.db", *flags, "--out", page).out
    assert "Shadow <next>" in printed
    assert "Shadow &lt;next&gt;" in page.read_text()


def test_arms_are_compared(tmp_path, book, cards):
    (frame, _), (y, old, new) = book, cards
    answers = decide_all(tmp_path, frame, old, new, challenger=["loans=<next>:0.4"])
    flags = with_outcomes(tmp_path, answers, y)
    (split,) = monitored(tmp_path / "audit.db", *flags)["splits"]
    challenged = np.array([answer.model == "<next>" for answer in answers])
    for arm, model, rows in zip(split["arms"], (old, new), (~challenged, challenged), strict=True):
        approved = model.predict_action(frame[rows]) == "APPROVE"
        assert (arm["digests"], arm["decisions"]) == ([model.digest], rows.sum())
        assert arm["approval_rate"] == pytest.approx(approved.mean())
        assert arm["observed"] == pytest.approx((y[rows] == "bad").mean())
    low, high = split["bad_rate_gap"]["interval"]
    assert low < 0 < high
    assert (
        "challenger less champion" in loe("monitor", "--audit", tmp_path / "audit.db", *flags).out
    )


def test_regression_leagues_are_compared_by_their_errors(tmp_path, book):
    frame, loss = book
    y = loss.rename("outcome")
    old, new = (LoERegressor(random_state=0).fit(x, y).model_ for x in (frame[["debt"]], frame))
    both = {"shadow": ["loans=<next>"], "challenger": ["loans=<next>:0.5"]}
    answers = decide_all(tmp_path, frame, old, new, **both)
    report = monitored(tmp_path / "audit.db", *with_outcomes(tmp_path, answers, y))
    rows = np.array([answer.model == "loans" for answer in answers])
    (shadow,), (split,) = report["shadows"], report["splits"]
    error = next(one for one in shadow["measures"] if one["name"] == "mean_absolute_error")
    assert error["shadow"] == pytest.approx(abs(new.predict(frame) - y)[rows].mean())
    assert (shadow["agreement"], split["bad_rate_gap"]) == (None, None)
    assert split["arms"][0]["observed"] == pytest.approx(y[rows].mean())
    loe("audit", "replay", "--audit", tmp_path / "audit.db")
