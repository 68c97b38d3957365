import json
import random
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from loe_serve import AuditError, ServiceError
from loe_serve.audit.faults import Damage, DamagedRecord, RetentionConflict, RetentionMismatch
from loe_serve.audit.locations import open_store
from loe_serve.audit.retention import PurgeCounts, Retention
from loe_serve.audit.writer import Writer
from tests.audit.support import audit, edit, entry, faults, listed, records, summary
from tests.commands import loe
from tests.service.support import APPLICANT, running, small_model


def erased(log):
    return [record["decision_id"] for record in records(log) if "erased_by" in record]


def test_an_erased_record_verifies_and_says_so(log, ids):
    assert audit(log, "erase", "--subject", "c-1") == "Erased 1 payload\n"
    assert audit(log, "erase", "--subject", "c-1") == "Erased 0 payloads\n"
    *_, event = everything = records(log)
    assert (event["event"], event["decision_ids"]) == ("erasure", [ids[1]])
    assert "c-1" not in json.dumps(everything)
    assert listed(log, "--subject", "c-1") == []
    assert audit(log, "verify") == "OK: 6 records (1 erased), 2 chains, 1 model\n"
    assert "3 decisions replayed, 1 refusal and 1 erased decision skipped" in audit(log, "replay")
    assert f"erased by record {event['decision_id']}" in audit(log, "show", ids[1])
    assert ids[1] in audit(log, "show", event["decision_id"])
    assert audit(log, "list").splitlines()[2].endswith("(erased)")


def test_erased_bytes_leave_the_file_and_its_wal_beside_a_writer(path):
    """Scattered subjects make the index rebalance, which leaves copies of keys in its pages."""
    subjects = [f"person-{number:04}" for number in random.Random(0).choices(range(900), k=4000)]
    with open_store(path, write=True) as store:
        Writer(store).append([entry(subject_ref=subject) for subject in subjects])
        salts = [row.salt for row in store.stored_records() if row.subject_key == b"person-0007"]

        def on_disk():
            return b"".join(file.read_bytes() for file in path.parent.iterdir())

        secrets = [b"person-0007", *salts]
        assert salts
        assert all(secret in on_disk() for secret in secrets)
        audit(path, "erase", "--subject", "person-0007")
        assert not any(secret in on_disk() for secret in secrets)
        audit(path, "purge", "--older-than", "0")
        assert b"person-" not in on_disk()


def test_a_hold_blocks_erase_and_purge_until_it_is_released(log, ids):
    audit(log, "hold", "--subject", "c-1")
    for action in ("erase", "hold"):
        with pytest.raises(AuditError, match="under legal hold"):
            audit(log, action, "--subject", "c-1")
    assert "Erased 4 payloads; kept 2 " in audit(log, "purge", "--older-than", "0")
    assert ids[1] not in erased(log)
    audit(log, "release", "--subject", "c-1")
    with pytest.raises(AuditError, match="under no legal hold"):
        audit(log, "release", "--subject", "c-1")
    events = [record["event"] for record in records(log, "--subject", "c-1")]
    assert events == ["decision", "hold", "release"]
    assert "Erased 3 payloads" in audit(log, "erase", "--subject", "c-1")
    assert "c-1" not in audit(log, "export")
    assert "release of hold" in audit(log, "list")
    assert (faults(log), len(listed(log)), len(erased(log))) == ([], 9, 7)


def test_a_purge_takes_only_older_records_in_bounded_events(store, log):
    old = Writer(store, lambda: 10**9).append([entry(subject_ref="c")] * 1100)
    Writer(store).append([entry(subject_ref="c")])
    audit(log, "purge", "--before", "2001-01-01")
    events = [record.header.erasure.decision_ids for record in store.records()][1101:]
    assert events == [old[:500], old[500:1000], old[1000:]]
    assert Retention(store).purge(datetime.now(UTC)) == PurgeCounts(erased=1, kept=0)
    assert summary(store)[:2] == ([], 1105)


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (
            "DELETE FROM payloads WHERE decision_id = '{other}';"
            " INSERT INTO erasures VALUES ('{other}', '{erasure}')",
            RetentionMismatch("other", RetentionConflict.FALSE_ERASURE, "erasure"),
        ),
        ("DELETE FROM erasures", DamagedRecord("gone", Damage.MISSING_PAYLOAD)),
        (
            "INSERT INTO payloads SELECT '{gone}', subject_key, salt, payload FROM payloads"
            " WHERE decision_id = '{other}'",
            RetentionMismatch("gone", RetentionConflict.PAYLOAD_AFTER_ERASURE, "erasure"),
        ),
        (
            "DELETE FROM records WHERE decision_id = '{gone}'",
            RetentionMismatch("erasure", RetentionConflict.UNMARKED_ERASURE, "gone"),
        ),
        ("DELETE FROM holds", DamagedRecord("hold", Damage.UNLISTED_HOLD)),
        (
            "UPDATE holds SET released_by = '{other}'",
            RetentionMismatch("hold", RetentionConflict.FALSE_RELEASE, "other"),
        ),
        (
            "UPDATE holds SET released_by = NULL",
            RetentionMismatch("release", RetentionConflict.UNMARKED_RELEASE, "hold"),
        ),
    ],
)
def test_an_edit_by_hand_does_not_pass_for_an_erasure_or_a_release(log, ids, script, expected):
    """The scripts and the expected faults give each record's role in place of its ID."""
    with open_store(log, write=True) as store:
        retention = Retention(store)
        retention.erase("c-1")
        hold, release = retention.hold("c-0"), retention.release("c-0")
        erasure = store.record(ids[1]).erased_by
    roles = {"gone": ids[1], "other": ids[3], "erasure": erasure, "hold": hold, "release": release}
    edit(log, script.format_map(roles))
    real_ids = {field: roles[role] for field, role in vars(expected).items() if role in roles}
    assert replace(expected, **real_ids) in faults(log)


def test_a_retry_of_an_erased_request_is_refused(log):
    with running(small_model(), log) as service:
        first = service.client.decide(APPLICANT, request_id="r", subject_ref="c")
        audit(log, "erase", "--subject", "c")
        with pytest.raises(ServiceError) as caught:
            service.client.decide(APPLICANT, request_id="r", subject_ref="c")
    assert caught.value.status == "ALREADY_EXISTS"
    assert listed(log, "--request-id", "r") == [first.decision_id]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["purge"], "give either"),
        (["purge", "--before", "2001-01-01", "--older-than", "1"], "give either"),
        (["purge", "--before", "9999-01-01"], "in the future"),
        (["erase", "--subject", ""], "is empty"),
        (["hold", "--subject", "\udcff"], "UTF-8"),
    ],
)
def test_bad_arguments_change_nothing(path, arguments, said):
    with open_store(path, write=True) as store:
        Writer(store).append([entry(subject_ref="c")])
    with pytest.raises(AuditError, match=said):
        audit(path, *arguments)
    assert [record["subject_ref"] for record in records(path)] == ["c"]


@pytest.mark.parametrize("command", ["hold", "erase"])
def test_a_subject_that_no_record_names_is_pointed_out(log, ids, command):
    assert "no record names" in loe("audit", command, "--subject", "C-1", "--audit", log).err
    assert not loe("audit", command, "--subject", "c-1", "--audit", log).err
