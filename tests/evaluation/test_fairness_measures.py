import numpy as np
import pytest
from scipy import stats
from scipy.special import expit
from scipy.stats.contingency import relative_risk

from benchmarks.validation_fairness import approval_study, calibration_study, proxy_study
from loe_serve.errors import DataError
from loe_serve.evaluation.fairness.drivers import gap_drivers
from loe_serve.evaluation.fairness.impact import impacts, mean_difference
from loe_serve.evaluation.fairness.outcomes import calibration_gap
from loe_serve.evaluation.fairness.proxies import proxy_strength
from loe_serve.evaluation.fairness.splitting import GroupSpec, split
from loe_serve.model.columns import Columns
from loe_serve.model.features import Feature, Kind


def texts(*cells):
    return np.array(cells, dtype=object)


def numbers(**arrays):
    features = [Feature(name, Kind.NUMBER) for name in arrays]
    return Columns(features, list(arrays.values()), len(next(iter(arrays.values()))))


def two_groups(approved, rows, base_approved, base_rows):
    groups = split(GroupSpec("g"), np.repeat(["base", "own"], [base_rows, rows]))
    flags = np.r_[np.arange(base_rows) < base_approved, np.arange(rows) < approved]
    return impacts(groups, flags, np.ones(len(flags)))[1]


def test_bands_start_at_their_edges_and_keep_special_and_missing_values_apart():
    ages = np.array([24.9, 25, 61, 62, 30, -9, np.nan])
    groups = split(GroupSpec("age", (25, 62), "70"), ages, special_values=[-9])
    assert groups.values == ("under 25", "25 to under 62", "62 and over", "-9", None)
    assert groups.codes.tolist() == [0, 1, 1, 2, 1, 3, 4]
    assert groups.reference == 2


def test_many_numbers_are_banded_unless_they_are_declared_codes():
    cells = texts(*map(str, range(20, 70)))
    with pytest.warns(UserWarning, match="bands at 29, 39, 49, 59"):
        assert len(split(GroupSpec("age"), cells).values) == 5
    assert len(split(GroupSpec("age", ()), cells).values) == 50
    assert split(GroupSpec("sex"), np.array([2.0, 1.0, 2.0])).values == ("2", "1")


def test_the_default_reference_is_the_heaviest_group_that_is_not_missing():
    groups = split(GroupSpec("g"), texts(None, "", "a", "a", "b"), np.array([9.0, 9, 1, 1, 3]))
    assert (groups.values, groups.reference) == (("b", "a", None), 0)


@pytest.mark.parametrize(
    ("spec", "cells", "message"),
    [
        (GroupSpec("g", reference="c"), texts("a", "b"), "no group 'c'; its groups are 'a', 'b'"),
        (GroupSpec("g", (1,)), texts("1", "old"), "holds 'old'"),
        (GroupSpec("g"), texts(*(f"id{at}" for at in range(51))), "51 values"),
    ],
)
def test_a_spec_that_does_not_fit_is_refused(spec, cells, message):
    with pytest.raises(DataError, match=message):
        split(spec, cells)


def test_the_ratio_and_its_test_agree_with_scipy():
    found, expected = two_groups(58, 100, 237, 300), relative_risk(58, 100, 237, 300)
    assert found.ratio.value == pytest.approx(expected.relative_risk)
    assert (found.ratio.low, found.ratio.high) == pytest.approx(expected.confidence_interval())
    one_sided = stats.fisher_exact([[58, 42], [237, 63]], alternative="less").pvalue
    assert found.p_value == pytest.approx(2 * one_sided)


def test_groups_that_are_all_or_never_approved_keep_an_honest_interval():
    never, always = two_groups(0, 5, 200, 300).ratio, two_groups(5, 5, 300, 300).ratio
    assert never.value == never.low == 0 < never.high < 2
    assert always.low < 0.8 < always.value == 1 <= always.high
    assert two_groups(3, 5, 0, 300).ratio is None


