import re
from urllib.parse import urlencode

import pytest

from loe_serve.workbench.app import MAX_FORM_BYTES
from tests.workbench.conftest import MODELS
from tests.workbench.support import FULL_FIGURES, MARKUP, tighten


@pytest.mark.parametrize("model", MODELS)
def test_every_page_opens_for_every_kind_of_model(start, model):
    bench = start(model)
    navigation = re.search("<nav.*?</nav>", bench.request("GET", "/history").text, re.S)[0]
    paths = re.findall('href="(/[a-z]+)"', navigation)
    assert bench.request("GET", "/").headers["location"] == paths[0]
    for path in [*paths, "/findings", "/history/saving"]:
        answer = bench.request("GET", path)
        assert answer.status == 200, path
        assert 'role="alert"' not in answer.text, path


def test_the_first_tab_stop_skips_to_the_page_and_the_frame_fits_a_laptop(start):
    bench = start("scorecard", **FULL_FIGURES)
    tighten(bench)
    page = bench.goto("/impact")
    overflows = "boxes => boxes.filter(box => box.scrollWidth > box.clientWidth).map(box => box.id)"
    assert page.eval_on_selector_all("html, #strip, #page", overflows) == []
    assert page.evaluate("document.documentElement.scrollHeight") == 768
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert page.evaluate("document.activeElement.id") == "page"


def test_an_address_that_a_page_refuses_shows_the_page_and_the_cause(start):
    bench = start()
    page = bench.goto(f"/impact?{urlencode({'among': MARKUP})}")
    assert bench.refusal() == f"The data has no rows called {MARKUP!r}."
    assert page.locator("#detail-gini").is_visible()


def test_a_page_whose_workbench_has_stopped_says_so(start):
    bench = start()
    tighten(bench)
    bench.goto("/history")
    bench.stop_server()
    bench.press("Undo")
    assert "not answering" in bench.refusal()


def test_what_is_not_a_form_of_a_page_is_refused(start):
    bench = start()
    tighten(bench)
    for path in ("/nowhere", "/cards", "/decisions", "/history/nothing", "/static/nothing.js"):
        assert bench.request("GET", path).status == 404
    assert bench.request("GET", "/history/undo").status == 404
    assert bench.post("/history/nothing").status == 404
    for body in (b"", b"\xff", b"[]", b'{"fields": [["a"]], "revision": 1}', b'{"fields": []}'):
        assert bench.request("POST", "/history/undo", body).status == 400
    assert bench.request("POST", "/history/undo", b" " * (MAX_FORM_BYTES + 1)).status == 413
    assert len(bench.draft.steps) == 1


def test_a_refusal_takes_the_place_of_the_last_success(start):
    bench = start()
    tighten(bench, 0.01)
    tighten(bench)
    page = bench.goto("/history")
    bench.press("Undo")
    assert page.locator("#notices .notice").count() == 1
    page.keyboard.press("Control+s")
    bench.settle().keyboard.press("Enter")
    assert "must be filled in" in bench.refusal()
    assert page.locator("#notices .notice").count() == 0
