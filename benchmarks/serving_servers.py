"""Starts the three servers on loopback, and checks each one's answer to every row."""

import json
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import grpc
import numpy as np
import pandas as pd

from benchmarks.serving_load import Endpoint, Exchange
from loe_serve import Model, load
from loe_serve.v1 import decision_pb2 as pb
from loe_serve.v1.model_pb2 import Action

_HERE = Path(__file__).parent
_START_SECONDS = 90


@dataclass(frozen=True)
class Workload:
    """A method of a running server, and the checked exchanges to load it with."""

    endpoint: Endpoint
    exchanges: list[Exchange]
    batch: "Workload | None" = None
    """The same server's batch method, with one exchange of many rows."""
    stream: "Workload | None" = None
    """The same server's stream method, with an exchange for each message."""
    ready_seconds: float = 0.0


@contextmanager
def loe_serve(
    model_file: Path,
    audit: Path,
    rows: pd.DataFrame,
    batch: pd.DataFrame,
    workers: int,
    shadow: str | None = None,
) -> Iterator[Workload]:
    """Run `loe serve`, and check its answers to the rows and the batch against the model.

    `shadow` names another model in the same folder.
    """
    source = model_file.parent if shadow else model_file
    command = [sys.executable, "-m", "loe_serve", "serve", source, "--port", "0"]
    if shadow:
        command += ["--default-model", model_file.stem, "--shadow", f"{model_file.stem}={shadow}"]
    command += ["--workers", str(workers), "--log-level", "warning"]
    model, started = load(model_file), time.monotonic()
    with _process([*command, "--audit", audit], stdout=subprocess.PIPE) as process:
        endpoint = _announced(process, "/loe_serve.v1.DecisionService/Decide")
        ready_seconds = time.monotonic() - started
        requests = _decide_requests(rows)
        answers = _call_each(endpoint, requests)
        responses = [*map(pb.DecideResponse.FromString, answers)]
        _check(model, rows, responses)
        traces = [r.trace for r in responses if not r.rule.otherwise]  # that rule has no clauses
        if not all(own.clauses or own.scorecard.characteristics for own in traces):
            raise SystemExit("loe-serve gave no trace")

        many = pb.DecideBatchRequest(omit_traces=True)
        for features in batch.to_dict("records"):
            many.rows.add().features.update(features)
        in_batch = replace(endpoint, method=f"{endpoint.method}Batch")
        results = _call_each(in_batch, [many.SerializeToString()])
        _check(
            model,
            batch,
            [r.decision for r in pb.DecideBatchResponse.FromString(results[0]).results],
        )

        messages = [
            Exchange(
                pb.DecideStreamRequest(
                    request=pb.DecideRequest.FromString(own)
                ).SerializeToString(),
                pb.DecideStreamResponse(result=pb.RowResult(decision=response)).ByteSize(),
            )
            for own, response in zip(requests, responses, strict=True)
        ]
        yield replace(
            _workload(endpoint, requests, answers),
            batch=_workload(in_batch, [many.SerializeToString()], results),
            stream=Workload(replace(endpoint, method=f"{endpoint.method}Stream"), messages),
            ready_seconds=ready_seconds,
        )


def _check(model: Model, rows: pd.DataFrame, responses: list[pb.DecideResponse]) -> None:
    """Exit unless each answer has the model's prediction, action and score, and any reasons due."""
    actions = model.predict_action(rows) if model.policy else ["UNSPECIFIED"] * len(rows)
    scores = model.predict_score(rows).tolist() if model.scorecard else [0] * len(rows)
    expected = zip(model.predict(rows), actions, scores, strict=True)
    for response, (label, action, score) in zip(responses, expected, strict=True):
        given = response.prediction, Action.Name(response.action), response.score
        needs_reasons = action in ("REFER", "DECLINE")
        if given != (label, f"ACTION_{action}", score) or bool(response.reasons) != needs_reasons:
            raise SystemExit(f"loe-serve gave a wrong answer:\n{response}")


