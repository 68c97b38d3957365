"""`loe serve` as a real process."""

import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from queue import SimpleQueue
from threading import Semaphore

import pytest

from loe_serve import Client, ServiceError
from loe_serve.audit.locations import open_store
from loe_serve.audit.verification import Verification
from loe_serve.service.probe import is_ready
from tests.service.support import (
    APPLICANT,
    constant_model,
    eventually,
    free_port,
    refusal,
    scrape,
    small_model,
)


@pytest.fixture
def arguments(tmp_path):
    small_model().save(tmp_path / "loans.loe")
    return ["-m", "loe_serve", "serve", tmp_path / "loans.loe", "--audit", tmp_path / "served.db"]


@contextmanager
def started(arguments, stderr=None):
    command = [sys.executable, *arguments, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True) as process:
        try:
            yield process, process.stdout.readline().strip().split("listening on ")[1]
        finally:
            process.kill()


def failure(arguments, port):
    command = [sys.executable, *arguments, "--port", port]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stdout) == (1, "")
    assert "Traceback" not in result.stderr
    return result.stderr


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_it_serves_on_loopback_without_training_libraries_and_stops(arguments, tmp_path, stop):
    imports = tmp_path / "imports"
    with (
        imports.open("w") as log,
        started(["-X", "importtime", *arguments], log) as (process, address),
        Client(address) as client,
    ):
        assert address.startswith("127.0.0.1:")
        assert client.decide(APPLICANT).model == "loans"
        rows = SimpleQueue()
        rows.put(APPLICANT)
        stream = client.decide_stream(iter(rows.get, None))
        assert next(stream).prediction == "good"
        process.send_signal(stop)
        assert str(refusal(next, stream)) == "UNAVAILABLE: the server is stopping"
        rows.put(None)
        assert process.wait(30) == 0
    loaded = {line.split("|")[-1].strip() for line in imports.read_text().splitlines()}
    assert "grpc" in loaded
    assert not loaded & {"sklearn", "pandas", "numba", "onnx", "pyarrow", "scipy"}
    assert not (tmp_path / "served.db-wal").exists()


def test_every_answered_decision_survives_a_kill(arguments, tmp_path):
    answered = Semaphore(0)

    def call_until_it_fails(client):
        ids = []
        for _ in range(5000):
            try:
                ids.append(client.decide(APPLICANT).decision_id)
            except ServiceError:
                break
            answered.release()
        return ids

    with (
        started(arguments) as (process, address),
        Client(address) as client,
        ThreadPoolExecutor(8) as pool,
    ):
        callers = [pool.submit(call_until_it_fails, client) for _ in range(8)]
        assert all(answered.acquire(timeout=30) for _ in range(200))
        process.kill()
        ids = {decision_id for caller in callers for decision_id in caller.result()}
    with open_store(tmp_path / "served.db") as store:
        assert ids <= {record.header.decision_id for record in store.records()}
        assert list(Verification(store)) == []


def test_a_truncated_model_is_never_ready(arguments, tmp_path):
    (tmp_path / "loans.loe").write_bytes(small_model().to_bytes()[:-10])
    assert "truncated" in failure(arguments, "0")
    assert not (tmp_path / "served.db").exists()


def test_a_busy_port_is_an_error(arguments, service, tmp_path):
    port = service.address.split(":")[1]
    assert f"cannot listen on 127.0.0.1:{port}" in failure(arguments, port)
    assert not (tmp_path / "served.db").exists()


def workers_of(process):
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    return [int(n) for n in children if b"spawn_main" in Path(f"/proc/{n}/cmdline").read_bytes()]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@pytest.mark.skipif(sys.platform != "linux", reason="workers need Linux")
class TestWorkers:
    def test_they_share_a_port_reload_and_sum_their_metrics(self, arguments, tmp_path):
        port, logs = free_port(), tmp_path / "logs"
        arguments += ["--workers", "2", "--reload-seconds", "0"]
        with (
            logs.open("w") as log,
            started([*arguments, "--metrics-port", str(port)], log) as (process, address),
        ):
            assert "cannot listen" in failure(arguments, address.split(":")[1])
            for _ in range(20):
                with Client(address) as client:
                    rule_id = client.decide(APPLICANT | {"age": 7654321}).rule.id
            with Client(address, model="secret") as client:
                assert refusal(client.decide, APPLICANT).status == "NOT_FOUND"
            samples = scrape(port)
            assert samples["loe_rules_fired_total", "full", "loans", rule_id] == 20
            assert samples["loe_request_seconds_count", "Decide"] == 21
            assert samples["loe_commit_seconds_bucket", "+Inf"] == 21
            assert samples["loe_errors_total", "Decide", "NOT_FOUND"] == 1
            assert samples["loe_ready_workers",] == 2

            (successor := constant_model("bad")).save(tmp_path / "loans.loe")
            process.send_signal(signal.SIGHUP)
            key = ("loe_model_workers", successor.digest, "loans")
            eventually(lambda: scrape(port).get(key) == 2)
            process.terminate()
            assert (process.wait(30), process.stdout.read()) == (0, "")
        events = [json.loads(line)["event"] for line in logs.read_text().splitlines()]
        assert events == ["ready", "model loaded", "model loaded", "stopping"]
        assert not any(text in f"{samples}{logs.read_text()}" for text in ("7654321", "secret"))
        with open_store(tmp_path / "served.db") as store:
            assert list(Verification(store)) == []

    def test_none_is_left_after_the_parent_is_killed(self, arguments):
        with started([*arguments, "--workers", "2"]) as (process, address):
            first, second = workers_of(process)
            assert is_ready(address)
            process.kill()
            eventually(lambda: not is_running(first) and not is_running(second))
