"""The HTTP port, called over real sockets."""

import json
import signal
import socket
import sqlite3
import ssl
import subprocess
import sys
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPSConnection

import pytest
from google.protobuf.json_format import MessageToDict, ParseDict

from loe_serve import Client, DataError
from loe_serve.service.http.json_answers import json_form
from loe_serve.service.http.json_requests import parse_request
from loe_serve.service.http.statuses import HTTP_STATUSES
from loe_serve.service.runtime.refusals import RefusalStatus
from loe_serve.service.runtime.settings import read_settings
from loe_serve.v1 import decision_pb2 as pb
from tests.service.support import APPLICANT, break_writes, eventually, running, small_model
from tests.service.test_callers import certify

DECIDE = {"features": APPLICANT}


@contextmanager
def served(tmp_path, model=None, **settings):
    with running(model or small_model(), tmp_path / "audit.db", http_port=0, **settings) as started:
        yield started


@pytest.fixture
def service(tmp_path):
    with served(tmp_path) as started:
        yield started


def connect(service, context=None):
    address = service.server.http_address
    if context:
        return closing(HTTPSConnection(address, timeout=30, context=context))
    return closing(HTTPConnection(address, timeout=30))


def post(service, route, body, headers=None, context=None, method="POST"):
    with connect(service, context) as connection:
        data = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method, route, data, headers or {})
        response = connection.getresponse()
        return response.status, json.loads(response.read())


def errors(service, status):
    return service.server.runtime.metrics.counts.get(("loe_errors", "Decide", status), 0)


def reference(message):
    return MessageToDict(message, preserving_proto_field_name=True)