@contextmanager
def empty_handler(rows: pd.DataFrame) -> Iterator[Workload]:
    """Run the empty handler, to be sent the same requests as loe-serve."""
    with _process([sys.executable, _HERE / "serving_empty.py"], stdout=subprocess.PIPE) as process:
        endpoint = _announced(process, "/Empty/Call")
        requests = _decide_requests(rows)
        yield _workload(endpoint, requests, _call_each(endpoint, requests))


@contextmanager
def mlserver(
    python: Path,
    folder: Path,
    x: pd.DataFrame,
    y: pd.Series,
    rows: pd.DataFrame,
    batch: pd.DataFrame,
) -> Iterator[Workload]:
    """Run MLServer with a tree fitted to `x` and `y`, and check its answers against that tree."""
    folder.mkdir()
    np.savez(
        folder / "table.npz",
        x=x.to_numpy(float),
        y=y.factorize()[0],
        rows=rows.to_numpy(float),
        batch=batch.to_numpy(float),
    )
    subprocess.run([python, _HERE / "serving_mlserver.py", folder], check=True)
    grpc_port, http_port = _free_ports(2)
    settings = {
        "debug": False,
        "parallel_workers": 0,
        "host": "127.0.0.1",
        "grpc_port": grpc_port,
        "http_port": http_port,
        "metrics_endpoint": None,
    }
    (folder / "settings.json").write_text(json.dumps(settings))
    prepared = json.loads((folder / "exchanges.json").read_text())
    requests = [bytes.fromhex(item["request"]) for item in prepared]
    command = [python, "-c", "from mlserver.cli import main; main()", "start", folder]
    with (
        (folder / "log").open("w") as log,
        _process(command, cwd=folder, stdout=log, stderr=log) as process,
    ):
        method = "/inference.GRPCInferenceService/ModelInfer"
        endpoint = Endpoint(process.pid, f"127.0.0.1:{grpc_port}", method)
        deadline = time.monotonic() + _START_SECONDS
        while "Loaded model 'tree'" not in (said := (folder / "log").read_text()):
            if process.poll() is not None or time.monotonic() > deadline:
                raise SystemExit(f"MLServer did not start:\n{said}")
            time.sleep(0.2)
        answers = _call_each(endpoint, requests)
        for answer, item in zip(answers, prepared, strict=True):
            if not answer.endswith(bytes.fromhex(item["label"])):
                raise SystemExit(f"MLServer gave a wrong answer: {answer!r}")
        in_batch = _workload(endpoint, requests[-1:], answers[-1:])
        yield replace(_workload(endpoint, requests[:-1], answers[:-1]), batch=in_batch)


@contextmanager
def _process(command: list[Any], **options: Any) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(20)
            except subprocess.TimeoutExpired:
                process.kill()


def _announced(process: subprocess.Popen[str], method: str) -> Endpoint:
    """Wait for a server to print the address that it listens on."""
    assert process.stdout
    _, ready, address = process.stdout.readline().strip().partition("listening on ")
    if not ready:
        raise SystemExit(f"the server of {method} did not start")
    return Endpoint(process.pid, address, method)


def _decide_requests(rows: pd.DataFrame) -> list[bytes]:
    requests = []
    for index, features in enumerate(rows.to_dict("records")):
        request = pb.DecideRequest(subject_ref=f"applicant-{index}")
        request.features.update({str(name): value for name, value in features.items()})
        requests.append(request.SerializeToString())
    return requests


def _call_each(endpoint: Endpoint, requests: list[bytes]) -> list[bytes]:
    with grpc.insecure_channel(endpoint.address) as channel:
        call: Any = channel.unary_unary(endpoint.method)
        return [call(request, timeout=_START_SECONDS, wait_for_ready=True) for request in requests]


def _workload(endpoint: Endpoint, requests: list[bytes], answers: list[bytes]) -> Workload:
    return Workload(endpoint, list(map(Exchange, requests, map(len, answers))))


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in held]
