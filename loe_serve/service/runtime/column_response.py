"""Builds the answer of DecideColumns from the decisions of one or two models."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from google.protobuf.message import Message

from loe_serve.lending.reasons.rankings import NO_ENTRY, Steps
from loe_serve.lending.reasons.table import BASES, ReasonTable
from loe_serve.model.columns import distinct_rows
from loe_serve.model.packed import length_prefixed
from loe_serve.model.values import Indices
from loe_serve.service.runtime.answers import ServedModel
from loe_serve.service.runtime.column_answers import ColumnAnswers
from loe_serve.v1 import decision_pb2 as pb

WIRE_BASES = [pb.ReasonBasis.Value(f"REASON_BASIS_{b.name if b else 'UNSPECIFIED'}") for b in BASES]
"""The protobuf form of each entry of BASES."""


def columns_response(
    parts: Sequence[tuple[ServedModel, Indices, ColumnAnswers]], rows: int
) -> pb.DecideColumnsResponse:
    """Build the answer from each model's rows and answers. The audit log assigns the IDs later."""
    response = pb.DecideColumnsResponse()
    answer_indexes, reason_list_indexes = np.zeros((2, rows), np.intp)
    has_reasons = any(answers.reasons for _, _, answers in parts)
    for served, own, (decided, summaries, warnings, reasons) in parts:
        answer_indexes[own] = decided.codes + len(response.answers)
        field = pb.DecideColumnsResponse.ANSWERS_FIELD_NUMBER
        response.MergeFromString(
            b"".join([length_prefixed(field, summary.response) for summary in summaries])
        )
        for warning, warned in warnings:
            response.warnings.add(warning=warning, rows=own[warned].tolist())
        if reasons:
            limit = served.model.policy_engine.policy.max_reasons
            reason_list_indexes[own] = _add_reasons(response, reasons, limit)
        elif has_reasons:  # a champion with no policy, whose challenger has one
            reason_list_indexes[own] = len(response.reason_lists)
            response.reason_lists.add()
    response.answer_indexes.extend(answer_indexes.tolist())
    if has_reasons:
        response.reason_list_indexes.extend(reason_list_indexes.tolist())
    return response


def joined_responses(answers: Iterable[pb.DecideResponse]) -> Steps[pb.DecideColumnsResponse]:
    """Build the answer from those of its rows, which are used up."""
    response = pb.DecideColumnsResponse()
    warned = defaultdict[tuple[int, str, str], list[int]](list)
    add_answer, add_reason = _numbering(response.answers), _numbering(response.reasons)
    add_list = _numbering(response.reason_lists)
    for row, answer in enumerate(answers):
        response.decision_ids.append(answer.decision_id)
        own = pb.ReasonList(more_reasons=answer.more_reasons, reason_basis=answer.reason_basis)
        own.reasons.extend(map(add_reason, answer.reasons))
        response.reason_list_indexes.append(add_list(own))
        for rank, warning in enumerate(answer.warnings):
            warned[rank, warning.feature, warning.text].append(row)
        for field in ("decision_id", "reasons", "more_reasons", "reason_basis", "warnings"):
            answer.ClearField(field)
        response.answer_indexes.append(add_answer(answer))
        yield
    for (_, feature, text), rows in sorted(warned.items()):  # keeps the order within each row
        response.warnings.add(warning=pb.FeatureWarning(feature=feature, text=text), rows=rows)
    return response


def _numbering(field: Any) -> Callable[[Message], int]:
    """Make a function that gives a message's position in a repeated field, and adds it if new."""
    positions: dict[bytes, int] = {}

    def position_of(message: Message) -> int:
        at = positions.setdefault(message.SerializeToString(deterministic=True), len(positions))
        if at == len(field):
            field.append(message)
        return at

    return position_of


def _add_reasons(response: pb.DecideColumnsResponse, table: ReasonTable, limit: int) -> Indices:
    """Add the distinct lists of the first `limit` reasons, and return each row's position."""
    shown = table.positions[:, :limit]
    has_more = (table.positions[:, limit:] != NO_ENTRY).any(axis=1)
    first, codes = distinct_rows(np.column_stack([shown, has_more, table.bases]))
    shown, first_list = shown[first], len(response.reason_lists)
    used = np.unique(shown[shown != NO_ENTRY])
    renumbered = len(response.reasons) + np.searchsorted(used, shown)
    for at in used.tolist():
        code, text, features = table.reasons[at]
        response.reasons.add(code=code, text=text, features=features)
    add_list = response.reason_lists.add
    for own, count, more, basis in zip(
        renumbered.tolist(),
        (shown != NO_ENTRY).sum(axis=1).tolist(),
        has_more[first].tolist(),
        table.bases[first].tolist(),
        strict=True,
    ):
        add_list(reasons=own[:count], more_reasons=more, reason_basis=WIRE_BASES[basis])
    return codes + first_list
