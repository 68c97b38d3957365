"""A rule set small enough to follow by eye, and a real server around any model."""

import asyncio
import socket
import sqlite3
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from urllib.request import ProxyHandler, build_opener

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from prometheus_client.parser import text_string_to_metric_families

from loe_serve import Client, ServiceError
from loe_serve.audit.locations import open_store
from loe_serve.service.processes.server import Server, serving
from loe_serve.service.runtime.settings import Settings
from tests.cases import model_from_case

APPLICANT = {"income": 5000, "debt": 10, "housing": "own"}


def clause(feature, above=None, at_most=None, values=(), missing=False):
    span = None if above is None and at_most is None else {"above": above, "at_most": at_most}
    return {"feature": feature, "range": span, "values": values, "missing": missing}


def rule(name, label, correct, *clauses):
    return {"id": name, "label": label, "matched": 100, "correct": correct, "clauses": clauses}


def rule_set(features, *rules):
    case = {"training_rows": 1000, "classes": ["bad", "good"], "features": features, "rules": rules}
    return model_from_case(case)[0]


def small_model():
    features = [
        {"name": "income", "kind": "number", "special_values": [-9]},
        {"name": "debt", "kind": "number", "never_missing": True},
        {"name": "housing", "kind": "category", "categories": ["own", "rent"]},
        {"name": "age", "kind": "number"},
    ]
    return rule_set(
        features,
        rule("poor", "bad", 95, clause("income", at_most=1000), clause("debt", above=50)),
        rule("blank", "bad", 90, clause("income", missing=True)),
        rule("owner", "good", 85, clause("income", above=3000), clause("housing", values=["own"])),
        rule("light", "good", 80, clause("debt", at_most=20)),
    )


def constant_model(label):
    """A model of one rule, which predicts `label` for APPLICANT."""
    features = [{"name": "income", "kind": "number"}]
    return rule_set(features, rule("any", label, 90, clause("income", above=0)))


def refusal(call, *args, **options):
    """Make a call that must fail, and return its ServiceError."""
    with pytest.raises(ServiceError) as caught:
        call(*args, **options)
    return caught.value


def eventually(holds):
    for _ in range(3000):
        if holds():
            return
        time.sleep(0.01)
    pytest.fail("it never held")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_serving(address, name=""):
    with grpc.insecure_channel(address) as channel:
        answer = HealthStub(channel).Check(HealthCheckRequest(service=name), timeout=30)
    return answer.status == HealthCheckResponse.SERVING


def scrape(port):
    """Read the metrics, keyed by name and then by label values in the order of the label names."""
    with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics") as page:
        families = text_string_to_metric_families(page.read().decode())
    return {
        (sample.name, *(value for _, value in sorted(sample.labels.items()))): sample.value
        for family in families
        for sample in family.samples
    }


@dataclass
class Service:
    address: str
    client: Client
    audit: Path
    server: Server

    def records(self):
        with open_store(self.audit) as store:
            found = (record.to_json() for record in store.records())
            return [form for form in found if form["event"] not in ("model_start", "model_end")]


@cache
def _event_loop():
    """The event loop that all tests share, because grpc.aio expects only one in a process."""
    loop = asyncio.new_event_loop()
    Thread(target=loop.run_forever, daemon=True).start()
    return loop


@contextmanager
def in_background(context):
    """Hold an asynchronous context open on the shared event loop."""

    def wait_for(step):
        return asyncio.run_coroutine_threadsafe(step, _event_loop()).result()

    entered = wait_for(context.__aenter__())
    try:
        yield entered
    finally:
        wait_for(context.__aexit__(None, None, None))


@contextmanager
def running_from(models, audit, **settings):
    started = serving(Settings(models=models, audit=str(audit), port=0, **settings))
    with in_background(started) as server, Client(server.address) as client:
        yield Service(server.address, client, audit, server)


@contextmanager
def running(model, audit, name="loans", **settings):
    with TemporaryDirectory() as folder:
        model.save(Path(folder, f"{name}.loe"))
        with running_from(Path(folder), audit, **settings) as service:
            yield service


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def break_writes(path):
    """Make each commit fail half way, after it has written its headers."""
    run_sql(
        path,
        "CREATE TRIGGER broken BEFORE INSERT ON payloads"
        " BEGIN SELECT RAISE(ABORT, 'secret cause'); END",
    )


def mend_writes(path):
    run_sql(path, "DROP TRIGGER broken")
