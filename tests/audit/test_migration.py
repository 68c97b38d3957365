"""The log of release 0.1.0 moves to the present format, on both stores."""

import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import psycopg
import pytest

from loe_serve import AuditError, load
from loe_serve.audit.locations import open_store
from loe_serve.audit.store import Store
from loe_serve.audit.verification import Verification
from loe_serve.audit.writer import Writer
from tests.audit.support import audit, edit, event, is_postgres
from tests.conftest import ROOT
from tests.released.logs import copy_log

RELEASE = ROOT / "tests" / "released" / "0.1.0"
SIGNED = "--checkpoint", RELEASE / "checkpoint.json", "--public-key", RELEASE / "audit.pub"
KILLED_BEFORE_COMMIT = """
import os, sys
from loe_serve.audit.locations import open_store
from loe_serve.audit.store import Store

def query(store, sql, values=(), run=Store.query):
    rows = run(store, sql, values)
    if sql.startswith("UPDATE meta"):
        os.kill(os.getpid(), 9)
    return rows

Store.query = query
open_store(sys.argv[1], write=True)
"""


@pytest.fixture
def old(log, tmp_path):
    return copy_log(RELEASE, tmp_path, log if is_postgres(log) else None)


def contents(log):
    with open_store(log) as store:
        return store.format_version, list(store.stored_records()), list(Verification(store))


def test_readers_leave_the_log_alone_and_a_migration_changes_no_record(old):
    audit(old, "verify", *SIGNED)
    audit(old, "models")
    version, stored, found = contents(old)
    assert (version, found) == (1, [])
    assert audit(old, "migrate") == "Migrated the log from format 1 to 2\n"
    assert audit(old, "migrate") == "The log already has format 2\n"
    assert contents(old) == (2, stored, [])
    audit(old, "verify", *SIGNED)


def test_a_reader_that_opened_before_the_migration_sees_later_events(old):
    with open_store(old) as reader, open_store(old) as checker:
        assert list(reader.events("model_start")) == []
        with open_store(old, write=True) as store:
            ids = Writer(store).append([event(model_start={"replica": "a"})])
        assert [record.header.decision_id for record in reader.events("model_start")] == ids
        assert list(Verification(checker)) == []


def test_a_failure_after_any_statement_changes_nothing(old, monkeypatch):
    before, run, left = contents(old), Store.query, 0

    def query(store, sql, values=()):
        nonlocal left
        rows = run(store, sql, values)
        if sql.startswith(("CREATE", "UPDATE")) and (left := left - 1) == 0:
            raise AuditError("cut off")
        return rows

    monkeypatch.setattr(Store, "query", query)
    for statements in range(1, 5):
        left = statements
        with pytest.raises(AuditError, match="cut off"):
            open_store(old, write=True)
        assert contents(old) == before
    assert "Migrated" in audit(old, "migrate")


def test_a_killed_migration_changes_nothing(old):
    before = contents(old)
    killed = subprocess.run([sys.executable, "-c", KILLED_BEFORE_COMMIT, old], check=False)
    assert killed.returncode == -signal.SIGKILL
    assert contents(old) == before
    assert "Migrated" in audit(old, "migrate")


def test_of_writers_that_start_together_one_migrates(old):
    together = Barrier(4)

    def start(_):
        together.wait()
        with open_store(old, write=True) as store:
            Writer(store).append([event(model_start={"replica": "a"})])
            return store.migrated_from

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(start, range(4)), key=bool) == [None, None, None, 1]
    audit(old, "verify", *SIGNED)


def test_a_role_that_cannot_migrate_is_told_who_can_and_then_needs_no_new_grant(
    postgres, url, tmp_path
):
    copy_log(RELEASE, tmp_path, url)
    edit(
        url,
        """CREATE ROLE "Old?%s" LOGIN; CREATE ROLE old_reader LOGIN;
        GRANT USAGE ON SCHEMA public TO PUBLIC;
        GRANT SELECT, INSERT ON ALL TABLES IN SCHEMA public TO "Old?%s";
        GRANT SELECT ON ALL TABLES IN SCHEMA public TO old_reader""",
    )
    writer, reader = f"{url}&user=Old%3F%25s", f"{url}&user=old_reader"
    with pytest.raises(AuditError, match=r"permission denied.*run `loe audit migrate`"):
        open_store(writer, write=True)
    audit(url, "migrate")
    with open_store(writer, write=True) as store:
        Writer(store).append([event(model_start={"replica": "a"})])
    audit(reader, "verify", *SIGNED)
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        edit(reader, "INSERT INTO events VALUES ('a', 'b', 'c')")


def test_the_old_logs_models_are_listed_and_extracted_as_they_were_served(old, tmp_path):
    listed = list(map(json.loads, audit(old, "models", "--json").splitlines()))
    assert len(listed) == len(list(RELEASE.glob("*.loe")))
    for model in listed:
        served, out = RELEASE / f"{model['names'][0]}.loe", tmp_path / "out.loe"
        audit(old, "models", "--extract", model["model_digest"][:8], "--out", out)
        assert out.read_bytes() == served.read_bytes()
        assert model["kind"] == load(served).kind
    for digest, cause in (("abc", "8 or more"), ("0" * 8, "no archived model")):
        with pytest.raises(AuditError, match=cause):
            audit(old, "models", "--extract", digest, "--out", out)
