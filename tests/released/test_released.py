"""What each release wrote and offered still holds. Its folder is never edited."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from google.protobuf.json_format import MessageToDict

from loe_serve import Client, __version__, load
from tests.commands import loe
from tests.conftest import ROOT
from tests.released.http_calls import exchange, trial_server, without_record_ids
from tests.released.logs import copy_log
from tests.released.outputs import output_names
from tests.released.record import record
from tests.released.surface import surface
from tests.service.support import running_from

HERE = Path(__file__).parent
RECORDED = {path.parent.name for path in HERE.glob("*/answers.json")}
RELEASES = sorted(RECORDED | {__version__})
EVENTS = {"decision", "refusal", "erasure", "hold", "release"}
EVENTS_SINCE_0_2 = {"model_start", "model_end", "final_decision", "loan_outcome"}

# Release 0.1.0 had no HTTP, approvals, blocks or cursors, and its outputs were not recorded.
since_0_2 = pytest.mark.parametrize(
    "release", [version for version in RELEASES if version != "0.1.0"], indirect=True
)


@pytest.fixture(scope="module")
def trial_recording(tmp_path_factory):
    """Stands in for the present version's folder until that is recorded."""
    record(folder := tmp_path_factory.mktemp("recording") / __version__)
    return folder


@pytest.fixture(params=RELEASES)
def release(request):
    if request.param in RECORDED:
        return HERE / request.param
    return request.getfixturevalue("trial_recording")


@pytest.fixture
def recorded(release):
    return json.loads((release / "answers.json").read_text())


@pytest.fixture(params=["sqlite", "postgres"])
def log(request, release, tmp_path):
    """A copy of the release's log, in the tables that the release made."""
    if request.param == "sqlite":
        return copy_log(release, tmp_path)
    return copy_log(release, tmp_path, request.getfixturevalue("postgres").new_database())


def json_lines(text):
    return list(map(json.loads, text.splitlines()))


