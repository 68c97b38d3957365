"""Runs in MLServer's own environment: fits a 12-leaf tree, and writes each row's request.

Usage: serving_mlserver.py FOLDER. It reads FOLDER/table.npz, which holds the training data (`x` and
`y`), the `rows` to send one by one, and a `batch`. It writes the requests and their right answers
to exchanges.json, with the batch last.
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
    for rows in (*table["rows"][:, None], table["batch"]):
        request = dataplane_pb2.ModelInferRequest(model_name="tree")
        tensor = request.inputs.add(name="x", datatype="FP64", shape=rows.shape)
        tensor.contents.fp64_contents.extend(rows.ravel())
        labels = dataplane_pb2.InferTensorContents(int64_contents=tree.predict(rows))
        exchanges.append(
            {
                "request": request.SerializeToString().hex(),
                "label": labels.SerializeToString().hex(),
            }
        )
    (folder / "exchanges.json").write_text(json.dumps(exchanges))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
