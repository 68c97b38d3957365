"""The log on a primary with a synchronous standby, and behind PgBouncer in transaction mode."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from loe_serve.audit.locations import open_store
from loe_serve.audit.writer import Writer
from loe_serve.errors import AuditUnavailableError
from tests.audit.support import audit, entry, listed, summary
from tests.postgres import running_pair, running_pgbouncer, url_of_any, wait_for

WAITING = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"


@pytest.fixture(scope="module")
def pair():
    with running_pair() as (primary, standby):
        open_store(primary.url(), write=True).close()
        yield primary, standby


@pytest.fixture
def primary(pair):
    return pair[0]


@pytest.fixture
def standby(pair):
    yield pair[1]
    if not pair[1].is_running():
        pair[1].start()


def test_a_writer_passes_over_the_standby_while_the_primary_restarts(primary, standby):
    with open_store(url_of_any(standby, primary), write=True) as store:
        writer = Writer(store)
        primary.stop()
        try:
            with pytest.raises(AuditUnavailableError, match="read-only"):
                writer.probe()
            with open_store(url_of_any(primary, standby)) as reader:
                assert summary(reader)[0] == []
        finally:
            primary.start()
        (decision_id,) = writer.append([entry()])
    wait_for(lambda: decision_id in listed(standby.url()))


def test_a_writer_leaves_a_server_that_becomes_read_only(primary):
    with open_store(primary.url(), write=True) as store:
        ((backend,),) = store.query("SELECT pg_backend_pid()")
        primary.set("default_transaction_read_only", "on")
        try:
            with pytest.raises(AuditUnavailableError, match="read-only"):
                Writer(store).append([entry()])
        finally:
            primary.set("default_transaction_read_only", "off")
        Writer(store).append([entry()])
        assert store.query("SELECT pg_backend_pid()") != [(backend,)]


@pytest.mark.parametrize("pooled", [False, True], ids=["direct", "pooled"])
def test_without_the_standby_nothing_is_answered_and_no_backend_is_left(
    primary, standby, monkeypatch, pooled
):
    request_id = f"unconfirmed-{pooled}"
    with (
        running_pgbouncer(primary) as pooler,
        open_store((pooler if pooled else primary).url(), write=True) as store,
    ):
        writer = Writer(store)
        standby.stop()
        with monkeypatch.context() as patch:
            patch.setattr("loe_serve.audit.postgres_connection._SILENCE_SECONDS", 0.5)
            for attempt in (
                lambda: writer.append([entry(request_id)]),
                lambda: writer.append([entry(request_id)]),  # a retry, which finds that decision
                lambda: store.decided([request_id]),  # a batch's look-up for retries
                writer.probe,
            ):
                with pytest.raises(AuditUnavailableError, match="does not answer"):
                    attempt()
                wait_for(lambda: not primary.sql(f"SELECT pid {WAITING}"))
        (unconfirmed,) = listed(primary.url(), "--request-id", request_id)
        standby.start()
        (first,) = writer.append([entry(request_id)])
        assert first.header.decision_id == unconfirmed


def test_a_commit_whose_wait_an_administrator_cancels_is_a_failure(primary, standby):
    quiet = f"{primary.url()}&options=-cclient_min_messages%3Derror"
    with open_store(quiet, write=True) as store, ThreadPoolExecutor(1) as pool:
        standby.stop()
        commit = pool.submit(Writer(store).append, [entry()])
        wait_for(lambda: primary.sql(f"SELECT pg_cancel_backend(pid) {WAITING}"))
        with pytest.raises(AuditUnavailableError, match="not confirmed"):
            commit.result()


def test_no_setting_leaks_through_a_pooler(postgres, url):
    def session():
        with psycopg.connect(pooled, autocommit=True) as other:
            sql = "SELECT pg_backend_pid(), name, setting FROM pg_settings"
            return other.execute(sql).fetchall()

    with running_pgbouncer(postgres) as pooler:
        pooled = url.replace(str(postgres.folder), str(pooler.folder)) + "&application_name=same"
        before = session()
        with open_store(pooled, write=True) as store:
            ids = Writer(store).append([entry(subject_ref="c")])
            assert listed(pooled) == ids
            audit(pooled, "verify")
            audit(pooled, "erase", "--subject", "c")
            Writer(store).append([entry()])
            assert store.query("SHOW statement_timeout") == [("5s",)]
        assert session() == before


def test_a_writer_behind_a_pooler_notices_that_the_standby_was_promoted():
    with running_pair(synchronous=False) as (_, standby), running_pgbouncer(standby) as pooler:
        with pytest.raises(AuditUnavailableError, match="read-only"):
            open_store(pooler.url(), write=True)
        standby.promote()
        with open_store(pooler.url(), write=True) as store:
            Writer(store).append([entry()])
            assert summary(store) == ([], 1, 1)
