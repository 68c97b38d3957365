import asyncio
import fcntl
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from hashlib import sha256

import pytest

from benchmarks.audit_lookups import fill, lookups, plan
from loe_serve import AuditError
from loe_serve.audit.filters import Filter
from loe_serve.audit.group_commit import GroupCommit
from loe_serve.audit.locations import open_store
from loe_serve.audit.records import EPOCH
from loe_serve.audit.writer import Writer
from loe_serve.v1.audit_pb2 import RecordHeader
from tests.audit.support import edit, entry, is_postgres, summary
from tests.service.support import run_sql


def test_the_stored_bytes_follow_the_specification(store):
    writer = Writer(store)
    ids = writer.append([entry(subject_ref="c-1")] * 2) + writer.append([entry()])
    link, salts = bytes(32), set()
    for sequence, stored in enumerate(store.stored_records(), 1):
        header = RecordHeader.FromString(stored.header)
        link = sha256(link + stored.header).digest()
        salts.add(stored.salt)
        assert (stored.link, header.sequence) == (link, sequence)
        assert header.commitment == sha256(stored.salt + stored.payload).digest()
        assert ids[sequence - 1] == f"{header.time_us:014x}{header.chain}{sequence == 2:06x}"
    assert len(salts) == 3


def test_two_writers_share_a_log_and_its_request_ids(store, log):
    def append_all(own):
        writer = Writer(own)
        return [writer.append([entry(f"r-{n}")])[0] for n in range(40)]

    with open_store(log, write=True) as other, ThreadPoolExecutor(2) as pool:
        receipts = [receipt for some in pool.map(append_all, (store, other)) for receipt in some]
    assert sum(isinstance(receipt, str) for receipt in receipts) == 40
    assert summary(store)[:2] == ([], 40)


def test_a_failed_commit_leaves_nothing_and_starts_a_new_chain(store, log):
    writer = Writer(store)
    writer.append([entry()])
    edit(log, "ALTER TABLE payloads RENAME TO away")
    with pytest.raises(AuditError, match="payloads"):
        writer.append([entry(), entry()])
    edit(log, "ALTER TABLE away RENAME TO payloads")
    writer.append([entry("r-1")])
    assert summary(store) == ([], 2, 2)


def test_a_clock_that_steps_back_or_stands_starts_a_new_chain(store):
    ticks = iter([5000, 6000, 2000, 2000])
    writer = Writer(store, lambda: next(ticks))
    for _ in range(4):
        writer.append([entry()])
    assert summary(store) == ([], 4, 3)


def test_waiting_calls_share_a_commit_and_one_that_gives_up_harms_none(store):
    async def call_together():
        log = GroupCommit(Writer(store))
        first, gives_up, last = (log.append([entry(subject_ref=ref)] * 2) for ref in "abc")
        gives_up.cancel()
        receipts = await first + await last
        await log.close()
        return receipts

    records = [store.record(receipt) for receipt in asyncio.run(call_together())]
    assert [record.payload.subject_ref for record in records] == ["a", "a", "c", "c"]
    assert len({record.header.time_us for record in records}) == 1
    assert summary(store) == ([], 6, 1)


@pytest.mark.parametrize(
    ("first_group", "arrivals", "next_group"), [(3, 10, 10), (3, 30, 16), (2, 10, 1)]
)
def test_a_busy_group_grows_while_entries_arrive(
    store, monkeypatch, first_group, arrivals, next_group
):
    later = []

    async def run():
        log = GroupCommit(Writer(store))

        async def one_arrives(_seconds):
            if len(later) < arrivals:
                later.append(log.append([entry()]))

        monkeypatch.setattr("loe_serve.audit.group_commit.perf_counter", lambda: 0.0)
        monkeypatch.setattr(asyncio, "sleep", one_arrives)
        for _ in range(first_group):
            log.append([entry()])
        await log.close()

    asyncio.run(run())
    times = [store.record(own.result()[0]).header.time_us for own in later]
    assert times.count(times[0]) == next_group


def test_an_entry_that_cannot_be_made_fails_alone(store):
    async def three_calls():
        log = GroupCommit(Writer(store))
        calls = [log.append_later(make) for make in (entry, lambda: 1 / 0, entry)]
        results = await asyncio.gather(*calls, return_exceptions=True)
        await log.close()
        return results, log.commits, log.pending

    (first, failure, third), commits, pending = asyncio.run(three_calls())
    assert isinstance(failure, ZeroDivisionError)
    assert [record.header.decision_id for record in store.records()] == first + third
    assert (commits, pending) == (1, 0)


def test_filters_hold_across_pages(store):
    seconds = iter([10**9, 2 * 10**9, 3 * 10**9])
    writer = Writer(store, lambda: next(seconds))
    group = [entry(subject_ref=f"c-{n}", rule_id=f"r{n % 2}") for n in range(600)]
    ids = [writer.append(group) for _ in range(3)]

    def found(**conditions):
        return [record.header.decision_id for record in store.records(Filter(**conditions))]

    two, three = (EPOCH + timedelta(seconds=n) for n in (2, 3))
    assert found() == ids[0] + ids[1] + ids[2]
    assert found(since=two, until=three) == ids[1]
    assert found(since=two, rule_id="r1") == (ids[1] + ids[2])[1::2]
    assert found(subject_ref="c-7") == [some[7] for some in ids]
    assert found(until=EPOCH - timedelta(days=1)) == []


