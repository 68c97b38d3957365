"""A mistake is one line, users' text cannot act on a terminal, and no flag is silently ignored."""

import io
import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.main import get_command

from loe_serve.cli.command import Command
from loe_serve.cli.main import app
from loe_serve.cli.output import print_json
from loe_serve.tables.writing import CsvWriter
from tests.commands import loe

LENDING = Path(__file__).parent.parent / "released" / "0.1.0" / "lending.loe"


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(120, 3)), columns=["a", "b", "w"]).assign(w=1.0)
    return frame.assign(y=np.where(frame["a"] + rng.normal(size=120) > 0, "bad", "good"))


@pytest.fixture
def data(frame, tmp_path):
    frame.to_csv(tmp_path / "data.csv", index=False)
    return tmp_path / "data.csv"


def train(data, *flags, expect=0):
    out = data.with_name("m.loe")
    return loe("train", data, "--target", "y", "--out", out, *flags, expect=expect)


def only_line(result):
    (line,) = result.err.splitlines()
    return line


def test_every_command_notices_a_repeated_flag():
    def leaves(command):
        inner = getattr(command, "commands", None)
        return [leaf for own in inner.values() for leaf in leaves(own)] if inner else [command]

    assert all(isinstance(command, Command) for command in leaves(get_command(app)))


def test_a_repeated_flag_is_named_unless_it_collects_values(data):
    repeats = ["--seed=1", "--seed", 2, "--ignore", "b", "--ignore", "w", *["--balanced"] * 2]
    lines = train(data, *repeats, "--refine", "--no-refine").err.splitlines()
    assert [line for line in lines if line.startswith("warning")] == [
        "warning: --seed is given 2 times, and only the last one counts",
        "warning: --refine or --no-refine is given 2 times, and only the last one counts",
    ]


@pytest.mark.parametrize(
    ("flags", "warning"),
    [
        ("--kind linear-league --max-rules 2", "--max-rules has no effect with --kind linear"),
        ("--kind linear-league --depth 3", "--depth has no effect with --kind linear-league"),
        ("--kind tree-league --no-refine", "--no-refine has no effect with --kind tree-league"),
        ("--no-refine --bad-label bad --rises-with a", "may break the direction of risk of 'a'"),
        ("--no-refine --ignore b --rises-with b", "--rises-with has no effect on 'b'"),
        ("--no-refine --ignore b --keep b", "--keep has no effect on 'b'"),
        ("--no-refine --sheet loans", "--sheet has no effect on a CSV file"),
        ("--kind scorecard --bad-label bad --experts 1 --no-routing a", "--no-routing has no"),
    ],
)
def test_a_training_flag_that_does_not_apply_is_named(data, flags, warning):
    assert train(data, *flags.split()).err.count(warning) == 1


def test_a_reading_flag_that_does_not_apply_is_named(loan_book, tmp_path):
    loan_book.head(5).to_parquet(path := tmp_path / "loans.parquet")
    printed = loe("predict", LENDING, path, "--delimiter", ";", "--text", "debt_ratio").err
    assert "--delimiter has no effect on a Parquet file" in printed
    assert "--text has no effect on 'debt_ratio'" in printed
    without_data = loe("diff", LENDING, LENDING, "--header-row", 2)
    assert only_line(without_data) == "warning: --header-row has no effect without DATA"


def test_a_missing_package_is_named(tmp_path):
    script = "import sys; sys.modules['onnx'] = None; from loe_serve.cli.main import main; main()"
    command = ["export", LENDING, "--format", "onnx", "--out", tmp_path / "m.onnx"]
    done = subprocess.run([sys.executable, "-c", script, *command], capture_output=True, text=True)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert "needs the package onnx" in done.stderr


