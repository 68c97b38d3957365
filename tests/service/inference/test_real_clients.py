"""The real clients. They need an older protobuf and clash, so each has its own process."""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import mkdtemp

import pytest

from loe_serve import Client
from loe_serve.v1.model_pb2 import Action
from tests.conftest import ROOT
from tests.service.support import running

HERE = Path(__file__).parent


def installed(client):
    """The folder of a client's packages. It is kept between runs, until its list changes."""
    pins = HERE / f"{client}.txt"
    version = hashlib.sha256(pins.read_bytes() + sys.version.encode()).hexdigest()[:12]
    folder = ROOT / ".venv-clients" / f"{client}-{version}"
    if not folder.exists():
        folder.parent.mkdir(exist_ok=True)
        unfinished = Path(mkdtemp(dir=folder.parent))
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
        subprocess.run([*pip, "--target", unfinished, "-r", pins], check=True)
        unfinished.rename(folder)
    return folder


def call_with(client, job):
    env = os.environ | {"PYTHONPATH": str(installed(client)), "no_proxy": "127.0.0.1"}
    command = [sys.executable, HERE / f"with_{client}.py"]
    done = subprocess.run(
        command, input=json.dumps(job), env=env, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("client", ["tritonclient", "kserve"])
def test_a_client_gets_the_answers_of_decide_and_one_decision_by_every_route(
    client, routed_scorecard_model, loan_book, tmp_path
):
    model, frame = routed_scorecard_model, loan_book.drop(columns="outcome").head(40)
    inputs = [
        (name, "FP64", frame[name].astype(float).tolist())
        if model.by_name[name].is_number
        else (name, "BYTES", frame[name].fillna("").tolist())
        for name in frame
    ]
    subjects = [f"é-{row}" for row in range(len(frame))]
    inputs.append(("subject_ref", "BYTES", subjects))
    tokens = tmp_path / "tokens"
    tokens.write_text("platform secret")
    with running(model, tmp_path / "audit.db", http_port=0, tokens_file=tokens) as service:
        job = {"token": "secret", "id": "batch-1", "inputs": inputs}
        job |= {"grpc": service.address, "http": service.server.http_address}
        answers = call_with(client, job)
        records = [record for record in service.records() if record["event"] == "decision"]
        with Client(service.address, token="secret") as ours:
            expected = [ours.decide(row) for row in frame.to_dict("records")]

    assert [(r["caller"], r["subject_ref"]) for r in records] == [("platform", s) for s in subjects]
    assert any(one.reasons for one in expected)
    assert len(answers) >= 3
    for answer in answers:
        assert answer["health"] == [True, True, True, False]
        assert answer["id"] == "batch-1"
        assert any(name in answer["refusal"] for name in frame.columns[1:])
        outputs = answer["outputs"]
        assert outputs["decision_id"] == [record["decision_id"] for record in records]
        for name in ("prediction", "score", "pd", "grade"):
            assert outputs[name] == [getattr(one, name) for one in expected]
        assert outputs["rule_id"] == [one.rule.id for one in expected]
        assert [f"ACTION_{a}" for a in outputs["action"]] == [
            Action.Name(e.action) for e in expected
        ]
        codes = [[reason.code for reason in one.reasons] for one in expected]
        width = model.policy.max_reasons
        assert outputs["reason_codes"] == [row + [""] * (width - len(row)) for row in codes]
