"""Sends a drill's numbered requests by gRPC, by HTTP or as a block of columns."""

import json
from collections.abc import Callable
from http.client import HTTPConnection, HTTPException
from typing import NamedTuple

from google.protobuf.json_format import Parse

from benchmarks.drills_server import PATIENCE_SECONDS, applicant, require
from loe_serve import Client, ServiceError
from loe_serve.v1.decision_pb2 import DecideResponse

BLOCK_ROWS = 25


class Target(NamedTuple):
    """One server, as its callers reach it."""

    client: Client
    http_address: str = ""


Sender = Callable[[Target, int], list[DecideResponse]]
"""Sends the request of that number, and gives each row's answer or raises a ServiceError."""


def by_grpc(target: Target, number: int) -> list[DecideResponse]:
    return [target.client.decide(applicant(number), request_id=str(number))]


def by_http(target: Target, number: int) -> list[DecideResponse]:
    body = json.dumps({"features": applicant(number), "request_id": str(number)})
    connection = HTTPConnection(target.http_address, timeout=PATIENCE_SECONDS)
    try:
        connection.request("POST", "/v1/decide", body, {"content-type": "application/json"})
        response = connection.getresponse()
        answer = response.read()
    except (OSError, HTTPException) as error:
        raise ServiceError("UNAVAILABLE", repr(error)) from None
    finally:
        connection.close()
    require(response.status == 200, f"request {number} gave {response.status}: {answer!r}")
    return [Parse(answer, DecideResponse())]


def as_block(target: Target, number: int) -> list[DecideResponse]:
    rows = [applicant(number + at) for at in range(BLOCK_ROWS)]
    table = {name: [row[name] for row in rows] for name in rows[0]}
    subjects = [f"{number}-{at}" for at in range(BLOCK_ROWS)]
    return list(target.client.decide_columns(table, request_id=str(number), subject_refs=subjects))
