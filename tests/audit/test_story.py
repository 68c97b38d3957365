"""`loe audit show`, `notice` and the filters, on a log that has every kind of record."""

import csv
import io
import json
import re
from types import SimpleNamespace

import pytest

from loe_serve.audit.follow_ups import FollowUps
from loe_serve.audit.locations import open_store
from loe_serve.audit.releases import end_entry, start_entry
from loe_serve.audit.writer import Writer
from loe_serve.cli.audit.options import EventName
from loe_serve.v1.audit_pb2 import Approval, ModelStart, Outcome, RecordHeader, RecordPayload
from loe_serve.v1.model_pb2 import ACTION_APPROVE, ACTION_DECLINE
from tests.audit.support import audit, decision, entry, listed, records, write
from tests.commands import loe
from tests.conftest import ROOT
from tests.lending.support import GOOD, lender
from tests.service.support import running

POOR = GOOD | {"income": 1000, "debt": 70}
SUBJECT = "<b>{{ 7 * 7 }}</b>\nApproved"
REASONS = "{% for reason in reasons %}{{ reason.text }};{% endfor %}"


def fill(log):
    model = lender(max_reasons=1)
    approval = Approval(approver="risk-head", key_name="risk", note="validated\x1b[2J")
    started = start_entry("loans", model.digest, ModelStart(replica="a", approvals=[approval]))
    declined = decision(model, POOR, "r-1", SUBJECT)
    payload = RecordPayload.FromString(declined.payload)
    payload.shadows.add(model="next", outcome=Outcome(action=ACTION_APPROVE, pd=0.01, rule_id="r9"))
    payload.shadows.add(model="other", error="tenure is missing")
    declined = declined._replace(payload=payload.SerializeToString(), caller="web")
    with open_store(log, write=True) as store:
        store.archive(model)
        writer, follow_ups = Writer(store), FollowUps(store)
        start, bad, good = writer.append([started, declined, decision(model, GOOD)])
        (end,) = writer.append([end_entry("loans", model.digest, start, "stopped")])
        for action, why in ((ACTION_APPROVE, "a guarantor"), (ACTION_DECLINE, "withdrawn")):
            follow_ups.record(follow_ups.final_decision(bad, action, "desk-4", why))
        follow_ups.record(follow_ups.outcome(good, model.digest, "good"))
    return SimpleNamespace(log=log, start=start, declined=bad, approved=good, end=end)


@pytest.fixture
def case(log):
    return fill(log)


@pytest.fixture
def notice(path, tmp_path):
    """Runs `loe audit notice` with a template's text, by default on the declined decision."""
    case = fill(path)

    def run(text, *flags, name="letter.txt", of=case.declined, log=path, expect=0):
        (tmp_path / name).write_text(text)
        arguments = (of, "--audit", log, "--template", tmp_path / name, *flags)
        return loe("audit", "notice", *arguments, expect=expect)

    run.case = case
    return run


def test_show_tells_the_whole_story(case):
    for action in ("hold", "release", "hold"):
        audit(case.log, action, "--subject", SUBJECT)
    text = audit(case.log, "show", case.declined)
    for part in (
        r"by risk-head (key risk): validated\x1b[2J",
        "would have answered APPROVE: PD 1.00% by rule r9",
        "could not decide: tenure is missing",
        "Final decision (superseded): APPROVE\n  made by   desk-4: a guarantor",
        "Final decision: DECLINE",
        "Legal hold (lifted)",
        "Legal hold (in force)",
    ):
        assert part in text
    assert "Loan outcome: good" in audit(case.log, "show", case.approved)
    shown = json.loads(audit(case.log, "show", case.declined, "--json"))
    assert (shown["decision_id"], shown["action"]) == (case.declined, "ACTION_DECLINE")
    assert shown["release"]["decision_id"] == case.start
    assert shown["release"]["replica_is_certain"]
    assert [own["about"] for own in shown["final_decisions"]] == [case.declined] * 2
    assert [bool(hold["released"]) for hold in shown["holds"]] == [True, False]
    for record_id in listed(case.log, "--event", "all"):
        assert record_id in audit(case.log, "show", record_id)
    assert "risk-head" in audit(case.log, "show", case.end)


def test_an_erased_story_keeps_only_its_headers(case):
    audit(case.log, "erase", "--subject", SUBJECT)
    text = audit(case.log, "show", case.declined)
    assert "Final decision: DECLINE" in text
    assert "\nErasure\n" in text
    everything = text + audit(case.log, "show", case.declined, "--json")
    assert not re.search("guarantor|desk-4|tenure|Approved", everything)


def test_new_records_are_not_mistaken_for_decisions(case):
    everything = records(case.log, "--event", "all")
    assert len({record["decision_id"] for record in everything}) == 7
    decisions = [case.declined, case.approved]
    assert [record["decision_id"] for record in everything if "action" in record] == decisions
    releases = listed(case.log, "--event", "model_start", "--event", "model_end")
    assert releases == [case.start, case.end]
    assert records(case.log) == [own for own in everything if own["decision_id"] not in releases]
    table = audit(case.log, "export", "--format", "csv", "--event", "all")
    for row, record in zip(csv.DictReader(io.StringIO(table)), everything, strict=True):
        assert record.keys() <= row.keys()


