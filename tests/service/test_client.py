"""What the Python client does beyond making the call."""

import socket

import numpy as np
import pytest

from loe_serve import Client, DataError
from loe_serve.client.channel import channel_options
from tests.service.support import APPLICANT, clause, rule, rule_set, running, small_model


def test_an_answer_as_large_as_the_server_allows_is_received(tmp_path):
    name = "n" * 200
    wordy = rule_set(
        [{"name": f"{name}{n}", "kind": "number"} for n in range(10)],
        rule("any", "good", 90, *(clause(f"{name}{n}", above=0) for n in range(10))),
    )
    row = {f"{name}{n}": 1 for n in range(10)}
    with running(wordy, tmp_path / "audit.db", max_message_bytes=32 << 20) as service:
        answers = service.client.decide_batch([row] * 1200)
    assert sum(answer.ByteSize() for answer in answers) > 4 << 20


def test_calls_are_spread_over_several_addresses(service, tmp_path):
    with (
        running(small_model(), tmp_path / "other.db", name="other") as other,
        Client(f"ipv4:{service.address},{other.address}") as client,
    ):
        assert {client.get_model().name for _ in range(50)} == {"loans", "other"}


def test_loopback_does_not_go_to_a_proxy(service, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent_proxy:
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{silent_proxy.getsockname()[1]}")
        for name in ("grpc_proxy", "no_grpc_proxy", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        with Client(service.address, timeout=10) as client:
            assert client.decide(APPLICANT).prediction == "good"


@pytest.mark.parametrize(
    ("address", "direct"),
    [
        ("localhost:1", True),
        ("dns:///[::1]:1", True),
        ("ipv4:127.0.0.1:1,127.0.0.2:1", True),
        ("dns:///loe-serve:1", False),
        ("localhost.example:1", False),
    ],
)
def test_only_loopback_skips_the_proxy(address, direct):
    assert (("grpc.enable_http_proxy", 0) in channel_options(address)) == direct


@pytest.mark.parametrize("code", [2**53 + 1, np.int64(10**18), -(10**30) - 1])
def test_a_long_whole_number_keeps_its_digits_as_a_category(tmp_path, code):
    model = rule_set(
        [
            {"name": "branch", "kind": "category", "categories": [str(code)]},
            {"name": "income", "kind": "number"},
        ],
        rule("known", "good", 90, clause("branch", values=[str(code)]), clause("income", above=0)),
        rule("other", "bad", 80, clause("income", above=0)),
    )
    row = {"branch": code, "income": 2**60 + 1}
    with running(model, tmp_path / "audit.db") as service:
        client = service.client
        answers = [client.decide(row), *client.decide_batch([row]), *client.decide_stream([row])]
        with pytest.raises(DataError, match="'income' is too large"):
            client.decide(row | {"income": 10**400})
    assert [answer.prediction for answer in answers] == ["good"] * 3
