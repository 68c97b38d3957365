"""Runs in MLServer's own environment: fits a 12-leaf tree, and writes each row's request.

Usage: serving_mlserver.py FOLDER. The folder holds table.npz, with x, y and the rows to send.
"""

import json
import sys
from pathlib import Path

import joblib
import numpy as np
from mlserver.grpc import dataplane_pb2  # type: ignore[import-not-found]
from sklearn.tree import DecisionTreeClassifier


def main(folder: Path) -> None:
    table = np.load(folder / "table.npz")
    tree = DecisionTreeClassifier(max_leaf_nodes=12, random_state=0).fit(table["x"], table["y"])
    joblib.dump(tree, folder / "model.joblib")
    settings = {"name": "tree", "implementation": "mlserver_sklearn.SKLearnModel"}
    (folder / "model-settings.json").write_text(json.dumps(settings))

    exchanges = []
    for row, label in zip(table["rows"], tree.predict(table["rows"]), strict=True):
        request = dataplane_pb2.ModelInferRequest(model_name="tree")
        tensor = request.inputs.add(name="x", datatype="FP64", shape=[1, len(row)])
        tensor.contents.fp64_contents.extend(row)
        label_bytes = dataplane_pb2.InferTensorContents(int64_contents=[label]).SerializeToString()
        exchanges.append({"request": request.SerializeToString().hex(), "label": label_bytes.hex()})
    (folder / "exchanges.json").write_text(json.dumps(exchanges))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
