from math import log as ln

import pytest

from loe_serve import LoEClassifier
from loe_serve.cli.demo.loan_book import NO_DELINQUENCY, synthetic_loan_book
from loe_serve.evaluation.feature_bins import FeatureBins
from loe_serve.evaluation.stability import psi_terms
from loe_serve.model.features import Feature, Kind, Profile
from loe_serve.monitoring.breaches import RateBreach, RateKind
from tests.audit.support import MARKUP
from tests.commands import loe
from tests.lending.support import GOOD, lender
from tests.monitoring.support import breaches, by_name, monitored, record, report_of
from tests.service.support import APPLICANT, refusal, running, small_model

# No rule holds in full for a purpose that training never saw, so it is referred.
STRANGER = GOOD | {"loan_purpose": "z"}


@pytest.fixture
def log(tmp_path):
    return tmp_path / "audit.db"


def serve(model, log, frame):
    with running(model, log) as service:
        service.client.decide_batch(frame.to_dict("records"), omit_traces=True)
        refusal(service.client.decide, {})


def applicants():
    return synthetic_loan_book(600, seed=1).drop(columns="outcome")


def test_traffic_like_training_raises_no_alarm(loan_model, log):
    serve(loan_model, log, applicants())
    report = monitored(log)
    (model,) = report["models"]
    assert (report["status"], model["decisions"]) == ("ok", 600)
    assert list(by_name(model["features"])) == [f.name for f in loan_model.required]
    for index in (model["mix"], *model["features"]):
        assert index["psi"] < 0.1
        assert sum(one["training"] for one in index["bins"]) == 3000


def test_a_shift_is_a_breach(loan_model, log):
    serve(loan_model, log, applicants().eval("credit_score = credit_score - 70"))
    assert {breach.name for breach in breaches(report_of(log))} == {"credit_score", "rule mix"}
    assert "PSI of credit_score is" in loe("monitor", "--audit", log, expect=1).out
    assert monitored(log, "--max-psi", 9)["status"] == "ok"


def test_a_surge_of_one_special_code_is_named(log):
    book = synthetic_loan_book(600)
    model = LoEClassifier(
        special_values={"months_since_delinquency": [NO_DELINQUENCY]}, random_state=0
    ).fit(book[["months_since_delinquency", "debt_ratio"]], book["outcome"])
    frame = applicants()
    frame.loc[30:, "months_since_delinquency"] = NO_DELINQUENCY
    serve(model.model_, log, frame)
    (league,) = monitored(log, expect=1)["models"]
    features = by_name(league["features"])
    months = features["months_since_delinquency"]
    assert (months["status"], features["debt_ratio"]["status"]) == ("breach", "ok")
    check = next(one for one in report_of(log).models[0].features if one.name == months["name"])
    (surged,) = check.moved_most(1)
    assert (surged.name, *check.shares(surged)) == pytest.approx(("code -7", 0.65, 0.95), abs=0.05)
    assert "code -7" in loe("monitor", "--audit", log, expect=1).out
    assert league["mix"]["name"] == "expert mix"
    assert sum(one["training"] for one in league["mix"]["bins"]) == 600
    assert league["periods"][0]["fallback"] is None


def test_the_index_equals_a_figure_worked_by_hand(log):
    with running(lender(), log) as service:
        service.client.decide_batch([GOOD] * 150 + [GOOD | {"debt": 70}] * 50)
    debt = by_name(monitored(log, expect=1)["models"][0]["features"])["debt"]
    assert [(one["name"], one["training"], one["live"]) for one in debt["bins"]] == [
        ("missing", 0, 0),
        ("<= 10", 105, 150),
        ("(10, 40]", 105, 0),
        ("(40, 45]", 105, 0),
        ("> 45", 105, 50),
    ]
    assert debt["psi"] == pytest.approx(0.5 * ln(3) + 2 * (0.25 - 0.0025) * ln(100))


def test_a_rare_bin_does_not_grow_by_being_empty():
    assert psi_terms([99_999, 1], [100, 0])[1] == 0


def test_a_value_that_fills_most_rows_keeps_a_bin_of_its_own():
    profile = Profile(marks=(0, 1, 2), rows_at_most=(3, 97, 100))
    bins = FeatureBins(Feature("x", Kind.NUMBER, profile=profile))
    assert bins.training_rows == [0, 3, 94, 3]
    assert [bins.index(value) for value in (None, -5.0, 0.0, 1.0, 9.0)] == [0, 1, 1, 2, 3]


