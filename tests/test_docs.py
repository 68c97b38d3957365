"""The manual's examples, run as a reader would run them."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.conftest import ROOT


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text()
    found = re.findall(rf"^```{language}\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)
    assert found
    return "".join(found)


def run(command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_tutorial_ends_in_a_decline_with_reasons_and_recourse(tmp_path):
    printed = run(["bash", "-ec", blocks("tutorial.md", "sh")], tmp_path).splitlines()
    for promised in blocks("tutorial.md", "text").splitlines():
        assert any(line.startswith(promised) for line in printed[printed.index("DECLINE") :])


def test_the_interpretation_example_runs(tmp_path):
    assert run([sys.executable, "-c", blocks("interpretation.md", "python")], tmp_path)


def test_the_export_example_runs(tmp_path):
    assert run([sys.executable, "-c", blocks("exports.md", "python")], tmp_path) == ""


def test_the_python_examples_run(tmp_path):
    assert "->" in run([sys.executable, "-c", blocks("python-api.md", "python")], tmp_path)
