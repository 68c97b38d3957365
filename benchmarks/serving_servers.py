"""Starts the three servers on loopback, and gives the routes to each."""

import json
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks import serving_routes as routes
from benchmarks.serving_callers import JsonCaller, framed
from benchmarks.serving_load import Endpoint
from benchmarks.serving_routes import BATCH_ROWS, Route
from loe_serve import load

_HERE = Path(__file__).parent
_START_SECONDS = 90


@dataclass(frozen=True)
class LoeServe:
    """A running `loe serve`."""

    unary: Route
    http: Route
    stream: Route
    row_batch: Route
    bare_columns: Route
    full_columns: Route
    ready_seconds: float


class MlServer(NamedTuple):
    """A running MLServer."""

    unary: Route
    http: Route
    batch: Route


@contextmanager
def loe_serve(
    model_file: Path, audit: Path, workers: int = 1, shadow: str | None = None
) -> Iterator[LoeServe]:
    """Run `loe serve`. `shadow` names another model in the same folder."""
    source = model_file.parent if shadow else model_file
    (http_port,) = _free_ports(1)
    command = [sys.executable, "-m", "loe_serve", "serve", source, "--port", "0"]
    if shadow:
        command += ["--default-model", model_file.stem, "--shadow", f"{model_file.stem}={shadow}"]
    command += ["--http-port", str(http_port), "--workers", str(workers), "--log-level", "warning"]
    model, started = load(model_file), time.monotonic()
    with _process([*command, "--audit", audit], stdout=subprocess.PIPE) as process:
        address = _announced(process)

        def method(name: str) -> Endpoint:
            return Endpoint(process.pid, address, f"/loe_serve.v1.DecisionService/{name}")

        http = Endpoint(process.pid, f"127.0.0.1:{http_port}", "/v1/decide", JsonCaller)
        yield LoeServe(
            routes.unary(method("Decide"), model),
            routes.http(http, model),
            routes.stream(method("DecideStream"), model),
            routes.row_batch(method("DecideBatch"), model),
            routes.columns(method("DecideColumns"), model, in_full=False),
            routes.columns(method("DecideColumns"), model, in_full=True),
            time.monotonic() - started,
        )


@contextmanager
def empty_handler() -> Iterator[Route]:
    """Run the empty handler, to be sent the same requests as loe-serve."""

    def check(rows: pd.DataFrame, answers: list[bytes]) -> None:
        if routes.messages(answers) != [b""] * len(rows):
            raise SystemExit("the empty handler failed a call")

    with _process([sys.executable, _HERE / "serving_empty.py"], stdout=subprocess.PIPE) as process:
        endpoint = Endpoint(process.pid, _announced(process), "/Empty/Call")
        yield Route(endpoint, routes.unary_bodies, check)


def prepare_mlserver(python: Path, folder: Path, x: pd.DataFrame, y: pd.Series) -> None:
    """Fit a tree to `x` and `y`, and save it in a new folder as a model for MLServer."""
    folder.mkdir()
    np.savez(folder / "table.npz", x=x.to_numpy(float), y=y.factorize()[0])
    subprocess.run([python, _HERE / "serving_mlserver.py", folder, str(BATCH_ROWS)], check=True)


@contextmanager
def mlserver(python: Path, folder: Path) -> Iterator[MlServer]:
    """Run MLServer on a folder from `prepare_mlserver`."""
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
    command = [python, "-c", "from mlserver.cli import main; main()", "start", folder]
    with (
        (folder / "log").open("w") as log,
        _process(command, cwd=folder, stdout=log, stderr=log) as process,
    ):
        deadline = time.monotonic() + _START_SECONDS
        while "Loaded model 'tree'" not in (said := (folder / "log").read_text()):
            if process.poll() is not None or time.monotonic() > deadline:
                raise SystemExit(f"MLServer did not start:\n{said}")
            time.sleep(0.2)
        method = "/inference.GRPCInferenceService/ModelInfer"
        grpc = Endpoint(process.pid, f"127.0.0.1:{grpc_port}", method)
        http = Endpoint(process.pid, f"127.0.0.1:{http_port}", "/v2/models/tree/infer", JsonCaller)
        yield MlServer(
            _infer_route(grpc, folder, 1, routes.CALLERS),
            Route(http, _json_tensors, partial(_check_json_labels, folder)),
            _infer_route(grpc, folder, BATCH_ROWS, 1),
        )


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in held]


def _infer_route(endpoint: Endpoint, folder: Path, rows_each: int, callers: int) -> Route:
    """MLServer's gRPC method. A request ends in its values, and an answer in a byte a label."""
    start = (folder / f"request{rows_each}").read_bytes()

    def encode(rows: pd.DataFrame) -> list[bytes]:
        calls = rows.to_numpy(float).reshape(len(rows) // rows_each, -1)
        return [framed(start + values.tobytes()) for values in calls]

    def check(rows: pd.DataFrame, answers: list[bytes]) -> None:
        _check_labels(folder, rows, list(b"".join(answer[-rows_each:] for answer in answers)))

    return Route(endpoint, encode, check, callers)


def _json_tensors(rows: pd.DataFrame) -> list[bytes]:
    tensor = {"name": "x", "datatype": "FP64", "shape": [1, rows.shape[1]]}
    values = rows.to_numpy(float).tolist()
    return [json.dumps({"inputs": [tensor | {"data": row}]}).encode() for row in values]


def _check_json_labels(folder: Path, rows: pd.DataFrame, answers: list[bytes]) -> None:
    _check_labels(folder, rows, [json.loads(own)["outputs"][0]["data"][0] for own in answers])


def _check_labels(folder: Path, rows: pd.DataFrame, labels: list[int]) -> None:
    """Exit unless the labels are those of MLServer's tree."""
    tree, values = dict(np.load(folder / "tree.npz")), rows.to_numpy(np.float32)
    nodes = np.zeros(len(rows), int)
    while (moving := np.flatnonzero(tree["children"][nodes, 0] >= 0)).size:
        at = nodes[moving]
        goes_right = values[moving, tree["feature"][at]] > tree["threshold"][at]
        nodes[moving] = tree["children"][at, goes_right.astype(int)]
    if labels != tree["label"][nodes].tolist():
        raise SystemExit("MLServer gave a wrong answer, or none")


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


def _announced(process: subprocess.Popen[str]) -> str:
    """Wait for a server to print the address that it listens on."""
    assert process.stdout
    _, ready, address = process.stdout.readline().strip().partition("listening on ")
    if not ready:
        raise SystemExit(f"{process.args!r} did not start")
    return address