def test_bins_are_missing_then_special_codes_then_ranges():
    profile = Profile(missing_rows=1, listed_rows=(2,), marks=(0, 5), rows_at_most=(3, 7))
    bins = FeatureBins(Feature("x", Kind.NUMBER, special_values=(-7.0,), profile=profile))
    assert bins.names == ["missing", "code -7", "<= 0", "> 0"]
    assert bins.training_rows == [1, 2, 3, 4]
    assert [bins.index(value) for value in (None, -7.0, -8.0, 0.5)] == [0, 1, 2, 3]


def test_too_few_decisions_are_neither_an_alarm_nor_an_all_clear(log):
    record(log, lender(), [(STRANGER, 99)])
    report = monitored(log, "--max-fallback", 0.1)
    assert (report["status"], report["models"][0]["mix"]["psi"]) == ("too_few", None)
    assert "TOO FEW: nothing" in loe("monitor", "--audit", log).out
    assert loe("monitor", "--audit", log, "--model", "x").out == "TOO FEW: no decisions match\n"


def test_rates_by_period(log):
    model = lender()
    record(log, model, [(GOOD, 100)], "2026-03-01")
    record(log, model, [(GOOD, 70), (STRANGER, 30)], "2026-03-02")
    flags = ("--max-psi", 99, "--max-fallback", 0.2, "--max-referral", 0.1)
    report = monitored(log, *flags, expect=1)
    assert breaches(report_of(log, max_psi=99, max_fallback=0.2, max_referral=0.1)) == [
        RateBreach(RateKind.FALLBACK, "2026-W10", 0.3, 0.2),
        RateBreach(RateKind.REFERRAL, "2026-W10", 0.3, 0.1),
        RateBreach(RateKind.REFERRAL, "all", 0.15, 0.1),
    ]
    assert report["breaches"][0].endswith("fallback rate in 2026-W10 is 30.0%, above 20.0%")
    assert report["breaches"][2].endswith("referral rate overall is 15.0%, above 10.0%")
    (found,) = report["models"]
    assert by_name(found["mix"]["bins"])["fallback"]["live"] == 30
    assert by_name(by_name(found["features"])["loan_purpose"]["bins"])["new category"]["live"] == 30
    early = monitored(log, *flags, "--until", "2026-03-02", "--period", "month")
    assert [one["period"] for one in early["models"][0]["periods"]] == ["2026-03", "all"]


def test_erased_decisions_count_for_all_but_the_features(log):
    record(log, lender(), [(GOOD, 5)])
    record(log, lender(), [(STRANGER, 3)], subject="ann")
    loe("audit", "erase", "--audit", log, "--subject", "ann")
    (model,) = monitored(log)["models"]
    assert (model["decisions"], model["without_inputs"], model["mix"]["decisions"]) == (8, 3, 8)
    assert model["periods"][-1]["referral"]["count"] == 3
    assert {index["decisions"] for index in model["features"]} == {5}


def test_each_digest_has_a_section(log):
    record(log, lender(), [(GOOD, 2)])
    record(log, small_model(), [(APPLICANT, 3)], "2026-03-03")
    assert [model["decisions"] for model in monitored(log)["models"]] == [2, 3]
    (only,) = monitored(log, "--model", small_model().digest[:8])["models"]
    assert only["digest"] == small_model().digest


def test_users_text_stays_text(log):
    book = synthetic_loan_book(200)
    frame = book[["credit_score"]].set_axis([MARKUP], axis=1)
    record(
        log, LoEClassifier(random_state=0).fit(frame, book["outcome"]).model_, [({MARKUP: 1}, 300)]
    )
    out = loe("monitor", "--audit", log, expect=1).out
    assert out.count(r"=[red]\x1b[2J\n") == 2
    assert "\x1b" not in out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--max-psi", "nan"], "--max-psi takes a finite number"),
        (["--since", "2026-02-01", "--until", "2026-01-01"], "--since must be before"),
        (["--target", "result"], "need --outcomes"),
    ],
)
def test_senseless_flags_are_refused(log, flags, message):
    assert message in loe("monitor", "--audit", log, *flags, expect=1).err
