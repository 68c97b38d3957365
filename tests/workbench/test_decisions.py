"""The Decisions page, on both stores."""

import json
import re
from html import unescape
from urllib.parse import urlencode

import pandas as pd
import pytest

from loe_serve import load
from loe_serve.audit.locations import open_store
from loe_serve.audit.records import Entry, Event
from loe_serve.v1.audit_pb2 import RecordHeader, RecordPayload, Refusal
from tests.audit.support import audit, decision, edit, write
from tests.audit.test_blocks import as_block
from tests.audit.test_story import SUBJECT, fill
from tests.conftest import ROOT
from tests.released.logs import copy_log
from tests.service.support import APPLICANT, small_model
from tests.workbench.support import MARKUP

RELEASED = ROOT / "tests/released/0.1.0"


@pytest.fixture(params=["sqlite", "postgres"])
def log(request, tmp_path):
    if request.param == "sqlite":
        return tmp_path / "audit.db"
    return request.getfixturevalue("postgres").new_database()


def html_of(bench, **query):
    answer = bench.request("GET", f"/decisions?{urlencode(query)}")
    assert answer.status == 200, answer.text
    return answer.text


def text_of(bench, **query):
    return " ".join(unescape(re.sub("<[^>]*>", " ", html_of(bench, **query))).split())


def listed(bench, **query):
    return re.findall('id="open-(\\w+)"', html_of(bench, **query))


def applicants(files, count):
    names = [feature.name for feature in load(files.model).inputs.accepted]
    return json.loads(pd.read_csv(files.data)[names][:count].to_json(orient="records"))


@pytest.mark.parametrize("kind", ["rules", "scorecard"])
def test_a_decision_is_found_by_its_subject_and_shown_as_it_was_answered(
    start, trained, tmp_path, kind
):
    model, log = load(trained(kind).model), tmp_path / "audit.db"
    poor = applicants(trained(kind), 1)[0] | {"credit_score": 100}
    wanted, _ = write(log, model, [decision(model, poor, "", s) for s in (MARKUP, "another")])
    recorded = json.loads(audit(log, "show", wanted, "--json"))
    bench = start(kind, audit=log)
    page = bench.goto("/decisions")
    page.get_by_label("Subject, request ID or decision ID").fill(MARKUP)
    page.keyboard.press("Enter")
    bench.settle()
    assert page.locator(".found tbody td:nth-child(2)").all_inner_texts() == [MARKUP]
    assert page.locator(".verdict .badge").inner_text() == "Refer"
    assert f"PD {recorded['pd']:.2%}" in page.locator(".verdict").inner_text()
    reasons = page.get_by_role("list", name="Reasons").get_by_role("listitem").all_inner_texts()
    assert reasons == [f"{own['text']} {own['code']}" for own in recorded["reasons"]]
    assert recorded["rule_id"] in page.get_by_role("region", name="Trace").inner_text()
    if kind == "scorecard":
        *points, score = map(int, page.locator(".trace td:nth-child(3)").all_inner_texts())
        assert sum(points) == score == recorded["score"]


def test_the_whole_story_is_shown_and_the_log_is_left_as_it_was(start, log):
    case = fill(log)
    audit(log, "hold", "--subject", SUBJECT)
    before = audit(log, "list", "--json", "--event", "all")
    bench = start(audit=log)
    text = text_of(bench, find=SUBJECT)
    for part in (
        "Override Approve (superseded) desk-4: a guarantor",
        "Final decision Decline desk-4: withdrawn",
        "Legal hold in force",
        "risk-head (key risk): validated",
        "(stopped)",
        "next APPROVE: PD 1.00%",
        "Could not decide: tenure is missing",
        "income 1000",
    ):
        assert part in text
    assert "Loan outcome good" in text_of(bench, record=case.approved)
    final = json.loads(audit(log, "show", case.declined, "--json"))["final_decisions"][0]
    for key in (" r-1 ", case.declined.upper(), final["decision_id"]):
        assert listed(bench, find=key) == [case.declined]
    for key in ("r-", "%", "\0", "0" * 32, case.start):
        assert "No decision has this subject" in text_of(bench, find=key)
    assert "is not a decision" in text_of(bench, record=case.start)
    assert "32 hexadecimal digits" in text_of(bench, record="\0")
    assert audit(log, "list", "--json", "--event", "all") == before


