import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loe_serve.cli.demo.loan_book import synthetic_loan_book
from loe_serve.monitoring.score_shift import BinCounter
from loe_serve.v1.audit_pb2 import Outcome
from tests import scorecards, strategies
from tests.audit.support import decision, write
from tests.commands import loe
from tests.monitoring.support import breaches, by_name, monitored, outcomes_file, record, report_of
from tests.service.support import running


@pytest.fixture
def log(tmp_path):
    return tmp_path / "audit.db"


@pytest.fixture(scope="module")
def applicants():
    return synthetic_loan_book(400, seed=1).drop(columns="outcome")


def rows_of(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def log_all(log, model, frame, **more):
    return record(log, model, [(row, 1) for row in rows_of(frame)], **more)


@settings(max_examples=30)
@given(scorecards.seeds, st.lists(strategies.rows, min_size=1, max_size=10))
def test_the_card_mix_and_the_characteristics_add_up_to_the_shift(seed, rows):
    model = scorecards.random_scorecard(seed, with_actions=False)
    training = scorecards.grid_sample(np.random.default_rng(seed)).columns
    counter, decisions = BinCounter(model.predictor), [model.decide(row) for row in rows]
    for one in decisions:
        counter.add(one.row, Outcome(score=one.score))
    shift = counter.shift()
    before = model.decide_table(training).scores.mean()
    now = np.mean([one.score for one in decisions])
    assert (shift.training_mean, shift.live_mean) == pytest.approx((before, now))
    parts = shift.card_mix + sum(one.shift for one in shift.characteristics)
    assert parts == pytest.approx(now - before, abs=1e-9)


def test_served_traffic_like_training_raises_no_alarm(routed_scorecard_model, applicants, log):
    model = routed_scorecard_model
    with running(model, log) as service:
        service.client.decide_batch(rows_of(applicants), omit_traces=True)
    report = monitored(log)
    (found,) = report["models"]
    decisions = model.decide_table(model.read(applicants))
    assert (report["status"], found["mix"]["name"]) == ("ok", "score bands")
    for key, positions in (("mix", decisions.segments), ("card_mix", decisions.source)):
        assert [one["live"] for one in found[key]["bins"]] == np.bincount(positions).tolist()
        assert sum(one["training"] for one in found[key]["bins"]) == 3000
        assert found[key]["psi"] < 0.1
    assert list(by_name(found["features"])) == [feature.name for feature in model.used]
    assert found["score_shift"]["live_mean"] == pytest.approx(decisions.scores.mean())
    assert found["periods"][0]["fallback"] is None


def test_a_shifted_characteristic_accounts_for_its_own_points(scorecard_model, applicants, log):
    lower = applicants.eval("credit_score = credit_score - 90")
    log_all(log, scorecard_model, lower)
    log_all(log.with_name("before.db"), scorecard_model, applicants)
    report, (before,) = report_of(log), report_of(log.with_name("before.db")).models
    assert {breach.name for breach in breaches(report)} == {"credit_score", "score bands"}
    (now,) = report.models
    assert (now.card_mix, now.score_shift.card_mix) == (None, 0)
    assert now.score_shift.characteristics[0].name == "credit_score"
    drop = np.mean(scorecard_model.predict_score(lower) - scorecard_model.predict_score(applicants))
    expected = {one.name: one.shift for one in before.score_shift.characteristics}
    expected["credit_score"] += drop
    assert {one.name: one.shift for one in now.score_shift.characteristics} == pytest.approx(
        expected
    )
    assert f"{expected['credit_score']:+.1f}" in loe("monitor", "--audit", log, expect=1).out


def test_a_change_in_the_mix_of_cards_is_a_breach(routed_scorecard_model, applicants, log):
    log_all(log, routed_scorecard_model, applicants[:120].assign(housing="rent"))
    assert "PSI of card mix is" in loe("monitor", "--audit", log, expect=1).out


def test_a_bands_outcomes_are_judged_by_their_own_pd(scorecard_model, applicants, log, tmp_path):
    ids = np.array(log_all(log, scorecard_model, applicants))
    decisions = scorecard_model.decide_table(scorecard_model.read(applicants))
    top = np.flatnonzero(decisions.segments == decisions.segments.max())[:12]
    file = outcomes_file(tmp_path, [(one, "default") for one in ids[top]])
    flags = ("--outcomes", file, "--min-outcomes", 10)
    *others, band = monitored(log, *flags, expect=1)["models"][0]["performance"]["rules"]
    assert (band["status"], band["outcomes"], band["observed"]) == ("breach", 12, 1)
    assert band["expected"] == pytest.approx(decisions.risks[top].mean())
    assert {(one["status"], one["expected"]) for one in others} == {("unobserved", None)}
    assert "Score band" in loe("monitor", "--audit", log, *flags, expect=1).out
    (good,) = set(scorecard_model.target.classes) - {"default"}
    flipped = monitored(log, *flags, "--bad-label", good)["models"][0]["performance"]["rules"][-1]
    assert flipped["expected"] == pytest.approx(1 - band["expected"])


def test_erased_decisions_keep_their_band_and_card(routed_scorecard_model, applicants, log):
    model = routed_scorecard_model
    log_all(log, model, applicants[:3], subject="ann")
    loe("audit", "erase", "--audit", log, "--subject", "ann")
    assert monitored(log)["models"][0]["score_shift"] is None
    log_all(log, model, applicants[3:8])
    (found,) = report_of(log).models
    assert (found.mix.decisions, found.card_mix.decisions, found.score_shift.decisions) == (8, 8, 5)
    assert found.score_shift.live_mean == pytest.approx(model.predict_score(applicants[3:8]).mean())


def test_a_score_that_the_inputs_do_not_give_is_refused(scorecard_model, applicants, log):
    scores = scorecard_model.predict_score(applicants)
    rows = rows_of(applicants.loc[[scores.argmin(), scores.argmax()]])
    low, high = (decision(scorecard_model, row) for row in rows)
    write(log, scorecard_model, [low._replace(payload=high.payload)])
    assert "does not fit its model" in loe("monitor", "--audit", log, expect=1).err
