"""`loe demo`: train, serve and audit on synthetic data, with the commands that a user would run."""

import shlex
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from loe_serve.cli.output import escaped
from loe_serve.errors import LoeError

if TYPE_CHECKING:
    from loe_serve.v1.decision_pb2 import DecideResponse

_STEADY = {
    "credit_score": 742,
    "monthly_income": 5200,
    "debt_ratio": 24,
    "months_since_delinquency": -7,
    "job": "office",
    "housing": "own",
    "purpose": "car",
}
_APPLICATIONS: dict[str, dict[str, Any]] = {
    "steady": _STEADY,
    "stretched": _STEADY | {"credit_score": 598, "debt_ratio": 51, "months_since_delinquency": 4},
    "unscored": _STEADY | {"credit_score": None, "monthly_income": None, "housing": "rent"},
}
_POLICY = """\
bad_label = "default"
approve_up_to = 0.12
decline_from = 0.25

[features]
credit_score = { min = 300, max = 850, risk = "falls", reason = "Credit score is too low" }
job = { reason = "Type of employment" }
housing = { reason = "Type of housing" }
purpose = { reason = "Purpose of the loan", changeable = true }

[features.monthly_income]
min = 0
max = 100_000
risk = "falls"
reason = "Income is too low"
changeable = true

[features.debt_ratio]
min = 0
max = 200
risk = "rises"
reason = "Debt is too high for the income"
changeable = true

[features.months_since_delinquency]
min = 0
max = 600
special_values = { "-7" = { reason = "No delinquency on record", favourable = true } }
risk = "falls"
reason = "A delinquency is too recent"
"""
_WHICH_KIND = """
Which kind to choose:
  Both give each applicant an action and a probability of default (PD).
  A scorecard has a PD for each score, and usually ranks applicants better. Choose it to price by
  risk, to assign grades or to meet an approval rate.
  A rule set is shorter, and one rule explains each decision. Choose it for a policy that people
  apply by hand, or when the target has more than two classes or is a quantity."""


def demo(
    folder: Annotated[Path, typer.Option(help="Where to leave the files.")] = Path("loe-demo"),
) -> None:
    """Train a rule set and a scorecard on synthetic loans, serve them and read the audit log."""
    from loe_serve.cli.demo.loan_book import synthetic_loan_book

    folder.mkdir(parents=True, exist_ok=True)
    data, model, audit = (str(folder / n) for n in ("synthetic-loans.csv", "loans.loe", "audit.db"))
    book = synthetic_loan_book()
    book.to_csv(data, index=False, float_format="%g")
    bad_rate = (book["outcome"] == "default").mean()
    print(
        escaped(f"Wrote {data}: {len(book):,} synthetic loans, of which {bad_rate:.0%} defaulted.")
    )
    (policy := folder / "policy.toml").write_text(_POLICY)
    training = "train", data, "--target", "outcome", "--config", str(policy)

    print("\nPart 1: a rule set.")
    _run(*training, "--out", model)
    answer = _serve_and_decide(model, audit, list(_APPLICATIONS))
    _run("audit", "list", "--audit", audit)
    _run("audit", "show", answer.decision_id, "--audit", audit)
    _run("audit", "verify", "--audit", audit)

    print("\nPart 2: a scorecard, from the same loans and the same policy.")
    card, card_audit = str(folder / "scorecard.loe"), str(folder / "scorecard-audit.db")
    _run(*training, "--kind", "scorecard", "--experts", "1", "--max-bins", "25", "--out", card)
    _serve_and_decide(card, card_audit, ["steady", "stretched"])

    print(_WHICH_KIND)
    print("\nThe servers have stopped and the files stay. Try:")
    for arguments in (
        ("predict", model, data),
        ("predict", card, data, "--reasons"),
        ("serve", model, "--audit", audit),
    ):
        _suggest(*arguments)
    print("\nTo see the rule set in your browser, change it and see who is affected:")
    _suggest("workbench", model, data, "--gain", "1000", "--loss", "5000", "--audit", audit)


def _suggest(*arguments: str) -> None:
    """Print a `loe` command for the user to run."""
    print(escaped(f"  {shlex.join([_program_name(), *arguments])}"))


def _serve_and_decide(model: str, audit: str, applicants: list[str]) -> "DecideResponse":
    """Serve a model, and print its answer for each named applicant. Return the last answer."""
    from loe_serve.cli.audit.texts import answer_lines, verdict_lines
    from loe_serve.client.client import Client

    with _running_server(model, audit) as address, Client(address) as client:
        for name in applicants:
            answer = client.decide(_APPLICATIONS[name], subject_ref=f"synthetic-{name}")
            lines = *verdict_lines(answer), *answer_lines(answer)
            print(f"\nDecide, for the {name} applicant:", *lines, sep="\n  ")
    return answer


def _program_name() -> str:
    """The name to show in a suggested command: the path that `loe` was started by, or `loe`."""
    return sys.argv[0] if Path(sys.argv[0]).stem == "loe" else "loe"


def _announce(*arguments: str) -> list[str]:
    """Print a `loe` command as a user would type it, and return the arguments that run it."""
    print(f"\n$ {escaped(shlex.join(['loe', *arguments]))}", flush=True)
    return [sys.executable, "-m", "loe_serve", *arguments]


def _run(*arguments: str) -> None:
    """Print and run one `loe` command. The demo stops if it fails."""
    if subprocess.run(_announce(*arguments), check=False).returncode:
        raise LoeError(f"the demo stopped, because `loe {arguments[0]}` failed")


@contextmanager
def _running_server(model: str, audit: str) -> Iterator[str]:
    """Run `loe serve` on a free port for the length of the block, and yield its address."""
    command = _announce("serve", model, "--port", "0", "--audit", audit, "--log-level", "warning")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            ready = server.stdout.readline()
            if not ready:
                raise LoeError("the demo stopped, because the server did not start")
            print(ready, end="")
            yield ready.split()[-1]
        finally:
            server.terminate()
