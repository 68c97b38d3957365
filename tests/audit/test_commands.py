import json
import shutil

import pytest
from typer.testing import CliRunner

from loe_serve import AuditError
from loe_serve.cli.audit import app
from tests.service.support import APPLICANT, run_sql, running, small_model

MARKUP = "[red]\x1b[2J\n"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Four decisions, then a refusal."""
    with running(small_model(), tmp_path_factory.mktemp("log") / "audit.db") as service:
        service.client.decide(APPLICANT, request_id="r-0", subject_ref="c-0")
        service.client.decide(APPLICANT | {"income": None}, request_id="r-1", subject_ref="c-1")
        service.client.decide(APPLICANT | {"housing": MARKUP}, subject_ref=MARKUP)
        service.client.decide(APPLICANT)
        service.client.decide_batch([APPLICANT | {"debt": float("inf")}])
        return service.audit, [record["decision_id"] for record in service.records()]


@pytest.fixture
def log(original, tmp_path):
    return shutil.copy(original[0], tmp_path / "audit.db")


@pytest.fixture
def ids(original):
    return original[1]


def audit(log, *arguments, status=0):
    result = CliRunner().invoke(app, [*arguments, "--audit", str(log)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stdout


def listed(log, *filters):
    lines = audit(log, "list", "--json", *filters).splitlines()
    return [json.loads(line)["decision_id"] for line in lines]


def test_list_and_its_filters(log, ids):
    model = small_model()
    assert listed(log) == ids
    assert listed(log, "--rule", model.rules[2].id) == [ids[0], ids[3]]
    assert listed(log, "--subject", "c-1") == [ids[1]]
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


@pytest.mark.parametrize("command", [["list"], ["show", "0"], ["verify"], ["replay"]])
def test_reading_creates_no_log(tmp_path, command):
    with pytest.raises(AuditError, match="no such audit log"):
        audit(tmp_path / "typo.db", *command)
    assert not list(tmp_path.iterdir())


def test_an_unknown_record_is_named(log):
    with pytest.raises(AuditError, match="has no record abc"):
        audit(log, "show", "abc")


def test_an_untouched_log_verifies_and_replays(log):
    assert audit(log, "verify") == "OK: 5 records, 1 chain, 1 model\n"
    assert audit(log, "replay") == "OK: 4 decisions replayed, 1 refusal skipped\n"


@pytest.mark.parametrize(
    ("edit", "named", "said"),
    [
        ("UPDATE records SET header = header || x'3a0178' {}", 1, "its link does not follow"),
        ("UPDATE records SET header = x'ff' {}", 1, "its header is unreadable"),
        ("UPDATE records SET rule_id = 'r0' {}", 1, "its rule_id column differs"),
        ("UPDATE records SET model_digest = '' {}", 1, "its model_digest column differs"),
        ("UPDATE records SET request_key = NULL {}", 1, "its request_key column differs"),
        ("UPDATE payloads SET subject_key = NULL {}", 1, "its subject_key column differs"),
        ("UPDATE payloads SET payload = replace(payload, 'own', 'won') {}", 1, "its payload does"),
        (
            "UPDATE payloads SET salt = salt || substr(payload, 1, 5),"
            " payload = substr(payload, 6), subject_key = NULL {}",
            1,
            "its salt has the wrong length",
        ),
        ("DELETE FROM payloads {}", 1, "its payload is missing"),
        ("DELETE FROM payloads {0}; DELETE FROM records {0}", 2, "lacks number 2 before it"),
        ("DELETE FROM models", 0, "is not in the archive"),
        ("UPDATE models SET file = substr(file, 1, 100)", 0, "truncated"),
    ],
)
def test_verify_names_the_one_faulty_record(log, ids, edit, named, said):
    run_sql(log, edit.format(f"WHERE decision_id = '{ids[1]}'"))
    problem, conclusion = audit(log, "verify", status=1).splitlines()
    assert problem.startswith(f"record {ids[named]}: ")
    assert said in problem
    assert conclusion.startswith("FAILED: 1 problem ")


def test_verify_finds_a_payload_without_its_record(log, ids):
    run_sql(log, f"DELETE FROM records WHERE decision_id = '{ids[4]}'")
    assert f"record {ids[4]}: it is missing, and its payload" in audit(log, "verify", status=1)


def test_verify_finds_reordered_records(log, ids):
    moves = [(ids[1], "spare"), (ids[2], ids[1]), ("spare", ids[2])]
    for old, new in moves:
        run_sql(log, f"UPDATE records SET decision_id = '{new}' WHERE decision_id = '{old}'")
    assert f"record {ids[2]}: it is number 2 of chain" in audit(log, "verify", status=1)


def test_replay_and_show_expose_an_outcome_that_does_not_follow(log, ids):
    run_sql(log, "UPDATE payloads SET payload = replace(payload, 'own', 'won')")
    run_sql(log, f"DELETE FROM payloads WHERE decision_id = '{ids[3]}'")
    was, now = (rule.id for rule in small_model().rules[2:])
    assert audit(log, "replay", status=1).splitlines()[:2] == [
        f"record {ids[0]}: recorded good by rule {was}; replayed good by rule {now}",
        f"record {ids[3]}: cannot be replayed: the payload of record {ids[3]} is missing",
    ]
    shown = audit(log, "show", ids[0], status=1)
    assert 'housing = "won"' in shown
    assert "fired" not in shown