@pytest.mark.parametrize(
    ("value", "fault"),
    [
        ("[" * 5000 + "]" * 5000, "nested more than 64 deep"),
        ("[" * 200 + "]" * 200, "nested more than 64 deep"),
        ("9" * 5000, "whole number that is too large"),
        ("9" * 400, "whole number that is too large"),
    ],
    ids=["5,000 deep", "200 deep", "5,000 digits", "400 digits"],
)
def test_a_value_beyond_reason_is_one_line(data, value, fault):
    (policy := data.with_name("p.toml")).write_text(f"bad_label = {value}")
    assert fault in only_line(train(data, "--config", policy, expect=1))
    assert fault in only_line(loe("recourse", LENDING, f'{{"debt_ratio": {value}}}', expect=1))


def test_a_long_dotted_key_and_half_a_character_are_one_line(data):
    (policy := data.with_name("p.toml")).write_text("a." * 50_000 + "a = 1")
    assert "nested more than 64 deep" in only_line(train(data, "--config", policy, expect=1))
    result = loe("recourse", LENDING, r'{"housing": "\ud800"}', expect=1)
    assert "half of a character" in only_line(result)


@pytest.mark.parametrize("weight", [1e308, 1e-320])
def test_an_extreme_weight_is_one_line(frame, data, weight):
    train(data, "--kind", "tree-league", "--ignore", "w")
    frame.assign(w=weight).to_csv(data, index=False)
    report = ("report", data.with_name("m.loe"), data, "--out", data.with_name("r.html"))
    assert "from 1e-50 to 1e+50" in only_line(loe(*report, "--weight", "w", expect=1))
    assert "from 1e-50 to 1e+50" in only_line(train(data, "--weight", "w", expect=1))


def test_a_report_on_the_largest_numbers_is_one_line(frame, data):
    train(data, "--kind", "tree-league")
    frame.assign(a=np.resize([1.7e308, -1.7e308, 1.7e308, 0], 120)).to_csv(data, index=False)
    result = loe(
        "report", data.with_name("m.loe"), data, "--out", data.with_name("r.html"), expect=1
    )
    assert result.err.splitlines()[-1].startswith("error: column 'a' holds numbers too large")


def test_csv_is_escaped_on_a_terminal_and_nowhere_else():
    screen, line = pty.openpty()
    with os.fdopen(line, "w") as terminal:
        CsvWriter(terminal, ["a\x07"]).write([["\x1b[2Jé\x9b"]])
        terminal.flush()
        shown = b""
        while shown.count(b"\n") < 2:
            shown += os.read(screen, 100)
    os.close(screen)
    assert shown.decode().split() == [r"a\x07", r"\x1b[2Jé\x9b"]
    CsvWriter(pipe := io.StringIO(), ["a"]).write([["\x1b[2J"]])
    assert pipe.getvalue() == "a\n\x1b[2J\n"


def test_printed_json_holds_no_control_character(capsys):
    print_json(form := {"é": "\x9b2J\x7f\u202e\U000e0041"})
    printed = capsys.readouterr().out
    assert json.loads(printed) == form
    assert all(line.isprintable() for line in printed.split("\n"))
    assert "é" in printed


@pytest.mark.parametrize("repeated", ["a", "y"])
def test_written_rules_that_name_a_column_twice_are_one_line(data, repeated):
    features = [{"name": name, "kind": "number"} for name in ("a", repeated)]
    rule = {"when": [{"feature": "a", "above": 0}], "label": "bad"}
    written = data.with_name("rules.json")
    written.write_text(json.dumps({"target": ["y"], "features": features, "rules": [rule]}))
    result = loe("edit", written, data, "--out", data.with_name("m.loe"), expect=1)
    assert f"name {repeated!r} 2 times" in only_line(result)


def test_a_settings_file_beyond_reason_is_one_line(tmp_path):
    (settings := tmp_path / "serve.toml").write_text("port = " + "[" * 5000)
    result = loe("serve", LENDING, "--audit", tmp_path / "a.db", "--settings", settings, expect=1)
    assert "nested more than 64 deep" in only_line(result)
