import json

import pytest

from loe_serve import AuditError
from loe_serve.audit.chain import next_link
from loe_serve.audit.locations import open_store
from loe_serve.audit.verification import Verification
from loe_serve.audit.writer import Writer
from loe_serve.v1.audit_pb2 import RecordHeader
from tests.audit.support import audit, blob, command, delete, edit, entry, write
from tests.service.support import small_model


@pytest.fixture
def keys(tmp_path):
    private, public = tmp_path / "key.pem", tmp_path / "key.pub"
    command("keygen", "--key", private, "--public-key", public)
    return private, public


@pytest.fixture
def signed(log, ids, keys, tmp_path):
    """The options that hold the log to a checkpoint of it."""
    audit(log, "checkpoint", "--key", keys[0], "--out", tmp_path / "point.json")
    return "--checkpoint", tmp_path / "point.json", "--public-key", keys[1]


@pytest.mark.parametrize(
    ("script", "named", "said"),
    [
        ("UPDATE records SET header = header || {model} {it}", 1, "its link does not follow"),
        ("UPDATE records SET header = {junk} {it}", 1, "its header is unreadable"),
        ("UPDATE records SET rule_id = 'r0' {it}", 1, "its rule_id column differs"),
        ("UPDATE records SET model_digest = '' {it}", 1, "its model_digest column differs"),
        ("UPDATE records SET request_key = NULL {it}", 1, "its request_key column differs"),
        ("UPDATE payloads SET subject_key = NULL {it}", 1, "its subject_key column differs"),
        ("UPDATE payloads SET payload = substr(payload, 6) {it}", 1, "its payload does not"),
        (
            "UPDATE payloads SET salt = salt || substr(payload, 1, 5),"
            " payload = substr(payload, 6), subject_key = NULL {it}",
            1,
            "its salt has the wrong length",
        ),
        ("DELETE FROM payloads {it}", 1, "its payload is missing"),
        ("DELETE FROM payloads {it}; DELETE FROM records {it}", 2, "lacks number 2 before it"),
        ("DELETE FROM models", 0, "is not in the archive"),
        ("UPDATE models SET file = substr(file, 1, 100)", 0, "truncated"),
    ],
)
def test_verify_names_the_one_faulty_record(log, ids, script, named, said):
    where = f"WHERE decision_id = '{ids[1]}'"
    edit(log, script.format(it=where, model=blob(log, b"\x3a\x01x"), junk=blob(log, b"\xff")))
    problem, conclusion = audit(log, "verify", status=1).splitlines()
    assert problem.startswith(f"record {ids[named]}: ")
    assert said in problem
    assert conclusion.startswith("FAILED: 1 problem ")


def test_verify_finds_a_payload_without_its_record(log, ids):
    edit(log, f"DELETE FROM records WHERE decision_id = '{ids[4]}'")
    assert f"record {ids[4]}: it is missing, and its payload" in audit(log, "verify", status=1)


def test_verify_finds_reordered_records(log, ids):
    for old, new in [(ids[1], "spare"), (ids[2], ids[1]), ("spare", ids[2])]:
        edit(log, f"UPDATE records SET decision_id = '{new}' WHERE decision_id = '{old}'")
    assert f"record {ids[2]}: it is number 2 of chain" in audit(log, "verify", status=1)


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
    for gone, said in [(ids[3:], "lacks numbers 4 to 5"), (ids, "and not in the log")]:
        delete(log, *gone)
        assert audit(log, "verify").startswith("OK")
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
    assert audit(log, "verify").startswith("OK")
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
