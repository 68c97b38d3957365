"""In a refusal, release 0.1.0 records only the first 256 characters of a subject's reference."""

import pytest

from loe_serve import AuditError, ServiceError
from loe_serve.audit.records import Entry, Event
from loe_serve.audit.writer import Writer
from loe_serve.v1.audit_pb2 import RecordHeader, RecordPayload, Refusal
from tests.audit.support import audit, entry, faults, listed
from tests.service.support import APPLICANT, running, small_model

LONG = "é" * 300
CUT = LONG[:256]


@pytest.fixture
def refusal_and_decision(store):
    """The refusal of LONG as release 0.1.0 wrote it, and a decision about another subject, CUT."""
    event = Event.of(RecordHeader(refusal=Refusal(code="INVALID_ARGUMENT")))
    payload = RecordPayload(subject_ref=CUT).SerializeToString()
    return Writer(store).append([Entry(event, "", CUT, payload), entry(subject_ref=CUT)])


def test_the_whole_reference_finds_and_erases_only_the_refusal(log, refusal_and_decision):
    refusal, decision = refusal_and_decision
    assert listed(log, "--subject", LONG) == [refusal]
    assert audit(log, "erase", "--subject", LONG) == "Erased 1 payload\n"
    assert (listed(log, "--subject", CUT), faults(log)) == ([decision], [])


def test_a_hold_on_the_whole_reference_protects_the_refusal(log, refusal_and_decision):
    audit(log, "hold", "--subject", LONG)
    assert "Erased 0" in audit(log, "purge", "--older-than", "0")
    for subject in (LONG, CUT, CUT + "other"):
        with pytest.raises(AuditError, match="under legal hold"):
            audit(log, "erase", "--subject", subject)
    audit(log, "release", "--subject", LONG)
    assert audit(log, "erase", "--subject", LONG) == "Erased 3 payloads\n"


def test_nothing_of_a_request_with_a_long_reference_outlives_its_erasure(log):
    with running(small_model(), log) as service, pytest.raises(ServiceError):
        service.client.decide(APPLICANT | {"income": 987654}, subject_ref=LONG)
    audit(log, "erase", "--subject", LONG)
    exported = audit(log, "export")
    assert "refusal" in exported
    assert "987654" not in exported
    assert r"\u00e9" not in exported
