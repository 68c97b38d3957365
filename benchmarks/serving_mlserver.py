"""Runs in MLServer's own environment: fits a 12-leaf tree, and writes what its callers need.

Usage: serving_mlserver.py FOLDER BATCH_ROWS. It reads the training data (`x` and `y`) from
FOLDER/table.npz. It writes the tree's nodes to tree.npz, and to request1 and request<BATCH_ROWS>
the bytes that come before the values in a gRPC request of that many rows.
"""

import json
import sys
from pathlib import Path

import joblib
import numpy as np
from mlserver.grpc import dataplane_pb2  # type: ignore[import-not-found]
from sklearn.tree import DecisionTreeClassifier


def main(folder: Path, batch_rows: int) -> None:
    table = np.load(folder / "table.npz")
    fitted = DecisionTreeClassifier(max_leaf_nodes=12, random_state=0).fit(table["x"], table["y"])
    joblib.dump(fitted, folder / "model.joblib")
    settings = {"name": "tree", "implementation": "mlserver_sklearn.SKLearnModel"}
    (folder / "model-settings.json").write_text(json.dumps(settings))
    tree = fitted.tree_
    np.savez(
        folder / "tree.npz",
        children=np.c_[tree.children_left, tree.children_right],
        feature=tree.feature,
        threshold=tree.threshold,
        label=tree.value[:, 0].argmax(axis=1),
    )
    for count in (1, batch_rows):
        rows = table["x"][:count]
        request = dataplane_pb2.ModelInferRequest(model_name="tree")
        tensor = request.inputs.add(name="x", datatype="FP64", shape=rows.shape)
        tensor.contents.fp64_contents.extend(rows.ravel())
        (folder / f"request{count}").write_bytes(request.SerializeToString()[: -rows.nbytes])


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
