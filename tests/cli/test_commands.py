"""`loe train`, `show`, `predict` and `demo`, and the errors that all commands share."""

import io
import json
import signal
import subprocess
import sys

import pandas as pd
import pytest

from loe_serve import __version__, load
from loe_serve.audit.locations import open_store
from tests.commands import loe


@pytest.fixture(scope="module")
def loans(loan_book, tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "loans.csv"
    loan_book.to_csv(path, index=False)
    return path


def test_the_command_learns_what_python_learns(loans, loan_model, tmp_path):
    codes = "months_since_delinquency=-7"
    out = tmp_path / "m.loe"
    result = loe("train", loans, "--target", "outcome", "--special-values", codes, "--out", out)
    trained = load(out)
    assert trained.rules == loan_model.rules
    assert trained.training.data_fingerprint == loan_model.training.data_fingerprint
    assert result.out == loe("show", out).out


def test_show_lists_the_rules_in_firing_order(loan_model, loan_model_path):
    text = loe("show", loan_model_path).out
    places = [text.index(rule.id) for rule in loan_model.rules]
    assert places == sorted(places)
    form = json.loads(loe("show", loan_model_path, "--json").out)
    assert [feature["name"] for feature in form["features"]] == list(loan_model.by_name)
    for shown, rule in zip(form["rules"], loan_model.rules, strict=True):
        assert (shown["id"], shown["decided"]) == (rule.id, rule.decided.total_rows)
        assert shown["precision"] == pytest.approx(shown["correct"] / shown["matched"])
        assert len(shown["clauses"]) == len(rule.clauses)
    assert form["rules"][0]["clauses"][0].keys() == {"feature", "range", "values", "missing"}


def test_predict_gives_the_evaluators_answers(loan_book, loan_model, loan_model_path, tmp_path):
    book = loan_book.head(50).assign(ref=[f"={n}+1" for n in range(50)])
    book.loc[0, "credit_score"] = None
    book.to_csv(tmp_path / "new.csv", index=False)
    result = loe("predict", loan_model_path, tmp_path / "new.csv", "--carry", "ref")
    scored = pd.read_csv(io.StringIO(result.out))
    decisions = [loan_model.decide(row) for row in book.to_dict("records")]
    assert scored["prediction"].tolist() == [d.prediction for d in decisions]
    assert scored["rule_id"].tolist() == [d.rule.id for d in decisions]
    assert scored["match"].tolist() == ["partial" if d.partial else "full" for d in decisions]
    assert scored["ref"][3] == "'=3+1"
    assert "credit_score has a value that training never saw in 1 of the rows" in result.err
    loe("predict", loan_model_path, tmp_path / "new.csv", "--carry=ref", "--out", tmp_path / "o")
    assert (tmp_path / "o").read_text() == result.out


def test_names_that_look_like_markup_stay_text(tmp_path):
    name = "[red]debt/income %[/red]"
    pd.DataFrame({name: [1, 2] * 10, "class": ["a", "b"] * 10}).to_csv(
        tmp_path / "d.csv", index=False
    )
    result = loe("train", tmp_path / "d.csv", "--target", "class", "--out", tmp_path / "m.loe")
    assert f"{name} <= 1" in result.out or f"{name} > 1" in result.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train {data} --target outcom --out {out}", "outcome"),
        ("train nowhere.csv --target outcome --out {out}", "nowhere.csv"),
        ("train {data} --target outcome --out {data}", "also an input"),
        ("train {data} --target outcome --out {out}/deeper/m.loe", "existing folder"),
        ("train {data} --target outcome --out {out} --special-values=none", "--special-values"),
        ("train {data} --target outcome --out {out} --task regression", "needs numbers"),
        ("train {data} --target outcome --out {out} --rises-with a --falls-with a", "both name"),
        ("predict {model} {data} --out {out}.xlsx", "plain CSV"),
        ("predict {model} {model}", "is a model file"),
        ("show {data}", "not a loe-serve model"),
        ("show nowhere.loe", "nowhere.loe: No such file"),
    ],
)
def test_a_mistake_gives_one_line(loans, loan_model_path, tmp_path, arguments, message):
    files = {"data": loans, "out": tmp_path / "m.loe", "model": loan_model_path}
    parts = [part.format_map(files) for part in arguments.split()]
    result = loe(*parts, expect=1)
    assert message in result.err
    assert len(result.err.splitlines()) == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("arguments", ["trian", "show", "show m.loe --jsn", "serve --port x"])
def test_a_wrong_flag_gives_one_line(arguments):
    (line,) = loe(*arguments.split(), expect=2).err.splitlines()
    assert line.startswith("error: ")


