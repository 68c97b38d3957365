"""Converts an applicant's Python values into the service's request messages."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from numbers import Real

import numpy as np
from google.protobuf.struct_pb2 import NULL_VALUE, Struct

from loe_serve.errors import DataError
from loe_serve.model.four_byte import as_decimal
from loe_serve.model.values import is_missing, require_row
from loe_serve.v1 import decision_pb2 as pb
from loe_serve.v1.model_pb2 import FEATURE_KIND_NUMBER, Feature

FindFeature = Callable[[str], Feature]
"""Gives the served model's feature of this name, or an empty one if the model has none."""

# A request's numbers are doubles, which hold every whole number only up to this one.
_LARGEST_EXACT = 2.0**53


@dataclass(frozen=True)
class Application:
    """One row of a batch or a stream, with a request ID or a subject as well as its features.

    Parameters
    ----------
    features : mapping
        The applicant's values by name. None and NaN are missing.
    request_id : str, default ""
        Your ID for this request, which makes a retry safe. See `Client.decide`.
    subject_ref : str, default ""
        Your key for the applicant, by which the audit record can be found and erased.
    """

    features: Mapping[str, object]
    request_id: str = ""
    subject_ref: str = ""


def fill_row(
    message: pb.DecideRequest | pb.BatchRow,
    row: Mapping[str, object] | Application,
    find_feature: FindFeature,
) -> None:
    """Write one applicant's features and IDs into a request or a row of a batch."""
    given = row if isinstance(row, Application) else Application(row)
    if not all(isinstance(text, str) for text in (given.request_id, given.subject_ref)):
        raise DataError("request_id and subject_ref must be text")
    message.request_id, message.subject_ref = given.request_id, given.subject_ref
    fill_features(message.features, given.features, find_feature)


def fill_features(
    struct: Struct, features: Mapping[str, object], find_feature: FindFeature
) -> None:
    """Write Python and numpy values into a Struct, or raise a DataError that names the value."""
    require_row(features)
    for name, value in features.items():
        field = struct.fields[str(name)]
        if is_missing(value):
            field.null_value = NULL_VALUE
        elif isinstance(value, str):
            field.string_value = value
        elif isinstance(value, bool | np.bool_):
            field.bool_value = bool(value)
        elif isinstance(value, Real | Decimal):
            try:
                number = float(value)
            except OverflowError:
                raise DataError(f"feature {name!r} is too large to be sent as a number") from None
            # A request has only doubles, so the server cannot see that this was a four-byte float.
            decimal = _four_byte_decimal(value)
            if decimal is not None and decimal != number and find_feature(str(name)).forgiving:
                number = decimal
            is_rounded = abs(number) >= _LARGEST_EXACT and isinstance(value, int | np.integer)
            if is_rounded and find_feature(str(name)).kind != FEATURE_KIND_NUMBER:
                field.string_value = str(value)  # a category must keep all of its digits
            else:
                field.number_value = number
        elif isinstance(value, date):  # rows often hold a date that the model ignores
            field.string_value = value.isoformat()
        else:
            kind = type(value).__name__
            raise DataError(f"feature {name!r} must be a number, text or None, got a {kind}")


def _four_byte_decimal(value: object) -> float | None:
    """The decimal that a four-byte float stands for, or None for a value of another type."""
    return as_decimal(value) if isinstance(value, np.float32) else None
