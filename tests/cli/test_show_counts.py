"""`loe show` tells apart the rows that a rule matches and those that it decides."""

from tests.commands import loe
from tests.routes import shown_rules, write_rules
from tests.service.support import clause


def test_matched_and_decided_rows_are_labelled_apart(tmp_path):
    y = ["bad"] * 6 + ["bad", "bad", "bad", "good"] + ["good"] * 10
    first, second = (("bad", clause("income", at_most=limit)) for limit in (6, 10))
    path = write_rules(tmp_path, range(1, 21), y, first, second)
    assert [(rule["matched"], rule["decided"]) for rule in shown_rules(path)] == [(6, 6), (10, 4)]
    lines = [line.split() for line in loe("show", path).out.splitlines()[1:]]
    assert [line[-2:] for line in lines if line[:1] in (["#"], ["2"])] == [
        ["Matched", "Decided"],
        ["10", "4"],
    ]