def test_every_kind_of_record_can_be_asked_for():
    fields = {field.name for field in RecordHeader.DESCRIPTOR.oneofs_by_name["event"].fields}
    assert set(EventName) == fields - {"outcome", "block"} | {"decision", "all"}


def test_filters_by_action_and_caller(case):
    assert listed(case.log, "--action", "APPROVE") == [case.approved]
    assert listed(case.log, "--action", "decline") == [case.declined]
    assert listed(case.log, "--caller", "web", "--limit", 1) == [case.declined]
    assert listed(case.log, "--caller", "web", "--action", "approve") == []


def test_newest_first_crosses_pages_within_a_period(log, store, monkeypatch):
    monkeypatch.setattr("loe_serve.audit.store.ROWS_PER_PAGE", 2)
    writer = Writer(store)
    ids = [writer.append([entry()])[0] for _ in range(8)]
    times = [record["time"] for record in records(log)]
    assert listed(log, "--newest-first", "--since", times[1], "--until", times[7]) == ids[6:0:-1]
    assert listed(log, "--newest-first", "--limit", 3) == ids[:4:-1]
    newest = audit(log, "export", "--newest-first", "--limit", 1)
    assert json.loads(newest)["decision_id"] == ids[-1]


def test_a_notice_has_only_the_reasons_that_the_caller_received(notice, tmp_path):
    log = tmp_path / "served.db"
    with running(lender(max_reasons=1), log) as service:
        answer = service.client.decide(POOR)
    (sent,) = answer.reasons
    assert len(records(log)[0]["reasons"]) == 2
    text = notice(REASONS + "{{ more_reasons }}{{ score }}", of=answer.decision_id, log=log).out
    assert text == f"{sent.text};True"


def test_text_stays_text_in_a_notice(notice, tmp_path):
    template = "{{ subject_ref }} {{ name }} " + REASONS
    flags = ("--set", "name=A & B")
    assert notice(template, *flags).out.startswith("<b>{{ 7 * 7 }}</b> Approved A & B ")
    safe = "&lt;b&gt;{{ 7 * 7 }}&lt;/b&gt; Approved A &amp; B "
    assert safe in notice(template, *flags, name="letter.HTML.j2").out
    assert safe in notice(f"<p>{template}</p>", *flags).out
    notice(template, *flags, "--out", out := tmp_path / "out.html")
    assert safe in out.read_text()
    assert out.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n{{ nmae }}", "line 2: 'nmae' is undefined"),
        ("{% for %}", "line 1: Expected an expression"),
        ("{{ reasons.__class__.__mro__ }}", "unsafe"),
        ("{{ reasons.pop() }}", "unsafe"),
        ("{{ 1 / 0 }}", "division by zero"),
        ("{% include 'other.txt' %}", "cannot include"),
        ("Declined.", "never uses `reasons`"),
    ],
)
def test_a_faulty_template_gives_one_line(notice, text, message):
    result = notice(text, expect=1)
    assert message in result.err
    assert (result.out, result.err.count("\n")) == ("", 1)


def test_a_notice_is_refused_where_it_would_be_untrue(notice, path):
    case = notice.case
    assert "sent with no reasons" in notice(REASONS, of=case.approved, expect=1).err
    assert "is no decision" in notice(REASONS, of=case.start, expect=1).err
    assert "cannot be set" in notice(REASONS, "--set", "reasons=none", expect=1).err
    assert "does not use name" in notice(REASONS, "--set", "name=x").err
    with open_store(path, write=True) as store:
        follow_ups = FollowUps(store)
        follow_ups.record(follow_ups.final_decision(case.declined, ACTION_APPROVE, "a", "appeal"))
    assert "finally approved" in notice(REASONS, expect=1).err
    audit(path, "erase", "--subject", SUBJECT)
    assert "were erased" in notice(REASONS, expect=1).err


def test_a_declined_referral_warns_that_the_reasons_are_the_models(notice, path):
    model = lender()
    (referred,) = write(path, model, [decision(model, GOOD | {"loan_purpose": "unseen"})])
    with open_store(path, write=True) as store:
        follow_ups = FollowUps(store)
        follow_ups.record(follow_ups.final_decision(referred, ACTION_DECLINE, "a", "fraud"))
    result = notice("{{ action }} {{ final_action }} " + REASONS, of=referred)
    assert result.out.startswith("REFER DECLINE ")
    assert "the underwriter may have had others" in result.err


def test_the_manuals_template_works(notice):
    page = (ROOT / "docs/audit/reading-the-log.md").read_text()
    (template,) = re.findall(r"```jinja\n(.*?)```", page, re.DOTALL)
    text = notice(template, "--set", "name=Applicant").out
    assert text.startswith("Dear Applicant,")
    assert re.findall(r"^\d\.", text, re.MULTILINE) == ["1."]
