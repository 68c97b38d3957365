"""`verify` checks what no hash covers: the tables, the indexes and the rows of `holds`."""

from pathlib import Path

import psycopg
import pytest

from loe_serve import AuditError
from loe_serve.audit.faults import (
    Damage,
    DamagedFile,
    DamagedRecord,
    SchemaChange,
    UnindexedRecord,
    WrongSchema,
)
from loe_serve.audit.locations import open_store
from loe_serve.audit.writer import Writer
from tests.audit.support import audit, edit, entry, faults, is_postgres, records

INDEXED_TEXT = {
    "payloads_by_subject": b"person-7",
    "records_by_request": b"request-7",
    "records_by_rule": b"rule-7",
}


def fill(log):
    with open_store(log, write=True) as store:
        entries = [entry(f"request-{n}", f"person-{n}", f"rule-{n}") for n in range(10)]
        return Writer(store).append(entries)


def change_a_byte(log, index, postgres):
    """Turn the 7 of one key in an index's file into an X."""
    if is_postgres(log):
        with psycopg.connect(log, autocommit=True) as connection:
            connection.execute("CHECKPOINT")
            (name,) = connection.execute(f"SELECT pg_relation_filepath('{index}')").fetchone()
        file, start = postgres.folder / "data" / name, 0
        postgres.run("pg_ctl", "stop", "-w", "-m", "fast")
    else:
        with open_store(log) as store:
            ((root,),) = store.query("SELECT rootpage FROM sqlite_master WHERE name = ?", (index,))
            ((page_size,),) = store.query("PRAGMA page_size")
        file, start = Path(log), (root - 1) * page_size
    data, text = bytearray(file.read_bytes()), INDEXED_TEXT[index]
    data[data.index(text, start) + len(text) - 1] = ord("X")
    file.write_bytes(data)
    if is_postgres(log):
        postgres.start()


@pytest.mark.parametrize("index", INDEXED_TEXT)
def test_one_changed_byte_in_an_index_is_found_and_reindex_mends_it(log, index, postgres):
    ids = fill(log)
    change_a_byte(log, index, postgres)
    found = faults(log)
    if is_postgres(log):
        assert UnindexedRecord(ids[7], index) in found
    else:
        assert {type(fault) for fault in found} == {DamagedFile}
    assert index in audit(log, "verify", status=1)
    edit(log, f"REINDEX {'INDEX' * is_postgres(log)} {index}")
    assert faults(log) == []


def test_a_damaged_index_does_not_hide_a_subject_from_erasure(log, postgres):
    ids = fill(log)
    change_a_byte(log, "payloads_by_subject", postgres)
    if not is_postgres(log):  # SQLite refuses to delete a row that an index lacks
        with pytest.raises(AuditError, match=f"1 of 1 may remain, from record {ids[7]}"):
            audit(log, "erase", "--subject", "person-7")
        edit(log, "REINDEX")
    assert audit(log, "erase", "--subject", "person-7") == "Erased 1 payload\n"
    assert records(log)[7]["payload"] == "erased"


@pytest.mark.parametrize("index", INDEXED_TEXT)
def test_a_dropped_or_replaced_index_is_found(log, index):
    fill(log)
    edit(log, f"DROP INDEX {index}")
    assert faults(log) == [WrongSchema(index, SchemaChange.MISSING)]
    edit(log, f"CREATE INDEX {index} ON {index.partition('_')[0]} (decision_id)")
    assert faults(log) == [WrongSchema(index, SchemaChange.ALTERED)]


def test_an_index_of_requests_must_be_unique(log):
    fill(log)
    create = "INDEX records_by_request ON records (request_key) WHERE request_key IS NOT NULL"
    edit(log, f"DROP INDEX records_by_request; CREATE {create}")
    assert faults(log) == [WrongSchema("records_by_request", SchemaChange.ALTERED)]
    edit(log, f"DROP INDEX records_by_request; create unique  {create}")
    assert faults(log) == []


def test_rows_of_holds_and_erasures_need_their_records(log):
    ids = fill(log)
    edit(log, f"INSERT INTO holds VALUES ('{ids[0]}', NULL), ('none', NULL)")
    edit(log, f"INSERT INTO erasures VALUES ('none', '{ids[0]}')")
    assert faults(log) == [
        DamagedRecord(ids[0], Damage.FALSE_HOLD),
        DamagedRecord("none", Damage.FALSE_HOLD),
        DamagedRecord("none", Damage.ORPHANED_ERASURE_MARK),
    ]


def ignore_deletes(log, table):
    body = "BEGIN SELECT RAISE(IGNORE); END"
    if is_postgres(log):
        function = "RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'"
        edit(log, f"CREATE OR REPLACE FUNCTION skip() {function}")
        body = "EXECUTE FUNCTION skip()"
    edit(log, f"CREATE TRIGGER keep_{table} BEFORE DELETE ON {table} FOR EACH ROW {body}")


def test_a_trigger_that_keeps_payloads_fails_verify_and_erase(log):
    fill(log)
    ignore_deletes(log, "records")  # no record is ever deleted, so this one is harmless
    ignore_deletes(log, "payloads")
    assert faults(log) == [WrongSchema("keep_payloads", SchemaChange.INTERCEPTS_WRITES)]
    with pytest.raises(AuditError, match=r"keeps the payloads.*1 of 1 may remain"):
        audit(log, "erase", "--subject", "person-7")
    with pytest.raises(AuditError, match=r"keeps the payloads.*erased so far: 0"):
        audit(log, "purge", "--older-than", "0")
    assert len(records(log)) == 10


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("ALTER TABLE records SET UNLOGGED", [WrongSchema("records", SchemaChange.UNLOGGED)]),
        (
            "ALTER TABLE holds ENABLE ROW LEVEL SECURITY",
            [WrongSchema("holds", SchemaChange.HIDES_ROWS)],
        ),
        (
            "ALTER TABLE erasures DROP CONSTRAINT erasures_pkey",
            [WrongSchema("erasures_pkey", SchemaChange.MISSING)],
        ),
        (
            "CREATE RULE keep AS ON DELETE TO payloads DO INSTEAD NOTHING",
            [WrongSchema("keep", SchemaChange.INTERCEPTS_WRITES)],
        ),
        ("ALTER INDEX records_by_rule SET (fillfactor = 80)", []),
        ("ALTER INDEX records_by_rule RENAME TO another_name", []),
    ],
)
def test_changes_to_a_postgresql_table(url, script, expected):
    fill(url)
    edit(url, script)
    assert faults(url) == expected
