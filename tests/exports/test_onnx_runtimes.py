"""The graphs have the lowest versions that serve, and run in other builds of onnxruntime."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

from loe_exporters import to_onnx
from loe_exporters.onnx.assembly import graph_inputs
from loe_exporters.onnx.check import expected_outputs, input_feed, run_graph
from loe_exporters.parity import require_same
from loe_exporters.probes import probe_rows
from loe_serve import LoEClassifier, LoERegressor, load
from tests import scorecards

RUNNERS = Path(__file__).parent / "runtimes"
RELEASED = Path(__file__).parents[1] / "released" / "0.1.0"
FORMULA = "(min(monthly_income, 4000) if debt_ratio >= 30 else -abs(credit_score)) / debt_ratio"


@pytest.fixture(scope="module")
def exported(loan_book, loan_model, routed_scorecard_model):
    """Models that between them use every operator, each with its graph and its boundary rows."""
    book = loan_book[:400]
    numbers, outcome = book[["debt_ratio", "credit_score", "monthly_income"]], book["outcome"]
    quick = {"n_rounds": 2, "random_state": 0}
    policy = {"bad_label": "default", "approve_up_to": 0.12, "decline_from": 0.25}
    policy |= {"derived": {"mix": FORMULA}, "features": {"mix": {"min": -20}}}
    models = {
        "rules": loan_model,
        "released": load(RELEASED / "lending.loe"),
        "cards": routed_scorecard_model,
        "derived": scorecards.learned(numbers.assign(outcome=outcome), policy=policy),
        "trees": LoEClassifier(**quick).fit(numbers, outcome).model_,
        "linear": LoEClassifier(expert="linear", **quick).fit(numbers, outcome).model_,
        "regression": LoERegressor(expert="linear", metric="mahalanobis", **quick)
        .fit(book[["credit_score", "housing"]], book["debt_ratio"])
        .model_,
    }
    return {
        name: (model, to_onnx(model), probe_rows(model, graph_inputs(model)))
        for name, model in models.items()
    }


def test_a_graph_asks_only_for_the_versions_that_it_needs(exported):
    def versions(name):
        graph = exported[name][1]
        return graph.ir_version, {own.domain: own.version for own in graph.opset_import}

    assert versions("derived") == versions("linear") == versions("released") == (7, {"": 12})
    assert versions("cards") == (9, {"": 20, "ai.onnx.ml": 2})


def as_text(value):
    """A value as both Python and JavaScript read it."""
    return value if isinstance(value, str) else json.dumps(value)


def from_text(texts, like):
    """A runner's output, in the type and shape of the expected one."""
    if like.dtype == bool:
        return np.isin(texts, ["True", "1"])
    return np.array(texts, object).astype(like.dtype).reshape(like.shape)


def assert_runner_agrees(command, exported, folder, **env):
    """Run every graph on its boundary rows with `command`, and return onnxruntime's version."""
    jobs = {}
    for name, (_, graph, table) in exported.items():
        onnx.save(graph, folder / f"{name}.onnx")
        feed = input_feed(graph, table)
        jobs[name] = {own: [*map(as_text, feed[own].ravel().tolist())] for own in feed}
    (folder / "jobs.json").write_text(json.dumps(jobs))
    done = subprocess.run(command, cwd=folder, env=os.environ | env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    printed = json.loads(done.stdout)
    for name, (model, _, table) in exported.items():
        expected, texts = expected_outputs(model, table), printed["answers"][name]
        require_same(expected, {own: from_text(texts[own], expected[own]) for own in texts}, table)
    return printed["version"]


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="onnxruntime 1.17 has no wheel for it")
def test_the_oldest_onnxruntime_agrees(exported, tmp_path):
    packages = tmp_path / "packages"
    install = ["install", "-q", "--no-deps", "--no-compile", "--target", packages]
    pins = ["onnxruntime==1.17.0", "numpy==1.26.4"]
    subprocess.run([sys.executable, "-m", "pip", *install, *pins], check=True)
    command = [sys.executable, RUNNERS / "run.py"]
    assert assert_runner_agrees(command, exported, tmp_path, PYTHONPATH=str(packages)) == "1.17.0"
    shutil.rmtree(packages)


@pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed")
def test_onnxruntime_node_agrees(exported, tmp_path):
    packages = tmp_path / "node_modules"
    install = ["install", "--ignore-scripts", "--no-audit", "--prefix", tmp_path]
    subprocess.run(["npm", *install, "onnxruntime-node@1.31.1"], check=True)
    command = ["node", RUNNERS / "run.cjs"]
    assert assert_runner_agrees(command, exported, tmp_path, NODE_PATH=str(packages)) == "1.31.1"
    shutil.rmtree(packages)


def test_a_scale_that_rounds_to_one_in_four_bytes_is_kept():
    x = np.repeat([[0.0, 0.0], [10.0, 10.0]], 10, axis=0) + np.arange(20)[:, None] / 100
    model = LoEClassifier(n_experts=2, n_rounds=1, init="target").fit(x, [0] * 10 + [1] * 10).model_
    model = replace(model, league=replace(model.league, scales=(1 + 1e-8, 1.0)))
    one, other = model.league.placed_anchors
    # Each row is nearer to one anchor in x0 and as much nearer to the other in x1.
    table = {"x0": np.array([one[0], other[0]]), "x1": np.array([other[1], one[1]])}
    assert run_graph(to_onnx(model), table)["expert"].tolist() == [0, 1]
