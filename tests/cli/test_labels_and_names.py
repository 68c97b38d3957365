"""Labels and column names stay unchanged from the training file to every route that answers."""

import csv
import io
import json

import duckdb
import numpy as np
import pandas as pd
import pytest

from loe_serve import load
from tests.commands import loe
from tests.routes import exported, served, train


@pytest.mark.parametrize(
    ("labels", "text"),
    [(["repaid", "default"], "default"), ([1, 2], "2"), ([False, True], "true")],
)
def test_the_same_labels_come_back_everywhere(tmp_path, labels, text):
    path = train(tmp_path, {"x": [*range(10)] * 4, "y": [*np.repeat(labels, 5)] * 4})
    scored = list(csv.DictReader(io.StringIO(loe("predict", path, path.with_name("data.csv")).out)))
    loe("export", path, "--format", "sql", "--table", "t", "--out", path.with_suffix(".sql"))
    with duckdb.connect() as database:
        database.execute("CREATE TABLE t AS SELECT 9.0 AS x")
        selected = database.execute(path.with_suffix(".sql").read_text()).fetchone()[0]
    assert load(path).predict({"x": [9]}).tolist() == [labels[1]]
    assert scored[9]["prediction"] == served(path, {"x": 9}).prediction == text
    assert str(exported(path, {"x": 9.0})["label"]) == str(selected) == text
    record = loe("audit", "list", "--json", "--audit", path.with_name("audit.db")).out
    assert json.loads(record)["prediction"] == text


def test_awkward_names_train_save_serve_and_export_unchanged(tmp_path):
    names = ["debt/income %", "class", "90+ dpd"]
    x = pd.DataFrame(np.random.default_rng(0).integers(0, 4, (400, 3)), columns=names)
    path, row = train(tmp_path, x.assign(y=(x > 0).all(axis=1))), dict.fromkeys(names, 2.0)
    assert [feature.name for feature in load(path).required] == names
    answer = served(path, row)
    assert {clause.feature for clause in answer.trace.clauses} <= set(names)
    assert (answer.prediction, answer.rule.id) == ("true", exported(path, row)["rule_id"])
