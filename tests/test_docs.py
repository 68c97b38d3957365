"""Runs the manual's examples as a reader would, and checks its links."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from typer.main import get_command

from loe_serve.audit.locations import open_store
from loe_serve.cli.main import app
from tests.conftest import ROOT
from tests.service.support import running_from

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
ADDRESS = "127.0.0.1:50051"
HTTP_ADDRESS = "127.0.0.1:8080"


def blocks(page, language):
    """The text of all of a page's code blocks in one language, joined in order."""
    text = (ROOT / "docs" / page).read_text()
    found = re.findall(rf"^```{language}\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)
    assert found
    return "".join(found)


def run(command, folder):
    """Run a command with this environment's `loe` on the path, and return what it printed."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def shell(script, folder):
    return run(["bash", "-ec", script], folder)


def without_grpcurl(script, address):
    """Replace grpcurl, which is not installed, by `buf curl`, which makes the same call."""
    return re.sub(
        rf"grpcurl -plaintext (-d '[^']*')[\s\\]+{ADDRESS} ",
        rf"buf curl --protocol grpc --http2-prior-knowledge \1 http://{address}/",
        script,
    )


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    """Follow the tutorial. Return the folder that it leaves, and the lines that it printed."""
    folder = tmp_path_factory.mktemp("reader")
    return folder, shell(blocks("build/tutorial.md", "sh"), folder).splitlines()


@pytest.fixture
def folder(tutorial):
    return tutorial[0]


@pytest.fixture
def service(folder, tmp_path):
    with running_from(folder / "loe-demo" / "loans.loe", tmp_path / "audit.db") as running:
        yield running


def test_the_tutorial_ends_in_a_decline_with_reasons_and_recourse(tutorial):
    _, printed = tutorial
    for promised in blocks("build/tutorial.md", "text").splitlines():
        assert any(line.startswith(promised) for line in printed[printed.index("DECLINE") :])


def test_the_tutorials_scorecard_grades_every_loan_and_declines_the_same_applicant(tutorial):
    folder, printed = tutorial
    scored = pd.read_csv(folder / "scored.csv")
    assert set(scored["grade"]) == set("ABCD")
    assert scored["reasons"][scored["action"] == "DECLINE"].notna().all()
    assert printed.count("Reason 1: Debt is above the policy's limit [K1]") == 2


def test_the_scorecard_page_shows_the_card_that_its_command_learns(folder, tmp_path):
    (tmp_path / "loe-demo").symlink_to(folder / "loe-demo")
    printed = shell(blocks("build/scorecards.md", "sh"), tmp_path)
    shown = blocks("build/scorecards.md", "text")
    assert set(shown.splitlines()) <= {line.rstrip() for line in printed.splitlines()}


def test_the_scorecard_pages_python_gives_a_graded_decision(folder):
    printed = run([sys.executable, "-c", blocks("build/scorecards.md", "python")], folder)
    assert re.fullmatch(r"\d{3} 0\.\d+ [A-D] (APPROVE|REFER|DECLINE)\n", printed)


def test_the_editing_pages_commands_change_the_tutorials_card(folder, tmp_path):
    for name in ("card.loe", "loans.csv"):
        shutil.copy(folder / name, tmp_path)
    assert "debt_ratio > 55" in shell(blocks("build/editing.md", "sh"), tmp_path)


def test_the_readme_goes_from_a_file_to_an_audited_decline(folder, tmp_path):
    (tmp_path / "loe-demo").symlink_to(folder / "loe-demo")
    train, rest = blocks("../README.md", "sh").split("make test\n")[1].split("loe serve ")
    serve, calls = rest.split("\n", 1)
    model, *_, audit = shlex.split(serve, comments=True)
    shell(train, tmp_path)
    with running_from(tmp_path / model, tmp_path / audit, http_port=0) as service:
        printed = shell(calls.replace(HTTP_ADDRESS, service.server.http_address), tmp_path)
    answer, end = json.JSONDecoder().raw_decode(printed)
    assert answer["action"] == "ACTION_DECLINE"
    assert answer["decision_id"] in printed[end:]


def test_the_http_calls_are_answered(folder, tmp_path):
    model = folder / "loe-demo" / "loans.loe"
    with running_from(model, tmp_path / "audit.db", http_port=0) as service:
        script = blocks("reference/http-api.md", "sh").replace(
            HTTP_ADDRESS, service.server.http_address
        )
        answer, _ = json.JSONDecoder().raw_decode(shell(script, tmp_path))
    assert answer["action"] == "ACTION_DECLINE"


def test_the_json_and_python_calls_are_answered(service, tmp_path):
    printed = shell(
        without_grpcurl(blocks("reference/grpc-api.md", "sh"), service.address), tmp_path
    )
    assert json.loads(printed)["action"] == "ACTION_DECLINE"
    script = blocks("reference/grpc-api.md", "python").replace(ADDRESS, service.address)
    run([sys.executable, "-c", script], tmp_path)
    assert [record["event"] for record in service.records()] == ["decision"] * 2004


@pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed")
def test_the_node_client_is_answered(service, tmp_path):
    shell(
        re.search("`(npm install .*?)`", (ROOT / "docs/reference/grpc-api.md").read_text())[1],
        tmp_path,
    )
    (tmp_path / "proto").symlink_to(ROOT / "proto")
    script = blocks("reference/grpc-api.md", "js").replace(ADDRESS, service.address)
    printed = run(["node", "-e", script], tmp_path)
    (record,) = service.records()
    assert printed.startswith(record["action"])
    assert record["reasons"][0]["text"] in printed
    assert (record["inputs"]["job"], record["inputs"]["debt_ratio"]) == (None, 51)


@pytest.mark.parametrize(
    "page",
    [
        "audit/audit",
        "audit/erasure",
        "reference/exports",
        "validate/interpretation",
        "serve/monitoring",
        "validate/report",
        "build/strategy",
    ],
)
def test_the_commands_of_a_page_run(page, folder, tmp_path):
    """They run on the demo's model and log, the tutorial's scorecard, and some small files."""
    for name in ("loans.loe", "audit.db"):
        shutil.copy(folder / "loe-demo" / name, tmp_path)
    shutil.copy(tmp_path / "loans.loe", tmp_path / "model.loe")
    shutil.copy(folder / "card.loe", tmp_path)
    loans = pd.read_csv(folder / "loans.csv", nrows=200)
    loans.to_csv(tmp_path / "data.csv", index=False)
    loans.assign(
        region=["north", "south"] * 100,
        sex=["female", "female", "male", "male"] * 50,
        age=[20 + row % 50 for row in range(200)],
        opened=pd.date_range("2025-01-01", periods=200),
    ).to_csv(tmp_path / "holdout.csv", index=False)
    shutil.copy(tmp_path / "audit.db", tmp_path / "restored.db")
    with open_store(tmp_path / "audit.db") as store:
        decided = next(record for record in store.records() if record.is_decision).header
    (tmp_path / "outcomes.csv").write_text(f"decision_id,outcome\n{decided.decision_id},repaid\n")
    before = set(tmp_path.iterdir())
    assert shell(blocks(f"{page}.md", "sh"), tmp_path) or set(tmp_path.iterdir()) > before


@pytest.mark.parametrize(
    ("page", "shown"),
    [("validate/interpretation", "\n"), ("reference/exports", ""), ("reference/python-api", "->")],
)
def test_the_python_examples_of_a_page_run(page, shown, tmp_path):
    assert shown in run([sys.executable, "-c", blocks(f"{page}.md", "python")], tmp_path)


def anchors(page):
    """The link anchors of a page's headings."""
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert not broken, "\n".join(broken)


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text()
    pages = [str(page.relative_to(ROOT)) for page in ROOT.glob("docs/**/*.md")]
    assert [page for page in pages if f"({page})" not in readme] == []


def test_the_manual_lists_every_command():
    commands = get_command(app).commands
    reference = (ROOT / "docs/reference/command-line.md").read_text()
    assert set(re.findall(r"`loe ([a-z]+)", reference)) == set(commands)
    audit_page = (ROOT / "docs/audit/audit.md").read_text()
    assert [name for name in commands["audit"].commands if f"`{name}`" not in audit_page] == []


def flags_of(command):
    """Every flag of a command, and of the commands below it."""
    own = {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)}
    return own.union(*map(flags_of, getattr(command, "commands", {}).values()))


def test_every_flag_that_the_manual_names_exists():
    known = flags_of(get_command(app))
    of_other_programs = {"--build-arg", "--kills"}
    # These two name the flags of earlier releases.
    current = [page for page in PAGES if page.name not in {"CHANGELOG.md", "upgrading.md"}]
    unknown = {
        (page.name, flag)
        for page in current
        for flag in re.findall(r"`(--[a-z][a-z-]*)", page.read_text())
        if flag not in known | of_other_programs
    }
    assert not unknown
