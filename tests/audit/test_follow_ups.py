import json
import time
from concurrent.futures import ThreadPoolExecutor
from uuid import UUID

import pytest

from loe_serve.audit.follow_ups import FollowUps
from loe_serve.audit.locations import open_store
from loe_serve.audit.writer import Writer
from tests.audit.support import decision, faults, write
from tests.commands import loe
from tests.monitoring.support import outcomes_file
from tests.service.support import APPLICANT, small_model


def run(log, *arguments):
    return json.loads(loe("audit", *arguments, "--audit", log, "--json").out)


def refused(log, *arguments):
    return loe("audit", *arguments, "--audit", log, expect=1).err


def outcomes(log):
    with open_store(log) as store:
        return [
            (record.header.loan_outcome.decision_id, record.payload and record.payload.loan_status)
            for record in store.events("loan_outcome")
        ]


def test_a_final_decision_is_repeated_or_superseded(log, ids):
    final = ["record-final", "--reason", "payslips seen", "--operator", "desk-4", "--action"]
    first = run(log, *final, "approve", str(UUID(ids[0])).upper())
    assert run(log, *final, "approve", "--request-id", "r-0") == first | {"repeated": True}
    assert run(log, *final, "decline", ids[0])["superseded_id"] == first["record_id"]
    with open_store(log) as store:
        _, latest = store.events_about(ids[0])
    assert (latest.payload.underwriter, latest.payload.subject_ref) == ("desk-4", "c-0")
    assert b"payslips" not in latest.header.SerializeToString()
    assert not faults(log)


def test_only_a_decision_can_be_followed(log, ids):
    record = ["record-outcome", "--outcome", "bad"]
    for wrong in (ids[4], "0" * 32, "a\0b", "\udcff"):
        assert "has no decision" in refused(log, *record, wrong)
    assert "either" in refused(log, *record)
    assert "either" in refused(log, *record, ids[0], "--request-id", "r-0")
    assert "'bad', 'good'" in refused(log, "record-outcome", ids[0], "--outcome", "late")
    assert not outcomes(log)


def test_a_request_id_of_two_callers_needs_one_named(log):
    model = small_model()
    entries = [decision(model, APPLICANT, "r")._replace(caller=name) for name in ("web", "branch")]
    _, by_branch = write(log, model, entries)
    record = ["record-outcome", "--outcome", "bad", "--request-id", "r"]
    assert "--caller" in refused(log, *record)
    assert run(log, *record, "--caller", "branch")["decision_id"] == by_branch


def test_follow_ups_go_with_an_erased_decision_and_none_is_added(log, ids, tmp_path):
    run(log, "record-outcome", ids[0], "--outcome", "bad")
    loe("audit", "erase", "--subject", "c-0", "--audit", log)
    assert "erased" in refused(log, "record-outcome", ids[0], "--outcome", "good")
    assert run(log, "import-outcomes", outcomes_file(tmp_path, [(ids[0], "good")]))["erased"] == 1
    assert outcomes(log) == [(ids[0], None)]
    assert not faults(log)


def test_a_correction_is_the_latest_although_the_clock_is_behind(store):
    model = small_model()
    store.archive(model)
    ahead = Writer(store, lambda: time.time_ns() + 3600 * 10**9)
    (decided,) = ahead.append([decision(model, APPLICANT)])
    said = ["good", "bad"] * 4
    for outcome in said:
        follow_ups = FollowUps(store)
        follow_ups.record(follow_ups.outcome(decided, model.digest, outcome))
    assert [record.payload.loan_status for record in store.events_about(decided)] == said


def test_writers_that_race_add_one_record(log, ids):
    def record(_):
        with open_store(log, write=True) as store:
            follow_ups = FollowUps(store)
            return follow_ups.record(follow_ups.outcome(ids[0], small_model().digest, "bad"))

    with ThreadPoolExecutor(6) as pool:
        receipts = list(pool.map(record, range(6)))
    assert len({receipt.record_id for receipt in receipts}) == len(outcomes(log)) == 1


def test_an_import_can_be_repeated_and_corrected(log, ids, tmp_path):
    path = outcomes_file(tmp_path, [(ids[0], "BAD"), (ids[0], "bad"), (ids[1], ""), ("x", "bad")])
    importing = ["import-outcomes", path, "--skip-unknown"]
    counts = {"added": 1, "superseded": 0, "repeated": 1, "blank": 1, "erased": 0, "unknown": 1}
    assert run(log, *importing, "--dry-run") == counts
    assert not outcomes(log)
    assert run(log, *importing) == counts
    assert run(log, *importing) == counts | {"added": 0, "repeated": 2}
    path = outcomes_file(tmp_path, [("r-0", "good")], "request_id,result")
    assert run(log, "import-outcomes", path, "--target", "result")["superseded"] == 1
    assert outcomes(log) == [(ids[0], "bad"), (ids[0], "good")]
    assert not faults(log)


@pytest.mark.parametrize(
    ("row", "outcome", "message"),
    [(1, "late", "knows only"), (0, "good", "two outcomes"), (4, "bad", "--skip-unknown")],
)
def test_one_faulty_row_stops_the_whole_import(log, ids, tmp_path, row, outcome, message):
    path = outcomes_file(tmp_path, [(ids[0], "bad"), (ids[row], outcome)])
    assert message in refused(log, "import-outcomes", path)
    assert not outcomes(log)
