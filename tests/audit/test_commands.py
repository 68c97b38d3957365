import csv
import json
import os
import subprocess
import sys

import pytest

from loe_serve import AuditError
from loe_serve.audit.locations import open_store
from loe_serve.v1.audit_pb2 import RecordPayload
from tests.audit.support import (
    MARKUP,
    audit,
    blob,
    decision,
    edit,
    listed,
    records,
    replayed,
    write,
)
from tests.commands import loe
from tests.lending.support import GOOD, lender
from tests.service.support import APPLICANT, clause, rule, rule_set, small_model


def test_list_and_its_filters(log, ids):
    model = small_model()
    assert listed(log) == ids
    assert listed(log, "--rule", model.rules[2].id) == [ids[0], ids[3]]
    assert listed(log, "--subject", "c-1") == listed(log, "--request-id", "r-1") == [ids[1]]
    assert listed(log, "--model", "loans") == listed(log, "--model", model.digest[:8]) == ids
    assert listed(log, "--model", "cards") == listed(log, "--until", "2001-01-01") == []
    time = json.loads(audit(log, "show", ids[2], "--json"))["time"]
    assert (listed(log, "--until", time), listed(log, "--since", time)) == (ids[:2], ids[2:])
    lines = audit(log, "list").splitlines()
    assert lines[1].endswith(f"good by rule {model.rules[2].id}")
    assert lines[5].endswith("refused: INVALID_ARGUMENT")


def test_show_gives_the_rule_and_trace_from_the_archive(log, ids):
    text = audit(log, "show", ids[0])
    assert "fired: income > 3000 and housing is own" in text
    assert "failed  debt > 50  (observed: 10)" in text
    shown = json.loads(audit(log, "show", ids[1], "--json"))
    assert (shown["decision_id"], shown["rule"]["text"]) == (ids[1], "income is missing")
    assert shown["trace"]["clauses"][0]["observed"] is None
    assert "takes a finite number" in audit(log, "show", ids[4])


def test_callers_text_stays_text(log, ids):
    text = audit(log, "show", ids[2])
    assert r"[red]\x1b[2J\n" in text
    assert "\x1b" not in text


@pytest.mark.parametrize("command", ["list", "show 0", "verify", "export", "erase --subject a"])
def test_no_command_creates_a_log(log, tmp_path, command):
    with pytest.raises(AuditError, match=r"no such audit log|not a loe-serve audit log"):
        audit(log, *command.split())
    assert not list(tmp_path.iterdir())


def test_swapped_times_do_not_pass_a_replay(path):
    write(path, small_model(), [decision(small_model(), APPLICANT)])
    with pytest.raises(AuditError, match="--since must be before"):
        audit(path, "replay", "--since", "2026-02-01", "--until", "2026-01-01")


def test_an_unknown_record_is_named(log, ids):
    with pytest.raises(AuditError, match="has no record abc"):
        audit(log, "show", "abc")


def test_an_untouched_log_verifies_and_replays(log, ids):
    assert audit(log, "verify") == "OK: 5 records, 1 chain, 1 model\n"
    assert audit(log, "replay") == "OK: 4 decisions replayed, 1 refusal skipped\n"


def test_replay_and_show_expose_an_outcome_that_does_not_follow(log, ids):
    with open_store(log) as store:
        altered = blob(log, store.find(ids[0]).payload.replace(b"own", b"won"))
    edit(log, f"UPDATE payloads SET payload = {altered} WHERE decision_id = '{ids[0]}'")
    edit(log, f"DELETE FROM payloads WHERE decision_id = '{ids[3]}'")
    was, now = (rule.id for rule in small_model().rules[2:])
    (changed, failed), replay = replayed(log)
    assert (changed.decision_id, changed.recorded.rule_id) == (ids[0], was)
    assert (changed.replayed.rule_id, failed.decision_id) == (now, ids[3])
    assert (replay.decisions, replay.refusals, replay.erased) == (4, 1, 0)
    assert audit(log, "replay", status=1).splitlines()[:2] == [
        f"record {ids[0]}: recorded good by rule {was}; replayed good by rule {now}",
        f"record {ids[3]}: cannot be replayed: the payload of record {ids[3]} is missing",
    ]
    shown = audit(log, "show", ids[0], status=1)
    assert 'housing = "won"' in shown
    assert "fired" not in shown


