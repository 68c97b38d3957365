"""A small typed client of the decision service."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from numbers import Real
from pathlib import Path
from typing import Self

import grpc
import numpy as np
from google.protobuf.struct_pb2 import NULL_VALUE, Struct

from loe_serve.errors import DataError
from loe_serve.model.values import is_missing, require_row
from loe_serve.service.runtime.refusals import RECORD_ID_KEY, ServiceError
from loe_serve.v1 import decision_pb2 as pb
from loe_serve.v1.decision_pb2_grpc import DecisionServiceStub

_File = str | os.PathLike[str]


@dataclass(frozen=True)
class Application:
    """A row of a batch or a stream that needs more than its features."""

    features: Mapping[str, object]
    request_id: str = ""
    subject_ref: str = ""


class Client:
    """Calls the service at HOST:PORT. A call that gets no answer raises a ServiceError.

    Features are plain Python or numpy values by name. None and NaN are missing.

    `tls=True` trusts the usual authorities, and `tls_ca` those in one file. `tls_cert` and
    `tls_key` are the client's own, for mutual TLS. Any of these PEM files turns TLS on.
    """

    def __init__(
        self,
        address: str,
        *,
        model: str = "",
        timeout: float | None = 30.0,
        token: str | None = None,
        tls: bool = False,
        tls_ca: _File | None = None,
        tls_cert: _File | None = None,
        tls_key: _File | None = None,
    ) -> None:
        if bool(tls_cert) != bool(tls_key):
            raise DataError("tls_cert and tls_key go together")
        if token and not (token.isascii() and token.isprintable()):
            raise DataError("a token is printable ASCII, with no line break")
        # Otherwise a process's clients share one connection, and so one worker.
        options = [("grpc.use_local_subchannel_pool", 1)]
        if tls or tls_ca or tls_cert:
            pems = (
                Path(file).read_bytes() if file else None for file in (tls_ca, tls_key, tls_cert)
            )
            self._channel = grpc.secure_channel(
                address, grpc.ssl_channel_credentials(*pems), options
            )
        else:
            self._channel = grpc.insecure_channel(address, options)
        self._metadata = (("authorization", f"Bearer {token}"),) if token else ()
        self._stub = DecisionServiceStub(self._channel)
        self._model = model
        self._timeout = timeout

    def decide(
        self, features: Mapping[str, object], *, request_id: str = "", subject_ref: str = ""
    ) -> pb.DecideResponse:
        request = pb.DecideRequest(model=self._model)
        _fill_row(request, Application(features, request_id, subject_ref))
        with _service_errors():
            return self._stub.Decide(request, timeout=self._timeout, metadata=self._metadata)

    def decide_batch(
        self, rows: Iterable[Mapping[str, object] | Application], *, omit_traces: bool = False
    ) -> list[pb.DecideResponse | ServiceError]:
        """One result for each row, in order. A refused row's error is returned, not raised."""
        request = pb.DecideBatchRequest(model=self._model, omit_traces=omit_traces)
        for row in rows:
            _fill_row(request.rows.add(), row)
        with _service_errors():
            response = self._stub.DecideBatch(
                request, timeout=self._timeout, metadata=self._metadata
            )
        return [_result(result) for result in response.results]

    def decide_stream(
        self,
        rows: Iterable[Mapping[str, object] | Application],
        *,
        omit_traces: bool = False,
        timeout: float | None = None,
    ) -> Iterator[pb.DecideResponse | ServiceError]:
        """One result for each row, in order. A refused row's error is yielded, not raised.

        Another thread reads `rows` ahead of the results. `timeout` is for the whole stream.
        """
        failures: list[Exception] = []

        def messages() -> Iterator[pb.DecideStreamRequest]:
            # gRPC would cancel the call at an error here, and lose the earlier rows' answers.
            try:
                for row in rows:
                    message = pb.DecideStreamRequest(omit_trace=omit_traces)
                    message.request.model = self._model
                    _fill_row(message.request, row)
                    yield message
            except Exception as error:
                failures.append(error)

        call = self._stub.DecideStream(messages(), timeout=timeout, metadata=self._metadata)
        try:
            with _service_errors():
                for response in call:
                    yield _result(response.result)
        finally:
            call.cancel()
        if failures:
            raise failures[0]

    def find_recourse(
        self, features: Mapping[str, object], *, max_options: int = 0
    ) -> pb.FindRecourseResponse:
        request = pb.FindRecourseRequest(model=self._model, max_options=max_options)
        _fill(request.features, features)
        with _service_errors():
            return self._stub.FindRecourse(request, timeout=self._timeout, metadata=self._metadata)

    def get_model(self) -> pb.GetModelResponse:
        with _service_errors():
            return self._stub.GetModel(
                pb.GetModelRequest(model=self._model),
                timeout=self._timeout,
                metadata=self._metadata,
            )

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


def _result(row: pb.RowResult) -> pb.DecideResponse | ServiceError:
    if row.HasField("decision"):
        return row.decision
    return ServiceError(row.error.code, row.error.message, row.error.record_id)


def _fill_row(
    message: pb.DecideRequest | pb.BatchRow, row: Mapping[str, object] | Application
) -> None:
    given = row if isinstance(row, Application) else Application(row)
    if not all(isinstance(text, str) for text in (given.request_id, given.subject_ref)):
        raise DataError("request_id and subject_ref must be text")
    message.request_id, message.subject_ref = given.request_id, given.subject_ref
    _fill(message.features, given.features)


def _fill(struct: Struct, features: Mapping[str, object]) -> None:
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
            field.number_value = float(value)
        elif isinstance(value, date):  # a table's rows often hold one that the model ignores
            field.string_value = value.isoformat()
        else:
            kind = type(value).__name__
            raise DataError(f"feature {name!r} must be a number, text or None, got a {kind}")
