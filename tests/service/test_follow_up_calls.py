import pytest

from loe_serve import Client, DataError
from loe_serve.service.runtime.identity import identifier
from loe_serve.service.runtime.settings import Settings
from tests.audit.support import faults
from tests.commands import loe
from tests.service.support import (
    APPLICANT,
    break_writes,
    constant_model,
    mend_writes,
    refusal,
    running_from,
    small_model,
)

TOKENS = """
admin = "all"
web = { token = ["old", "new"], models = ["loans"] }
desk = { token = "desk", models = ["loans"], methods = ["RecordFinalDecision"] }
"""
APPROVAL = {"action": "approve", "reason": "payslips seen"}


@pytest.fixture
def client_of(tmp_path):
    """Make clients, by token and model, of a server that has two models."""
    (models := tmp_path / "models").mkdir()
    small_model().save(models / "loans.loe")
    constant_model("good").save(models / "cards.loe")
    (tokens := tmp_path / "tokens").write_text(TOKENS)
    clients = []

    def client_of(token, model="loans"):
        clients.append(Client(service.address, token=token, model=model))
        return clients[-1]

    with running_from(models, tmp_path / "audit.db", tokens_file=tokens) as service:
        yield client_of
        for client in clients:
            client.close()


def test_a_retry_adds_nothing_and_a_late_one_cannot_undo_a_correction(service):
    decided = service.client.decide(APPLICANT, request_id="r-1").decision_id
    record = service.client.record_outcome
    first = record(request_id="r-1", outcome="Good", supersedes="")
    again = record(decided, outcome="good", supersedes="")
    assert (again.record_id, again.repeated, first.repeated) == (first.record_id, True, False)
    assert record(decided, outcome="bad").superseded_id == first.record_id
    assert refusal(record, decided, outcome="good", supersedes="").status == "FAILED_PRECONDITION"
    said = [one["loan_status"] for one in service.records() if one["event"] == "loan_outcome"]
    assert said == ["good", "bad"]


def test_refusals_leave_no_record(service):
    decided = service.client.decide(APPLICANT, subject_ref="c-1").decision_id
    record, good = service.client.record_final_decision, APPROVAL | {"underwriter": "desk-4"}
    before = len(service.records())
    for wrong in ({"action": "refer"}, {"reason": " "}, {"underwriter": ""}, {"request_id": "r"}):
        assert refusal(record, decided, **good | wrong).status == "INVALID_ARGUMENT"
    assert refusal(record, request_id="absent", **good).status == "NOT_FOUND"
    assert len(service.records()) == before
    loe("audit", "erase", "--subject", "c-1", "--audit", service.audit)
    assert refusal(record, decided, **good).status == "FAILED_PRECONDITION"


def test_a_failed_commit_spoils_no_chain(service):
    decided = service.client.decide(APPLICANT).decision_id
    service.client.record_outcome(decided, outcome="good")
    break_writes(service.audit)
    assert refusal(service.client.record_outcome, decided, outcome="bad").status == "UNAVAILABLE"
    mend_writes(service.audit)
    assert not service.client.record_outcome(decided, outcome="bad").repeated
    assert not faults(service.audit)


def test_a_token_is_limited_to_its_models_on_every_route(client_of):
    for model in ("cards", constant_model("good").digest, "absent"):
        client = client_of("new", model)
        errors = [
            refusal(client.decide, APPLICANT),
            refusal(client.decide_batch, [APPLICANT]),
            refusal(client.find_recourse, APPLICANT),
            refusal(client.get_model),
            *client.decide_stream([APPLICANT]),
        ]
        assert [error.status for error in errors] == ["PERMISSION_DENIED"] * 5
    assert client_of("old", small_model().digest).decide(APPLICANT).model == "loans"
    on_cards = client_of("all", "cards").decide(APPLICANT).decision_id
    error = refusal(client_of("new").record_outcome, on_cards, outcome="bad")
    assert error.status == "PERMISSION_DENIED"


def test_a_token_is_limited_to_its_methods(client_of):
    decided = client_of("new").decide(APPLICANT, request_id="r-1").decision_id
    desk = client_of("desk")
    assert refusal(desk.decide, APPLICANT).status == "PERMISSION_DENIED"
    assert refusal(list, desk.decide_stream([APPLICANT])).status == "PERMISSION_DENIED"
    record = desk.record_final_decision
    assert refusal(record, request_id="r-1", **APPROVAL).status == "NOT_FOUND"
    assert record(request_id="r-1", request_caller="web", **APPROVAL).decision_id == decided


@pytest.mark.parametrize(
    "table",
    [
        'token = "secret", model = ["loans"]',
        'token = "secret", models = []',
        'token = "secret", models = "loans"',
        'token = "secret", methods = ["decide"]',
        "token = []",
        'models = ["loans"]',
    ],
)
def test_a_mistaken_limit_is_refused(tmp_path, table):
    (tokens := tmp_path / "tokens").write_text(f"web = {{ {table} }}")
    with pytest.raises(DataError, match="entry 1") as caught:
        identifier(Settings(models="unread", audit="unread", tokens_file=tokens))
    assert "secret" not in str(caught.value)
