"""Which schema holds the log, the least grants, and which failures are worth another try."""

import re
from pathlib import Path

import psycopg
import pytest

from loe_serve import AuditError, Client
from loe_serve.audit.locations import open_store
from loe_serve.audit.writer import Writer
from loe_serve.errors import AuditUnavailableError
from tests.audit.support import audit, command, edit, entry, listed
from tests.postgres import running_pgbouncer
from tests.service.support import APPLICANT, running, small_model

MANUAL = Path(__file__).parents[2] / "docs/audit/postgresql.md"


@pytest.fixture(scope="module", autouse=True)
def roles(postgres):
    for role in ("loe_auditor", "loe_writer", "loe_eraser"):
        postgres.sql(f"CREATE ROLE {role} LOGIN")


@pytest.fixture
def granted(url):
    """An empty log, on which the three roles have exactly the grants that the manual lists."""
    open_store(url, write=True).close()
    (grants,) = re.findall(r"```sql\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    edit(url, grants)
    yield url
    edit(url, "DROP SCHEMA IF EXISTS loe_writer, cards CASCADE")


def as_role(url, role):
    return url.replace("//loe@", f"//{role}@")


def append(url):
    with open_store(url, write=True) as store:
        return Writer(store).append([entry()])


def test_each_role_does_its_work_with_the_manuals_grants(granted, tmp_path):
    writer, auditor, eraser = (
        as_role(granted, f"loe_{role}") for role in ("writer", "auditor", "eraser")
    )
    with running(small_model(), writer) as service, Client(service.address) as client:
        first, again = (client.decide(APPLICANT, request_id="r", subject_ref="c") for _ in "12")
    with open_store(writer, write=True) as store:
        Writer(store).probe()
    assert listed(auditor) == [first.decision_id] == [again.decision_id]
    audit(auditor, "show", first.decision_id)
    audit(auditor, "replay")
    audit(auditor, "export", "--format", "jsonl")
    for action in ("hold", "release", "erase"):
        audit(eraser, action, "--subject", "c")
    audit(eraser, "purge", "--before", "2020-01-01")
    audit(auditor, "verify")
    command("keygen", "--key", tmp_path / "key", "--public-key", tmp_path / "pub")
    audit(auditor, "checkpoint", "--key", tmp_path / "key", "--out", tmp_path / "signed.json")
    for role, forbidden in [
        (auditor, "INSERT INTO meta VALUES ('a', 'b')"),
        (writer, "DELETE FROM payloads"),
        (writer, "UPDATE meta SET value = '2'"),
        (eraser, "UPDATE records SET rule_id = 'other'"),
    ]:
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            edit(role, forbidden)


def test_a_probe_fails_without_a_grant_that_decisions_need(granted):
    edit(granted, "REVOKE INSERT ON payloads FROM loe_writer")
    with (
        open_store(as_role(granted, "loe_writer"), write=True) as store,
        pytest.raises(AuditError, match="permission denied for table payloads") as caught,
    ):
        Writer(store).probe()
    assert not isinstance(caught.value, AuditUnavailableError)


def test_a_probe_waits_for_no_row_and_leaves_none(granted):
    edit(granted, "INSERT INTO meta VALUES ('probe', 'left by 0.1.0')")
    with open_store(granted, write=True) as store, psycopg.connect(granted) as other:
        held = other.execute("SELECT * FROM meta FOR UPDATE").fetchall()
        Writer(store).probe()
        assert store.query("SELECT * FROM meta") == held


def test_a_role_that_gets_its_own_schema_keeps_its_log(granted):
    writer = as_role(granted, "loe_writer")
    ids = append(writer)
    edit(granted, "CREATE SCHEMA AUTHORIZATION loe_writer")
    ids += append(writer)
    assert listed(writer) == listed(granted) == ids


def test_a_log_that_the_role_can_no_longer_see_is_not_replaced(granted):
    edit(granted, "CREATE SCHEMA AUTHORIZATION loe_writer")
    edit(granted, "REVOKE USAGE ON SCHEMA public FROM loe_writer")
    with pytest.raises(AuditError, match="there is an audit log in the schema 'public'"):
        append(as_role(granted, "loe_writer"))


def test_a_url_can_choose_a_schema_for_a_second_log(granted):
    cards = f"{granted}&options=-csearch_path%3Dcards"
    with pytest.raises(AuditError, match="names no schema"):
        append(cards)
    edit(granted, "CREATE SCHEMA cards")
    assert append(cards) == listed(cards)
    assert listed(granted) == []


def test_a_schemas_name_stays_a_name(postgres):
    url = postgres.new_database()
    edit(url, 'ALTER SCHEMA public RENAME TO "A;%s?"')
    odd = f"{url}&options=-csearch_path%3D%22A;%25s?%22"
    assert append(odd) == listed(odd)


@pytest.mark.parametrize(
    ("parameter", "cause"),
    [
        ("user=nobody_at_all", "does not exist"),
        ("dbname=absent", "does not exist"),
        ("sslmode=sometimes", "invalid sslmode"),
        ("connect_timeout=soon", "connect_timeout"),
        ("options=-cno_such_setting%3D1", "unrecognized"),
    ],
)
def test_a_mistake_in_the_url_is_no_outage(url, parameter, cause):
    with pytest.raises(AuditError, match=cause) as caught:
        open_store(f"{url}&{parameter}", write=True)
    assert not isinstance(caught.value, AuditUnavailableError)


def test_a_wrong_password_is_no_outage(postgres, url):
    postgres.sql("CREATE ROLE guarded LOGIN PASSWORD 'right'")
    rules = postgres.folder / "data" / "pg_hba.conf"
    rules.write_text(f"local all guarded scram-sha-256\n{rules.read_text()}")
    postgres.set(
        "authentication_timeout", "59s"
    )  # returns once the server has read its files again
    with pytest.raises(AuditError, match="authentication failed") as caught:
        open_store(as_role(url, "guarded:wrong"), write=True)
    assert not isinstance(caught.value, AuditUnavailableError)


def test_a_role_that_the_pooler_does_not_know_is_no_outage(postgres):
    with running_pgbouncer(postgres) as pooler, pytest.raises(AuditError) as caught:
        open_store(as_role(pooler.url(), "stranger"), write=True)
    assert not isinstance(caught.value, AuditUnavailableError)


def test_a_server_that_is_down_or_full_is_an_outage(postgres, granted, tmp_path):
    with pytest.raises(AuditUnavailableError):
        open_store(f"postgresql://loe@/log?host={tmp_path}", write=True)
    postgres.sql("CREATE ROLE crowded LOGIN CONNECTION LIMIT 0")
    with pytest.raises(AuditUnavailableError, match="too many connections"):
        open_store(as_role(granted, "crowded"), write=True)
