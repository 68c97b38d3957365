from dataclasses import replace
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from loe_serve import RuleLoERegressor
from loe_serve.audit.filters import Filter
from loe_serve.audit.locations import open_store
from loe_serve.audit.store import ROWS_PER_PAGE
from loe_serve.monitoring.limits import MonitoringLimits
from loe_serve.monitoring.outcomes import OutcomeSource
from loe_serve.monitoring.rates import Period
from loe_serve.monitoring.report import monitor_log
from tests.commands import loe
from tests.lending.support import GOOD, lender
from tests.memory import with_peak_bytes
from tests.monitoring.support import breaches, by_name, monitored, outcomes_file, record, report_of

NO_DRIFT_ALARM = ("--max-psi", 99)


@pytest.fixture
def log(tmp_path):
    return tmp_path / "audit.db"


def rules_of(report):
    return by_name(report["models"][0]["performance"]["rules"])


@pytest.mark.parametrize(("bad", "status"), [(0, "ok"), (3, "ok"), (20, "breach")])
def test_observed_against_expected(log, tmp_path, bad, status):
    model = lender()
    ids = record(log, model, [(GOOD, 100), (GOOD | {"debt": 70}, 20)])
    path = outcomes_file(tmp_path, zip(ids, ["bad"] * bad + ["good"] * (100 - bad), strict=False))
    flags, code = ("--outcomes", path, *NO_DRIFT_ALARM), int(status == "breach")
    rules = rules_of(monitored(log, *flags, expect=code))
    approved = rules[model.decide(GOOD).rule.id]
    assert (approved["status"], approved["expected"]) == (status, 0)
    assert approved["observed"] == pytest.approx(bad / 100)
    wilson = binomtest(bad, 100).proportion_ci(method="wilson")
    assert approved["interval"] == pytest.approx(list(wilson), abs=1e-6)
    declined = model.decide(GOOD | {"debt": 70}).rule.id
    assert (rules[declined]["decisions"], rules[declined]["observed"]) == (20, None)
    assert rules[declined]["status"] == "unobserved"
    breached = [one.segment.name for one in breaches(report_of(log, path, max_psi=99))]
    assert breached == [approved["name"]] * code
    # The table shows a dash for what was not observed, and never 0%.
    out = loe("monitor", "--audit", log, *flags, expect=code).out
    line = next(line for line in out.splitlines() if line.startswith(declined))
    assert line.split() == [declined, "20", "0", "100.0%", "-", "-", "unobserved"]


def test_every_row_of_the_file_is_accounted_for(log, tmp_path):
    a, b, c = record(log, lender(), [(GOOD, 3)])
    rows = [
        (a, "bad"),
        (a.upper(), "Bad"),
        (b, ""),
        (UUID(c), "good"),
        ("007", "bad"),
        ("", "good"),
    ]
    path = outcomes_file(tmp_path, rows, "decision_id,result")
    report = monitored(log, "--outcomes", path, "--target", "result")
    counts = {"used": 2, "repeated": 1, "blank": 1, "unmatched": 2, "unresolved": 0}
    assert report["outcomes"] == counts
    rule = rules_of(report)[lender().decide(GOOD).rule.id]
    assert (rule["observed"], rule["status"]) == (0.5, "too_few")


@pytest.mark.parametrize(
    ("labels", "flags", "message"),
    [
        (["bad", "good"], [], "has two outcomes, 'bad' and 'good'"),
        (["late"], [], "is 'late', and the model's labels are 'bad', 'good'"),
        (["bad"], ["--bad-label", "late"], "has no label 'late'"),
        (["bad"], ["--target", "result"], "no column 'result'"),
        (["bad"], ["--target", "Decision_ID"], "cannot be decision_id"),
        (["bad"], ["--rename", "1=id"], "no column 'decision_id'"),
    ],
)
def test_unusable_outcomes_are_refused(log, tmp_path, labels, flags, message):
    (decision_id,) = record(log, lender(), [(GOOD, 1)])
    path = outcomes_file(tmp_path, [(decision_id, label) for label in labels])
    result = loe("monitor", "--audit", log, "--outcomes", path, *flags, expect=1)
    assert message in result.err
    assert (result.out, result.err.count("\n")) == ("", 1)


def test_a_model_without_a_bad_class_needs_a_label(log, tmp_path):
    model = lender()
    model = replace(model, policy=None, target=replace(model.target, bad_class=None))
    (decision_id,) = record(log, model, [(GOOD, 1)])
    flags = ("--outcomes", outcomes_file(tmp_path, [(decision_id, "good")]))
    assert "give --bad-label" in loe("monitor", "--audit", log, *flags, expect=1).err
    rule = rules_of(monitored(log, *flags, "--bad-label", "good"))[model.decide(GOOD).rule.id]
    assert (rule["expected"], rule["observed"]) == (1, 1)


