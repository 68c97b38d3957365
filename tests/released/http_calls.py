"""A call to each HTTP route, on a server with approvals, shadows and a challenger."""

import json
import re
from contextlib import closing
from http.client import HTTPConnection

from tests.service.support import running_from

NUMBERS = ("credit_score", "monthly_income", "debt_ratio", "months_since_delinquency")
CATEGORIES = ("job", "housing", "purpose")
# An error's text is for people, and the server's version changes with each release.
NOT_PROMISED = ("message", "error", "version")


def trial_server(release, log, settings):
    return running_from(release, log, http_port=0, approvers=release / "approvers", **settings)


def calls_about(rows):
    """The calls, in order. Each has a `path`, and a `body` if it is a POST."""
    subjects = [f"c{n}" for n in range(len(rows))]
    requests = [
        {"request_id": f"http-{n}", "subject_ref": subjects[n], "features": row}
        for n, row in enumerate(rows)
    ]
    columns = {"subject_refs": subjects, "columns": _columns(rows)}
    knocked_out = rows[0] | {"debt_ratio": 70}
    final = {"action": "ACTION_DECLINE", "underwriter": "desk-4", "reason": "Income not verified"}
    posts = [
        *(("/v1/decide", request) for request in requests),
        ("/v1/decide", {"features": rows[0]}),
        ("/v1/decide", {"features": rows[0] | {"debt_ratio": "high"}}),
        ("/v1/decide", requests[1] | {"features": knocked_out}),
        ("/v1/decide", {"model": "unknown", "features": rows[0]}),
        ("/v1/decide-batch", {"model": "statuses", "rows": [{"features": rows[0]}, {}]}),
        ("/v1/decide-columns", columns | {"model": "scorecard", "request_id": "block-1"}),
        ("/v1/decide-columns", columns | {"model": "lending", "request_id": "block-2"}),
        ("/v1/find-recourse", {"model": "lending", "features": knocked_out}),
        ("/v1/find-recourse", {"model": "scorecard", "features": knocked_out}),
        ("/v1/get-model", {}),
        ("/v1/get-model", {"model": "scorecard"}),
        ("/v1/record-final-decision", final | {"request_id": "http-0"}),
        ("/v1/record-final-decision", final | {"request_id": "http-2"}),
        ("/v1/record-outcome", {"request_id": "http-3", "outcome": "repaid"}),
        ("/v1/record-outcome", {"request_id": "http-3", "outcome": "default"}),
        ("/v2/models/scorecard/infer", {"id": "block-3", "inputs": _tensors(rows)}),
    ]
    gets = (
        *("/health/live", "/health/ready", "/v2", "/v2/health/live", "/v2/health/ready"),
        *("/v2/models/scorecard", "/v2/models/scorecard/ready", "/openapi.json"),
    )
    return [{"path": path, "body": body} for path, body in posts] + [{"path": p} for p in gets]


def exchange(service, call):
    """Make a call. Return its `status`, and as much of its `answer` as a release promises."""
    method, body = ("POST", json.dumps(call["body"])) if "body" in call else ("GET", None)
    with closing(HTTPConnection(service.server.http_address, timeout=60)) as connection:
        connection.request(method, call["path"], body)
        response = connection.getresponse()
        answer = json.loads(response.read(), object_hook=_promised)
    if call["path"] == "/openapi.json":
        # schema.binpb holds the messages, so only the routes are kept here.
        answer = {path: dict.fromkeys(methods) for path, methods in answer["paths"].items()}
    return {"status": response.status, "answer": answer}


def without_record_ids(value):
    """Replace each record's ID, which is new whenever a call is made on a new log."""
    return json.loads(re.sub(r'"[0-9a-f]{32}"', '"ID"', json.dumps(value)))


def _promised(fields):
    """Keep the key of a text that may change, but not the text."""
    return {
        key: "TEXT" if key in NOT_PROMISED and isinstance(value, str) else value
        for key, value in fields.items()
    }


def _columns(rows):
    codes = list(range(len(rows)))
    numbers = [{"name": n, "numbers": {"values": _column(rows, n)}} for n in NUMBERS]
    coded = [{"name": n, "coded": {"values": _column(rows, n), "codes": codes}} for n in CATEGORIES]
    return numbers + coded


def _tensors(rows):
    types = dict.fromkeys(NUMBERS, "FP64") | dict.fromkeys(CATEGORIES, "BYTES")
    return [
        {"name": name, "shape": [len(rows)], "datatype": datatype, "data": _column(rows, name)}
        for name, datatype in types.items()
    ]


def _column(rows, name):
    return [row[name] for row in rows]
