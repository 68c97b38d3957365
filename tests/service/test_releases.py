"""The records of each model's start and end, `loe audit releases`, and the default model."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from threading import Event

import grpc
import pytest

from loe_serve.audit.locations import open_store
from loe_serve.audit.releases import end_entry, read_releases, release_of, start_entry
from loe_serve.audit.store import Store
from loe_serve.audit.writer import Writer
from loe_serve.errors import ModelError
from loe_serve.v1.audit_pb2 import ModelStart
from loe_serve.v1.decision_pb2 import BatchRow, DecideBatchRequest
from loe_serve.v1.decision_pb2_grpc import DecisionServiceStub
from tests.commands import loe
from tests.service.support import (
    APPLICANT,
    break_writes,
    constant_model,
    eventually,
    mend_writes,
    running_from,
)

OLD, NEW = constant_model("good"), constant_model("bad")


@pytest.fixture
def models(tmp_path):
    (folder := tmp_path / "models").mkdir()
    OLD.save(folder / "loans.loe")
    return folder


@pytest.fixture(params=["sqlite", "postgres"])
def log(request, tmp_path):
    if request.param == "sqlite":
        return tmp_path / "audit.db"
    return request.getfixturevalue("postgres").new_database()


def serving(models, log, **settings):
    return running_from(models, log, reload_seconds=0.02, **settings)


def served(service):
    return {one.name: one.model.digest for one in service.server.runtime.registry.models}


def story(log):
    """Each release's name, digest and cause of ending, once every decision is found in one."""
    with open_store(log) as store:
        for record in store.records():
            assert not record.is_decision or release_of(store, record)
        return [
            (
                r.start.header.model,
                r.start.header.model_digest,
                r.end and r.end.header.model_end.cause,
            )
            for r in read_releases(store)
        ]


def test_each_model_has_a_start_and_an_end_in_the_chain_of_its_decisions(models, log):
    with serving(models, log) as service:
        service.client.decide(APPLICANT)
        NEW.save(models / "loans.loe")
        eventually(lambda: service.client.decide(APPLICANT).model_digest == NEW.digest)
        OLD.save(models / "cards.loe")
        eventually(lambda: len(served(service)) == 2)
        (models / "cards.loe").unlink()
        eventually(lambda: len(served(service)) == 1)
    assert story(log) == [
        ("loans", OLD.digest, "replaced"),
        ("loans", NEW.digest, "stopped"),
        ("cards", OLD.digest, "removed"),
    ]
    with open_store(log) as store:
        assert len({record.header.chain for record in store.records()}) == 1
    loe("audit", "verify", "--audit", log)


def test_a_release_outlasts_a_batch_that_is_in_flight(models, tmp_path, monkeypatch):
    arrived, go_on, look_up = Event(), Event(), Store.decided

    def slowly(*arguments):
        arrived.set()
        go_on.wait(30)
        return look_up(*arguments)

    monkeypatch.setattr(Store, "decided", slowly)
    batch = DecideBatchRequest(rows=[BatchRow(request_id="1", features=APPLICANT)])
    with serving(models, log := tmp_path / "audit.db") as service, ThreadPoolExecutor() as pool:
        with grpc.insecure_channel(service.address) as channel:
            answer = pool.submit(DecisionServiceStub(channel).DecideBatch, batch)
            assert arrived.wait(30)
            NEW.save(models / "loans.loe")
            eventually(lambda: service.client.decide(APPLICANT).model_digest == NEW.digest)
            assert story(log)[0] == ("loans", OLD.digest, None)
            go_on.set()
            assert answer.result().results[0].decision.model_digest == OLD.digest
        eventually(lambda: story(log)[0] == ("loans", OLD.digest, "replaced"))


def test_a_model_whose_start_cannot_be_recorded_is_not_served(models, tmp_path):
    with serving(models, log := tmp_path / "audit.db") as service:
        break_writes(log)
        NEW.save(models / "loans.loe")
        eventually(lambda: service.server.runtime.registry.is_failing)
        assert served(service) == {"loans": OLD.digest}
        mend_writes(log)
        eventually(lambda: served(service) == {"loans": NEW.digest})
    assert story(log) == [("loans", OLD.digest, "replaced"), ("loans", NEW.digest, "stopped")]


def test_the_command_says_what_was_live_on_a_day_and_what_is_not_known(log):
    def append(writer, day, entry):
        now[:] = [int(datetime.fromisoformat(f"2026-03-{day:02}T12:00Z").timestamp()) * 10**9]
        return writer.append([entry])[0]

    def live_on(day):
        lines = loe("audit", "releases", "--audit", log, "--on", f"2026-03-{day:02}", "--json").out
        events = map(json.loads, lines.splitlines())
        return {(e["replica"], e["model_digest"], e["known_live"]) for e in events}

    now = []
    with open_store(log, write=True, create=True) as store:
        first, killed = (Writer(store, lambda: now[0]) for _ in range(2))
        start_id = append(first, 2, start_entry("loans", OLD.digest, ModelStart(replica="a")))
        append(first, 4, end_entry("loans", OLD.digest, start_id, "stopped"))
        append(killed, 4, start_entry("loans", NEW.digest, ModelStart(replica="b")))
        append(killed, 6, start_entry("cards", OLD.digest, ModelStart(replica="b")))
    assert live_on(1) == set()
    assert live_on(3) == {("a", OLD.digest, True)}
    assert live_on(4) == {("a", OLD.digest, True), ("b", NEW.digest, True)}
    assert live_on(5) == {("b", NEW.digest, True)}
    assert live_on(7) == {("b", NEW.digest, False), ("b", OLD.digest, False)}
    text = loe("audit", "releases", "--audit", log, "--model", NEW.digest[:8]).out
    assert "or its replica was killed; last seen 2026-03-06T12:00" in text
    assert "cards" not in text


def test_the_default_model_answers_beside_others_and_outlives_its_file(models, tmp_path):
    with serving(models, tmp_path / "audit.db", default_model="loans") as service:
        NEW.save(models / "cards.loe")
        eventually(lambda: len(served(service)) == 2)
        assert service.client.decide(APPLICANT).model_digest == OLD.digest
        (models / "loans.loe").unlink()
        eventually(lambda: service.server.runtime.registry.is_failing)
        assert service.client.decide(APPLICANT).model_digest == OLD.digest


def test_a_default_model_that_is_not_there_stops_the_start(models, tmp_path):
    with (
        pytest.raises(ModelError, match=r"'laons' is not in .* which has loans"),
        serving(models, tmp_path / "audit.db", default_model="laons"),
    ):
        pass