def test_replay_compares_the_reasons(path):
    model = lender()
    declined = decision(model, GOOD | {"debt": 70})
    payload = RecordPayload.FromString(declined.payload)
    payload.reasons[0].text = "Bad luck"
    ids = write(path, model, [declined, declined._replace(payload=payload.SerializeToString())])
    (difference,), _ = replayed(path)
    assert (difference.decision_id, difference.recorded) == (ids[1], payload)
    assert difference.replayed == RecordPayload.FromString(declined.payload)
    assert "recorded reasons Bad luck" in audit(path, "replay", status=1)


def test_replay_against_another_model_lists_what_would_change(path, tmp_path):
    applicants = [APPLICANT | {"age": 20}, APPLICANT | {"age": 60}, APPLICANT]
    ids = write(path, small_model(), [decision(small_model(), one) for one in applicants])
    by_age = rule_set(
        [{"name": "age", "kind": "number"}],
        rule("young", "bad", 90, clause("age", at_most=25)),
        rule("old", "good", 80, clause("age", above=25)),
    )
    by_age.save(tmp_path / "other.loe")
    was, now = small_model().rules[2].id, by_age.rules[0].id
    assert audit(path, "replay", "--against", tmp_path / "other.loe").splitlines() == [
        f"record {ids[0]}: recorded good by rule {was}; would be bad by rule {now}",
        "1 of 2 decisions would change; 0 refusals skipped",
        "  1  good -> bad",
        "1 more decision could not be compared (not stored: age)",
    ]


def test_export_holds_every_field_of_every_kind_of_record(log, ids, tmp_path):
    for action in ("hold", "release", "erase"):
        audit(log, action, "--subject", "c-1")
    assert audit(log, "export") == audit(log, "list", "--json")
    assert json.loads(audit(log, "export", "--subject", "c-0"))["decision_id"] == ids[0]
    out = tmp_path / "log.csv"
    audit(log, "export", "--format", "csv", "--out", out)
    with out.open(newline="") as stream:
        rows = list(csv.DictReader(stream))
    for row, record in zip(rows, records(log), strict=True):
        assert record.keys() <= row.keys()
    assert json.loads(rows[0]["inputs"]) == APPLICANT
    assert (rows[1]["payload"], rows[1]["inputs"]) == ("erased", "")
    assert rows[2]["subject_ref"] == f"'{MARKUP}"
    assert out.stat().st_mode & 0o077 == 0


def test_export_does_not_overwrite_the_log(path):
    ids = write(path, small_model(), [decision(small_model(), APPLICANT)])
    with pytest.raises(AuditError, match="would overwrite"):
        audit(path, "export", "--out", path)
    assert listed(path) == ids


@pytest.mark.parametrize("flag", ["--model", "--rule", "--subject", "--request-id"])
def test_a_mistyped_name_does_not_pass_a_replay(log, ids, flag):
    for times in ([], ["--since", "2001-01-01"]):
        result = loe("audit", "replay", "--audit", log, flag, "laons", *times, expect=1)
        assert result.err == f"error: no record in the log matches {flag} 'laons'\n"
        assert not result.out


def test_a_replay_of_a_quiet_period_passes_with_a_warning(log, ids):
    result = loe("audit", "replay", "--audit", log, "--model", "loans", "--until", "2001-01-01")
    assert "no record to check" in result.err


def test_no_rewrite_is_named_where_it_has_no_effect(url):
    write(url, small_model(), [decision(small_model(), APPLICANT, subject_ref="c")])
    result = loe("audit", "erase", "--audit", url, "--subject", "c", "--no-rewrite")
    assert "--no-rewrite has no effect" in result.err


def test_csv_on_a_terminal_shows_escape_codes_as_text(path):
    write(path, small_model(), [decision(small_model(), APPLICANT, subject_ref="a\x1b[2J\x9b")])
    program = [sys.executable, "-c", "from loe_serve.cli.main import main; main()"]
    screen, terminal = os.openpty()
    export = ["audit", "export", "--format", "csv", "--audit", path]
    subprocess.run([*program, *export], stdout=terminal, check=True)
    os.close(terminal)
    shown = os.read(screen, 10_000).decode()
    os.close(screen)
    assert r"a\x1b[2J\x9b" in shown
    assert "\x1b" not in shown
