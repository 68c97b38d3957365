"""Converts a table into a request of columns, and the answer into rows or columns again."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, overload

import numpy as np
from google.protobuf.struct_pb2 import Struct
from numpy.typing import NDArray

from loe_serve.client.rows import FindFeature, fill_features
from loe_serve.errors import DataError
from loe_serve.model.columns import Column, as_column, column_names
from loe_serve.model.four_byte import as_decimals
from loe_serve.model.packed import fill_numbers
from loe_serve.model.values import is_missing
from loe_serve.v1 import decision_pb2 as pb
from loe_serve.v1.model_pb2 import Action


class ColumnDecisions(Sequence[pb.DecideResponse]):
    """The decisions of a table, as `Client.decide_columns` returns them.

    It is a sequence with a `DecideResponse` for each row, as `Client.decide` gives it but with no
    trace. `as_columns` gives the results of all rows at once, and is far quicker.

    Parameters
    ----------
    response : DecideColumnsResponse
        The server's answer.
    """

    def __init__(self, response: pb.DecideColumnsResponse) -> None:
        self._response = response

    def as_columns(self) -> dict[str, NDArray[Any]]:
        """Give the results as named arrays, from which ``pandas.DataFrame`` makes a table.

        Returns
        -------
        dict of arrays
            `decision_id`, `model` and `prediction`, and those of `rule_id`, `match`, `action`,
            `score`, `pd` and `grade` that the answers have. `reason_codes` and `reasons` hold a
            tuple of texts for each row, if reasons were worked out, and so does `warnings`.
        """
        response = self._response
        answers, codes = [*map(_results_of, response.answers)], _indices(response.answer_indexes)
        columns = {"decision_id": as_column(response.decision_ids[:])}
        for name in answers[0] if answers else ():
            values = [answer[name] for answer in answers]
            if any(value is not None for value in values):
                is_number = all(isinstance(value, int | float | None) for value in values)
                kind = (float if None in values else None) if is_number else object
                columns[name] = np.array(values, kind)[codes]
        if response.reason_lists:
            lists, codes = response.reason_lists, _indices(response.reason_list_indexes)
            for name, part in (("reason_codes", "code"), ("reasons", "text")):
                texts = [getattr(reason, part) for reason in response.reasons]
                distinct = [tuple(map(texts.__getitem__, own.reasons)) for own in lists]
                columns[name] = as_column(distinct)[codes]
        columns["warnings"] = as_column([()] * len(self))
        for row, warnings in self._warnings.items():
            columns["warnings"][row] = tuple(warning.text for warning in warnings)
        return columns

    def __len__(self) -> int:
        return len(self._response.decision_ids)

    @overload
    def __getitem__(self, index: int) -> pb.DecideResponse: ...

    @overload
    def __getitem__(self, index: slice) -> list[pb.DecideResponse]: ...

    def __getitem__(self, index: int | slice) -> pb.DecideResponse | list[pb.DecideResponse]:
        rows = range(len(self))[index]
        return self._row(rows) if isinstance(rows, int) else [*map(self._row, rows)]

    def _row(self, row: int) -> pb.DecideResponse:
        response = self._response
        answer = pb.DecideResponse(
            decision_id=response.decision_ids[row], warnings=self._warnings.get(row)
        )
        answer.MergeFrom(response.answers[response.answer_indexes[row]])
        if response.reason_list_indexes:
            own = response.reason_lists[response.reason_list_indexes[row]]
            answer.reasons.extend(response.reasons[at] for at in own.reasons)
            answer.more_reasons, answer.reason_basis = own.more_reasons, own.reason_basis
        return answer

    @cached_property
    def _warnings(self) -> dict[int, list[pb.FeatureWarning]]:
        by_row: dict[int, list[pb.FeatureWarning]] = {}
        for shared in self._response.warnings:
            for row in shared.rows:
                by_row.setdefault(row, []).append(shared.warning)
        return by_row


def fill_columns(request: pb.DecideColumnsRequest, table: Any, find_feature: FindFeature) -> None:
    """Write each column of a DataFrame or a mapping into a request, or raise a DataError."""
    names = column_names(table)
    if names is None:
        raise DataError("the table must be a DataFrame or a mapping, whose columns have names")
    for name in names:
        values, column = _array_of(table[name]), request.columns.add(name=name)
        if values.ndim != 1:
            raise DataError(f"feature {name!r} must be one column of values")
        if values.dtype == np.float32 and find_feature(name).forgiving:
            values = as_decimals(values)
        if _holds_doubles(values):
            fill_numbers(column.numbers, values)
        else:
            _fill_coded(column, values, find_feature)


def subject_texts(subject_refs: Iterable[str]) -> list[str]:
    """The subjects as a list, or a DataError unless each is text."""
    texts = subject_refs.tolist() if hasattr(subject_refs, "tolist") else list(subject_refs)
    if isinstance(subject_refs, str) or not all(issubclass(t, str) for t in set(map(type, texts))):
        raise DataError("subject_refs must hold text for each row, such as frame['id'].astype(str)")
    return texts


def _array_of(values: Any) -> Column:
    array = as_column(values)
    if array.dtype.kind == "M":  # rows often hold a date that the model ignores
        return array.astype("datetime64[us]").astype(object)
    if isinstance(values, list | tuple) and set(map(type, values)) <= {float, type(None)}:
        return array.astype(float)
    return array


def _holds_doubles(values: Column) -> bool:
    """Whether a column is of numbers that doubles hold exactly."""
    if values.dtype.kind in "iu":
        return int(values.min(initial=0)) > -(2**53) and int(values.max(initial=0)) < 2**53
    return values.dtype.kind == "f"


def _fill_coded(column: pb.InputColumn, values: Column, find_feature: FindFeature) -> None:
    cells = values.tolist()
    kinds = [*map(type, cells)]
    # True and 1 are equal as keys, so cells of mixed types are told apart by their type too.
    is_text = set(kinds) <= {str, type(None)}
    if not is_text:
        cells = [None if is_missing(cell) else cell for cell in cells]
    keys = cells if is_text else [*zip(kinds, cells, strict=True)]
    try:
        distinct = dict(zip(keys, cells, strict=True))
    except TypeError:
        raise DataError(f"feature {column.name!r} must hold numbers, text or None") from None
    codes = {key: code for code, key in enumerate(distinct)}
    column.coded.codes.extend(map(codes.__getitem__, keys))
    holder = Struct()
    for cell in distinct.values():
        fill_features(holder, {column.name: cell}, find_feature)
        column.coded.values.append(holder.fields[column.name])


def _indices(codes: Sequence[int]) -> Column:
    return np.array(codes[:], np.intp)


def _results_of(answer: pb.DecideResponse) -> dict[str, object]:
    """One answer's entry in each column, or None where it has none."""
    results: dict[str, object] = {"model": answer.model}
    if answer.values:
        results |= {f"prediction_{at}": value for at, value in enumerate(answer.values)}
    else:
        results["prediction"] = answer.value if answer.HasField("value") else answer.prediction
    return results | {
        "rule_id": answer.rule.id or None,
        "match": {pb.MATCH_FULL: "full", pb.MATCH_PARTIAL: "partial"}.get(answer.match),
        "action": Action.Name(answer.action).removeprefix("ACTION_") if answer.action else None,
        "score": answer.score if answer.HasField("score") else None,
        "pd": answer.pd if answer.HasField("pd") else None,
        "grade": answer.grade or None,
    }
