"""Rows per second of each graph beside skl2onnx's 12-leaf tree: python -m benchmarks.exports"""

import timeit
from typing import Any

import numpy as np
import onnxruntime
import skl2onnx
from sklearn.tree import DecisionTreeClassifier

from benchmarks import protocol
from loe_exporters import experts_to_onnx, to_onnx
from loe_exporters.parity import feeds
from loe_serve import LoEClassifier, RuleLoEClassifier

ROWS = 1_000_000


def seconds(graph: Any, inputs: dict[str, Any]) -> float:
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    return min(timeit.repeat(lambda: session.run(None, inputs), number=1, repeat=4))


def graphs() -> None:
    X, y = protocol.read("heloc")
    many = X.sample(ROWS, replace=True, random_state=0)
    table = {name: many[name].to_numpy(float) for name in many}
    matrix = np.ascontiguousarray(many, dtype=np.float32)
    tree = DecisionTreeClassifier(max_leaf_nodes=12, random_state=0).fit(X.to_numpy(), y)
    peer = seconds(skl2onnx.to_onnx(tree, matrix[:1], options={"zipmap": False}), {"X": matrix})

    shared = {"special_values": protocol.special_values("heloc"), "random_state": 0}
    policy = {"bad_label": "Bad", "approve_up_to": 0.35, "decline_from": 0.55}
    trees = LoEClassifier(**shared).fit(X, y)
    ours = {
        "Rule set": to_onnx(RuleLoEClassifier(**shared).fit(X, y)),
        "Rule set with a policy": to_onnx(RuleLoEClassifier(policy=policy, **shared).fit(X, y)),
        "One tree expert": experts_to_onnx(trees)[0][0],
        "League of trees": to_onnx(trees),
        "League of linear experts": to_onnx(LoEClassifier(expert="linear", **shared).fit(X, y)),
    }
    times = {"skl2onnx, 12-leaf tree": peer}
    times |= {title: seconds(graph, feeds(graph, table)) for title, graph in ours.items()}
    rows = ([title, f"{ROWS / own:,.0f}", f"{own / peer:.2f}"] for title, own in times.items())
    protocol.print_table("HELOC, 1,000,000 rows", ["Graph", "Rows/s", "Time, to the tree's"], rows)


if __name__ == "__main__":
    protocol.run_parts([graphs])
