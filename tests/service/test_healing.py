"""The server recovers with no operator: from bad files, an outage at its start and dead workers."""

import fcntl
import json
import os
import signal
import socket
import sys
import time
from queue import SimpleQueue

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest
from grpc_reflection.v1alpha.reflection_pb2_grpc import ServerReflectionStub

from loe_serve import AuditError, Client, ModelError
from loe_serve.audit.locations import open_store
from loe_serve.audit.verification import Verification
from tests.postgres import running_postgres
from tests.service.support import (
    APPLICANT,
    constant_model,
    eventually,
    free_port,
    is_serving,
    refusal,
    running,
    running_from,
    scrape,
)
from tests.service.test_process import failure, started, workers_of

GOOD, BAD = constant_model("good"), constant_model("bad")
TRUNCATED = BAD.to_bytes()[:-5]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "models").mkdir()
    GOOD.save(tmp_path / "models" / "loans.loe")
    return tmp_path / "models"


@pytest.fixture
def audit(tmp_path):
    return tmp_path / "audit.db"


def failing(service):
    return service.server.runtime.samples()["loe_reload_failing", "models"]


def serves(service, model):
    return lambda: service.client.get_model().digest == model.digest


def test_counters_start_at_zero_and_a_gauge_follows_a_bad_file(folder, audit):
    with running_from(folder, audit, reload_seconds=0.01) as service:
        samples = service.server.runtime.samples()
        assert samples["loe_reloads", "failed"] == samples["loe_decisions", "loans"] == 0
        assert samples["loe_errors", "Decide", "UNAVAILABLE"] == failing(service) == 0
        (folder / "loans.loe").write_bytes(TRUNCATED)
        eventually(lambda: failing(service))
        GOOD.save(folder / "loans.loe")
        eventually(lambda: not failing(service))


def test_a_restart_with_a_bad_file_serves_its_last_good_version(folder, audit):
    with running_from(folder, audit, reload_seconds=0.01) as service:
        BAD.save(folder / "loans.loe")
        eventually(serves(service, BAD))
    for name in ("loans.loe", "never-served.loe"):
        (folder / name).write_bytes(TRUNCATED)
    with running_from(folder, audit, reload_seconds=0.01) as service:
        assert service.client.decide(APPLICANT).model_digest == BAD.digest
        assert failing(service)
        (folder / "never-served.loe").unlink()
        GOOD.save(folder / "loans.loe")
        eventually(serves(service, GOOD))
        assert not failing(service)
    with open_store(audit) as store:
        assert list(Verification(store)) == []


def test_a_withdrawn_model_or_one_from_another_path_is_not_restored(folder, audit, tmp_path):
    BAD.save(folder / "cards.loe")
    with running_from(folder, audit, reload_seconds=0.01) as service:
        (folder / "cards.loe").unlink()
        eventually(lambda: len(service.server.runtime.registry.models) == 1)
    (folder / "cards.loe").write_bytes(TRUNCATED)
    with running_from(folder, audit) as service, Client(service.address, model="cards") as client:
        assert refusal(client.decide, APPLICANT).status == "NOT_FOUND"
    (other := tmp_path / "loans.loe").write_bytes(TRUNCATED)
    with pytest.raises(ModelError, match="truncated"), running_from(other, audit):
        pass


def test_a_start_during_an_outage_is_live_and_serves_once_it_ends(folder):
    with running_postgres() as postgres:
        audit = postgres.new_database()
        with (
            pytest.raises(AuditError, match="does not exist"),
            running_from(folder, postgres.url("typo")),
        ):
            pass
        with running_from(folder, audit):
            pass
        postgres.stop()
        (folder / "loans.loe").write_bytes(TRUNCATED)
        with running_from(folder, audit) as restored, running(BAD, audit) as fresh:
            try:
                for service in (restored, fresh):
                    assert is_serving(service.address, "liveness")
                    assert not is_serving(service.address)
                    assert refusal(service.client.decide, APPLICANT).status == "UNAVAILABLE"
                assert refusal(restored.client.get_model).status == "UNAVAILABLE"
            finally:
                postgres.start()
            eventually(lambda: is_serving(restored.address) and is_serving(fresh.address))
            assert restored.client.decide(APPLICANT).prediction == "good"
            assert fresh.client.decide(APPLICANT).prediction == "bad"
        with open_store(audit) as store:
            assert list(Verification(store)) == []


