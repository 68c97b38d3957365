"""Makes a model file with the real commands, and asks it through the service or its ONNX export."""

import json

import onnxruntime
import pandas as pd

from loe_serve import load
from tests.commands import loe
from tests.service.support import running


def train(folder, columns, *flags):
    """Save the columns as data.csv, train on them with `y` as the target, and return the path."""
    pd.DataFrame(columns).to_csv(folder / "data.csv", index=False)
    loe("train", folder / "data.csv", "--target", "y", "--out", folder / "m.loe", *flags)
    return folder / "m.loe"


def write_rules(folder, income, y, *rules):
    """Make a model from (label, clause) pairs on `income`, counted on the given rows."""
    features = [{"name": "income", "kind": "number"}]
    rules = [{"label": label, "clauses": [clause]} for label, clause in rules]
    (given := folder / "rules.json").write_text(json.dumps({"features": features, "rules": rules}))
    pd.DataFrame({"income": income, "y": y}).to_csv(folder / "data.csv", index=False)
    loe("edit", given, folder / "data.csv", "--target", "y", "--out", folder / "m.loe")
    return folder / "m.loe"


def shown_rules(path):
    """The rules as `loe show --json` gives them."""
    return json.loads(loe("show", path, "--json").out)["rules"]


def served(path, row):
    """The service's answer for one row. It is recorded in audit.db, beside the model."""
    with running(load(path), path.with_name("audit.db")) as service:
        return service.client.decide(row)


def exported(path, row):
    """The outputs of the model's ONNX export for one row, by name."""
    loe("export", path, "--format", "onnx", "--out", path.with_suffix(".onnx"))
    session = onnxruntime.InferenceSession(path.with_suffix(".onnx"))
    outputs = session.run(None, {own.name: [[row[own.name]]] for own in session.get_inputs()})
    return {own.name: column[0] for own, column in zip(session.get_outputs(), outputs, strict=True)}
