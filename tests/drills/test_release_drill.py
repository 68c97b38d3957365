"""A short run of the drill of releases and cursors, and proof that its checks can fail."""

import pytest

from benchmarks.drills_releases import check_exports, check_releases, release_repeatedly
from benchmarks.drills_server import DrillFailure
from loe_serve.v1.audit_pb2 import RecordHeader


def test_decisions_stay_within_releases_and_are_exported_once(tmp_path, postgres):
    seen = release_repeatedly(tmp_path, postgres.new_database(), kills=2)
    ends = seen.releases - seen.releases_without_end
    assert seen.exported == seen.decisions + seen.releases + ends
    assert seen.exports > 1


START = {"decision_id": "start", "model_start": {"approvals": [{"model_digest": "d"}]}}
DECISION = {"outcome": {}}
END = {"model_end": {"start_id": "start"}}


@pytest.mark.parametrize(
    ("events", "failure"),
    [
        ([DECISION, START, END], "within no release"),
        ([START, END, DECISION], "within no release"),
        ([START, DECISION | {"chain": "other replica"}, END], "within no release"),
        ([START, DECISION | {"model_digest": "other"}, END], "within no release"),
        ([START | {"model_start": {}}, END], "unapproved"),
        ([START, DECISION], "left a release open"),
    ],
)
def test_a_faulty_history_fails_the_drill(events, failure):
    headers = [
        RecordHeader(**{"model_digest": "d", "sequence": sequence} | event)
        for sequence, event in enumerate(events)
    ]
    with pytest.raises(DrillFailure, match=failure):
        check_releases(headers, kills=0)


def test_exports_may_be_late_but_neither_miss_nor_repeat():
    assert check_exports([["a", "c"], [], ["b"]], ["a", "b", "c"]) == 1
    for exports, failure in (([["a"]], "miss"), ([["a", "b"], ["b"]], "repeat")):
        with pytest.raises(DrillFailure, match=failure):
            check_exports(exports, ["a", "b"])