def test_a_start_waits_for_a_locked_sqlite_log(folder, audit, monkeypatch):
    monkeypatch.setattr("loe_serve.audit.sqlite._BUSY_SECONDS", 0.05)
    with audit.with_name("audit.db-lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with running_from(folder, audit) as service:
            assert not is_serving(service.address)
            fcntl.flock(lock, fcntl.LOCK_UN)
            eventually(lambda: is_serving(service.address))
            assert service.client.decide(APPLICANT).prediction == "good"


def test_open_health_and_reflection_streams_do_not_hold_up_a_stop(audit):
    questions = SimpleQueue()
    questions.put(ServerReflectionRequest(list_services=""))
    with running(GOOD, audit, drain_seconds=3600) as service:
        channel = grpc.insecure_channel(service.address)
        watch = HealthStub(channel).Watch(HealthCheckRequest(), timeout=30)
        schemas = ServerReflectionStub(channel).ServerReflectionInfo(
            iter(questions.get, None), timeout=30
        )
        assert next(watch).status == HealthCheckResponse.SERVING
        assert len(next(schemas).list_services_response.service) == 3
    with channel:
        assert next(watch).status == HealthCheckResponse.NOT_SERVING
        assert (watch.code(), watch.details()) == (
            grpc.StatusCode.UNAVAILABLE,
            "the server is stopping",
        )
        assert schemas.code() == grpc.StatusCode.OK
    questions.put(None)


def test_an_idle_connection_may_ping(audit):
    pings = [
        ("grpc.keepalive_time_ms", 1000),
        ("grpc.keepalive_permit_without_calls", 1),
        ("grpc.http2.max_pings_without_data", 0),
    ]
    with running(GOOD, audit) as service, grpc.insecure_channel(service.address, pings) as channel:
        watch = HealthStub(channel).Watch(HealthCheckRequest(), timeout=8)
        next(watch)
        states = []
        channel.subscribe(states.append)
        assert watch.code() == grpc.StatusCode.DEADLINE_EXCEEDED
        channel.unsubscribe(states.append)
    assert set(states) == {grpc.ChannelConnectivity.READY}


def test_an_old_connection_is_renewed_and_no_call_or_stream_fails(audit):
    states, rows = [], SimpleQueue()
    with (
        running(GOOD, audit, max_connection_seconds=0.2) as service,
        grpc.insecure_channel(service.address) as channel,
    ):
        stream = service.client.decide_stream(iter(rows.get, None))
        rows.put(APPLICANT)
        assert next(stream).prediction == "good"
        channel.subscribe(states.append)
        grpc.channel_ready_future(channel).result(30)
        eventually(lambda: states[-1:] == [grpc.ChannelConnectivity.IDLE] and len(states) > 1)
        channel.unsubscribe(states.append)
        for _ in range(50):
            service.client.decide(APPLICANT)
            time.sleep(0.01)
        rows.put(APPLICANT)
        rows.put(None)
        assert [answer.prediction for answer in stream] == ["good"]


@pytest.fixture
def arguments(folder, audit):
    return ["-m", "loe_serve", "serve", folder, "--audit", audit]


@pytest.mark.parametrize("flag", ["--metrics-port", "--health-port"])
def test_a_busy_port_leaves_no_log(arguments, tmp_path, flag):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        assert "cannot listen" in failure([*arguments, flag, str(busy.getsockname()[1])], "0")
    assert not list(tmp_path.glob("audit*"))


@pytest.mark.skipif(sys.platform != "linux", reason="workers need Linux")
def test_a_dead_worker_is_replaced_and_no_counter_falls(arguments, folder, tmp_path):
    port, logs = free_port(), tmp_path / "logs"
    (tokens := tmp_path / "tokens").write_text("web t-web")
    arguments += ["--workers", "2", "--metrics-port", str(port), "--tokens-file", tokens]

    def events():
        return [json.loads(line)["event"] for line in logs.read_text().split("\n")[:-1]]

    with logs.open("w") as log, started(arguments, log) as (process, address):
        with Client(address, token="t-web") as client:
            client.decide(APPLICANT)
        assert scrape(port)["loe_decisions_total", "loans"] == 1
        (folder / "loans.loe").write_bytes(TRUNCATED)
        tokens.unlink()
        for worker in workers_of(process):
            os.kill(worker, signal.SIGKILL)
        eventually(lambda: "worker did not start" in events())
        tokens.write_text("web t-web")
        eventually(lambda: events().count("worker replaced") == 2)
        with Client(address, token="t-web") as client:
            assert client.decide(APPLICANT).model_digest == GOOD.digest
        samples = scrape(port)
        assert samples["loe_decisions_total", "loans"] == samples["loe_ready_workers",] == 2
        assert samples["loe_worker_deaths_total",] >= 3
        process.terminate()
        assert process.wait(30) == 0
