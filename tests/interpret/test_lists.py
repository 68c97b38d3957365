import json

import pytest

from loe_serve import DataError
from loe_serve.interpret import combine, disagreement, kendall_tau, l_score, points


@pytest.fixture(scope="module")
def tables(data_folder):
    return json.loads((data_folder.parent / "cases" / "ensemble-tables.json").read_text())


def test_the_wine_tables_reproduce(tables):
    wine = tables["wine"]
    assert points(wine["lists"]) == wine["recomputed_scores"]
    combined = combine(list(wine["lists"].values()))
    assert combined == wine["printed_ensemble"]
    lists = wine["lists"] | {"Ensemble": combined}
    scores = {name: round(l_score(names, wine["reference"]), 4) for name, names in lists.items()}
    assert scores == wine["recomputed_l_scores"]


def test_the_gas_tables_hold_a_faulty_list_and_miss_the_printed_score(tables):
    gas = tables["gas"]
    with pytest.raises(DataError, match=r"PFI is not a permutation.*repeats 'D' and lacks 'F'"):
        combine(gas["lists"])
    for repair in gas["repairs"].values():
        combined = combine(gas["lists"] | {"PFI": repair["PFI"]})
        assert combined == repair["recomputed_ensemble"]
        assert l_score(combined, gas["reference"]) == 0.35


def test_ties_go_by_name():
    assert combine([["z", "b", "a"], ["z", "a", "b"]]) == ["z", "a", "b"]


def test_tau_credits_a_shifted_list_and_the_l_score_does_not():
    reference, shifted = list("abcde"), list("eabcd")
    assert l_score(shifted, reference) == 0
    assert kendall_tau(shifted, reference) == pytest.approx(0.2)
    assert disagreement([reference, shifted]) == pytest.approx(0.4)
    assert disagreement([reference, reference[::-1]]) == pytest.approx(1)
    assert disagreement([["a"], ["a"]]) == disagreement([reference]) == 0


@pytest.mark.parametrize(
    ("lists", "message"),
    [
        ([["a", "c"], ["a", "b"], ["b", "a"]], "list 1 .* adds 'c' and lacks 'b'"),
        (["ab", "ba"], "list 1 must be a list of names"),
        ([], "at least one list"),
    ],
)
def test_bad_lists_are_refused(lists, message):
    with pytest.raises(DataError, match=message):
        combine(lists)
