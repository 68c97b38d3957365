"""Follows each runbook from the page's own text, with real servers and calls between its steps."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import psycopg
import pytest

from loe_serve import Client
from loe_serve.audit.checkpoints import write_key_pair
from loe_serve.audit.locations import open_store
from loe_serve.model.policy import Policy
from tests.conftest import ROOT
from tests.postgres import running_postgres
from tests.service.support import eventually, running_from
from tests.test_docs import blocks

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ("jq", "sqlite3", "psql"))), reason="needs jq, sqlite3 and psql"
)

_, *SECTIONS = re.split(r"^## ", (ROOT / "docs/serve/runbooks.md").read_text(), flags=re.MULTILINE)
STEPS = {
    section.partition("\n")[0]: re.findall(r"^```sh\n(.*?)^```$", section, re.DOTALL | re.MULTILINE)
    for section in SECTIONS
}
"""The code blocks of each runbook. A test unpacks its list, so that no block can go unrun."""


class Operator:
    """Runs steps in one folder. Variables in `env` are those that the page asks a reader to set."""

    def __init__(self, folder):
        self.folder = folder
        self.env = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "LOE_AUDIT": str(folder / "audit.db"),
            "LOE_PORT": "0",
            "LOE_RELOAD_SECONDS": "0.1",
        }

    def run(self, *steps):
        with self._shell("".join(steps), stderr=subprocess.STDOUT) as shell:
            printed = shell.stdout.read()
        assert shell.returncode == 0, printed
        return printed

    @contextmanager
    def serving(self, step):
        with self._shell(f"exec {step}") as server:
            try:
                with Client(server.stdout.readline().split("listening on ")[1].strip()) as client:
                    yield client
            finally:
                server.terminate()

    def records(self, variable="LOE_AUDIT"):
        with open_store(self.env[variable]) as store:
            return [record.to_json() for record in store.records()]

    def _shell(self, script, **options):
        command = ["bash", "-euo", "pipefail", "-c", script]
        return subprocess.Popen(
            command, cwd=self.folder, env=self.env, stdout=subprocess.PIPE, text=True, **options
        )


@pytest.fixture(scope="module")
def versions(loan_model, scorecard_model):
    """A rule set, and the scorecard that succeeds it."""
    target = replace(loan_model.target, bad_class=loan_model.target.classes.index("default"))
    return replace(loan_model, target=target, policy=Policy(0.1, 0.3)), scorecard_model


@pytest.fixture
def operator(tmp_path, versions):
    for number, model in enumerate(versions, 1):
        model.save(tmp_path / f"v{number}.loe")
    return Operator(tmp_path)


@pytest.fixture(scope="module")
def applicants(loan_book):
    return json.loads(loan_book.drop(columns="outcome")[:300].to_json(orient="records"))


def decide(client, applicants):
    return [client.decide(row, subject_ref=f"customer-{n}") for n, row in enumerate(applicants)]


def test_the_page_has_the_five_runbooks_that_are_run_here():
    assert len(STEPS) == 5


def test_release_and_roll_back(operator, versions, applicants):
    set_up, serve, review, release, confirm, roll_back = STEPS["Release and roll back"]
    old, new = (model.digest for model in versions)
    operator.run(set_up)
    with operator.serving(serve) as client:
        assert {answer.model_digest for answer in decide(client, applicants[:20])} == {old}
        operator.run(review, release)
        eventually(lambda: client.decide(applicants[0]).model_digest == new)
        eventually(lambda: any(record["event"] == "model_end" for record in operator.records()))
        confirmed = operator.run(confirm)
        assert new[:12] in confirmed
        assert confirmed.count("Change 214") == 2
        (operator.folder / "v1.loe").unlink()
        operator.run(roll_back)
        eventually(lambda: client.decide(applicants[0]).model_digest == old)
    starts = [record for record in operator.records() if record["event"] == "model_start"]
    assert [start["model_digest"] for start in starts] == [old, new, old]
    assert all(len(start["approvals"]) == 2 for start in starts)


def test_challenge_the_champion(operator, versions, applicants, loan_book):
    add, shadow, compare, split, compare_outcomes = STEPS["Challenge the champion"]
    champion, challenger = (model.digest for model in versions)
    operator.run(STEPS["Release and roll back"][0], add)
    with operator.serving(shadow) as client:
        assert {answer.model_digest for answer in decide(client, applicants)} == {champion}
    assert re.search(r"(?i)shadow.*next", operator.run(compare))
    with operator.serving(split) as client:
        answers = decide(client, applicants)
    assert 15 < sum(answer.model_digest == challenger for answer in answers) < 45
    pairs = zip(answers, loan_book["outcome"], strict=False)
    lines = [f"{answer.decision_id},{outcome}\n" for answer, outcome in pairs]
    (operator.folder / "outcomes.csv").write_text("".join(["decision_id,outcome\n", *lines]))
    assert re.search(r"(?i)challenger.*next", operator.run(compare_outcomes))
    assert sum(record["event"] == "loan_outcome" for record in operator.records()) == len(answers)


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_back_up_and_restore(store, operator, applicants, request):
    sign, copy, dump, save_erasures, copy_back, load, check = STEPS["Back up and restore"]
    back_up, restore = (copy, copy_back) if store == "sqlite" else (dump, load)
    folder, env = operator.folder, operator.env
    env["RESTORED"] = str(folder / "restored.db")
    if store == "postgres":
        server = request.getfixturevalue("postgres")
        env |= {"LOE_AUDIT": server.new_database(), "RESTORED": server.new_database()}
    write_key_pair(folder / "audit.key", folder / "audit.pub")
    with running_from(folder / "v1.loe", env["LOE_AUDIT"]) as service:
        first = service.client.decide(applicants[0], request_id="first", subject_ref="stays")
        service.client.decide(applicants[1], subject_ref="leaves")
        operator.run(sign, back_up)
        service.client.decide(applicants[2], subject_ref="leaves")
        operator.run("loe audit erase --subject leaves\n", save_erasures)
    assert "leaves" not in (folder / "erasures.jsonl").read_text()
    operator.run(restore, check)
    decisions = [r for r in operator.records("RESTORED") if r["event"] == "decision"]
    assert [r.get("subject_ref") or r["payload"] for r in decisions] == ["stays", "erased"]
    with running_from(folder / "v1.loe", env["RESTORED"]) as service:
        again = service.client.decide(applicants[0], request_id="first", subject_ref="stays")
    assert again.decision_id == first.decision_id


def test_ship_to_a_warehouse(operator, applicants, postgres):
    export, create, load = STEPS["Ship to a warehouse"]
    operator.env["WAREHOUSE"] = postgres.new_database()
    awkward = "a\0b \\u0000 \\. \"c\", 'd'\n\x01é"
    with running_from(operator.folder / "v1.loe", operator.env["LOE_AUDIT"]) as service:
        erased, *_ = decide(service.client, applicants[:5])
        odd = service.client.decide(applicants[0], subject_ref=awkward)
        operator.run(export, "cp -r outbox first\n", create, load)
        decide(service.client, applicants[:3])
    operator.run("loe audit erase --subject customer-0\n", export, load)
    # A crash before the cursor was saved would deliver the first records again.
    operator.run("cp first/* outbox/\n", load, load)
    with psycopg.connect(operator.env["WAREHOUSE"]) as warehouse:
        shipped = dict(warehouse.execute("SELECT decision_id, record FROM loe_records").fetchall())
    assert shipped.keys() == {record["decision_id"] for record in operator.records()}
    assert shipped[erased.decision_id] is None
    assert "customer-0" not in json.dumps(shipped)
    assert shipped[odd.decision_id]["subject_ref"] == awkward.replace("\0", "\ufffd")


def test_least_database_grants(operator, applicants):
    roles, create, grant, serve, maintain, upgrade = STEPS["Least database grants"]
    (operator.folder / "grants.sql").write_text(blocks("audit/postgresql.md", "sql"))
    # Roles belong to a whole server, so this test has its own.
    with running_postgres() as server:
        operator.env |= {"ADMIN": server.url(), "PGHOST": str(server.folder)}
        operator.run(roles)
        with operator.serving(create):
            pass
        operator.run(grant)
        with operator.serving(serve) as client:
            decide(client, applicants[:20])
        assert "Erased 1 payload" in operator.run(maintain, upgrade)
        changes = ["DELETE FROM records", "UPDATE records SET link = ''", "DELETE FROM events"]
        changes += ["UPDATE payloads SET salt = ''", "DELETE FROM models", "TRUNCATE payloads"]
        forbidden = {
            "loe_eraser": changes,
            "loe_writer": [*changes, "DELETE FROM payloads"],
            "loe_auditor": [*changes, "DELETE FROM payloads", "INSERT INTO meta VALUES ('a', 'b')"],
        }
        for role, statements in forbidden.items():
            with psycopg.connect(server.url("decisions"), user=role, autocommit=True) as session:
                for statement in statements:
                    with pytest.raises(psycopg.errors.InsufficientPrivilege):
                        session.execute(statement)
