"""Verification and erasure of the records that format 2 added, and who erased."""

import getpass
import shutil

import pytest

from loe_serve import AuditError
from loe_serve.audit.faults import Damage, DamagedRecord, SchemaChange, UnusableModel, WrongSchema
from loe_serve.audit.locations import open_store
from loe_serve.audit.records import Entry
from loe_serve.audit.writer import Writer
from loe_serve.v1.audit_pb2 import RecordPayload
from tests.audit.support import audit, command, edit, entry, event, faults
from tests.service.support import small_model


def follow(store, decision_id, subject="", times=1):
    """Record a final decision and some outcomes of a decision, and return their IDs."""
    about = {"decision_id": decision_id}
    payload = RecordPayload(subject_ref=subject, underwriter_reason="a secret")
    final, outcome = event(payload, final_decision=about), event(payload, loan_outcome=about)
    return Writer(store).append([final, *[outcome] * times])


def erased(store):
    return {record.header.decision_id for record in store.records() if record.erased_by}


@pytest.mark.parametrize(
    ("script", "which", "damage"),
    [
        ("DELETE FROM events WHERE kind = 'final_decision'", 1, Damage.UNLISTED_EVENT),
        ("UPDATE events SET about = 'x' WHERE kind = 'loan_outcome'", 2, Damage.FALSE_EVENT),
        ("UPDATE events SET kind = 'x' WHERE kind = 'loan_outcome'", 2, Damage.FALSE_EVENT),
        ("INSERT INTO events VALUES ('{0}', 'model_start', NULL)", 0, Damage.FALSE_EVENT),
        ("INSERT INTO events VALUES ('0', 'model_start', NULL)", 3, Damage.FALSE_EVENT),
        ("INSERT INTO events VALUES ('f', 'model_start', NULL)", 4, Damage.FALSE_EVENT),
    ],
)
def test_an_edit_of_the_events_table_is_found(store, log, script, which, damage):
    ids = Writer(store).append([entry()])
    ids += [*follow(store, ids[0]), "0", "f"]
    assert faults(log) == []
    edit(log, script.format(*ids))
    assert faults(log) == [DamagedRecord(ids[which], damage)]


def test_a_missing_index_of_events_is_found(store, log):
    edit(log, "DROP INDEX events_by_about")
    assert faults(log) == [WrongSchema("events_by_about", SchemaChange.MISSING)]


def test_a_shadows_model_must_be_in_the_archive(store, log):
    payload = RecordPayload(shadows=[{"model_digest": "ab"}]).SerializeToString()
    (decision_id,) = Writer(store).append([Entry(entry().event, "", "", payload)])
    assert faults(log) == [UnusableModel(decision_id, "ab", "model ab is not in the archive")]


def test_a_checkpoint_covers_a_model_that_answered_no_call(store, log, tmp_path):
    store.archive(small_model())
    assert "in no record" in audit(log, "models")
    key, public, point = (tmp_path / name for name in ("key", "pub", "point.json"))
    command("keygen", "--key", key, "--public-key", public)
    audit(log, "checkpoint", "--key", key, "--out", point)
    edit(log, "DELETE FROM models")
    audit(log, "verify")
    for flags in (
        ("verify", "--checkpoint", point, "--public-key", public),
        ("checkpoint", "--previous", point, "--key", key, "--out", tmp_path / "next.json"),
    ):
        assert f"{small_model().digest} is not in the archive" in audit(log, *flags, status=1)


def test_a_purge_takes_what_followed_a_decision_unless_it_is_held(store, log):
    nameless = Entry(entry().event, "", "", RecordPayload(inputs={"a": 1}).SerializeToString())
    old, held = Writer(store, lambda: 10**9).append([nameless, entry(subject_ref="held")])
    later, held_later = follow(store, old, times=600), follow(store, held, "held")
    follow(store, Writer(store).append([entry()])[0])
    audit(log, "hold", "--subject", "held")
    assert "Erased 602 payloads; kept 1 " in audit(log, "purge", "--before", "2001-01-01")
    assert erased(store) == {old, *later}
    audit(log, "release", "--subject", "held")
    assert "Erased 5 payloads" in audit(log, "erase", "--subject", "held")
    assert erased(store) > {held, *held_later}
    assert faults(log) == []


def test_the_operator_and_the_reason_are_recorded(store, log):
    Writer(store).append([entry(subject_ref="c-1"), entry(subject_ref="c-2")])
    audit(log, "hold", "--subject", "c-1", "--operator", "legal", "--reason", "case c-17")
    audit(log, "release", "--subject", "c-1", "--operator", "court")
    audit(log, "erase", "--subject", "c-1", "--reason", "request 8")
    audit(log, "purge", "--older-than", "0", "--operator", "job", "--reason", "retention")
    who = [(r.header.operator.name, r.header.operator.reason) for r in store.records()][2:]
    assert who == [
        ("legal", "case c-17"),
        ("court", ""),
        (getpass.getuser(), "request 8"),
        ("job", "retention"),
    ]


@pytest.mark.parametrize("action", ["erase", "hold", "release"])
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--reason", "asked by C-1."), "names the subject"),
        (("--reason", "x" * 1001), "longer than"),
        (("--reason", "\udcff"), "UTF-8"),
        (("--operator", " "), "is empty"),
    ],
)
def test_an_attribution_that_cannot_stay_for_good_is_refused(path, action, flags, cause):
    with open_store(path, write=True) as store:
        Writer(store).append([entry(subject_ref="c-1")])
        with pytest.raises(AuditError, match=cause):
            audit(path, action, "--subject", "c-1", *flags)
        assert len(list(store.records())) == 1


@pytest.mark.parametrize("from_export", [True, False])
def test_erasures_are_applied_again_after_a_restore(store, log, tmp_path, from_export):
    gone, held, _ = Writer(store).append([entry(subject_ref=subject) for subject in "abc"])
    later = follow(store, gone, "a")
    audit(log, "hold", "--subject", "b")
    # The live log has the same decisions. After the backup it took one more, and erased three.
    live = tmp_path / "live.db"
    with open_store(live, write=True) as other:
        for table in ("records", "payloads"):
            for row in store.query(f"SELECT * FROM {table} WHERE decision_id < ?", (later[0],)):
                other.query(f"INSERT INTO {table} VALUES ({','.join('?' * len(row))})", row)
        Writer(other).append([entry(subject_ref="a")])
    for subject in "ab":
        audit(live, "erase", "--subject", subject)
    source = tmp_path / "source"
    if from_export:
        audit(live, "export", "--out", source)
    else:
        shutil.copy(live, source)
    counts = "Erased {} payloads; kept 1 under a legal hold; {} already erased; 1 not in this log\n"
    assert audit(log, "reapply", source) == counts.format(3, 0)
    assert audit(log, "reapply", source) == counts.format(0, 1)
    assert erased(store) == {gone, *later}
    assert store.record(held).payload
    assert faults(log) == []


@pytest.mark.parametrize(
    "line", ['{"event": "era', "[]", "{}", '{"event": "erasure", "decision_ids": ["x"]}', "a,b"]
)
def test_a_damaged_source_erases_nothing(path, tmp_path, line):
    with open_store(path, write=True) as store:
        (one,) = Writer(store).append([entry(subject_ref="a")])
        source = tmp_path / "erasures.jsonl"
        source.write_text(f'{{"event": "erasure", "decision_ids": ["{one}"]}}\n{line}')
        with pytest.raises(AuditError, match="line 2"):
            audit(path, "reapply", source)
        assert erased(store) == set()
