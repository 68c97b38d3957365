"""The servers' sides of the condition editor and of the threshold control."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from loe_serve import DataError
from loe_serve.evaluation.histogram import Histogram
from loe_serve.workbench.condition_editor import condition_choices, read_conditions
from loe_serve.workbench.threshold_control import threshold_control
from loe_serve.workbench.typed_numbers import typed_number
from tests import strategies
from tests.lending.support import lender
from tests.samples import sample_of


@settings(max_examples=40, deadline=None, derandomize=True)
@given(strategies.models)
def test_clauses_come_back_from_the_editor_as_they_went_in(model):
    for rule in model.rules:
        lines = condition_choices(model.features, rule.clauses)["lines"]
        forms = read_conditions(json.dumps(lines), model.by_name)
        assert tuple(form.checked_clause(model.by_name) for form in forms) == rule.clauses


BETWEEN = {"feature": "age", "numbers": "bounded", "low_test": "above", "high_test": "below"}


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("x", "could not be read"),
        ([], "at least one condition"),
        ([{"feature": ""}], "choose a characteristic"),
        ([{"feature": "loan_purpose"}], "tick at least one value of loan_purpose"),
        ([{"feature": "loan_purpose", "listed": ["z"]}], "not one of its categories"),
        ([{**BETWEEN, "low": "5"}], "limit of age must be a number .* empty"),
        ([{**BETWEEN, "low": "5", "high": "4"}], "no value of age lies between 5 and 4"),
    ],
)
def test_conditions_that_say_nothing_are_refused(lines, cause):
    with pytest.raises(DataError, match=cause):
        read_conditions(json.dumps(lines), lender().by_name)


def test_a_typed_number_may_group_its_thousands_but_has_no_decimal_comma():
    texts = ("1,250.5", " \N{MINUS SIGN}3 ", ".5", "1e3")
    assert [typed_number(text, "it") for text in texts] == [1250.5, -3, 0.5, 1000]
    for text in ("1,5", "0,125", "nan", "1e999", "1_000", ""):
        with pytest.raises(DataError, match="it must be a number"):
            typed_number(text, "it")


def test_a_histogram_weighs_outcomes_and_leaves_out_codes_and_missing_values():
    frame = pd.DataFrame({"x": [1, 2, 2, 3, -9, np.nan, 2]})
    y = ["bad", "good", "bad", "good", "good", "good", "good"]
    sample = sample_of(frame, y, {"x": [-9]}, np.array([1.0, 6, 1, 1, 1, 1, 1]))
    histogram = Histogram(sample, "x", among=np.arange(7) < 6)
    assert histogram.rows_without_number == 2
    assert (histogram.between(high=2).rows, histogram.between(high=2).observed) == (3, 0.25)
    assert (histogram.between(low=3).rows, histogram.between(low=3).observed) == (0, None)


FINITE = st.floats(allow_nan=False, allow_infinity=False)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(FINITE | st.integers(-50, 50).map(float), min_size=2, max_size=12), FINITE)
@example([0.0, 1.0], 1.79e308)
@example([0.0, 5e-324], 0.0)
@example([1e17, 1e17 + 16], 1e17)
@example([17.0, 18.0, 19.0], math.nextafter(18, 0))
def test_any_threshold_lies_on_its_plot_and_counts_the_rows_below_it(values, threshold):
    sample = sample_of(pd.DataFrame({"x": values}), np.arange(len(values)) % 2)
    control = threshold_control(sample, "x", threshold)
    positions = [stop.x for stop in control.stops]
    assert positions == sorted(positions)
    assert 0 <= positions[0] <= positions[-1] <= 100
    assert len(positions) < 300
    now = control.stops[control.current]
    assert float(now.value) == control.printed
    assert f": {sum(value <= threshold for value in values)} row" in now.below


def test_a_threshold_can_be_shown_where_no_row_counts():
    sample = sample_of(pd.DataFrame({"x": [1.0, 2.0]}), [0, 1])
    control = threshold_control(sample, "x", 1.5, among=np.zeros(2, bool))
    assert control.stops[control.current].below == "Up to 1.5: 0 rows"
