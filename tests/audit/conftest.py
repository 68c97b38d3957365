import pytest

from loe_serve.audit.locations import open_store
from loe_serve.audit.records import Entry, Event
from loe_serve.v1.audit_pb2 import RecordHeader, RecordPayload, Refusal
from tests.audit.support import MARKUP, decision, edit, write
from tests.service.support import APPLICANT, small_model


@pytest.fixture(scope="session")
def database(postgres):
    return postgres.new_database()


@pytest.fixture
def url(database):
    """An empty database. One is reused, because emptying it is quicker than creating another."""
    edit(database, "DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return database


@pytest.fixture
def path(tmp_path):
    return tmp_path / "odd ?#% name.db"


@pytest.fixture(params=["path", "url"], ids=["sqlite", "postgres"])
def log(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def store(log):
    with open_store(log, write=True) as opened:
        yield opened


@pytest.fixture
def ids(log):
    """Fill the log with four decisions and then a refusal, and return their IDs."""
    model = small_model()
    refusal = Refusal(code="INVALID_ARGUMENT")
    header = RecordHeader(model="loans", model_digest=model.digest, refusal=refusal)
    payload = RecordPayload(error="debt takes a finite number")
    payload.inputs.update({"debt": float("inf")})
    entries = [
        decision(model, APPLICANT, "r-0", "c-0"),
        decision(model, APPLICANT | {"income": None}, "r-1", "c-1"),
        decision(model, APPLICANT | {"housing": MARKUP}, "", MARKUP),
        decision(model, APPLICANT),
        Entry(Event.of(header), "", "", payload.SerializeToString()),
    ]
    return write(log, model, entries)
