"""What is particular to PostgreSQL: restarts, stalls, racing writers and passwords."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from loe_serve import AuditError
from loe_serve.audit.locations import open_store
from loe_serve.audit.writer import Writer
from tests.audit.support import edit, entry, summary


def test_a_stopped_server_gives_errors_and_a_restarted_one_is_found_again(postgres, url):
    with open_store(url, write=True) as store, open_store(url, write=True) as idle:
        writer = Writer(store)
        writer.append([entry()])
        postgres.stop()
        try:
            for write in (lambda: writer.append([entry()]), writer.probe):
                with pytest.raises(AuditError):
                    write()
        finally:
            postgres.start()
        writer.probe()
        Writer(idle).append([entry()])
        assert summary(store) == ([], 2, 2)


def test_a_connection_lost_in_a_transaction_fails_it_whole(url):
    with open_store(url, write=True) as store:
        ((backend,),) = store.query("SELECT pg_backend_pid()")

        def write_through_a_loss():
            with store.transaction():
                Writer(store).stage([entry()])
                edit(url, f"SELECT pg_terminate_backend({backend}, 5000)")
                Writer(store).stage([entry("r")])

        with pytest.raises(AuditError):
            write_through_a_loss()
        assert summary(store) == ([], 0, 0)


def test_a_silent_server_is_given_up_on(url, monkeypatch):
    with open_store(url, write=True) as store:
        ((backend,),) = store.query("SELECT pg_backend_pid()")
        with monkeypatch.context() as patch:
            patch.setattr("loe_serve.audit.postgres_connection._SILENCE_SECONDS", 0.2)
            try:
                with pytest.raises(AuditError, match="does not answer"), store.transaction():
                    os.kill(backend, signal.SIGSTOP)
            finally:
                os.kill(backend, signal.SIGCONT)
        assert store.query("SELECT pg_backend_pid()") != [(backend,)]


@pytest.mark.parametrize("deadlock", [False, True])
def test_replicas_that_race_for_request_ids_share_the_decisions(url, deadlock):
    meeting = Barrier(2, timeout=10)

    def replica(request_ids):
        with open_store(url, write=True) as store:
            store.query("SET deadlock_timeout = '20ms'")
            insert = store.insert

            def insert_together(rows):
                store.insert = insert
                meeting.wait()
                if deadlock:  # each holds its first key before it asks for the other's
                    insert(rows._replace(records=rows.records[:6], payloads=[]))
                    rows = rows._replace(records=rows.records[6:])
                    meeting.wait()
                insert(rows)

            writer = Writer(store)
            writer.append([entry()])
            store.insert = insert_together
            *receipts, _ = writer.append([*map(entry, request_ids), entry()])
        ids = [one if isinstance(one, str) else one.header.decision_id for one in receipts]
        return dict(zip(request_ids, ids, strict=True))

    with ThreadPoolExecutor(2) as pool:
        one, other = pool.map(replica, ["ab", "ba" if deadlock else "ab"])
    assert one == other
    with open_store(url) as store:
        assert summary(store) == ([], 6, 2)


def test_commits_are_synchronous_and_keys_sort_by_bytes(url):
    with open_store(f"{url}&options=-csynchronous_commit%3Doff", write=True) as store:
        assert store.query("SHOW synchronous_commit") == [("on",)]
        sql = (
            "SELECT DISTINCT collation_name FROM information_schema.columns"
            " WHERE table_schema = 'public' AND data_type = 'text'"
        )
        assert store.query(sql) == [("C",)]


@pytest.mark.parametrize("password", ["hunter2", "hunter2%zz", "a@hunter2", "a/hunter2"])
def test_no_message_holds_the_password(tmp_path, password):
    with pytest.raises(AuditError) as caught:
        open_store(f"postgresql://loe:{password}@/log?host={tmp_path}")
    assert "hunter2" not in str(caught.value)
    assert "\n" not in str(caught.value)


def test_a_database_with_other_tables_is_left_alone(url):
    edit(url, "CREATE TABLE loans (id int)")
    with pytest.raises(AuditError, match="not a loe-serve audit log"):
        open_store(url, write=True)


def test_a_sqlite_log_loads_neither_the_driver_nor_cryptography(path):
    program = (
        "import sys, loe_serve.cli.audit.commands;"
        "from loe_serve.audit.locations import open_store;"
        "open_store(sys.argv[1], write=True); print({'psycopg', 'cryptography'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", program, path], text=True) == "set()\n"
