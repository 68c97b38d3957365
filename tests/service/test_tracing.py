"""Tracing, checked at a collector that receives real OTLP over HTTP."""

import json
import logging
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from loe_serve.audit.locations import open_store
from loe_serve.audit.verification import Verification
from loe_serve.errors import LoeError
from loe_serve.service.runtime.settings import read_settings
from loe_serve.v1 import decision_pb2 as pb
from loe_serve.v1.decision_pb2_grpc import DecisionServiceStub
from tests.service.support import APPLICANT, break_writes, mend_writes, running, small_model

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
SAMPLED = [("traceparent", f"00-{TRACE}-{PARENT}-01")]
REQUEST = pb.DecideRequest(features=APPLICANT, subject_ref="secret-subject")


class Collector(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Receiver)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.received = b""

    def spans(self):
        sent = ExportTraceServiceRequest.FromString(self.received).resource_spans
        spans = [span for own in sent for scope in own.scope_spans for span in scope.spans]
        return sorted(spans, key=lambda span: span.start_time_unix_nano)


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        if self.path == "/v1/traces":
            self.server.received += body
        self.send_response(200)
        self.end_headers()


@pytest.fixture
def collector(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Collector() as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def traced(tmp_path, collector, caplog):
    """Make calls to a tracing server, stop it, and return its records."""
    caplog.set_level(logging.INFO, "loe_serve.service")

    def run(calls):
        with (
            running(small_model(), tmp_path / "audit.db", otlp_endpoint=collector.url) as service,
            grpc.insecure_channel(service.address) as channel,
        ):
            calls(DecisionServiceStub(channel))
        with open_store(service.audit) as store:
            assert not list(Verification(store))
        return service.records()

    return run


def logged(caplog, event):
    return [line.facts for line in caplog.records if line.msg == event]


COLUMNS = [
    {"name": name, "coded": {"values": [value], "codes": [0, 0]}}
    for name, value in REQUEST.features.fields.items()
]
CALLS = {
    "Decide": lambda stub: stub.Decide(REQUEST, metadata=SAMPLED),
    "DecideBatch": lambda stub: stub.DecideBatch(
        pb.DecideBatchRequest(rows=[{"features": APPLICANT}] * 2), metadata=SAMPLED
    ),
    "DecideColumns": lambda stub: stub.DecideColumns(
        pb.DecideColumnsRequest(columns=COLUMNS), metadata=SAMPLED
    ),
    "DecideStream": lambda stub: list(
        stub.DecideStream(iter([pb.DecideStreamRequest(request=REQUEST)]), metadata=SAMPLED)
    ),
}


@pytest.mark.parametrize("method", CALLS)
def test_a_traceparent_reaches_the_spans_the_log_and_the_records(traced, collector, caplog, method):
    records = traced(CALLS[method])
    call, decide, commit = collector.spans()
    assert (decide.name, commit.name) == ("decide", "commit")
    assert call.name == f"loe_serve.v1.DecisionService/{method}"
    assert {span.trace_id.hex() for span in (decide, commit, call)} == {TRACE}
    assert call.parent_span_id.hex() == PARENT
    assert decide.parent_span_id == commit.parent_span_id == call.span_id
    assert decide.end_time_unix_nano <= commit.start_time_unix_nano
    assert {record["trace_id"] for record in records} == {TRACE}
    assert [(own["trace_id"], own["status"]) for own in logged(caplog, "call")] == [(TRACE, "OK")]


def test_an_http_header_carries_the_trace(tmp_path, collector):
    settings = {"otlp_endpoint": collector.url, "http_port": 0}
    with (
        running(small_model(), tmp_path / "audit.db", **settings) as service,
        closing(HTTPConnection(service.server.http_address)) as connection,
    ):
        headers = {"Content-Type": "application/json", "Traceparent": SAMPLED[0][1]}
        connection.request("POST", "/v1/decide", json.dumps({"features": APPLICANT}), headers)
        assert connection.getresponse().status == 200
    assert [span.trace_id.hex() for span in collector.spans()] == [TRACE] * 3
    assert service.records()[0]["trace_id"] == TRACE


def test_no_value_of_a_refused_applicant_reaches_a_span(traced, collector):
    def calls(stub):
        request = pb.DecideRequest(
            features=APPLICANT | {"income": "secret"}, subject_ref="secret", request_id="secret"
        )
        with pytest.raises(grpc.RpcError, match="takes a number"):
            stub.Decide(request, metadata=[*SAMPLED, ("tracestate", "name=secret")])

    (record,) = traced(calls)
    assert record["trace_id"] == TRACE
    assert b"INVALID_ARGUMENT" in collector.received
    assert record["decision_id"].encode() in collector.received
    assert b"secret" not in collector.received


def test_calls_that_share_a_commit_keep_their_own_traces(traced):
    def calls(stub):
        futures = [
            stub.Decide.future(
                pb.DecideRequest(features=APPLICANT, request_id=f"{number:032x}"),
                metadata=[("traceparent", f"00-{number:032x}-{PARENT}-01")],
            )
            for number in range(1, 21)
        ]
        for future in futures:
            future.result()

    assert [own["trace_id"] == own["request_id"] for own in traced(calls)] == [True] * 20


def test_a_failed_commit_is_not_logged_under_one_callers_trace(traced, tmp_path, caplog):
    def calls(stub):
        break_writes(tmp_path / "audit.db")
        with pytest.raises(grpc.RpcError):
            stub.Decide(REQUEST, metadata=SAMPLED)
        mend_writes(tmp_path / "audit.db")

    traced(calls)
    assert "trace_id" not in logged(caplog, "commit failed")[0]
    assert logged(caplog, "call")[0]["status"] == "UNAVAILABLE"


def test_an_unsampled_trace_reaches_only_the_record(traced, collector):
    unsampled = [("traceparent", f"00-{TRACE}-{PARENT}-00")]
    (record,) = traced(lambda stub: stub.Decide(REQUEST, metadata=unsampled))
    assert record["trace_id"] == TRACE
    assert not collector.spans()


def test_a_malformed_traceparent_starts_a_new_trace(traced, collector):
    (record,) = traced(lambda stub: stub.Decide(REQUEST, metadata=[("traceparent", "00-x-y-01")]))
    call = collector.spans()[0]
    assert (call.trace_id.hex(), call.parent_span_id) == (record["trace_id"], b"")


def test_with_tracing_off_a_traceparent_is_ignored(service):
    with grpc.insecure_channel(service.address) as channel:
        DecisionServiceStub(channel).Decide(REQUEST, metadata=SAMPLED)
    assert "trace_id" not in service.records()[0]


def test_the_server_does_not_import_opentelemetry_unless_asked():
    code = "import sys, loe_serve.service.processes.process; print('opentelemetry' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_a_missing_extra_is_named_before_a_log_is_made(tmp_path, monkeypatch, collector):
    monkeypatch.setitem(sys.modules, "loe_serve.service.runtime.spans", None)
    with (
        pytest.raises(LoeError, match=r"loe-serve\[tracing\]"),
        running(small_model(), tmp_path / "audit.db", otlp_endpoint=collector.url),
    ):
        pass
    assert not (tmp_path / "audit.db").exists()


def test_an_endpoint_must_be_an_http_url():
    with pytest.raises(LoeError, match="setting otlp_endpoint"):
        read_settings({"models": "m", "audit": "a", "otlp_endpoint": "127.0.0.1:4318"})
