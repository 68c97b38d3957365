"""The names that programs read in the commands' output: JSON keys and the columns of tables."""

import json
import shlex
import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import onnx

from tests.commands import loe

COMMANDS = (
    "show edited.loe --json",
    "show edited-scorecard.loe --json",
    "show statuses.loe --json",
    "predict edited.loe loans.csv --reasons --out out.csv",
    "predict scorecard.loe loans.csv --reasons --audit new.db --out out.csv",
    "check edited.loe --json",
    "check scorecard.loe --json",
    "strategy statuses.loe loans.csv --held-out --gain 1 --loss 5 --best-profit --json",
    "diff lending.loe scorecard.loe loans.csv --approval-rate 0.7 --json",
    "report statuses.loe loans.csv --group housing --gain 1 --loss 5 --out out.html",
    "report scorecard.loe loans.csv --group housing --incumbent credit_score --out out.html",
    "export scorecard.loe --format onnx --out out.onnx",
    "export scorecard.loe --format sql --explain --out out.sql",
    "export edited.loe --format onnx --out out.onnx",
    "export edited.loe --format sql --out out.sql",
    "monitor --audit audit.db --json",
    "audit releases --audit audit.db --json",
    "audit models --audit audit.db --json",
    "audit export --audit audit.db --format csv --out out.csv",
    "audit record-outcome --audit audit.db --request-id http-2 --outcome repaid --json",
)
# The keys inside these are labels for people, or a copy of what training was given.
NOT_PROMISED = ("baselines.", "settings.", "model.settings.", "model.policy.")


def write_outputs(folder, rows):
    knocked_out = shlex.quote(json.dumps(rows[0] | {"debt_ratio": 70}))
    records = map(json.loads, (folder / "records.jsonl").read_text().splitlines())
    followed_up = {record["about"] for record in records if "about" in record}
    commands = [
        *COMMANDS,
        f"recourse scorecard.loe {knocked_out} --json",
        *(f"audit show {decision} --audit audit.db --json" for decision in sorted(followed_up)),
    ]
    (folder / "outputs.json").write_text(json.dumps(output_names(folder, commands)) + "\n")


def output_names(release, commands):
    """Run the commands in a copy of a release's folder, and list the names in each one's output.

    A table's columns are listed in their order, and JSON keys are sorted.
    """
    with TemporaryDirectory() as scratch, chdir(shutil.copytree(release, Path(scratch, "copy"))):
        return {command: _names(shlex.split(command)) for command in commands}


def _names(arguments):
    # `check` and `monitor` exit with 1 if they find something, which depends on the models.
    result = loe(*arguments, expect=None if arguments[0] in ("check", "monitor") else 0)
    written = Path(arguments[-1])
    match written.suffix:
        case ".csv":
            return written.read_text().splitlines()[0].split(",")
        case ".html":
            return sorted(_key_paths(json.loads(written.with_suffix(".json").read_text())))
        case ".onnx":
            graph = onnx.load(written).graph
            return [value.name for value in (*graph.input, *graph.output)]
        case ".sql":
            with duckdb.connect() as database:
                database.execute("CREATE TABLE applications AS FROM 'loans.csv'")
                return database.sql(written.read_text()).columns
    try:
        return sorted(_key_paths(json.loads(result.out)))
    except json.JSONDecodeError:
        return sorted(_key_paths(list(map(json.loads, result.out.splitlines()))))


def _key_paths(value, prefix=""):
    """Every key in a JSON value, as a path such as `cards.clauses.feature`."""
    if prefix in NOT_PROMISED:
        return set()
    if isinstance(value, list):
        return set().union(*(_key_paths(item, prefix) for item in value))
    if isinstance(value, dict):
        inner = (_key_paths(item, f"{prefix}{key}.") for key, item in value.items())
        return {prefix + key for key in value}.union(*inner)
    return set()
