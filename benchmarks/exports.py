"""Measures the rows per second of each ONNX graph, beside skl2onnx's graph of a 12-leaf tree.

Run it with `python -m benchmarks.exports`.
"""

import timeit
from typing import Any

import numpy as np
import onnxruntime
import skl2onnx
from sklearn.tree import DecisionTreeClassifier

from benchmarks import protocol
from loe_exporters import experts_to_onnx, to_onnx
from loe_exporters.onnx.check import input_feed
from loe_serve import LoEClassifier, RuleLoEClassifier, ScoreLoEClassifier

ROWS = 1_000_000


def seconds(graph: Any, inputs: dict[str, Any]) -> float:
    """The time that onnxruntime takes to run a graph on the inputs: the best of four runs."""
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    return min(timeit.repeat(lambda: session.run(None, inputs), number=1, repeat=4))


def graphs() -> None:
    """Train each kind of model on HELOC, and time its graph on rows resampled from that data."""
    X, y = protocol.read("heloc")
    many = X.sample(ROWS, replace=True, random_state=0)
    table = {name: many[name].to_numpy(float) for name in many}
    matrix = np.ascontiguousarray(many, dtype=np.float32)
    tree = DecisionTreeClassifier(max_leaf_nodes=12, random_state=0).fit(X.to_numpy(), y)
    baseline = seconds(skl2onnx.to_onnx(tree, matrix[:1], options={"zipmap": False}), {"X": matrix})

    shared = {"special_values": protocol.special_values("heloc"), "random_state": 0}
    policy = {"bad_label": "Bad", "approve_up_to": 0.35, "decline_from": 0.55}
    graded = policy | {"grades": {"A": 530, "B": 500, "C": 470, "D": 440}}
    trees = LoEClassifier(**shared).fit(X, y)
    ours = {
        "Rule set": to_onnx(RuleLoEClassifier(**shared).fit(X, y)),
        "Rule set with a policy": to_onnx(RuleLoEClassifier(policy=policy, **shared).fit(X, y)),
        "Scorecard": to_onnx(ScoreLoEClassifier(**shared).fit(X, y)),
        "Scorecard with a policy": to_onnx(ScoreLoEClassifier(policy=policy, **shared).fit(X, y)),
        "Scorecard with a policy and grades": to_onnx(
            ScoreLoEClassifier(policy=graded, **shared).fit(X, y)
        ),
        "One tree expert": experts_to_onnx(trees)[0][0],
        "League of trees": to_onnx(trees),
        "League of linear experts": to_onnx(LoEClassifier(expert="linear", **shared).fit(X, y)),
    }
    times = {"skl2onnx, 12-leaf tree": baseline}
    times |= {title: seconds(graph, input_feed(graph, table)) for title, graph in ours.items()}
    rows = ([title, f"{ROWS / own:,.0f}", f"{own / baseline:.2f}"] for title, own in times.items())
    headings = ["Graph", "Rows/s", "Time relative to the tree"]
    protocol.print_table("HELOC, 1,000,000 rows", headings, rows)


if __name__ == "__main__":
    protocol.run_parts([graphs])
