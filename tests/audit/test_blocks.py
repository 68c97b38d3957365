"""A block's rows behave as ordinary records do, on both stores."""

import json
from datetime import UTC, datetime

import numpy as np
import pytest

from loe_serve.audit.blocks import Coded, block_entry
from loe_serve.audit.chunks import row_ids, subject_hash
from loe_serve.audit.cursor import Cursor
from loe_serve.audit.erasure_sources import read_erasures
from loe_serve.audit.faults import Damage, DamagedRecord, ShortenedChain
from loe_serve.audit.filters import Filter
from loe_serve.audit.follow_ups import FollowUps, decisions_by_request
from loe_serve.audit.locations import open_store
from loe_serve.audit.retention import PurgeCounts, ReapplyCounts, Retention
from loe_serve.audit.story import read_story
from loe_serve.audit.verification import Verification
from loe_serve.audit.writer import Writer
from loe_serve.errors import AuditError, DataError
from loe_serve.v1.audit_pb2 import Outcome, RecordHeader, RecordPayload
from loe_serve.v1.model_pb2 import Action
from tests.audit.support import (
    audit,
    blob,
    decision,
    edit,
    entry,
    faults,
    listed,
    replayed,
    summary,
)
from tests.service.support import APPLICANT, small_model

ROWS = 410
OUTCOME = RecordHeader(outcome=Outcome(prediction="good")).SerializeToString()


def coded(values):
    distinct = list(dict.fromkeys(values))
    return Coded(distinct, np.array([distinct.index(value) for value in values]))


def as_block(entries, request_id=""):
    """One block that holds the same decisions as these entries."""
    payloads = [RecordPayload.FromString(one.payload) for one in entries]
    numbers = np.array([[payload.inputs["income"]] for payload in payloads], dtype=float)
    for payload in payloads:
        del payload.inputs["income"]
        payload.subject_ref = ""
    return block_entry(
        coded([one.event.header_part for one in entries]),
        ["income"],
        numbers,
        [coded([payload.SerializeToString() for payload in payloads])],
        [one.subject_ref for one in entries],
        request_id=request_id,
    )


@pytest.fixture(scope="module")
def entries():
    model = small_model()
    changes = [{"income": None if n % 50 == 7 else n * 251.1} for n in range(ROWS)]
    changes[205]["housing"] = "a houseboat"
    return [
        decision(model, APPLICANT | change, "", f"client-{n:04}")
        for n, change in enumerate(changes)
    ]


@pytest.fixture
def ids(store, entries):
    """Commit a decision, a block and a decision together, and return every record's ID."""
    store.archive(small_model())
    before, first, after = Writer(store).append([entries[0], as_block(entries, "b"), entries[1]])
    return [before, *row_ids(first, ROWS), after]


def test_rows_read_as_the_records_that_they_stand_for(log, store, entries, ids):
    records = list(store.records())
    assert [one.header.decision_id for one in records] == ids == sorted(set(ids))
    assert [one.header.sequence for one in records] == list(range(1, ROWS + 3))
    for record, own in zip(records[1:-1], entries, strict=True):
        assert record.payload == RecordPayload.FromString(own.payload)
        assert record.header.outcome == RecordHeader.FromString(own.event.header_part).outcome
    assert list(store.records(newest_first=True)) == records[::-1]
    assert list(store.block_records(ids[1])) == records[1:-1]
    assert store.find_all(ids) == dict(zip(ids, records, strict=True))
    assert (list(store.record_ids()), store.count_records()) == (ids[::-1], len(ids))
    beyond = row_ids(ids[-1], 2)[1]
    assert list(store.absent_ids([*ids, beyond])) == [beyond]
    assert store.find(beyond) is None
    assert summary(store) == ([], len(ids), 1)
    differences, replay = replayed(log)
    assert (differences, replay.decisions) == ([], len(ids))


def test_commands_select_and_show_rows(log, store, ids):
    assert listed(log, "--subject", "client-0000") == ids[:2]
    assert listed(log, "--subject", "client-0409") == [ids[-2]]
    assert list(store.records(Filter(request_id="b"))) == list(store.block_records(ids[1]))
    records = list(store.records())
    for rule in {one.header.outcome.rule_id for one in records}:
        fired = [one for one in records if one.header.outcome.rule_id == rule]
        assert list(store.records(Filter(rule_id=rule))) == fired
    assert "client-0299" in audit(log, "show", ids[300])
    exported = audit(log, "export", "--format", "jsonl").splitlines()
    assert json.loads(exported[300])["block_id"] == ids[1]


def test_a_cursor_resumes_inside_a_block(store, entries, ids):
    cursor = Cursor()
    reading = cursor.advance(store)
    first = [next(reading) for _ in range(250)]
    (later,) = Writer(store).append([as_block(entries[:3])])
    read = [one.header.decision_id for one in (*first, *cursor.advance(store))]
    assert read == [*ids, *row_ids(later, 3)]
    assert list(cursor.advance(store)) == []


def test_a_batch_holds_its_request_id(store, entries, ids):
    receipts = Writer(store).append([as_block(entries[:2], "b"), entry("b")])
    assert receipts == [store.record(ids[1])] * 2
    assert store.count_records() == len(ids)
    with pytest.raises(DataError, match="was a batch"):
        decisions_by_request(store, ["b"], None)


