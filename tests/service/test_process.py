"""`loe serve` as a real process."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Semaphore

import pytest

from loe_serve.audit.locations import open_store
from loe_serve.audit.verification import Verification
from loe_serve.service.client import Client, ServiceError
from tests.service.support import APPLICANT, small_model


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
        process.send_signal(stop)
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


def test_a_busy_port_is_an_error(arguments, service):
    port = service.address.split(":")[1]
    assert f"cannot listen on 127.0.0.1:{port}" in failure(arguments, port)
