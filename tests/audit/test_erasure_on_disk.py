"""An erasure leaves nothing in a SQLite file, and holds up no writer while it runs."""

import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pytest

from loe_serve import AuditError
from loe_serve.audit import sqlite
from loe_serve.audit.locations import open_store
from loe_serve.audit.retention import Retention
from loe_serve.audit.sqlite_rewrite import rewrite_payloads
from loe_serve.audit.writer import Writer
from tests.audit.support import audit, edit, entry, faults, listed
from tests.commands import loe


@pytest.fixture
def writer(path):
    """A writer that keeps the log open, as a server does, after 1,200 records."""
    numbers = random.Random(0).choices(range(300), k=1200)
    with open_store(path, write=True) as store:
        writer = Writer(store)
        writer.append([entry(subject_ref=f"person-{number:04}") for number in numbers])
        yield writer


def on_disk(path):
    """Read in another process, because closing the file here would drop SQLite's locks on it."""
    return subprocess.run(["cat", *path.parent.iterdir()], capture_output=True, check=True).stdout


def names(store):
    return sorted(store.query("SELECT name, sql FROM sqlite_master"))


def test_writing_erasing_and_verifying_go_on_at_every_step_of_a_rewrite(path, writer):
    before, steps = names(writer.store), 0
    with open_store(path, write=True) as store:
        for steps, _ in enumerate(rewrite_payloads(store), 1):
            writer.append([entry(subject_ref="new")])
            assert Retention(writer.store).erase(f"person-{steps:04}")
            assert faults(path) == []
    assert steps >= 6
    assert (faults(path), names(writer.store)) == ([], before)
    assert len(listed(path, "--subject", "new")) == steps


@pytest.mark.parametrize("steps", [2, 4], ids=["while copying", "after the exchange"])
def test_an_interrupted_rewrite_keeps_no_erased_row_and_is_cleared_up(path, writer, steps):
    before = names(writer.store)
    with open_store(path, write=True) as store:
        assert len(list(islice(rewrite_payloads(store), steps))) == steps
    audit(path, "erase", "--subject", "person-0007", "--no-rewrite")
    kept = {key for (key,) in writer.store.query("SELECT subject_key FROM payloads_spare")}
    assert kept
    assert b"person-0007" not in kept
    audit(path, "erase", "--subject", "person-0007")
    assert (faults(path), names(writer.store)) == ([], before)
    assert b"person-0007" not in on_disk(path)


def test_a_later_run_does_the_rewrite_that_was_put_off(path, writer):
    result = loe("audit", "purge", "--audit", path, "--older-than", "0", "--no-rewrite")
    assert "can remain" in result.err
    audit(path, "purge", "--older-than", "0")
    assert b"person-" not in on_disk(path)


def test_a_long_reader_delays_the_erasure_but_no_writer(path, writer, monkeypatch):
    monkeypatch.setattr(sqlite, "_READER_WAIT_SECONDS", 0.5)
    with open_store(path) as reader, reader.snapshot(), ThreadPoolExecutor() as pool:
        reader.query("SELECT count(*) FROM records")
        erasing = pool.submit(audit, path, "erase", "--subject", "person-0007", "--no-rewrite")
        while not erasing.done():
            writer.append([entry()])  # it would raise if it were locked out
        with pytest.raises(AuditError, match=r"a reader.*old copies remain .*-wal"):
            erasing.result()
    assert b"person-0007" in on_disk(path)
    audit(path, "erase", "--subject", "person-0007")
    assert b"person-0007" not in on_disk(path)


def test_erasing_nobody_writes_nothing_and_waits_for_no_reader(path, writer):
    audit(path, "erase", "--subject", "person-0007")
    before = on_disk(path).count(b"person-"), writer.store.query("PRAGMA data_version")
    with open_store(path) as reader, reader.snapshot():
        reader.query("SELECT count(*) FROM records")
        assert audit(path, "erase", "--subject", "nobody") == "Erased 0 payloads\n"
    assert (on_disk(path).count(b"person-"), writer.store.query("PRAGMA data_version")) == before


def test_an_erasure_needs_no_temporary_file(path, writer):
    """Creating a file in a folder changes the folder's time, even if the file is deleted again."""
    writer.append([entry(subject_ref="x" * 250)] * 8000)  # more than SQLite's cache holds
    temporary = path.parent / "temporary"
    temporary.mkdir()
    before = temporary.stat().st_mtime_ns
    erase = ["audit", "erase", "--audit", path, "--subject", "person-0007"]
    program = [sys.executable, "-c", "from loe_serve.cli.main import main; main()"]
    subprocess.run([*program, *erase], env={"SQLITE_TMPDIR": str(temporary)}, check=True)
    assert temporary.stat().st_mtime_ns == before


def test_a_rewrite_that_cannot_run_still_empties_the_wal_and_says_what_remains(path, writer):
    edit(path, "CREATE INDEX mine ON payloads (salt)")
    with pytest.raises(AuditError, match=r"drop the index mine.*may remain in unused parts"):
        audit(path, "erase", "--subject", "person-0007")
    assert path.with_name(f"{path.name}-wal").stat().st_size == 0
    assert faults(path) == []
