import json

import pytest

from loe_serve import AuditError
from loe_serve.audit.chain import chain_of, next_link
from loe_serve.audit.checkpoints import read_checkpoint, read_public_key
from loe_serve.audit.faults import (
    ChainGap,
    Damage,
    DamagedRecord,
    OutOfOrder,
    RetentionConflict,
    RetentionMismatch,
    RewrittenChain,
    ShortenedChain,
    WrongColumn,
)
from loe_serve.audit.locations import open_store
from loe_serve.audit.verification import Verification
from loe_serve.audit.writer import Writer
from loe_serve.cli.audit.fault_texts import fault_line
from loe_serve.v1.audit_pb2 import RecordHeader
from tests.audit.support import audit, blob, command, delete, edit, entry, faults, write
from tests.service.support import small_model


@pytest.fixture
def keys(tmp_path):
    private, public = tmp_path / "key.pem", tmp_path / "key.pub"
    command("keygen", "--key", private, "--public-key", public)
    return private, public


@pytest.fixture
def signed(log, ids, keys, tmp_path):
    """Sign a checkpoint of the log, and return the flags that verify the log against it."""
    audit(log, "checkpoint", "--key", keys[0], "--out", tmp_path / "point.json")
    return "--checkpoint", tmp_path / "point.json", "--public-key", keys[1]


def edit_record(log, decision_id, script):
    """Run a script in which `{it}` selects one record."""
    where = f"WHERE decision_id = '{decision_id}'"
    edit(log, script.format(it=where, model=blob(log, b"\x3a\x01x"), junk=blob(log, b"\xff")))


def faults_against(log, signed):
    """The faults that show against the checkpoint of the `signed` fixture."""
    _, checkpoint, _, public_key = signed
    return faults(log, read_checkpoint(checkpoint, read_public_key(public_key)).ends)


@pytest.mark.parametrize(
    ("script", "damage"),
    [
        ("UPDATE records SET header = header || {model} {it}", Damage.BROKEN_LINK),
        ("UPDATE records SET header = {junk} {it}", Damage.UNREADABLE_HEADER),
        ("UPDATE payloads SET subject_key = NULL {it}", Damage.WRONG_SUBJECT_KEY),
        ("UPDATE payloads SET payload = substr(payload, 6) {it}", Damage.ALTERED_PAYLOAD),
        (
            "UPDATE payloads SET salt = salt || substr(payload, 1, 5),"
            " payload = substr(payload, 6), subject_key = NULL {it}",
            Damage.WRONG_SALT_LENGTH,
        ),
        ("DELETE FROM payloads {it}", Damage.MISSING_PAYLOAD),
    ],
)
def test_verify_names_the_one_damaged_record(log, ids, script, damage):
    edit_record(log, ids[1], script)
    assert faults(log) == [DamagedRecord(ids[1], damage)]


@pytest.mark.parametrize(
    ("column", "value"), [("rule_id", "'r0'"), ("model_digest", "''"), ("request_key", "NULL")]
)
def test_verify_finds_a_column_that_differs_from_its_header(log, ids, column, value):
    edit_record(log, ids[1], f"UPDATE records SET {column} = {value} {{it}}")
    assert faults(log) == [WrongColumn(ids[1], column)]


def test_verify_finds_a_deleted_record(log, ids):
    delete(log, ids[1])
    chain = chain_of(ids[1])
    assert faults(log) == [ChainGap(ids[2], chain, 2, 2)]
    assert audit(log, "verify", status=1).splitlines() == [
        f"record {ids[2]}: chain {chain} lacks number 2 before it",
        "FAILED: 1 problem (4 records, 1 chain, 1 model)",
    ]


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("DELETE FROM models", "is not in the archive"),
        ("UPDATE models SET file = substr(file, 1, 100)", "truncated"),
    ],
)
def test_verify_reports_an_unusable_model_once(log, ids, script, cause):
    edit(log, script)
    (fault,) = faults(log)
    assert (fault.decision_id, fault.digest) == (ids[0], small_model().digest)
    assert cause in fault_line(fault)


def test_verify_finds_a_payload_without_its_record(log, ids):
    edit_record(log, ids[4], "DELETE FROM records {it}")
    assert faults(log) == [DamagedRecord(ids[4], Damage.ORPHANED_PAYLOAD)]


def test_verify_finds_reordered_records(log, ids):
    for old, new in [(ids[1], "spare"), (ids[2], ids[1]), ("spare", ids[2])]:
        edit(log, f"UPDATE records SET decision_id = '{new}' WHERE decision_id = '{old}'")
    assert OutOfOrder(ids[2], chain_of(ids[2]), sequence=2, previous=3) in faults(log)


