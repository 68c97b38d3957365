"""`loe export`: what it says that it ran, `--check-on`, and the same bytes from the same model."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest

from loe_exporters import files
from loe_exporters.pmml.check import evaluator_name
from tests.commands import loe
from tests.exports.support import awkward_model

needs_java = pytest.mark.skipif(not evaluator_name(), reason="pypmml or Java is not installed")


@pytest.fixture(scope="module")
def folder(routed_scorecard_model, loan_model, loan_book, tmp_path_factory):
    """Two models, and 300 rows both as plain CSV and as a European export with a title."""
    folder = tmp_path_factory.mktemp("export")
    routed_scorecard_model.save(folder / "card.loe")
    loan_model.save(folder / "rules.loe")
    loan_book[:300].to_csv(folder / "plain.csv", index=False)
    text = loan_book[:300].to_csv(index=False, sep=";", decimal=",")
    (folder / "european.csv").write_text(f"Loan book\n{text}", encoding="utf-16")
    return folder


def export(model, form, out, *flags, expect=0):
    return loe("export", model, "--format", form, "--out", out, *flags, expect=expect).err


@pytest.mark.parametrize(
    ("model", "form", "engine"),
    [
        ("card", "onnx", "onnxruntime"),
        ("card", "onnx-experts", "onnxruntime"),
        ("rules", "onnx-league", "onnxruntime"),
        ("rules", "onnx-experts", "onnxruntime"),
        ("card", "sql", "DuckDB"),
        pytest.param("rules", "pmml", "pypmml", marks=needs_java),
    ],
)
def test_check_on_reads_a_file_with_the_reading_flags(folder, tmp_path, model, form, engine):
    flags = ["--encoding", "utf-16", "--decimal", ",", "--header-row", 2]
    out, data = tmp_path / "out", folder / "european.csv"
    wrote, probes, own = export(
        folder / f"{model}.loe", form, out, "--check-on", data, *flags
    ).splitlines()
    assert wrote == f"wrote {out}"
    assert engine in probes
    assert engine in own
    assert f" 300 rows of {data}" in own


def test_a_difference_on_the_users_rows_is_shown_and_nothing_is_written(
    folder, tmp_path, monkeypatch
):
    run_graph = files.run_graph

    def one_wrong_rule(graph, table):
        answers = run_graph(graph, table)
        answers["rule_id"][41] = "wrong"
        return answers

    monkeypatch.setattr(files, "run_graph", one_wrong_rule)
    flags = ["--check-on", folder / "plain.csv"]
    printed = export(folder / "rules.loe", "onnx", tmp_path / "m.onnx", *flags, expect=1)
    assert "in rule_id on 1 of 300 rows" in printed
    assert "'wrong' in place of" in printed
    assert "data row 42" in printed
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("dialect", "ran", "absent"),
    [("spark", "DuckDB", "Spark"), ("postgres", "DuckDB", "PostgreSQL"), ("sqlite", "SQLite", "")],
)
def test_sql_claims_only_the_engine_that_ran(folder, tmp_path, dialect, ran, absent):
    flags = ["--dialect", dialect, "--check-on", folder / "plain.csv"]
    _, probes, own, *rest = export(folder / "rules.loe", "sql", tmp_path / "q", *flags).splitlines()
    assert all(line.startswith("agreed") and f" in {ran} on " in line for line in (probes, own))
    warning = f"warning: the query was not run in {absent}, which needs a server"
    assert rest == ([warning] if absent else [])


def test_pmml_without_an_evaluator_claims_no_agreement(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("JAVA_HOME", raising=False)
    data = folder / "plain.csv"
    printed = export(folder / "rules.loe", "pmml", tmp_path / "m.pmml", "--check-on", data)
    assert f"warning: the document was not run on boundary rows or on {data}" in printed
    assert "agreed" not in printed
    assert (tmp_path / "m.pmml").exists()


def test_flags_that_cannot_apply_are_named(folder, tmp_path):
    model, data, out = folder / "rules.loe", folder / "plain.csv", tmp_path / "m.xlsx"
    (empty := tmp_path / "empty.csv").write_text(data.read_text().splitlines()[0] + "\n")
    for form, path, flags, message in [
        ("pmml", out, ["--explain"], "--explain is for --format sql"),
        ("xlsx", out, ["--check-on", data], "--check-on is not for --format xlsx"),
        ("xlsx", tmp_path / "m.csv", [], "end its name with .xlsx"),
        ("onnx", data, ["--check-on", data], "is also an input"),
        ("onnx", out, ["--check-on", empty], "rows"),
    ]:
        assert message in export(model, form, path, *flags, expect=1)
    assert list(tmp_path.iterdir()) == [empty]
    assert export(model, "xlsx", out, "--sheet", "a").splitlines() == [
        "warning: --sheet has no effect without --check-on",
        f"wrote {out}",
    ]


EXPORT_ALL = """
import hashlib, json, sys
from loe_exporters import *
from loe_serve import load
from loe_serve.lending.review.workbook import to_workbook

# The checks take most of the time, and change no byte.
for module, check in [("onnx", "check_graph"), ("sql", "check_query")]:
    setattr(sys.modules[f"loe_exporters.{module}.export"], check, lambda *_, **__: None)

card, rules, awkward = map(load, sys.argv[1:])
graphs, manifest = experts_to_onnx(rules)
found = [graph.SerializeToString() for graph in (*graphs, league_to_onnx(rules))]
found.append(json.dumps(manifest).encode())
for model in (card, awkward):
    found += [to_onnx(model).SerializeToString(), to_workbook(model), to_pmml(model).encode()]
    found += [to_sql(model, dialect=own).encode() for own in ("postgres", "sqlite")]
found += [to_sql(card, dialect=own, explain=True).encode() for own in ("duckdb", "spark")]
print(json.dumps([hashlib.sha256(content).hexdigest() for content in found]))
"""


def test_the_same_model_gives_the_same_bytes_in_any_process(folder):
    """The processes differ in their hash seed and their clock's zone. Neither finds Java."""
    model = awkward_model()
    model = replace(model, features=tuple(replace(f, forgiving=True) for f in model.features))
    model.save(folder / "awkward.loe")
    paths = [folder / f"{name}.loe" for name in ("card", "rules", "awkward")]

    def digests(seed, zone):
        env = os.environ | {"PYTHONHASHSEED": seed, "TZ": zone, "PATH": "", "JAVA_HOME": ""}
        command = [sys.executable, "-c", EXPORT_ALL, *paths]
        return json.loads(subprocess.check_output(command, env=env))

    first = digests("1", "UTC")
    assert first == digests("2", "Asia/Tokyo")
    assert len(set(first)) == len(first) > 12
