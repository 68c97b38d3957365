"""Records what this release writes and offers: python -m tests.released.record NEW_FOLDER"""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from google.protobuf.json_format import MessageToDict

from loe_serve import (
    Client,
    LoEClassifier,
    LoERegressor,
    RuleLoEClassifier,
    RuleLoERegressor,
    ServiceError,
    load,
)
from loe_serve.audit import schema
from loe_serve.audit.postgres import PostgresStore
from loe_serve.cli.demo.loan_book import synthetic_loan_book
from tests.commands import loe
from tests.conftest import ROOT
from tests.released.surface import surface
from tests.service.support import running_from

POLICY = {
    "bad_label": "default",
    "approve_up_to": 0.12,
    "decline_from": 0.25,
    "knock_outs": [
        {"when": [{"feature": "debt_ratio", "above": 65}], "reason_code": "K1", "reason": "Debt"}
    ],
    "features": {
        "credit_score": {"min": 300, "max": 850, "risk": "falls", "reason": "Score is too low"},
        "debt_ratio": {"changeable": True, "reason_code": "D1", "reason_if_missing": "No ratio"},
        "months_since_delinquency": {"special_values": {"-7": "No delinquency on record"}},
        "job": {"prohibited": True},
    },
}


def write_models(folder, scratch, book):
    bad, amounts = book["outcome"] == "default", book[["credit_score", "debt_ratio"]]
    kinds = {
        "lending": (RuleLoEClassifier(max_rules=6, policy=POLICY), book["outcome"]),
        "published": (RuleLoEClassifier(refine=False, class_weight="balanced"), bad),
        "regression": (RuleLoERegressor(max_rules=6), amounts),
        "tree-league": (LoEClassifier(surrogate="single", projection=3), book["purpose"]),
        "linear-league": (LoEClassifier(expert="linear"), bad.astype(int)),
        "regression-league": (LoERegressor(expert=["tree", "linear"]), book["debt_ratio"]),
    }
    for name, (estimator, y) in kinds.items():
        frame = book.drop(columns=y.columns if y.ndim == 2 else y.name)
        estimator.set_params(random_state=0).fit(frame, y).save(folder / f"{name}.loe")
    book.to_csv(data := scratch / "loans.csv", index=False)
    change = "--round-to", "credit_score=10", "--author", "risk-team", "--note", "Round scores"
    loe("edit", folder / "lending.loe", data, *change, "--out", folder / "edited.loe")


def applicants(book):
    rows = json.loads(book.head(5).to_json(orient="records"))
    changes = (
        {"credit_score": 560, "months_since_delinquency": 3},
        {"debt_ratio": 70},
        {"credit_score": 2000},
        {"credit_score": None, "monthly_income": None, "housing": "boat"},
    )
    return rows + [rows[0] | change for change in changes]


def write_log(folder, scratch, rows):
    """Every kind of record, and each model's answers as the caller got them."""
    log, answers = scratch / "audit.db", {}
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
    for command, subject in (("hold", "c0"), ("release", "c0"), ("erase", "c0"), ("hold", "c1")):
        loe("audit", command, "--subject", subject, "--audit", log)
    loe("audit", "keygen", "--key", scratch / "key", "--public-key", folder / "audit.pub")
    signing = "--key", scratch / "key", "--out", folder / "checkpoint.json"
    loe("audit", "checkpoint", "--audit", log, *signing)
    (folder / "records.jsonl").write_text(loe("audit", "list", "--json", "--audit", log).out)
    with closing(sqlite3.connect(log)) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    shutil.copyfile(log, folder / "audit.db")
    return answers


def record(folder):
    folder.mkdir()
    book = synthetic_loan_book(1500)
    rows = applicants(book)
    with TemporaryDirectory() as name:
        write_models(folder, Path(name), book)
        answers = write_log(folder, Path(name), rows)
    models = {
        name: {"digest": load(folder / f"{name}.loe").digest, "answers": own}
        for name, own in answers.items()
    }
    (folder / "answers.json").write_text(json.dumps({"rows": rows, "models": models}) + "\n")
    tables = (line.format_map(PostgresStore.dialect).strip() for line in schema.STATEMENTS)
    (folder / "postgres.sql").write_text("".join(f"{line};\n" for line in tables))
    (folder / "surface.json").write_text(json.dumps(surface(), indent=1) + "\n")
    buf, image = Path(sys.executable).with_name("buf"), folder.resolve() / "schema.binpb"
    subprocess.run([buf, "build", "--exclude-source-info", "-o", image], cwd=ROOT, check=True)


if __name__ == "__main__":
    record(Path(sys.argv[1]))