def test_the_mean_difference_agrees_with_scipy_in_any_unit_of_weight():
    rng = np.random.default_rng(0)
    values, group = np.r_[rng.normal(1, 2, 40), rng.normal(0, 1, 200)], np.arange(240) < 40
    difference, standardised = mean_difference(values, np.full(240, 0.01), group, ~group)
    welch = stats.ttest_ind(values[group], values[~group], equal_var=False)
    assert (difference.low, difference.high) == pytest.approx(welch.confidence_interval())
    student = stats.ttest_ind(values[group], values[~group]).statistic
    assert standardised.value == pytest.approx(student * np.sqrt(1 / 40 + 1 / 200))


def test_at_one_risk_the_calibration_test_is_pearsons():
    group = np.arange(1000) < 300
    bad = np.r_[np.arange(300) < 45, np.arange(700) < 70]
    excess, p_value = calibration_gap(np.full(1000, 0.03), bad, np.ones(1000), group, ~group)
    assert excess == pytest.approx(0.05)
    table = [[45, 255], [70, 630]]
    assert p_value == pytest.approx(stats.chi2_contingency(table, correction=False).pvalue)


def test_the_drivers_of_an_additive_answer_are_its_terms_differences():
    rng = np.random.default_rng(0)
    group, weights = rng.random(3000) < 0.3, rng.uniform(1, 3, 3000)
    a, b = rng.normal(size=(2, 3000)) + np.outer([-1, 0.3], group)
    columns = numbers(a=a, b=b, unused=group * 1.0)
    found = gap_drivers(lambda x: 2 * x["a"] + expit(x["b"]), columns, weights, group, ~group)
    expected = [
        np.average(term, weights=weights * group) - np.average(term, weights=weights * ~group)
        for term in (2 * a, expit(b))
    ]
    assert [driver.feature for driver in found] == ["a", "b"]
    assert [driver.gap for driver in found] == pytest.approx(expected, abs=0.005)


def test_proxies_that_are_not_monotone_or_that_act_only_together_are_found():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 4000))
    columns, ones = numbers(a=a, b=b, empty=np.full(4000, np.nan)), np.ones(4000)
    tails = proxy_strength(columns, ["a", "b", "empty"], ones, abs(a) > 1, abs(a) <= 1)
    assert (tails.features[0].feature, tails.features[0].auc.value > 0.97) == ("a", True)
    jointly = proxy_strength(columns, ["a", "b"], ones, a * b > 0, a * b <= 0)
    assert jointly.features[0].auc.value < 0.55 < 0.9 < jointly.together.value


def test_the_proxy_auc_of_a_shifted_normal_is_the_known_one():
    rng = np.random.default_rng(0)
    group = rng.random(10_000) < 0.4
    columns = numbers(a=rng.normal(size=10_000) + group)
    auc = proxy_strength(columns, ["a"], np.ones(10_000), group, ~group).features[0].auc
    assert auc.low < stats.norm.cdf(1 / np.sqrt(2)) < auc.high


def test_planted_faults_are_found_and_false_alarms_are_rare():
    alarms, covered = approval_study(150, 1000, 1.0, weighted=True)
    assert alarms < 0.09
    assert 0.9 < covered < 0.99
    assert approval_study(20, 2000, 0.8, weighted=False)[0] > 0.9
    assert calibration_study(60, 3000, 1.0, weighted=False) < 0.12
    assert calibration_study(10, 5000, 2.0, weighted=False) > 0.8
    assert (proxy_study(3, 2000, 0)[0], proxy_study(3, 2000, 1)[0]) == (0, 1)


def test_default_bands_of_a_ratio_have_short_names_and_hold_a_fifth_each():
    ratios = np.arange(1, 1002) / 7
    with pytest.warns(UserWarning, match="cut into bands"):
        groups = split(GroupSpec("ratio"), ratios)
    assert groups.values[:2] == ("under 28.71", "28.71 to under 57.2857")
    assert np.bincount(groups.codes).tolist() == [200, 200, 200, 200, 201]
