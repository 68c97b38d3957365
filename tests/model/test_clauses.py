import pytest
from hypothesis import given

from loe_serve.model.clauses import Clause, Range, all_seen
from loe_serve.model.values import text_form
from tests import strategies
from tests.cases import feature_from_case

FORM = strategies.FEATURES[1]
NUMBER = feature_from_case(FORM)
JOB = feature_from_case({"name": "job", "kind": "category", "categories": [*"abcde", "x or y"]})
number_clauses = strategies.clauses(FORM).map(lambda form: Clause.from_json(form, NUMBER))


@given(number_clauses, number_clauses)
def test_set_operations_mean_what_they_say(first, second):
    either = first.union(second)
    for value in (None, *strategies.NUMBERS):
        a, b = first.holds(NUMBER, value), second.holds(NUMBER, value)
        assert first.intersect(second).holds(NUMBER, value) == (a and b)
        assert either is None or either.holds(NUMBER, value) == (a or b)
        assert len(first.thresholds) == 2 or first.complement(NUMBER).holds(NUMBER, value) != a


@pytest.mark.parametrize(
    ("clause", "text"),
    [
        (Clause("y", Range(None, 59.0)), "y <= 59"),
        (Clause("y", Range(0.1, 0.25)), "0.1 < y <= 0.25"),
        (Clause("y", Range(28.0), (-7.0,), missing=True), "y > 28 or is -7 or is missing"),
        (Clause("y", missing=True), "y is missing"),
        (Clause("job", categories=("a",)), "job is a"),
        (Clause("job", categories=("a", "x or y")), 'job is one of {a, "x or y"}'),
        (Clause("job", categories=(*"abcd", "x or y")), "job is a known value other than {e}"),
    ],
)
def test_wording(clause, text):
    assert clause.text(NUMBER if clause.feature == "y" else JOB) == text


def test_a_complement_lists_only_what_training_saw():
    feature = feature_from_case({"name": "z", "kind": "number", "never_missing": True})
    assert not all_seen(feature).missing
    assert Clause("z", Range(None, 1.0)).complement(feature) == Clause("z", Range(1.0))


def test_one_text_form():
    assert [text_form(v) for v in (1, 1.0, "1", True, 0.5)] == ["1", "1", "1", "true", "0.5"]
