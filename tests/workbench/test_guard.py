"""Every request here goes to the test's own workbench. Only its headers differ."""

from urllib.parse import urlsplit

import pytest

from loe_serve import DataError
from loe_serve.workbench.page import Workbench
from loe_serve.workbench.server import WorkbenchServer
from tests.workbench.support import tighten

UNDO = '{"revision": 1}'


@pytest.fixture
def bench(start):
    bench = start()
    tighten(bench)
    return bench


def test_the_printed_address_lets_a_browser_in_and_the_token_leaves_the_address(bench, new_context):
    with new_context() as context:
        page = context.new_page()
        assert page.goto(bench.server.origin).status == 403
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        assert page.goto(bench.server.address).status == 200
        assert "token" not in page.url
        assert page.evaluate("document.cookie") == ""
        assert [cookie["sameSite"] for cookie in context.cookies()] == ["Strict"]
        assert {urlsplit(url).netloc for url in requested} == {f"127.0.0.1:{bench.server.port}"}


def test_nothing_is_shown_or_changed_without_this_workbenchs_token(bench, start):
    name, other_token = bench.cookie.partition("=")[0], start().cookie.partition("=")[2]
    for cookie in ("", f"{name}=", f"{name}={other_token}", f"{name}=é"):
        for path in ("/history", "/findings", "/static/frame.css", f"/?token={other_token}"):
            answer = bench.request("GET", path, cookie=cookie)
            assert (answer.status, answer.headers["set-cookie"]) == (403, None)
        assert bench.request("POST", "/history/undo", UNDO, cookie=cookie).status == 403
    assert bench.draft.can_undo


def test_another_host_or_origin_is_refused_even_with_the_token(bench):
    port = bench.server.port
    for headers in (
        {"host": f"bank.example:{port}"},
        {"host": "127.0.0.1"},
        {"origin": "https://bank.example"},
        {"origin": "http://127.0.0.1"},
        {"origin": "null"},
    ):
        assert bench.request("GET", "/history", **headers).status == 403
        assert bench.request("POST", "/history/undo", UNDO, **headers).status == 403
    assert bench.draft.can_undo
    own = {"host": f"localhost:{port}", "origin": f"http://localhost:{port}"}
    assert bench.request("POST", "/history/undo", UNDO, **own).status == 200
    assert not bench.draft.can_undo


def test_no_answer_may_be_cached_or_framed_or_run_an_inline_script(bench):
    for path in ("/history", "/nowhere"):
        headers = bench.request("GET", path).headers
        policy = headers["content-security-policy"]
        assert {"script-src 'self'", "frame-ancestors 'none'"} <= set(policy.split("; "))
        assert headers["cache-control"] == "no-store"


def test_a_port_that_is_in_use_is_refused(bench):
    with pytest.raises(DataError, match=r"already in use; give another --port"):
        WorkbenchServer(Workbench(bench.draft), bench.server.port)