@pytest.mark.parametrize("suffix", ["", "-wal"])
def test_a_log_whose_file_is_moved_takes_no_records_until_it_is_back(tmp_path, suffix):
    file, aside = tmp_path / f"audit.db{suffix}", tmp_path / "aside"
    with open_store(tmp_path / "audit.db", write=True) as store:
        writer = Writer(store)
        file.rename(aside)
        with pytest.raises(AuditError, match="moved or deleted"):
            writer.append([entry()])
        with pytest.raises(AuditError, match="moved or deleted"):
            writer.probe()
        aside.rename(file)
        writer.append([entry()])
        assert summary(store) == ([], 1, 1)


def test_a_log_that_is_rotated_away_keeps_its_last_records(tmp_path):
    with open_store(tmp_path / "audit.db", write=True) as store:
        Writer(store).append([entry(), entry()])
        (tmp_path / "audit.db").rename(tmp_path / "old.db")
    with open_store(tmp_path / "old.db") as store:
        assert summary(store) == ([], 2, 1)


def test_a_new_log_is_private(path):
    with open_store(path, write=True):
        assert {file.stat().st_mode & 0o077 for file in path.parent.iterdir()} == {0}


def test_a_writer_waits_for_the_side_files_lock(path, monkeypatch):
    monkeypatch.setattr("loe_serve.audit.sqlite._BUSY_SECONDS", 0.01)
    with open_store(path, write=True) as store:
        with path.with_name(f"{path.name}-lock").open() as other:
            fcntl.flock(other, fcntl.LOCK_EX)
            with pytest.raises(AuditError, match="another writer keeps it locked"):
                Writer(store).append([entry()])
        Writer(store).append([entry()])
        assert summary(store) == ([], 1, 1)


def test_several_writers_may_be_first(log):
    def start(_):
        with open_store(log, write=True) as own:
            Writer(own).append([entry()])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(start, range(4)))
    with open_store(log) as store:
        assert summary(store) == ([], 4, 4)


def test_a_request_id_belongs_to_its_caller(store):
    pairs = [("ab", ""), ("a", "b"), ("a", ""), ("a\0", "b"), ("a", "\0b"), ("a", "b")]
    group = [entry(request_id, caller=caller) for request_id, caller in pairs]
    *ids, repeated = Writer(store).append(group)
    assert repeated.header.decision_id == ids[1]
    assert [first.header.decision_id for first in Writer(store).append(group)] == [*ids, ids[1]]
    assert store.decided(["a", "ab", ""], "b") == {"a": repeated}
    found = [record.header.caller for record in store.records(Filter(request_id="a"))]
    assert found == ["b", "", "\0b"]
    assert summary(store) == ([], 5, 1)


def test_a_probe_writes_but_adds_no_record(store, log):
    written = "SELECT pg_current_wal_flush_lsn()" if is_postgres(log) else "SELECT * FROM meta"
    before = store.query(written)
    Writer(store).probe()
    assert store.query(written) != before
    assert summary(store) == ([], 0, 0)
    with open_store(log) as reader, pytest.raises(AuditError, match=r"read-?only"):
        Writer(reader).probe()


def test_look_ups_use_indexes(store):
    decision_id, _ = fill(store, 4000)
    indexes = ["records USING PRIMARY KEY|records_pkey", "by_request", "by_subject", "by_rule"]
    for lookup, index in zip(lookups(store, decision_id).values(), indexes, strict=True):
        steps = "\n".join(plan(store, lookup))
        assert lookup()
        assert re.search(index, steps), steps
        assert not re.search(r"(SCAN|Seq Scan on) (records|payloads)", steps), steps


@pytest.mark.parametrize("write", [False, True])
def test_foreign_files_are_named_and_left_alone(tmp_path, write):
    (tmp_path / "text").write_text("income,debt\n" * 100)
    run_sql(tmp_path / "other.db", "CREATE TABLE meta (x); INSERT INTO meta VALUES (1)")
    for path in (tmp_path / "text", tmp_path / "other.db"):
        before = path.read_bytes()
        with pytest.raises(AuditError, match="not a loe-serve audit log"):
            open_store(path, write=write)
        assert path.read_bytes() == before


def test_a_newer_log_names_both_versions(store, log):
    edit(log, "UPDATE meta SET value = '3'")
    with pytest.raises(AuditError, match="version 3 and this release reads up to 2"):
        open_store(log)


def test_a_url_is_refused_without_its_password():
    with pytest.raises(AuditError, match="mysql:// is not supported") as caught:
        open_store("mysql://user:secret@example.invalid/log", write=True)
    assert "secret" not in str(caught.value)
