"""Writes a recording's audit log, which holds every kind of record, and the answers behind it."""

import json
import shutil
import sqlite3
from contextlib import closing, suppress
from unittest.mock import patch

from google.protobuf.json_format import MessageToDict

from loe_serve import Client, ServiceError
from tests.commands import loe
from tests.released.http_calls import calls_about, exchange, trial_server
from tests.service.support import running_from

TRIALS = {
    "default_model": "lending",
    "shadow": ["lending=edited", "scorecard=edited-scorecard"],
    "challenger": ["lending=scorecard:0.5"],
}


def write_log(folder, scratch, rows):
    """Write the log and the files that go with it. Return each model's answers over gRPC."""
    log = scratch / "audit.db"
    # The log names each replica's host and folder, and the recording must not name this machine's.
    with (
        patch("socket.gethostname", return_value="replica"),
        patch("loe_serve.service.runtime.releasing.source_text", return_value="/models"),
    ):
        answers = _decide_over_grpc(folder, scratch, log, rows)
        _call_over_http(folder, log, rows)
    for command, subject in (("hold", "c0"), ("release", "c0"), ("erase", "c0"), ("hold", "c1")):
        attribution = "--operator", "records-team", "--reason", "Case 12"
        loe("audit", command, "--subject", subject, *attribution, "--audit", log)
    loe("audit", "keygen", "--key", scratch / "key", "--public-key", folder / "audit.pub")
    signing = "--key", scratch / "key", "--out", folder / "checkpoint.json"
    loe("audit", "checkpoint", "--audit", log, *signing)
    loe("audit", "export", "--audit", log, "--cursor-file", scratch / "cursor", "--limit", 20)
    shutil.copyfile(scratch / "cursor", folder / "after-20.cursor")
    listed = loe("audit", "list", "--json", "--event", "all", "--audit", log)
    (folder / "records.jsonl").write_text(listed.out)
    with closing(sqlite3.connect(log)) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    shutil.copyfile(log, folder / "audit.db")
    return answers


def _decide_over_grpc(folder, scratch, log, rows):
    answers = {}
    (tokens := scratch / "tokens").write_text(f"web {'t' * 32}\n")
    with running_from(folder, log, tokens_file=tokens) as service:
        for name in sorted(path.stem for path in folder.glob("*.loe")):
            with Client(service.address, model=name, token="t" * 32) as client:
                answers[name] = [
                    MessageToDict(client.decide(row, request_id=f"{name}-{n}", subject_ref=f"c{n}"))
                    for n, row in enumerate(rows)
                ]
                with suppress(ServiceError):
                    client.decide({"monthly_income": "high"})
    return answers


def _call_over_http(folder, log, rows):
    with trial_server(folder, log, TRIALS) as service:
        calls = [call | exchange(service, call) for call in calls_about(rows)]
    (folder / "http.json").write_text(json.dumps({"settings": TRIALS, "calls": calls}) + "\n")