def test_the_fallback_is_held_to_the_rows_that_no_rule_decided(log, tmp_path):
    model = lender()
    kept = tuple(rule for rule in model.rules if rule.label == 1)
    (decision_id,) = record(log, replace(model, rules=kept), [(GOOD | {"debt": 70}, 1)])
    rules = rules_of(monitored(log, "--outcomes", outcomes_file(tmp_path, [(decision_id, "bad")])))
    assert (rules["fallback"]["expected"], rules["fallback"]["outcomes"]) == (1, 1)
    assert rules[kept[0].id]["status"] == "unobserved"


def test_a_regression_compares_means(log, tmp_path):
    x = np.arange(200.0)
    loss = pd.Series(np.where(x < 100, 10.0, 50.0), name="outcome")
    model = RuleLoERegressor(random_state=0).fit(pd.DataFrame({"x": x}), loss).model_
    ids = record(log, model, [({"x": 5}, 40)])
    flags = ("--outcomes", outcomes_file(tmp_path, zip(ids, [4, 6] * 20, strict=True)))
    rule = rules_of(monitored(log, *flags))[model.decide({"x": 5}).rule.id]
    reach = 1.959964 / 39**0.5
    assert [rule["expected"], *rule["interval"]] == pytest.approx([10, 5 - reach, 5 + reach])
    assert monitored(log, *flags, "--mean-margin", 5)["status"] == "ok"
    assert "mean of r" in monitored(log, *flags, "--mean-margin", 4, expect=1)["breaches"][0]


def test_postgresql_gives_the_report_that_sqlite_does(log, postgres, tmp_path):
    def report(location):
        record(location, lender(), [(GOOD | {"debt": 70}, 3)], "2026-02-02")
        record(location, lender(), [(GOOD | {"income": None}, 2)], subject="ann")
        ids = record(location, lender(), [(GOOD, ROWS_PER_PAGE + 20)])
        loe("audit", "erase", "--audit", location, "--subject", "ann")
        path = outcomes_file(tmp_path, zip(ids, ["bad", "good"] * 20, strict=False))
        return monitored(location, "--outcomes", path, "--since", "2026-03-01", expect=1)

    found = report(postgres.new_database())
    assert found == report(log)
    (model,) = found["models"]
    assert (model["decisions"], model["without_inputs"]) == (ROWS_PER_PAGE + 22, 2)
    assert rules_of(found)[lender().decide(GOOD).rule.id]["observed"] == 0.5


def test_memory_does_not_grow_with_records_or_outcomes(tmp_path):
    def peak(count):
        log = tmp_path / f"{count}.db"
        ids = record(log, lender(), [(GOOD, count)])
        source = OutcomeSource(lambda *_: ((one, "good") for one in ids))
        with open_store(log) as store:
            report, most = with_peak_bytes(
                lambda: monitor_log(store, Filter(), Period.DAY, MonitoringLimits(), source)
            )
        assert report.outcomes.used == count
        return most

    # Keeping only the extra IDs would take 400 kB.
    assert peak(1_500) + 100_000 > peak(6_500)


def test_outcomes_that_match_no_decision_are_an_error(log, tmp_path):
    (decided,) = record(log, lender(), [(GOOD, 1)])
    flags = ["monitor", "--audit", log, "--target", "result", "--outcomes"]
    for rows in ([("007", "bad")], []):
        result = loe(*flags, outcomes_file(tmp_path, rows, "decision_id,result"), expect=1)
        assert (result.out, result.err.count("\n")) == ("", 1)
    path = outcomes_file(tmp_path, [(decided, "")], "decision_id,result")
    assert "has no outcome" in loe(*flags, path).err
    assert "no decision is selected" in loe(*flags, path, "--model", "laons", expect=1).err


def test_flags_with_no_effect_are_named(log, tmp_path):
    (decided,) = record(log, lender(), [(GOOD, 1)])
    assert not loe("monitor", "--audit", log).err
    flags = ["--sheet", "a", "--min-outcomes", "7", "--bad-rate-margin", "0.5"]
    said = loe("monitor", "--audit", log, *flags).err
    assert all(f"{flag} has no effect without --outcomes" in said for flag in flags[::2])
    path = outcomes_file(tmp_path, [(decided, "bad")], "decision_id,result")
    flags = ["--outcomes", path, "--target", "result", "--mean-margin", "1"]
    assert "--mean-margin has no effect" in loe("monitor", "--audit", log, *flags).err
    assert "'laons'" in loe("monitor", "--audit", log, "--model", "laons").err
