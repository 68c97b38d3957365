"""Records what this release writes and offers: python -m tests.released.record NEW_FOLDER

Only recording trains models. The tests read the recorded files, so they pass on any processor.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from loe_serve import load
from loe_serve.audit import schema
from loe_serve.audit.postgres import PostgresStore
from loe_serve.cli.demo.loan_book import synthetic_loan_book
from tests.conftest import ROOT
from tests.released.outputs import write_outputs
from tests.released.record_log import write_log
from tests.released.record_models import write_approvals, write_models
from tests.released.surface import surface


def applicants(book):
    """Five rows of the book, and four that meet a knock-out, a range or an unseen value."""
    rows = json.loads(book.head(5).to_json(orient="records"))
    changes = (
        {"credit_score": 560, "months_since_delinquency": 3},
        {"debt_ratio": 70},
        {"credit_score": 2000},
        {"credit_score": None, "monthly_income": None, "housing": "boat"},
    )
    return rows + [rows[0] | change for change in changes]


def write_answers(folder, rows, answers):
    models = {
        name: {"digest": load(folder / f"{name}.loe").digest, "answers": own}
        for name, own in answers.items()
    }
    (folder / "answers.json").write_text(json.dumps({"rows": rows, "models": models}) + "\n")


def write_interfaces(folder):
    """Write the log's tables, the public names and an image of the schema."""
    tables = (line.format_map(PostgresStore.dialect).strip() for line in schema.STATEMENTS)
    (folder / "postgres.sql").write_text("".join(f"{line};\n" for line in tables))
    (folder / "surface.json").write_text(json.dumps(surface(), indent=1) + "\n")
    buf, image = Path(sys.executable).with_name("buf"), folder / "schema.binpb"
    subprocess.run([buf, "build", "--exclude-source-info", "-o", image], cwd=ROOT, check=True)


def record(destination):
    """Record into a new folder, which appears only if every step succeeds."""
    if destination.exists():
        raise FileExistsError(f"{destination} exists, and a recording is never changed")
    book = synthetic_loan_book(1500)
    rows = applicants(book)
    with TemporaryDirectory() as name:
        scratch = Path(name)
        (folder := scratch / "release").mkdir()
        write_models(folder, book)
        write_approvals(folder, scratch)
        write_answers(folder, rows, write_log(folder, scratch, rows))
        write_outputs(folder, rows)
        write_interfaces(folder)
        shutil.copytree(folder, destination)


if __name__ == "__main__":
    record(Path(sys.argv[1]))
