"""IDs, codes, leaks and rare categories, found by their values under names that give no hint."""

import numpy as np
import pandas as pd
import pytest

from loe_serve.screening.bins import BinCounts
from loe_serve.screening.codes import likely_codes
from loe_serve.screening.leaks import LeakSign
from loe_serve.screening.rare import differ_beyond_chance
from loe_serve.screening.screen import screen
from loe_serve.tables.options import ReadOptions
from loe_serve.tables.training import read_training_table
from tests.commands import loe

ROWS = 2000
RNG = np.random.default_rng(0)
RATE = RNG.uniform(5, 25, ROWS).round(1)
BAD = RNG.logistic(size=ROWS) < (RATE - 21) / 4
CHANCE = RNG.random(ROWS)
AMOUNT = RNG.lognormal(6, 1, ROWS).round(2)
DAYS = -RNG.integers(30, 9000, ROWS)
ZIP_CODES = [f"{code:03}xx" for code in RNG.integers(0, 390, ROWS)]


def written(folder, **columns):
    frame = pd.DataFrame({"rate": RATE, **columns, "outcome": np.where(BAD, "bad", "good")})
    frame.to_csv(folder / "loans.csv", index=False)
    return folder / "loans.csv"


def screened(folder, values):
    table = read_training_table(written(folder, x=values), ReadOptions(), target="outcome")
    return screen(table, bad_labels=["bad"])


IDS = {
    "rising with gaps": 100_000 + RNG.integers(1, 4, ROWS).cumsum(),
    "shuffled": RNG.permutation(500_000 + RNG.integers(1, 4, ROWS).cumsum()),
    "sparse but in order": 10**6 + RNG.integers(1, 9000, ROWS).cumsum(),
    "account numbers": RNG.integers(10**9, 10**10, ROWS),
    "text": [f"LN-{number:x}" for number in RNG.integers(10**9, 10**10, ROWS)],
}
QUANTITIES = {
    "incomes": RNG.lognormal(11, 0.7, ROWS).round(),
    "sorted prices": np.sort(RNG.lognormal(13, 0.6, ROWS).round()),
    "days": DAYS,
    "amounts": AMOUNT,
    "mostly nothing": np.where(CHANCE < 0.9, 0, AMOUNT),
    "counts": RNG.poisson(0.4, ROWS),
    "terms": RNG.choice([12, 36, 60, 360], ROWS),
    "missing more often if bad": np.where(np.where(BAD, 0.6, 0.1) > CHANCE, np.nan, AMOUNT),
}
LEAKS = {
    "filled in if bad": (np.where(BAD & (CHANCE < 0.3), AMOUNT, np.nan), LeakSign.PRESENCE),
    "empty if bad": (np.where(BAD, np.nan, AMOUNT), LeakSign.PRESENCE),
    "text if bad": (np.where(BAD & (CHANCE < 0.5), "agency", None), LeakSign.PRESENCE),
    "above 0 if bad": (np.where(BAD, AMOUNT, 0), LeakSign.ALL_VALUES),
    "above 0 for some bad": (np.where(BAD & (CHANCE < 0.3), AMOUNT, 0), LeakSign.SOME_VALUES),
    "a later score": (RNG.normal(700 - 150 * BAD, 40).round(), LeakSign.ALL_VALUES),
}


@pytest.mark.parametrize("case", IDS)
def test_an_identifier_is_left_out(case, tmp_path):
    assert screened(tmp_path, IDS[case]).identifiers == ("x",)


@pytest.mark.parametrize("case", QUANTITIES)
def test_an_honest_column_raises_no_alarm(case, tmp_path):
    found = screened(tmp_path, QUANTITIES[case])
    assert [(own.codes, own.leak, own.rare) for own in found.columns] == [({}, None, None)] * 2


@pytest.mark.parametrize("case", LEAKS)
def test_a_leak_is_found(case, tmp_path):
    values, sign = LEAKS[case]
    assert [own.leak for own in screened(tmp_path, values).columns] == [None, sign]


@pytest.mark.parametrize(
    ("ordinary", "codes"),
    [
        (DAYS, [365243]),
        (RATE, [-9, -8, -7]),
        (RATE, [-12345, 777]),
        (np.arange(ROWS) % 12, [96, 98]),
        (np.arange(ROWS) % 300 + 550, [0]),
        (np.arange(ROWS) % 600, [999]),
    ],
)
def test_codes_are_found(ordinary, codes):
    column = np.r_[ordinary, np.repeat(codes, 40), np.nan]
    assert likely_codes(column) == dict.fromkeys(codes, 40)


def test_a_single_outlier_is_no_code():
    assert likely_codes(np.r_[RATE, 365243]) == {}


def test_the_information_value_is_the_textbooks_with_half_a_row_added():
    categories, y = (
        np.repeat([0, 0, 1, 1], [90, 10, 60, 40]),
        np.repeat([0, 1, 0, 1], [90, 10, 60, 40]),
    )
    goods, bads = np.array([90.5, 60.5]) / 151, np.array([10.5, 40.5]) / 51
    expected = ((goods - bads) * np.log(goods / bads)).sum()
    assert BinCounts.of_categories(categories, y, 2).information_value() == pytest.approx(expected)


@pytest.mark.parametrize("bad_rate", [0.02, 0.3])
def test_random_groups_do_not_differ_beyond_chance(bad_rate):
    rng = np.random.default_rng(1)
    for _ in range(100):
        groups, outcomes = rng.integers(0, 390, ROWS), 1.0 * (rng.random(ROWS) < bad_rate)
        assert not differ_beyond_chance(groups, outcomes, np.ones(ROWS))


@pytest.fixture
def traps(tmp_path):
    return written(
        tmp_path,
        a=IDS["shuffled"],
        b=np.where(CHANCE < 0.1, 365243, DAYS),
        c=np.where(BAD, AMOUNT, np.nan),
        d=ZIP_CODES,
    )


def assert_warns_of_the_traps(text):
    for finding in (
        "'a' looks like an ID",
        "'c' may leak",
        "'d' has categories too rare",
        "365243",
    ):
        assert finding in text


def test_init_summarises_each_column_and_warns(traps, tmp_path):
    result = loe("init", traps, "--out", tmp_path / "loe.toml")
    assert_warns_of_the_traps(result.err)
    assert_warns_of_the_traps((tmp_path / "loe.toml").read_text())
    lines = {name: rest for name, *rest in map(str.split, result.out.splitlines()[2:])}
    assert list(lines)[:2] == ["c", "rate"]
    assert lines["c"][:2] == ["number", f"{1 - BAD.mean():.1%}"]
    assert (lines["rate"][-1], lines["b"][2], lines["d"][0]) == ("rises", "365243", "category")


def test_training_warns_until_its_advice_is_followed(traps, tmp_path):
    train = ["train", traps, "--target", "outcome", "--kind", "tree-league", "--out"]
    assert_warns_of_the_traps(loe(*train, tmp_path / "1.loe").err)
    advice = [*(f"--ignore={name}" for name in "acd"), "--special-values", "b=365243"]
    assert "warning" not in loe(*train, tmp_path / "2.loe", *advice).err
