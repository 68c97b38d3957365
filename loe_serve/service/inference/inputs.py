"""Turns a request's tensors into the columns of a DecideColumns request."""

from collections.abc import Mapping

import numpy as np

from loe_serve.errors import DataError
from loe_serve.model.features import Feature
from loe_serve.model.four_byte import as_decimals
from loe_serve.service.inference.tensors import DATATYPES, Inference, InputTensor, Values
from loe_serve.service.runtime.refusals import past_limit
from loe_serve.v1 import decision_pb2 as pb

SUBJECT = "subject_ref"
"""The name of the tensor, or of the parameter, that holds the lender's key for an applicant."""

# Each tensor takes time on the event loop, and one message has room for very many small ones.
_MAX_SPARE_TENSORS = 1000
_LARGEST_EXACT_INTEGER = 2**53
_SHOWN_CHARACTERS = 80


def columns_request(
    inference: Inference, features: Mapping[str, Feature], max_rows: int
) -> pb.DecideColumnsRequest:
    """Build the request for a model with these features. The caller fills in its `model`."""
    omit_reasons = inference.parameters.get("omit_reasons", False)
    if not isinstance(omit_reasons, bool):
        raise DataError("the parameter omit_reasons must be true or false")
    request = pb.DecideColumnsRequest(request_id=inference.id, omit_reasons=omit_reasons)
    names: set[str] = set()
    rows = 0
    for tensor in inference.inputs:
        if len(names) >= (limit := len(features) + _MAX_SPARE_TENSORS):
            raise past_limit("the request", limit + 1, limit, "inputs or more")
        try:
            if tensor.name in names:
                raise DataError("it is given twice")
            values = _read(tensor, max_rows)
            if names and len(values) != rows:
                raise DataError(f"it has {len(values):,} rows, and the first input has {rows:,}")
            if tensor.name == SUBJECT:
                request.subject_refs.extend(_subjects(values))
        except DataError as error:
            raise DataError(f"input {quoted(tensor.name)}: {error}") from None
        names.add(tensor.name)
        rows = len(values)
        if tensor.name != SUBJECT or SUBJECT in features:
            _fill_column(request.columns.add(name=tensor.name), values, features.get(tensor.name))
    if not names:
        raise DataError("the request has no inputs")
    if (subject := inference.parameters.get(SUBJECT)) is not None:
        if rows != 1 or SUBJECT in names or not isinstance(subject, str):
            raise DataError(
                f"the parameter {SUBJECT} is the text of a single row's subject; "
                "otherwise send only a tensor of that name"
            )
        request.subject_refs.append(subject)
    return request


def quoted(name: str) -> str:
    """Quote a caller's name for an error, cut short so that the error fits in a gRPC status."""
    return repr(name[:_SHOWN_CHARACTERS])


def _read(tensor: InputTensor, max_rows: int) -> Values:
    if tensor.datatype not in DATATYPES:
        raise DataError(f"its datatype must be one of {', '.join(DATATYPES)}")
    match list(tensor.shape[:3]):
        case [rows] | [rows, 1] if rows >= 0:
            if rows > max_rows:
                raise past_limit("the batch", rows, max_rows, "rows")
            return tensor.read(tensor.datatype, rows)
    raise DataError("its shape must be [rows] or [rows, 1]; send a tensor for each feature")


def _subjects(values: Values) -> list[str]:
    subjects = values.tolist()
    if not set(map(type, subjects)) <= {str, int, type(None)}:
        raise DataError("it takes text or whole numbers")
    return ["" if subject is None else str(subject) for subject in subjects]


def _fill_column(column: pb.InputColumn, values: Values, feature: Feature | None) -> None:
    if values.dtype.kind in "iu" and feature and not feature.is_number:
        # A double would round a long code to another category.
        if (np.abs(values.astype(np.float64)) >= _LARGEST_EXACT_INTEGER).any():
            values = values.astype(str)
    elif values.dtype == np.float32 and feature and feature.forgiving:
        values = as_decimals(values)
    if values.dtype.kind in "iuf":
        column.numbers.SetInParent()
        column.numbers.values.extend(values.astype(np.float64).tolist())
        return
    positions: dict[str | bool | None, int] = {}
    column.coded.SetInParent()
    column.coded.codes.extend([positions.setdefault(v, len(positions)) for v in values.tolist()])
    for value in positions:
        if isinstance(value, bool):
            column.coded.values.add(bool_value=value)
        elif value:
            column.coded.values.add(string_value=value)
        else:
            column.coded.values.add(null_value="NULL_VALUE")