def test_each_fault_has_its_own_line_that_names_the_record():
    found = [
        *(DamagedRecord("abc", damage) for damage in Damage),
        *(RetentionMismatch("abc", conflict, "def") for conflict in RetentionConflict),
        WrongColumn("abc", "rule_id"),
        OutOfOrder("abc", "chain", 2, 3),
    ]
    lines = set(map(fault_line, found))
    assert len(lines) == len(found)
    assert all(line.startswith("record abc: ") for line in lines)


def test_a_commit_behind_the_scan_is_no_gap(store, log):
    ticks = iter([2000, 1000, 3000])
    early, late = (Writer(store, lambda: next(ticks)) for _ in range(2))
    first, *_ = early.append([entry()] * 500)
    edit(log, f"DELETE FROM payloads WHERE decision_id = '{first}'")
    with open_store(log) as reader:
        problems = iter(Verification(reader))
        assert next(problems).decision_id == first
        late.append([entry()])
        late.append([entry()])
        assert list(problems) == []


def test_a_checkpoint_allows_growth_and_erasure(log, signed):
    write(log, small_model(), [entry()])
    audit(log, "erase", "--subject", "c-0")
    assert "holds all that was signed at 2" in audit(log, "verify", *signed)


def test_only_a_checkpoint_exposes_a_cut_tail_or_a_removed_chain(log, ids, keys, signed):
    for length, said in [(3, "lacks numbers 4 to 5"), (0, "and not in the log")]:
        delete(log, *ids[length:])
        assert faults(log) == []
        assert faults_against(log, signed) == [ShortenedChain(chain_of(ids[0]), length, 5)]
        assert said in audit(log, "verify", *signed, status=1)
    before = signed[1].read_bytes()
    audit(
        log, "checkpoint", "--key", keys[0], "--previous", signed[1], "--out", signed[1], status=1
    )
    assert signed[1].read_bytes() == before


def test_only_a_checkpoint_exposes_a_rewritten_chain(log, ids, signed):
    with open_store(log, write=True) as store:
        link = bytes(32)
        for stored in list(store.stored_records()):
            header = stored.header
            if stored.decision_id == ids[1]:
                header += RecordHeader(model="cards").SerializeToString()
            link = next_link(link, header)
            sql = "UPDATE records SET header = ?, link = ? WHERE decision_id = ?"
            store.query(sql, (header, link, stored.decision_id))
    assert faults(log) == []
    assert faults_against(log, signed) == [RewrittenChain(ids[4], chain_of(ids[4]))]
    assert "was rewritten" in audit(log, "verify", *signed, status=1)


def test_a_forged_checkpoint_is_refused(log, signed, tmp_path):
    point = signed[1]
    point.write_text(json.dumps(json.loads(point.read_text()) | {"chains": {}}))
    with pytest.raises(AuditError, match="was altered"):
        audit(log, "verify", *signed)
    command("keygen", "--key", tmp_path / "other", "--public-key", tmp_path / "other.pub")
    audit(log, "checkpoint", "--key", tmp_path / "other", "--out", point)
    with pytest.raises(AuditError, match="not signed with this key"):
        audit(log, "verify", *signed)
    for text in ("", "[]", '{"format": 1}'):
        point.write_text(text)
        with pytest.raises(AuditError, match="is not a checkpoint"):
            audit(log, "verify", *signed)


def test_a_faulty_log_is_not_signed(log, ids, keys, tmp_path):
    delete(log, ids[1])
    audit(log, "checkpoint", "--key", keys[0], "--out", tmp_path / "point", status=1)
    assert not (tmp_path / "point").exists()


def test_keys_are_private_and_are_not_mixed_up_or_overwritten(path, keys):
    private, public = keys
    assert private.stat().st_mode & 0o077 == 0
    with pytest.raises(AuditError, match="never overwritten"):
        command("keygen", "--key", private, "--public-key", path)
    with pytest.raises(AuditError, match="would overwrite"):
        audit(path, "checkpoint", "--key", private, "--out", private)
    with pytest.raises(AuditError, match="private key in PEM"):
        audit(path, "checkpoint", "--key", public, "--out", "point")
    with pytest.raises(AuditError, match="public key in PEM"):
        audit(path, "verify", "--checkpoint", "point", "--public-key", private)
    with pytest.raises(AuditError, match="together"):
        audit(path, "verify", "--public-key", public)