def test_help_and_version_load_no_large_library():
    script = (
        "import sys, atexit; atexit.register(lambda: print(*sys.modules));"
        "from loe_serve.cli.main import main; main()"
    )
    for flag, shown in (("--help", "Commands:"), ("--version", f"loe-serve {__version__}")):
        printed = subprocess.check_output([sys.executable, "-c", script, flag], text=True)
        assert shown in printed
        assert not {"numpy", "grpc", "pydantic", "pyarrow"} & set(printed.split())


def test_out_spares_an_audit_log_and_a_read_only_file(loans, loan_model_path, tmp_path):
    open_store(tmp_path / "audit.db", write=True).close()
    (tmp_path / "kept.csv").touch(0o444)
    for name, message in (("audit.db", "audit log"), ("kept.csv", "read-only")):
        result = loe("predict", loan_model_path, loans, "--out", tmp_path / name, expect=1)
        assert message in result.err


def test_training_names_its_classes_and_likely_codes(loan_book, tmp_path):
    book = loan_book.head(200).assign(outcome=["TRUE"] * 50 + ["FALSE"] * 150)
    book.to_csv(tmp_path / "d.csv", index=False)
    flags = "--target", "outcome", "--bad-label", "TRUE", "--no-refine", "--out", tmp_path / "m.loe"
    result = loe("train", tmp_path / "d.csv", *flags)
    assert "200 rows (false: 150, true: 50)" in result.out
    assert "--special-values=-7" in result.err
    assert "warning" not in loe("train", tmp_path / "d.csv", *flags, "--special-values=-7").err


def test_predict_points_out_a_column_with_no_values(loan_book, loan_model_path, tmp_path):
    loan_book.head(20).assign(monthly_income=None).to_csv(tmp_path / "d.csv", index=False)
    (warning,) = loe("predict", loan_model_path, tmp_path / "d.csv").err.splitlines()
    assert "monthly_income is missing in every row" in warning


def test_the_demo_does_the_whole_job(tmp_path):
    command = [sys.executable, "-m", "loe_serve", "demo"]
    text = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    listed = loe("audit", "list", "--json", "--audit", tmp_path / "loe-demo" / "audit.db").out
    records = [json.loads(line) for line in listed.splitlines()]
    assert len(records) == 3
    assert all(record["decision_id"] in text for record in records)
    assert "synthetic" in text
    assert "OK: 3 records" in text
    card_log = tmp_path / "loe-demo" / "scorecard-audit.db"
    listed = loe("audit", "list", "--json", "--audit", card_log).out
    records = [json.loads(line) for line in listed.splitlines()]
    assert sorted(record["action"] for record in records) == ["ACTION_APPROVE", "ACTION_DECLINE"]
    assert all(f"score {record['score']}, PD" in text for record in records)
    assert text.splitlines()[-1].startswith("  loe workbench loe-demo/loans.loe loe-demo/synthetic")


def test_heloc_trains_with_its_special_codes(data_folder, tmp_path):
    data, out = data_folder / "heloc.csv.gz", tmp_path / "heloc.loe"
    loe("train", data, "--target", "RiskPerformance", "--special-values=-7,-8,-9", "--out", out)
    predicted = pd.read_csv(io.StringIO(loe("predict", out, data).out))["prediction"]
    assert (predicted == pd.read_csv(data)["RiskPerformance"]).mean() > 0.7
    bounds = [t for rule in load(out).rules for c in rule.clauses for t in c.thresholds]
    assert all(bound >= 0 and bound.is_integer() for bound in bounds)


@pytest.mark.parametrize(
    ("target", "shown", "absent"), [("outcome", "AUC", "R²"), ("credit_score", "R²", "AUC")]
)
def test_the_frontier_prints_the_scores_that_suit_the_task(
    loan_book, tmp_path, target, shown, absent
):
    loan_book.head(100).to_csv(tmp_path / "d.csv", index=False)
    flags = "--frontier", "--no-refine", "--experts", 1, "--depth", 1
    printed = loe("train", tmp_path / "d.csv", "--target", target, *flags).out
    assert shown in printed
    assert absent not in printed


def test_ctrl_c_during_training_leaves_no_file(loans, tmp_path):
    arguments = ["train", loans, "--target", "outcome", "--out", tmp_path / "m.loe"]
    # A shell starts its background jobs, and so perhaps these tests, with SIGINT ignored.
    script = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "from loe_serve.cli.main import main; main()"
    )
    command = [sys.executable, "-c", script, *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert any("league" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130
    assert list(tmp_path.iterdir()) == []
