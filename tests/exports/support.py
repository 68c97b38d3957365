import numpy as np

from loe_exporters import parity
from loe_exporters.onnx_models import fed_features
from loe_exporters.probes import probe_rows
from tests.service.support import clause, rule, rule_set


def table_of(model, rows):
    """Rows, or a frame, as typed columns."""
    rows = rows.to_dict("records") if hasattr(rows, "to_dict") else rows
    return {
        f.name: np.array([f.read(row[f.name]) for row in rows], float if f.is_number else object)
        for f in fed_features(model)
    }


def with_probes(model, table):
    probes = probe_rows(model, fed_features(model))
    return {name: np.concatenate([table[name], probes[name]]) for name in table}


def assert_graph_agrees(model, graph, table):
    expected, actual = parity.model_answers(model, table), parity.run_onnx(graph, table)
    assert list(actual) == list(expected)
    parity.require_same(expected, actual, table)


def awkward_model(*more_names):
    """Names and values that collide with outputs, or would be syntax if they were not data."""
    names = [
        "label",
        "label_input",
        "fired",
        "debt/income %",
        '90+ "dpd"',
        "a`b\\'; --\n",
        "loe/0",
        *more_names,
    ]
    values = [
        "O'Brien",
        "a\\",
        "\\'); DROP TABLE t; --",
        "${env:HOME}",
        "%s ?",
        "é\n\t😀",
        "NULL",
        " x ",
    ]
    features = [{"name": name, "kind": "number"} for name in names]
    features.append({"name": "class", "kind": "category", "categories": values})
    rules = [
        rule(n, "bad", 95, clause(n, above=0.1), clause("class", values=values[i : i + 2]))
        for i, n in enumerate(names)
    ]
    return rule_set(
        features,
        *rules,
        rule("rest", "good", 60, clause("class", values=values[::3], missing=True)),
    )
