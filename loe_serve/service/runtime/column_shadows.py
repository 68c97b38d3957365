"""Decides a batch of columns with a shadow model, for the audit log alone."""

from collections import Counter

import numpy as np

from loe_serve.audit import blocks
from loe_serve.lending.reasons.rankings import Steps
from loe_serve.service.runtime.column_answers import decide_table, feature_columns, refused_rows
from loe_serve.service.runtime.column_inputs import ColumnBatch, as_coded
from loe_serve.service.runtime.metrics import ArmLabels, ShadowLabels
from loe_serve.service.runtime.shadows import Shadow, as_payload, with_input


def shadow_fragments(
    shadow: Shadow, batch: ColumnBatch, max_text: int, counts: Counter[ShadowLabels | ArmLabels]
) -> Steps[blocks.Coded]:
    """Give each row's result as `Shadow.decide` would, and add their labels to `counts`."""
    try:
        results = yield from _results(shadow, batch, max_text)
    except Exception as error:
        results = [shadow.failure(error)] * batch.rows
    counts.update(labels for _, labels in results)
    positions: dict[bytes, int] = {}
    codes = [positions.setdefault(payload, len(positions)) for payload, _ in results]
    return blocks.Coded(list(positions), np.array(codes))


def _results(
    shadow: Shadow, batch: ColumnBatch, max_text: int
) -> Steps[list[tuple[bytes, ShadowLabels]]]:
    model = shadow.served.model
    refused = yield from refused_rows(model, batch, max_text)
    failures = {error: shadow.failure(error) for error in set(refused.values())}
    results = {row: failures[error] for row, error in refused.items()}
    if len(rows := np.setdiff1d(np.arange(batch.rows), list(refused))):
        sound = batch.take(rows)
        table, _ = yield from sound.read(model, max_text)
        decided = decide_table(model, feature_columns(model, table, sound.rows))
        outcomes = []
        for decision in decided.decisions:
            outcomes.append(shadow.result_of(decision))
            yield
        own_inputs = []
        for name in shadow.own_names:
            if name in sound.columns:
                values, codes = as_coded(sound.columns[name])
                stored = [with_input(name, value) for value in values]
                own_inputs.append([stored[code] for code in codes.tolist()])
                yield
        for row, code, *own in zip(rows.tolist(), decided.codes.tolist(), *own_inputs, strict=True):
            outcome, labels = outcomes[code]
            results[row] = as_payload(outcome + b"".join(own)), labels
    return [results[row] for row in range(batch.rows)]
