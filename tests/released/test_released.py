"""What each release wrote and offered still holds. Its folder is never edited."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from google.protobuf.json_format import MessageToDict

from loe_serve import Client, load
from tests.commands import loe
from tests.conftest import ROOT
from tests.released.logs import copy_log
from tests.released.surface import surface
from tests.service.support import running_from

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/answers.json"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture
def recorded(release):
    return json.loads((release / "answers.json").read_text())


@pytest.fixture(params=["sqlite", "postgres"])
def log(request, release, tmp_path):
    """A copy of the release's log, in the tables that the release made."""
    if request.param == "sqlite":
        return copy_log(release, tmp_path)
    return copy_log(release, tmp_path, request.getfixturevalue("postgres").new_database())


def within(old, new):
    """`new` less any keys that later releases added, to compare with `old`."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: within(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(within, old, new))
    # A linear expert's exp may round differently on another processor.
    return pytest.approx(new, rel=1e-12) if isinstance(new, float) else new


def test_there_is_a_release_to_hold_to():
    assert RELEASES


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
    old = list(map(json.loads, (release / "records.jsonl").read_text().splitlines()))
    new = list(map(json.loads, loe("audit", "list", "--json", "--audit", log).out.splitlines()))
    assert old == within(old, new)
    assert {r["event"] for r in old} == {"decision", "refusal", "erasure", "hold", "release"}
    signed = "--checkpoint", release / "checkpoint.json", "--public-key", release / "audit.pub"
    loe("audit", "verify", "--audit", log, *signed)
    replayable = sum(record["event"] == "decision" and "inputs" in record for record in old)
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
