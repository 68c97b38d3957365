"""Tables, models and checks that the export tests share."""

import numpy as np

from loe_exporters.onnx.assembly import graph_inputs
from loe_exporters.onnx.check import expected_outputs, run_graph
from loe_exporters.parity import FLOAT64_TOLERANCE, require_same
from loe_exporters.probes import probe_rows
from loe_exporters.sql.check import expected_columns
from tests.service.support import clause, rule, rule_set


def table_of(model, rows):
    """Turn a list of rows, or a DataFrame, into the typed columns that an export is run on."""
    rows = rows.to_dict("records") if hasattr(rows, "to_dict") else rows
    return {
        f.name: np.array(
            [f.read(row.get(f.name)) for row in rows], float if f.is_number else object
        )
        for f in graph_inputs(model)
    }


def with_probes(model, table):
    """The table, followed by the model's boundary rows."""
    probes = probe_rows(model, graph_inputs(model))
    return {name: np.concatenate([table[name], probes[name]]) for name in table}


def assert_graph_agrees(model, graph, table, tolerance=FLOAT64_TOLERANCE):
    """Check that the graph has the model's outputs, in order, and the same values in them."""
    expected, actual = expected_outputs(model, table), run_graph(graph, table)
    assert list(actual) == list(expected)
    require_same(expected, actual, table, tolerance)


def assert_query_agrees(model, actual, table):
    """Check a scorecard's columns, in order. Its floats must be as near as the manual says."""
    expected = expected_columns(model, table)
    assert [name for name in actual if name != "n"] == list(expected)
    require_same(expected, actual, table)
    for name in ("pd", "probability"):
        assert np.abs(actual[name] - expected[name]).max() <= 1e-15


def awkward_model(*more_names):
    """A rule set whose names and values collide with outputs, or look like SQL syntax."""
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