@pytest.mark.parametrize("row", [0, 205, 409])
def test_erasing_a_subject_leaves_the_other_rows(store, ids, row):
    follow_ups, target = FollowUps(store), ids[row + 1]
    follow_ups.record(follow_ups.final_decision(target, Action.ACTION_APPROVE, "u", "why"))
    assert read_story(store, target).final_decision
    before = store.find_all(ids)
    retention, subject = Retention(store), f"client-{row:04}"
    expected = 2 + (row == 0)
    assert retention.count_payloads(subject) == expected
    assert (retention.erase(subject), retention.erase(subject)) == (expected, 0)
    for own, record in store.find_all(ids).items():
        assert record.header == before[own].header
        if before[own].payload.subject_ref == subject:
            assert (record.payload, bool(record.erased_by)) == (None, True)
        else:
            assert record == before[own]
    assert summary(store)[0] == []


def test_a_purge_keeps_a_held_row(store, ids):
    retention = Retention(store)
    retention.hold("client-0300")
    with pytest.raises(AuditError, match="legal hold"):
        retention.erase("client-0300")
    assert retention.purge(datetime.now(UTC)) == PurgeCounts(len(ids) - 1, 2)
    assert [own for own, record in store.find_all(ids).items() if record.payload] == [ids[301]]
    assert summary(store)[0] == []


def test_an_erased_row_leaves_the_disk_and_again_after_a_restore(tmp_path, entries):
    path, backup = tmp_path / "log.db", tmp_path / "backup.db"
    with open_store(path, write=True) as store:
        store.archive(small_model())
        (first,) = Writer(store).append([as_block(entries)])
        salt = store.find(row_ids(first, ROWS)[205]).salt
    backup.write_bytes(path.read_bytes())
    subject = b"client-0205"
    traces = [subject, subject_hash(subject), salt, np.float64(205 * 251.1).tobytes()]
    assert all(trace in path.read_bytes() for trace in traces)
    with open_store(path, write=True) as store:
        Retention(store).erase(subject.decode())
        store.scrub(rewrite=True)
    with open_store(backup, write=True) as store:
        for counts in (ReapplyCounts(1, 0, 0, 0), ReapplyCounts(0, 0, 1, 0)):
            assert Retention(store).reapply(read_erasures(str(path))) == counts
        store.scrub(rewrite=True)
        assert not any(
            b"houseboat" in b"".join(c.personal.fragments) for c in store.blocks.chunks({})
        )
    on_disk = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert [trace for trace in traces if trace in on_disk] == []
    assert faults(path) == faults(backup) == []


@pytest.mark.parametrize(
    ("script", "row", "damage"),
    [
        ("UPDATE payloads SET payload = {altered}", 205, Damage.ALTERED_PAYLOAD),
        ("UPDATE payloads SET payload = {dropped}", 205, Damage.MISSING_PAYLOAD),
        ("UPDATE payloads SET payload = {junk}", 200, Damage.UNREADABLE_PAYLOAD),
        ("UPDATE payloads SET subject_key = {junk}", 200, Damage.WRONG_SUBJECT_KEY),
        ("UPDATE chunks SET header = {junk}", 200, Damage.ALTERED_CHUNK),
        ("UPDATE chunks SET row_count = 3", 200, Damage.ALTERED_CHUNK),
        ("UPDATE chunks SET block_id = 'x'", 200, Damage.STRAY_CHUNK),
        ("DELETE FROM chunks", 200, Damage.MISSING_CHUNK),
    ],
)
def test_verify_names_a_changed_row(log, store, ids, script, row, damage):
    chunk = store.blocks.chunk(f"{ids[201]}c")
    script = script.format(
        altered=blob(log, chunk.stored_payload.replace(b"client-0205", b"client-9205")),
        dropped=blob(log, chunk.personal.without([5]).serialise()),
        junk=blob(log, b"\xff\x01"),
    )
    edit(log, f"{script} WHERE decision_id = '{chunk.chunk_id}'")
    assert DamagedRecord(ids[row + 1], damage) in faults(log)


def test_a_checkpoint_covers_a_block_at_the_end_of_a_chain(log, store, entries):
    store.archive(small_model())
    Writer(store).append([as_block(entries[:5])])
    check = Verification(store)
    assert list(check) == faults(log, check.chain_ends) == []
    edit(log, "DELETE FROM records; DELETE FROM chunks; DELETE FROM payloads")
    assert faults(log, check.chain_ends) == [ShortenedChain(*check.chain_ends, 0, 5)]


def test_numbers_keep_every_bit_and_null_differs_from_absent(store):
    numbers = np.array([[0.1, -0.0, 1e300], [-np.nan, 5.0, np.inf], [5e-324, 1.0, 2.0]])
    absent = np.zeros((3, 3), bool)
    absent[2, 1] = True
    events = Coded([OUTCOME], np.zeros(3, int))
    Writer(store).append([block_entry(events, "abc", numbers, absent=absent)])
    assert [str(sorted(one.payload.inputs.items())) for one in store.records()] == [
        "[('a', 0.1), ('b', -0.0), ('c', 1e+300)]",
        "[('a', None), ('b', 5.0), ('c', inf)]",
        "[('a', 5e-324), ('c', 2.0)]",
    ]
    assert summary(store) == ([], 3, 1)


def test_a_row_of_thirty_doubles_takes_under_400_bytes(path):
    numbers = np.random.default_rng(0).random((5000, 30))
    events, names = Coded([OUTCOME], np.zeros(5000, int)), [f"input {n}" for n in range(30)]
    with open_store(path, write=True) as store:
        subjects = [f"client-{n}" for n in range(5000)]
        Writer(store).append([block_entry(events, names, numbers, (), subjects)])
    assert path.stat().st_size < 400 * 5000