def within(old, new):
    """`new` less any keys that later releases added, to compare with `old`."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: within(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(within, old, new))
    # A linear expert's exp may round differently on another processor.
    return pytest.approx(new, rel=1e-12) if isinstance(new, float) else new


def test_there_is_a_release_to_hold_to():
    assert "0.1.0" in RECORDED


def test_models_open_whole_and_answer_as_they_did(release, recorded, tmp_path):
    with running_from(release, tmp_path / "new.db") as service:
        for name, was in recorded["models"].items():
            model = load(release / f"{name}.loe")
            assert model.digest == was["digest"]
            assert model.to_bytes() == (release / f"{name}.loe").read_bytes()
            with Client(service.address, model=name) as client:
                answers = map(MessageToDict, client.decide_batch(recorded["rows"]))
            for old, new in zip(was["answers"], answers, strict=True):
                assert old == within(old, new) | {"decisionId": old["decisionId"]}


def test_the_log_reads_verifies_and_replays(release, log):
    old = json_lines((release / "records.jsonl").read_text())
    new = json_lines(loe("audit", "list", "--json", "--event", "all", "--audit", log).out)
    assert old == within(old, new)
    expected = EVENTS if release.name == "0.1.0" else EVENTS | EVENTS_SINCE_0_2
    assert {r["event"] for r in old} == expected
    signed = "--checkpoint", release / "checkpoint.json", "--public-key", release / "audit.pub"
    loe("audit", "verify", "--audit", log, *signed)
    replayable = sum(r["event"] == "decision" and "inputs" in r for r in old)
    assert f"{replayable} decisions replayed" in loe("audit", "replay", "--audit", log).out


def test_the_log_takes_new_records_and_keeps_its_claims_and_holds(release, recorded, log, tmp_path):
    (tokens := tmp_path / "tokens").write_text(f"web {'n' * 32}\n")
    row, first = recorded["rows"][1], recorded["models"]["lending"]["answers"][1]
    with (
        running_from(release, log, tokens_file=tokens) as service,
        Client(service.address, model="lending", token="n" * 32) as client,
    ):
        retried = client.decide(row, request_id="lending-1", subject_ref="c1")
        assert retried.decision_id == first["decisionId"] != client.decide(row).decision_id
    assert "legal hold" in loe("audit", "erase", "--subject", "c1", "--audit", log, expect=1).err
    loe("audit", "verify", "--audit", log)


@since_0_2
def test_the_log_holds_blocks_arms_shadows_and_approvals(release):
    old = json_lines((release / "records.jsonl").read_text())
    assert {r.get("payload") for r in old if "block_id" in r} == {None, "erased"}
    assert {r["arm"] for r in old if "arm" in r} >= {"champion", "challenger", "unassigned"}
    for key in ("shadows", "approvals", "operator", "score", "grade"):
        assert any(r.get(key) for r in old), key


@since_0_2
def test_approved_models_give_the_same_answers_over_http(release, tmp_path):
    """An answer names its model, so this also shows that each subject keeps its arm."""
    was = json.loads((release / "http.json").read_text())
    with trial_server(release, tmp_path / "new.db", was["settings"]) as service:
        for call in was["calls"]:
            old, new = without_record_ids([call, call | exchange(service, call)])
            assert old == within(old, new), call["path"]
    assert {call["status"] for call in was["calls"]} == {200, 400, 404, 409}


@since_0_2
def test_a_retry_over_http_gets_the_recorded_answer(release, log):
    was = json.loads((release / "http.json").read_text())
    retries = [c for c in was["calls"] if c.get("body", {}).get("request_id") == "http-2"]
    with trial_server(release, log, was["settings"]) as service:
        decision, final = (exchange(service, call)["answer"] for call in retries)
    assert retries[0]["answer"] == within(retries[0]["answer"], decision)
    assert (final["record_id"], final["repeated"]) == (retries[1]["answer"]["record_id"], True)


@since_0_2
def test_a_cursor_goes_on_where_it_stopped(release, log, tmp_path):
    cursor = shutil.copy(release / "after-20.cursor", tmp_path)
    everything = json_lines(loe("audit", "export", "--audit", log).out)
    rest = json_lines(loe("audit", "export", "--audit", log, "--cursor-file", cursor).out)
    assert rest == everything[20:] != []


@since_0_2
def test_the_held_out_rows_are_found_again(release):
    shown = json.loads(loe("show", release / "statuses.loe", "--json").out)
    files = release / "statuses.loe", release / "loans.csv"
    found = json.loads(loe("strategy", *files, "--held-out", "--json").out)
    # Training saw no unresolved loan either, so `--held-out` keeps those too.
    assert found["rows"] - found["unknown_rows"] == shown["hold_out"]["rows"]


@since_0_2
def test_every_key_and_column_of_the_commands_output_is_still_there(release):
    was = json.loads((release / "outputs.json").read_text())
    for command, names in output_names(release, was).items():
        assert set(names) >= set(was[command]) != set(), command
        if command.endswith((".csv", ".onnx", ".sql")):
            assert names[: len(was[command])] == was[command], command


def test_predict_keeps_the_columns_of_0_1_0_in_their_places(tmp_path):
    rows = json.loads((HERE / "0.1.0" / "answers.json").read_text())["rows"]
    pd.DataFrame(rows).to_csv(data := tmp_path / "rows.csv", index=False)
    out = loe("predict", HERE / "0.1.0" / "lending.loe", data, "--reasons").out
    assert out.startswith("prediction,rule_id,match,action,probability,reasons,pd")


def test_every_name_argument_and_flag_is_still_there(release):
    now = surface()
    for name, was in json.loads((release / "surface.json").read_text()).items():
        assert now[name]["positional"][: len(was["positional"])] == was["positional"], name
        assert set(now[name]["named"]) >= set(was["named"]), name
        assert set(now[name]["required"]) <= set(was["required"]), name


def test_the_schema_has_no_breaking_change(release):
    command = [
        Path(sys.executable).with_name("buf"),
        "breaking",
        "--against",
        release / "schema.binpb",
    ]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
