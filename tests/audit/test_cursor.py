import json
import random
import shutil
import subprocess
import sys
from itertools import count, islice
from pathlib import Path

import pytest

from loe_serve.audit.cursor import Cursor, cursor_file
from loe_serve.audit.filters import Filter
from loe_serve.audit.locations import open_store
from loe_serve.audit.writer import Writer
from tests.audit.support import audit, delete, entry, listed
from tests.commands import loe


@pytest.fixture
def cursor(tmp_path):
    return tmp_path / "cursor.json"


def exported(log, cursor, *flags):
    lines = audit(log, "export", "--cursor-file", cursor, *flags).splitlines()
    return [json.loads(line)["decision_id"] for line in lines]


def refused(log, cursor, *flags):
    """The error of an export that must write nothing and leave the cursor as it was."""
    before = cursor.read_bytes() if cursor.exists() else None
    result = loe("audit", "export", "--audit", log, "--cursor-file", cursor, *flags, expect=1)
    assert not result.out
    assert (cursor.read_bytes() if cursor.exists() else None) == before
    return result.err


def writer_from(store, second):
    """A writer whose clock starts at some second of 1970."""
    return Writer(store, count(second * 10**9, 1000).__next__)


def test_a_stalled_commit_is_in_the_next_export(url, cursor):
    with (
        open_store(url, write=True) as slow,
        open_store(url, write=True) as quick,
        slow.transaction(),
    ):
        stalled = Writer(slow).stage([entry()])
        later = Writer(quick).append([entry()])
        assert exported(url, cursor) == later
    assert stalled < later
    assert exported(url, cursor) == stalled
    assert exported(url, cursor) == []


def test_each_record_is_read_once_whatever_the_clocks_and_limits(store, monkeypatch):
    monkeypatch.setattr("loe_serve.audit.store.ROWS_PER_PAGE", 7)
    monkeypatch.setattr("loe_serve.audit.store._ROWS_PER_COUNT", 11)
    rng, cursor = random.Random(0), Cursor()
    writers, written, read = [writer_from(store, 50)], [], []
    for _ in range(60):
        if rng.random() < 0.2:
            writers.append(writer_from(store, rng.randrange(100)))
        written += rng.choice(writers).append([entry()] * rng.randint(1, 5))
        if rng.random() < 0.5:
            read += islice(cursor.advance(store), rng.choice([1, 4, None]))
    read += cursor.advance(store)
    assert sorted(record.header.decision_id for record in read) == sorted(written)


def test_what_commits_during_an_export_waits_for_the_next(store):
    early, late, cursor = writer_from(store, 1), writer_from(store, 9), Cursor()
    first = early.append([entry()]) + late.append([entry()])
    reading = cursor.advance(store)
    second = writer_from(store, 0).append([entry()]) + early.append([entry()])
    assert [record.header.decision_id for record in reading] == first
    assert [record.header.decision_id for record in cursor.advance(store)] == second


def test_a_cursor_keeps_to_its_filters(log, store, cursor):
    ids = Writer(store).append([entry(caller=name, rule_id=rule) for name in "ab" for rule in "xy"])
    flags = ("--caller", "b", "--rule", "y", "--since", "2001-01-01")
    writer_from(store, 1).append([entry(caller="b", rule_id="y")])
    assert exported(log, cursor, *flags) == ids[3:]
    assert exported(log, cursor, *flags) == []
    assert "other filters" in refused(log, cursor)


@pytest.mark.parametrize(
    "flags", ["--until 2030-01-01", "--subject a", "--request-id a", "--newest-first"]
)
def test_flags_that_would_lose_records_are_refused(path, cursor, flags):
    open_store(path, write=True).close()
    assert flags.split()[0] in refused(path, cursor, *flags.split())


def test_a_restored_or_another_log_is_refused(path, tmp_path, cursor):
    backup, other = tmp_path / "backup.db", tmp_path / "other.db"
    for log in (path, other):
        with open_store(log, write=True) as store:
            Writer(store).append([entry()])
    shutil.copy(path, backup)
    for log in (path, backup):
        with open_store(log, write=True) as store:
            Writer(store).append([entry()])
    assert exported(path, cursor) == listed(path)
    for log in (backup, other):
        assert "another log, or was restored" in refused(log, cursor)


def test_a_deleted_record_stops_the_export(log, store, cursor):
    writer = Writer(store)
    old = writer.append([entry()] * 2)
    exported(log, cursor)
    delete(log, writer.append([entry()] * 2)[0])
    assert "number 3 is next" in refused(log, cursor)
    delete(log, old[0])
    assert "no longer holds" in refused(log, cursor)


@pytest.mark.parametrize("text", ["[]", "{", '{"loe_audit_cursor": 1, "last": [[1, 2]]}'])
def test_another_file_is_not_taken_for_a_cursor(path, cursor, text):
    open_store(path, write=True).close()
    cursor.write_text(text)
    assert "is not a cursor file" in refused(path, cursor)
    assert "--out would overwrite" in refused(path, cursor, "--out", cursor)
    assert "--cursor-file would overwrite" in refused(path, path)


def test_two_exports_cannot_share_a_cursor_at_once(path, cursor):
    open_store(path, write=True).close()
    with cursor_file(cursor, Filter()):
        assert "another export" in refused(path, cursor)


def test_the_cursor_stays_if_the_output_fails(path, cursor, tmp_path):
    with open_store(path, write=True) as store:
        ids = Writer(store).append([entry()])
    command = [sys.executable, "-m", "loe_serve", "audit", "export", "--audit", path]
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([*command, "--cursor-file", cursor], stdout=full, check=False)
    assert done.returncode
    out = tmp_path / "out.jsonl"
    audit(path, "export", "--cursor-file", cursor, "--out", out)
    assert [json.loads(out.read_text())["decision_id"]] == ids
    assert exported(path, cursor) == []