@contextmanager
def locked(path):
    """Keep the server from committing."""
    with closing(sqlite3.connect(path, timeout=30)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


@pytest.mark.parametrize("kind", ["loan_model", "routed_scorecard_model"])
def test_a_request_id_gives_one_decision_on_both_ports(request, kind, loan_book, tmp_path):
    rows = json.loads(loan_book.drop(columns="outcome")[:25].to_json(orient="records"))
    with served(tmp_path, request.getfixturevalue(kind)) as service:
        for number, row in enumerate(rows):
            status, answer = post(
                service, "/v1/decide", {"features": row, "requestId": f"{number}"}
            )
            assert status == 200
            assert answer == reference(service.client.decide(row, request_id=f"{number}"))
        assert post(service, "/v1/get-model", {})[1] == reference(service.client.get_model())
        status, recourse = post(service, "/v1/find-recourse", {"features": rows[0]})
        if "action" in answer:
            assert recourse == reference(service.client.find_recourse(rows[0]))
        else:
            assert (status, recourse["code"]) == (400, "FAILED_PRECONDITION")
    assert len(service.records()) == len(rows)


def test_a_large_batch_is_answered_row_by_row(service):
    status, answer = post(service, "/v1/decide-batch", {"rows": [DECIDE] * 700 + [{}]})
    *decided, refused = answer["results"]
    assert (status, refused["error"]["code"]) == (200, "INVALID_ARGUMENT")
    recorded = [record["decision_id"] for record in service.records()]
    assert [row["decision"]["decision_id"] for row in decided] == recorded[:700]
    assert service.server.runtime.decider.capacity.bytes.used == 0


def test_columns_take_null_as_missing_and_are_decided_once(service):
    columns = [
        {"name": "income", "numbers": {"values": [5000, None]}},
        {"name": "debt", "numbers": {"values": [10, 10]}},
        {"name": "housing", "coded": {"values": ["own"], "codes": [0, 0]}},
    ]
    request = {"request_id": "r", "columns": columns}
    status, answer = post(service, "/v1/decide-columns", request)
    assert status == 200
    predictions = [answer["answers"][code]["prediction"] for code in answer["answer_indexes"]]
    assert predictions == ["good", "bad"]
    assert post(service, "/v1/decide-columns", request) == (200, answer)
    assert [record["decision_id"] for record in service.records()] == answer["decision_ids"]


def test_a_final_decision_and_an_outcome_follow_a_decision(service):
    decision = {"decision_id": post(service, "/v1/decide", DECIDE)[1]["decision_id"]}
    final = decision | {"action": "ACTION_APPROVE", "underwriter": "desk-1", "reason": "fine"}
    assert post(service, "/v1/record-final-decision", final)[0] == 200
    assert post(service, "/v1/record-outcome", decision | {"outcome": "good"})[0] == 200
    assert len(service.records()) == 3


def test_requests_and_answers_are_converted_as_protobuf_does():
    values = [0, -1.5, 2**70, "", "é", True, False, None, [], {}, [1, {"a": [None]}]]
    forms = {
        pb.DecideRequest: {
            "model": None,
            "features": dict(zip("abcdefghijk", values, strict=True)),
        },
        pb.RecordFinalDecisionRequest: {"supersedes": "", "action": "ACTION_DECLINE"},
        pb.DecideColumnsRequest: {
            "omitReasons": True,
            "columns": [
                {"numbers": {"values": [1, 2.5, "-Infinity"]}},
                {"numbers": {}},
                {"coded": {"values": ["own", None, 3], "codes": [0, 2.0]}},
            ],
        },
    }
    for kind, form in forms.items():
        parsed = parse_request(kind, json.dumps(form).encode())
        assert parsed == ParseDict(form, kind())
    for value in values:
        answer = ParseDict(
            {"changes": [{"needed": value}], "pd": "NaN", "score": 0}, pb.RecourseOption()
        )
        assert json_form(answer) == reference(answer)


@pytest.mark.parametrize(
    ("kind", "body", "told"),
    [
        (pb.DecideRequest, b"", "not JSON"),
        (pb.DecideRequest, b'{"features": {"income": NaN}}', "not JSON"),
        (pb.DecideRequest, b'{"model": "\\ud800"}', "not JSON"),
        (pb.DecideRequest, b"[]", "the request must be an object"),
        (pb.DecideRequest, b'{"requestid": "r"}', "no field 'requestid'"),
        (pb.DecideRequest, b'{"request_id": "a", "requestId": "b"}', "only one of"),
        (pb.DecideRequest, b'{"features": {"a": %s}}' % (b"[" * 60 + b"]" * 60), "nested"),
        (pb.DecideBatchRequest, b'{"rows": [{}, {"subject_ref": 7}]}', r"rows\[1\].subject_ref"),
        (pb.FindRecourseRequest, b'{"max_options": -1}', "whole number"),
        (pb.InputColumn, b'{"numbers": {}, "coded": {}}', "only one of"),
        (pb.NumberColumn, b'{"values": [true]}', "must be a number"),
        (pb.RecordFinalDecisionRequest, b'{"action": []}', "ACTION_APPROVE"),
    ],
)
def test_a_malformed_request_is_refused_with_its_cause(kind, body, told):
    with pytest.raises(DataError, match=told):
        parse_request(kind, body)


def test_each_refusal_has_its_status(tmp_path):
    assert set(RefusalStatus) <= HTTP_STATUSES.keys()
    with served(tmp_path, max_message_bytes=4096, max_batch_rows=1) as service:
        status, refused = post(service, "/v1/decide", {"features": {}})
        assert (status, refused["record_id"]) == (400, service.records()[0]["decision_id"])
        post(service, "/v1/decide", DECIDE | {"request_id": "r"})
        calls = [
            (400, "/v1/decide", b"{"),
            (400, "/v1/decide", DECIDE, {"loe-timeout-seconds": "soon"}),
            (403, "/v1/decide", DECIDE, {"origin": "null", "content-type": "text/plain"}),
            (404, "/v1/decide", DECIDE | {"model": "other"}),
            (404, "/v1/decide/", DECIDE),
            (405, "/openapi.json", {}),
            (409, "/v1/decide", DECIDE | {"request_id": "r", "subject_ref": "another"}),
            (413, "/v1/decide", b" " * 5000),
            (413, "/v1/decide", iter([b" " * 3000] * 100)),
            (413, "/v1/decide-batch", {"rows": [DECIDE] * 2}),
        ]
        assert [post(service, *call[1:])[0] for call in calls] == [call[0] for call in calls]
        assert post(service, "/health/ready", None, method="GET")[0] == 200
        break_writes(service.audit)
        status, refused = post(service, "/v1/decide", DECIDE)
        assert (status, "secret" in str(refused)) == (503, False)


def test_headers_that_never_end_are_refused(service):
    with connect(service) as connection:
        connection.connect()
        connection.sock.sendall(b"POST /v1/decide HTTP/1.1\r\nlong: " + b"a" * 66_000)
        assert connection.sock.recv(100).startswith(b"HTTP/1.1 400")


@pytest.mark.parametrize("options", ["Upgrade, HTTP2-Settings", "Upgrade, close"])
def test_an_offer_to_upgrade_to_http2_is_ignored(service, options):
    offer = {"Connection": options, "Upgrade": "h2c", "HTTP2-Settings": ""}
    with connect(service) as connection:
        for _ in range(2):
            connection.request("POST", "/v1/decide", json.dumps(DECIDE), offer)
            assert json.load(connection.getresponse())["prediction"] == "good"


def test_a_token_names_and_limits_its_caller(tmp_path):
    (tokens := tmp_path / "tokens").write_text('[web]\ntoken = "t"\nmethods = ["Decide"]')
    known, large = {"authorization": "Bearer t"}, b"x" * 40_000
    with served(tmp_path, tokens_file=tokens) as service:
        for body in (DECIDE, large):
            assert post(service, "/v1/decide", body, {"authorization": "Bearer u"})[0] == 401
            assert post(service, "/v1/decide-batch", body, known)[0] == 403
        assert errors(service, "UNAUTHENTICATED") == 2
        assert post(service, "/v1/decide", DECIDE, known)[0] == 200
    assert [record["caller"] for record in service.records()] == ["web"]


def test_a_certificate_names_its_caller_until_its_authority_is_replaced(tmp_path):
    authority = certify(tmp_path, "ca")
    for name in ("server", "branch"):
        certify(tmp_path, name, authority)
    certify(tmp_path, "newcomer")
    (trusted := tmp_path / "trusted.pem").write_bytes((tmp_path / "ca.pem").read_bytes())

    def is_admitted(name):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(tmp_path / "ca.pem")
        if name:
            context.load_cert_chain(tmp_path / f"{name}.pem", tmp_path / f"{name}.key")
        try:
            return post(service, "/v1/decide", DECIDE, context=context)[0] == 200
        except OSError:
            return False

    files = {"tls_cert": tmp_path / "server.pem", "tls_key": tmp_path / "server.key"}
    with served(tmp_path, **files, tls_client_ca=trusted, reload_seconds=0.02) as service:
        assert [is_admitted(name) for name in ("branch", "newcomer", "")] == [True, False, False]
        trusted.write_bytes((tmp_path / "newcomer.pem").read_bytes())
        eventually(lambda: is_admitted("newcomer"))
        assert [is_admitted(name) for name in ("branch", "")] == [False, False]
    assert [record["caller"] for record in service.records()] == ["branch", "newcomer"]


def test_work_stops_when_the_timeout_passes_or_the_caller_leaves(service):
    with locked(service.audit):
        status, refused = post(service, "/v1/decide", DECIDE, {"loe-timeout-seconds": "0.05"})
        assert (status, refused["code"]) == (408, "DEADLINE_EXCEEDED")
        with connect(service) as connection:
            connection.request("POST", "/v1/decide", json.dumps(DECIDE))
        eventually(lambda: errors(service, "CANCELLED") == 2)


def test_stopping_ends_a_call_that_outlasts_the_drain(tmp_path):
    with socket.socket() as stalled:
        with served(tmp_path, drain_seconds=0.05) as service:
            host, port = service.server.http_address.split(":")
            stalled.connect((host, int(port)))
            stalled.sendall(b"POST /v1/decide HTTP/1.1\r\ncontent-length: 9\r\n\r\n{")
            assert post(service, "/v1/decide", DECIDE)[0] == 200
        assert stalled.recv(100) == b""
    assert errors(service, "CANCELLED") == 1


def test_workers_share_the_port_and_finish_their_calls_on_sigterm(tmp_path):
    small_model().save(tmp_path / "loans.loe")
    command = [sys.executable, "-m", "loe_serve", "serve", "loans.loe", "--audit", "audit.db"]
    command += ["--port", "0", "--http-port", "0", "--workers", "2"]
    body = json.dumps(DECIDE | {"request_id": "r"}).encode()
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            line = process.stdout.readline().strip()
            with Client(line.split("listening on ")[1]) as client:
                first = client.decide(APPLICANT, request_id="r")
            address = line.split("http://")[1].split(",")[0]
            with closing(HTTPConnection(address, timeout=30)) as slow:
                slow.request(
                    "POST",
                    "/v1/decide",
                    None,
                    {"content-length": len(body), "expect": "100-continue"},
                )
                assert slow.sock.recv(100).startswith(b"HTTP/1.1 100")
                process.send_signal(signal.SIGTERM)
                eventually(lambda: not is_open(slow.host, slow.port))
                slow.send(body)
                assert json.load(slow.getresponse())["decision_id"] == first.decision_id
            assert process.wait(30) == 0
        finally:
            process.kill()


def is_open(host, port):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def test_the_http_port_must_be_its_own():
    with pytest.raises(DataError, match="http_port must differ"):
        read_settings({"models": "m", "audit": "a", "http_port": 50051})


def test_schemathesis_finds_no_server_error_and_no_answer_outside_the_document(
    loan_model, tmp_path
):
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    with served(tmp_path, loan_model) as service:
        command = [sys.executable, "-c", "from schemathesis.cli import schemathesis as run; run()"]
        command += ["run", f"http://{service.server.http_address}/openapi.json", "--checks", checks]
        command += ["--seed", "1", "--max-examples", "10", "--phases", "fuzzing"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert service.records()
