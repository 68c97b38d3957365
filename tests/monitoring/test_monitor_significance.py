import numpy as np
import pytest
from scipy import stats

from loe_serve.evaluation.tails import beta_binomial_tail, binomial_tail, chi_squared_tail
from loe_serve.monitoring.bad_rates import BadCount, judge_bad_rates
from loe_serve.monitoring.limits import MonitoringLimits
from loe_serve.monitoring.stability import Spread, check_stability
from tests.commands import loe
from tests.committee import APPROVED, committee_model
from tests.monitoring.support import by_name, monitored, outcomes_file, record

LIMITS = MonitoringLimits()
PDS = np.array([0.005, 0.011, 0.02, 0.03, 0.05, 0.08, 0.12, 0.2])


def test_the_tails_agree_with_scipy():
    rng = np.random.default_rng(0)
    for _ in range(300):
        trials, rate = int(10 ** rng.uniform(0, 6)), np.clip(rng.beta(0.5, 1), 1e-5, 0.9999)
        count = rng.binomial(trials, min(rate * rng.choice([0.5, 1, 1.02, 3]), 1))
        expected = stats.binom.sf(count - 1, trials, rate)
        assert binomial_tail(count, trials, rate) == pytest.approx(expected, 1e-6, 1e-200)
        if trials < 5000:
            rows = trials * rng.choice([1, 10])
            mass = stats.betabinom(trials, rate * rows, (1 - rate) * rows).pmf
            expected = mass(range(count, trials + 1)).sum()
            assert beta_binomial_tail(count, trials, rate, rows) == pytest.approx(expected, 1e-6)
        degrees = int(10 ** rng.uniform(0, 3))
        value = degrees * rng.exponential(2)
        expected = stats.chi2.sf(value, degrees)
        assert chi_squared_tail(value, degrees) == pytest.approx(expected, 1e-6, 1e-200)
    assert [binomial_tail(k, 5, p) for k, p in [(0, 0), (1, 0), (5, 1), (5, 1.3)]] == [1, 0, 1, 1]


def test_a_low_bad_rate_that_triples_is_a_breach():
    others = [BadCount(round(300 * pd), 300, pd, 900) for pd in PDS[2:]]
    tripled, *rest = judge_bad_rates([BadCount(9, 270, 0.011, 900), *others], LIMITS)
    exact = stats.binomtest(9, 270, 0.011, alternative="greater").pvalue
    assert (tripled.p_value, tripled.adjusted_p_value) == pytest.approx((exact, 7 * exact))
    assert round(exact, 3) == 0.003
    assert tripled.is_breach
    assert not any(test.is_breach for test in rest)


def test_enough_loans_prove_the_pd_of_a_small_segment_wrong():
    (test,) = judge_bad_rates([BadCount(650, 5000, 0.1, 30)], LIMITS)
    assert test.is_breach


@pytest.mark.parametrize("training_rows", [10**7, 1000], ids=["known PDs", "estimated PDs"])
def test_false_alarms_on_outcomes_are_near_the_stated_rate(training_rows):
    rng = np.random.default_rng(0)

    def has_breach(rates):
        pds = rng.binomial(training_rows, PDS) / training_rows
        drawn = zip(rng.binomial(500, rates), pds, strict=True)
        counts = [BadCount(bads, 500, pd, training_rows) for bads, pd in drawn]
        return any(test.is_breach for test in judge_bad_rates(counts, LIMITS))

    assert 0.01 < np.mean([has_breach(PDS) for _ in range(500)]) < 0.11
    planted = np.where(PDS == 0.011, 0.044, PDS)
    assert np.mean([has_breach(planted) for _ in range(100)]) > 0.9


def test_the_test_of_drift_agrees_with_scipy():
    training, live = [500, 300, 0, 9, 0], [100, 90, 2, 0, 0]
    (check,) = check_stability([Spread("x", "abcde", training, live)], LIMITS)
    expected = stats.chi2_contingency([training[:4], live[:4]], lambda_="log-likelihood")
    assert check.p_value == pytest.approx(expected.pvalue)


def test_small_clean_samples_are_not_drift_and_a_shift_is():
    rng, limits = np.random.default_rng(0), MonitoringLimits(max_psi=0.1)
    even = np.full(10, 0.1)

    def checks(first):
        lives = [rng.multinomial(200, shares).tolist() for shares in [first, *[even] * 14]]
        spreads = [Spread("x", "abcdefghij", rng.multinomial(700, even).tolist(), n) for n in lives]
        return check_stability(spreads, limits)

    clean = [checks(even) for _ in range(300)]
    assert np.mean([any(one.psi > 0.1 for one in run) for run in clean]) > 0.5
    assert 0.02 < np.mean([any(one.status == "breach" for one in run) for run in clean]) < 0.1
    assert all(one.watch == (one.psi > 0.1 and one.status == "ok") for one in clean[0])
    assert all(checks(np.linspace(0.01, 0.19, 10))[0].status == "breach" for _ in range(20))


def test_the_flags_set_the_test(tmp_path):
    model, log = committee_model(), tmp_path / "audit.db"
    ids = record(log, model, [(APPROVED, 200)])
    path = outcomes_file(tmp_path, zip(ids, ["bad"] * 20 + ["good"] * 180, strict=True))

    def rule(*flags, expect=0):
        report = monitored(log, "--outcomes", path, "--max-psi", 99, *flags, expect=expect)
        return by_name(report["models"][0]["performance"]["rules"])[model.rules[-1].id]

    assert rule(expect=1)["p_value"] == pytest.approx(stats.binom.sf(19, 200, 0.05))
    lenient = rule("--bad-rate-margin", 0.03)
    assert lenient["p_value"] == pytest.approx(stats.binom.sf(19, 200, 0.08))
    assert rule("--false-alarm-rate", 0.001)["status"] == lenient["status"] == "ok"
    for senseless in (0, 1, "nan"):
        result = loe("monitor", "--audit", log, "--false-alarm-rate", senseless, expect=1)
        assert "above 0 and below 1" in result.err
