from dataclasses import astuple

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score, roc_curve

from benchmarks import validation_measures as study
from loe_serve.evaluation.calibration_tests import calibration_line, segment_tests
from loe_serve.evaluation.discrimination import gini, gini_change, gini_difference, ks
from loe_serve.evaluation.drift import shift
from loe_serve.evaluation.estimates import Estimate
from loe_serve.evaluation.periods import PeriodLength, split_periods
from loe_serve.evaluation.significance import holm

Z = stats.norm.ppf(0.975)


@pytest.fixture
def loans():
    return study.book(np.random.default_rng(1), 1500, thinned=False)


@pytest.fixture
def weights(loans):
    return np.random.default_rng(2).lognormal(size=len(loans.risks))


def delong_covariance(scores, is_bad):
    """The covariance of AUCs as DeLong's paper writes it, from every pair of a bad and a good."""
    wins = np.array([(np.sign(s[is_bad, None] - s[~is_bad]) + 1) / 2 for s in scores])
    return np.cov(wins.mean(axis=2)) / is_bad.sum() + np.cov(wins.mean(axis=1)) / (~is_bad).sum()


def test_gini_and_ks_are_scikit_learns_with_ties_and_weights(loans, weights):
    auc = roc_auc_score(loans.is_bad, loans.risks, sample_weight=weights)
    false_rate, true_rate, _ = roc_curve(loans.is_bad, loans.risks, sample_weight=weights)
    assert gini(loans.risks, loans.is_bad, weights).value == pytest.approx(2 * auc - 1)
    assert ks(loans.risks, loans.is_bad, weights).value == pytest.approx(
        max(true_rate - false_rate)
    )
    plain = stats.ks_2samp(loans.rival[loans.is_bad], loans.rival[~loans.is_bad]).statistic
    assert ks(loans.rival, loans.is_bad).value == pytest.approx(plain)


def test_the_intervals_of_gini_are_delongs(loans):
    covariance = delong_covariance([loans.risks, loans.rival], loans.is_bad)
    auc = roc_auc_score(loans.is_bad, loans.risks)
    margin = Z * np.sqrt(covariance[0, 0]) / (auc * (1 - auc))
    expected = 2 * expit(logit(auc) + np.array([0, -margin, margin])) - 1
    assert astuple(gini(loans.risks, loans.is_bad)) == pytest.approx(expected)
    found = gini_difference(loans.risks, loans.rival, loans.is_bad)
    assert found.value == pytest.approx(2 * (auc - roc_auc_score(loans.is_bad, loans.rival)))
    assert found.high - found.value == pytest.approx(
        2 * Z * np.sqrt([1, -1] @ covariance @ [1, -1])
    )


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_unit_of_the_weights_does_not_matter(loans, weights, unit):
    def figures(w):
        given = loans.risks, loans.is_bad, w
        tests = segment_tests(*given, loans.bands, study.BAND_NAMES)
        estimates = gini(*given), ks(*given), *astuple(calibration_line(*given))
        flat = [x for e in estimates for x in (e if isinstance(e, tuple) else astuple(e))]
        return [*flat, *(test.p_value for test in tests)]

    assert figures(weights * unit) == pytest.approx(figures(weights))


def test_rows_that_cannot_tell_give_no_figure():
    risks, is_bad = np.array([0, 0.2, 0.3, 1]), np.array([False, False, True, True])
    none_bad = np.zeros(4, dtype=bool)
    assert gini(risks, none_bad) is ks(risks, none_bad) is None
    assert gini_difference(risks, risks, none_bad) is None
    assert astuple(calibration_line(risks, none_bad)) == (None, None)
    assert gini(risks, is_bad) == Estimate(1)
    assert gini(risks, risks == 0.2).low is None
    assert calibration_line(risks, is_bad).slope is None
    assert calibration_line(np.full(4, 0.1), is_bad).slope is None
    assert calibration_line(np.full(4, 0.001), is_bad).intercept.value == pytest.approx(
        -logit(0.001)
    )


def test_a_change_in_gini_adds_the_variances():
    change = gini_change(Estimate(0.6, 0.57, 0.63), Estimate(0.5, 0.46, 0.54))
    assert astuple(change) == pytest.approx((-0.1, -0.15, -0.05))


def test_slope_and_intercept_are_those_of_a_logistic_regression(loans, weights):
    log_odds = 1.5 * logit(loans.risks) + 1
    line = calibration_line(expit(log_odds), loans.is_bad, weights)
    fitted = LogisticRegression(C=np.inf, tol=1e-10).fit(log_odds[:, None], loans.is_bad, weights)
    assert line.slope.value == pytest.approx(fitted.coef_[0, 0], rel=1e-5)
    root = optimize.brentq(lambda a: weights @ (expit(log_odds + a) - loans.is_bad), -5, 5)
    assert line.intercept.value == pytest.approx(root)


def test_each_segment_has_scipys_binomial_test(loans):
    tests = segment_tests(*loans[:4], study.BAND_NAMES)
    for test, pd in zip(tests, study.BAND_PDS, strict=True):
        tails = [stats.binomtest(test.bads, test.rows, pd, s).pvalue for s in ("less", "greater")]
        assert test.p_value == pytest.approx(min(2 * min(tails), 1))
    assert sum(test.rows for test in tests) == len(loans.risks)


def test_holms_adjustment():
    assert holm([0.01, 0.04, 0.03, 0.005, 0.9]) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.9])


def test_a_shift_has_scipys_psi_and_chi_squared_test():
    training, data = [500, 300, 200, 0], [80, 70, 50, 0]
    found = shift("x", "abcd", training, data)
    both_ways = stats.entropy(training, data) + stats.entropy(data, training)
    assert found.psi == pytest.approx(both_ways)
    assert found.p_value == pytest.approx(stats.chi2_contingency([training[:3], data[:3]]).pvalue)
    assert (found.moved_most.name, len(found.bins)) == ("a", 3)


def test_periods_are_as_short_as_keeps_them_few():
    def names(first, last, *length):
        return split_periods(np.arange(first, last, dtype="datetime64[D]"), *length).names

    assert names("1969-12-31", "1970-02-01") == ("1969-12", "1970-01")
    assert names("2020-03-31", "2022-01-02")[::8] == ("2020-Q1", "2022-Q1")
    assert names("2010-01-01", "2020-01-01") == tuple(map(str, range(2010, 2020)))
    assert names("2020-01-01", "2020-03-01", PeriodLength.YEAR) == ("2020",)
    gaps = split_periods(np.array(["2024-05-01", "NaT", "2024-01-31"], dtype="datetime64[D]"))
    assert (gaps.names, gaps.positions.tolist()) == (("2024-01", "2024-05", "no date"), [1, 2, 0])


@pytest.mark.parametrize("thinned", [False, True])
def test_intervals_cover_the_truth_and_only_wrong_pds_raise_alarms(thinned):
    assert all(0.9 <= share < 1 for share in study.coverage(150, 3000, thinned).values())
    assert 0 < study.band_alarms(200, 3000, thinned, study.BAND_PDS) <= 0.07
    assert study.band_alarms(30, 5000, thinned, study.BAND_PDS * 1.6) > 0.9


def test_drift_is_found_and_a_small_clean_sample_is_not_called_drift():
    moved, by_psi_alone = study.drift_alarms(300, 60, tilt=0)
    assert 0.02 < moved < 0.08
    assert by_psi_alone > 0.5
    assert study.drift_alarms(50, 500, tilt=1.5)[0] > 0.95
