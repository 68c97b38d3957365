"""The rows with known answers that a document carries, so that any engine can check itself."""

from collections.abc import Mapping
from xml.etree.ElementTree import Element

import numpy as np

from loe_exporters.input_probes import Table
from loe_exporters.parity import FLOAT64_TOLERANCE, Answers
from loe_exporters.pmml.elements import element, inline_table
from loe_serve.model.values import is_missing

_SPREAD_ROWS = 40
_OUTCOMES = ("rule_id", "match", "action", "grade")


def model_verification(probes: Table, expected: Answers, outputs: Mapping[str, str]) -> Element:
    """Some of the boundary rows, with the model's answers. `outputs` names each answer's field.

    There is a row for each combination of rule or card, match, action and grade, and some more.
    """
    columns = {f"input{n}": own for n, own in enumerate(probes.items(), start=1)}
    fields = [element("VerificationField", field=own[0], column=c) for c, own in columns.items()]
    tolerances = {"precision": FLOAT64_TOLERANCE, "zeroThreshold": 1e-16}
    for number, (name, answers) in enumerate(expected.items(), start=1):
        column, field = f"output{number}", outputs[name]
        columns[column] = field, answers
        fields.append(element("VerificationField", field=field, column=column, **tolerances))
    rows = [
        {c: own.item(row) for c, (_, own) in columns.items() if not is_missing(own.item(row))}
        for row in _chosen_rows(probes, expected)
    ]
    counts = {"recordCount": len(rows), "fieldCount": len(fields)}
    listed = element("VerificationFields", *fields)
    return element("ModelVerification", listed, inline_table(rows), **counts)


def _chosen_rows(probes: Table, expected: Answers) -> list[int]:
    # Some engines trim the cells of a table, so a padded text would not be read as it was written.
    usable = np.ones(len(expected["rule_id"]), bool)
    for column in (own for own in probes.values() if own.dtype == object):
        usable &= [not text or text == text.strip() for text in column]
    rows = np.flatnonzero(usable).tolist()
    outcomes = [expected[name] for name in _OUTCOMES if name in expected]
    first = {tuple(column[row] for column in outcomes): row for row in reversed(rows)}
    return sorted({*first.values(), *rows[:: max(1, len(rows) // _SPREAD_ROWS)]})
