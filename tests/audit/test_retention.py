import json
import random

import pytest

from loe_serve import AuditError, ServiceError
from loe_serve.audit.locations import open_store
from loe_serve.audit.writer import Writer
from tests.audit.support import audit, edit, entry, listed, records, summary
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
    assert audit(log, "verify").startswith("OK: 9 records (7 erased)")


def test_a_purge_takes_only_older_records_in_bounded_events(store, log):
    old = Writer(store, lambda: 10**9).append([entry(subject_ref="c")] * 1100)
    Writer(store).append([entry(subject_ref="c")])
    audit(log, "purge", "--before", "2001-01-01")
    events = [record.header.erasure.decision_ids for record in store.records()][1101:]
    assert events == [old[:500], old[500:1000], old[1000:]]
    assert "Erased 1 payload;" in audit(log, "purge", "--older-than", "0")
    assert summary(store)[:2] == ([], 1105)


@pytest.mark.parametrize(
    ("script", "said"),
    [
        (
            "DELETE FROM payloads WHERE decision_id = '{other}';"
            " INSERT INTO erasures SELECT '{other}', erased_by FROM erasures",
            "record {other}: it is marked as erased, but no erasure",
        ),
        ("DELETE FROM erasures", "record {gone}: its payload is missing"),
        (
            "INSERT INTO payloads SELECT '{gone}', subject_key, salt, payload FROM payloads"
            " WHERE decision_id = '{other}'",
            "but has a payload",
        ),
        ("DELETE FROM records WHERE decision_id = '{gone}'", "it erased record {gone}, which is"),
        ("DELETE FROM holds", "its hold is missing"),
        ("UPDATE holds SET released_by = '{other}'", "it is marked as released, but no release"),
    ],
)
def test_an_edit_by_hand_does_not_pass_for_an_erasure_or_a_release(log, ids, script, said):
    audit(log, "erase", "--subject", "c-1")
    audit(log, "hold", "--subject", "c-0")
    edit(log, script.format(gone=ids[1], other=ids[3]))
    assert said.format(gone=ids[1], other=ids[3]) in audit(log, "verify", status=1)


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