def test_an_erased_decision_keeps_only_its_answer(start, log):
    case = fill(log)
    audit(log, "erase", "--subject", SUBJECT)
    bench = start(audit=log)
    assert not listed(bench, find=SUBJECT)
    text = text_of(bench, find="r-1")
    assert all(part in text for part in (case.declined, "Decline PD", "were erased", "Erasure"))
    assert not any(part in text for part in ("7 * 7", "guarantor", "income 1000"))


def test_every_decision_of_a_0_1_0_log_opens_without_migrating_it(start, log, tmp_path):
    log = copy_log(RELEASED, tmp_path, log if isinstance(log, str) else None)
    bench = start(audit=log)
    with open_store(log) as store:
        records = [own for own in store.records() if own.kind in ("decision", "refusal")]
    examples = {(own.header.model, own.kind, own.payload is None): own for own in records}
    assert len(examples) > 5
    for record in examples.values():
        text = text_of(bench, find=record.header.decision_id)
        assert ("Version 0.1.0 recorded none" in text) == record.is_decision
        assert ("Worked out again" in text) == (record.is_decision and record.payload is not None)
        assert "There is no trace" not in text
    with open_store(log) as store:
        assert store.format_version == 1


def test_the_list_is_paged_from_the_latest_and_holds_refusals(start, trained, tmp_path):
    files, log = trained("derived rules"), tmp_path / "audit.db"
    model = load(files.model)
    refused = Event.of(RecordHeader(refusal=Refusal(code="NOT_FOUND")))
    entries = [decision(model, row) for row in applicants(files, 14)]
    entries.append(Entry(refused, "", "", RecordPayload(error="no such model").SerializeToString()))
    ids = write(log, model, entries)
    bench = start(audit=log)
    assert listed(bench) + listed(bench, skip=12) == ids[::-1]
    assert "Older" in text_of(bench)
    assert "Older" not in text_of(bench, skip=12)
    assert "NOT_FOUND: no such model" in text_of(bench)
    assert "The list ends at" in text_of(bench, skip=10**20)


def test_the_rows_of_a_batch_are_found_and_traced(start, tmp_path):
    model, log = small_model(), tmp_path / "audit.db"
    rows = [decision(model, APPLICANT | {"income": n}, "", f"client-{n}") for n in range(3)]
    write(log, model, [as_block(rows, "batch")])
    bench = start(audit=log)
    _, second, _ = listed(bench, find="batch")
    assert listed(bench, find="client-1") == listed(bench, find=second) == [second]
    assert "fired" in text_of(bench, record=second)


def test_a_decision_whose_model_is_gone_says_why_it_has_no_trace(start, tmp_path):
    case = fill(tmp_path / "audit.db")
    edit(case.log, "DELETE FROM models")
    assert "There is no trace" in text_of(start(audit=case.log), find="r-1")


def test_a_log_that_is_absent_is_reported_and_not_created(start, tmp_path):
    assert "no such audit log" in text_of(start(audit=tmp_path / "absent.db"))
    assert not (tmp_path / "absent.db").exists()


def test_a_database_password_is_never_shown(start, postgres):
    url = fill(postgres.new_database()).log
    for log, expected in ((url, "Latest decisions"), (f"{url}&dbname=absent", "absent")):
        html = html_of(start(audit=log.replace("loe@", "loe:hunter2@")))
        assert expected in html
        assert "hunter2" not in html


def test_there_is_no_page_without_a_log(start):
    assert start().request("GET", "/decisions").status == 404
