"""A small typed client of the decision service."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Self

import grpc
import numpy as np
from google.protobuf.struct_pb2 import NULL_VALUE, Struct

from loe_serve.errors import DataError
from loe_serve.model.values import is_missing
from loe_serve.service.refusals import RECORD_ID_KEY, ServiceError
from loe_serve.v1 import decision_pb2 as pb
from loe_serve.v1.decision_pb2_grpc import DecisionServiceStub

__all__ = ["Application", "Client", "ServiceError"]


@dataclass(frozen=True)
class Application:
    """A row of a batch that needs more than its features."""

    features: Mapping[str, object]
    request_id: str = ""
    subject_ref: str = ""


class Client:
    """Calls the service at HOST:PORT. A call that gets no answer raises a ServiceError.

    Features are plain Python or numpy values by name. None and NaN are missing.
    """

    def __init__(self, address: str, *, model: str = "", timeout: float | None = 30.0) -> None:
        self._channel = grpc.insecure_channel(address)
        self._stub = DecisionServiceStub(self._channel)
        self._model = model
        self._timeout = timeout

    def decide(
        self, features: Mapping[str, object], *, request_id: str = "", subject_ref: str = ""
    ) -> pb.DecideResponse:
        request = pb.DecideRequest(
            model=self._model, request_id=request_id, subject_ref=subject_ref
        )
        _fill(request.features, features)
        with _service_errors():
            return self._stub.Decide(request, timeout=self._timeout)

    def decide_batch(
        self, rows: Iterable[Mapping[str, object] | Application], *, omit_traces: bool = False
    ) -> list[pb.DecideResponse | ServiceError]:
        """One result for each row, in order. A refused row's error is returned, not raised."""
        request = pb.DecideBatchRequest(model=self._model, omit_traces=omit_traces)
        for row in rows:
            given = row if isinstance(row, Application) else Application(row)
            sent = request.rows.add(request_id=given.request_id, subject_ref=given.subject_ref)
            _fill(sent.features, given.features)
        with _service_errors():
            response = self._stub.DecideBatch(request, timeout=self._timeout)
        return [
            result.decision
            if result.HasField("decision")
            else ServiceError(result.error.code, result.error.message, result.error.record_id)
            for result in response.results
        ]

    def find_recourse(
        self, features: Mapping[str, object], *, max_options: int = 0
    ) -> pb.FindRecourseResponse:
        request = pb.FindRecourseRequest(model=self._model, max_options=max_options)
        _fill(request.features, features)
        with _service_errors():
            return self._stub.FindRecourse(request, timeout=self._timeout)

    def get_model(self) -> pb.GetModelResponse:
        with _service_errors():
            return self._stub.GetModel(pb.GetModelRequest(model=self._model), timeout=self._timeout)

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@contextmanager
def _service_errors() -> Iterator[None]:
    try:
        yield
    except grpc.RpcError as error:
        trailers = {item.key: item.value for item in error.trailing_metadata() or ()}
        record_id = str(trailers.get(RECORD_ID_KEY, ""))
        raise ServiceError(error.code().name, error.details() or "", record_id) from None


def _fill(struct: Struct, features: Mapping[str, object]) -> None:
    for name, value in features.items():
        field = struct.fields[name]
        if is_missing(value):
            field.null_value = NULL_VALUE
        elif isinstance(value, str):
            field.string_value = value
        elif isinstance(value, bool | np.bool_):
            field.bool_value = bool(value)
        elif isinstance(value, Real | Decimal):
            field.number_value = float(value)
        else:
            kind = type(value).__name__
            raise DataError(f"feature {name!r} must be a number, text or None, got a {kind}")
