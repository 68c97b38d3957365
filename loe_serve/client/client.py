"""A small typed client of the decision service."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import grpc

from loe_serve.client.channel import channel_options
from loe_serve.client.columns import ColumnDecisions, fill_columns, subject_texts
from loe_serve.client.rows import Application, FindFeature, fill_features, fill_row
from loe_serve.errors import RECORD_ID_KEY, DataError, ServiceError
from loe_serve.model.values import is_missing
from loe_serve.v1 import decision_pb2 as pb
from loe_serve.v1.decision_pb2_grpc import DecisionServiceStub
from loe_serve.v1.model_pb2 import Action, Feature

_File = str | os.PathLike[str]


class Client:
    """A connection to the decision service that `loe serve` runs.

    Threads can share a client. Use it in a ``with`` block, or call `close` when you are done.

    Parameters
    ----------
    address : str
        The server, as HOST:PORT. If the host has several addresses, calls take turns among them.
        To list addresses yourself, write ``ipv4:IP:PORT,IP:PORT``.
    model : str, default ""
        The model's name, or its whole digest to pin one version. It may be empty if the server has
        only one model.
    timeout : float or None, default 30.0
        The seconds to wait for each call, or None for no limit. It does not apply to streams.
    token : str, optional
        A bearer token, for a server that has a tokens file.
    tls : bool, default False
        Use TLS, and trust the usual certificate authorities. Any of the three files below also
        turns TLS on.
    tls_ca : str or path, optional
        A PEM file of the certificate authorities to trust, in place of the usual ones.
    tls_cert : str or path, optional
        The client's own PEM certificate, for mutual TLS.
    tls_key : str or path, optional
        The private key of `tls_cert`.

    Raises
    ------
    DataError
        If only one of `tls_cert` and `tls_key` is given, or the token is not printable ASCII.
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
        options = channel_options(address)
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
        """Decide one applicant. The answer comes once its audit record is durable.

        Parameters
        ----------
        features : mapping
            The applicant's values by name, as Python or numpy values. None and NaN are missing.
        request_id : str, default ""
            Your ID for this request. A retry with the same ID, subject and features gets the first
            decision and adds no record. The ID stays in the log, so put nothing personal in it.
        subject_ref : str, default ""
            Your key for the applicant, by which the audit record can be found and erased.

        Returns
        -------
        DecideResponse
            The `decision_id`, the `prediction`, the `rule` that fired and the `trace`. A model with
            a bad label also gives a `pd`, and one with a lending policy an `action` and its
            `reasons`. A scorecard gives a `score` and any `grade`, and its `rule` is the card.

        Raises
        ------
        ServiceError
            If the server refuses the request or cannot be reached.
        DataError
            If a value is of a type that cannot be sent, such as a list.
        """
        request = pb.DecideRequest(model=self._model)
        fill_row(request, Application(features, request_id, subject_ref), self._feature_lookup())
        with _service_errors():
            return self._stub.Decide(request, timeout=self._timeout, metadata=self._metadata)

    def decide_batch(
        self, rows: Iterable[Mapping[str, object] | Application], *, omit_traces: bool = False
    ) -> list[pb.DecideResponse | ServiceError]:
        """Decide many applicants in one call, each with an audit record of its own.

        Parameters
        ----------
        rows : iterable of mappings or Application
            Each applicant's values by name, or an `Application` to send its IDs as well.
            For a DataFrame, use `decide_columns`, or pass ``frame.to_dict("records")``.
        omit_traces : bool, default False
            Leave out the traces, which makes the answers smaller and quicker.

        Returns
        -------
        list of DecideResponse or ServiceError
            One result for each row, in order. A refused row's error is returned, not raised.

        Raises
        ------
        ServiceError
            If the whole batch is refused, or the server cannot be reached.
        DataError
            If a value is of a type that cannot be sent.
        """
        request = pb.DecideBatchRequest(model=self._model, omit_traces=omit_traces)
        find_feature = self._feature_lookup()
        for row in rows:
            fill_row(request.rows.add(), row, find_feature)
        with _service_errors():
            response = self._stub.DecideBatch(
                request, timeout=self._timeout, metadata=self._metadata
            )
        return [_result(result) for result in response.results]

    def decide_columns(
        self,
        table: Any,
        *,
        request_id: str = "",
        subject_refs: Iterable[str] = (),
        omit_reasons: bool = False,
    ) -> ColumnDecisions:
        """Decide every row of a table in one call. It is far quicker than `decide_batch`.

        Each row has its own decision ID in the audit log. The answers have no traces.

        Parameters
        ----------
        table : DataFrame or mapping of columns
            A column for each input, with at most the server's limit of rows, 5,000 by default.
            None and NaN are missing. The server ignores columns that the model does not know.
        request_id : str, default ""
            Your ID for the whole table. A retry with the same ID, subjects and rows gets the first
            decisions and adds no record.
        subject_refs : iterable of str, optional
            Your key for each row's applicant, by which its audit record can be found and erased.
        omit_reasons : bool, default False
            Do not work out the reasons. The answers and the audit records then have none.

        Returns
        -------
        ColumnDecisions
            A sequence with a `DecideResponse` for each row, in order. For a table of the results,
            write ``pandas.DataFrame(decisions.as_columns())``.

        Raises
        ------
        ServiceError
            If the server cannot be reached or refuses the table. One faulty row refuses it all, and
            the message names that row, counting from 0.
        DataError
            If the columns have no names, or a value is of a type that cannot be sent.
        """
        if not isinstance(request_id, str):
            raise DataError("request_id must be text")
        request = pb.DecideColumnsRequest(
            model=self._model,
            request_id=request_id,
            subject_refs=subject_texts(subject_refs),
            omit_reasons=omit_reasons,
        )
        fill_columns(request, table, self._feature_lookup())
        with _service_errors():
            return ColumnDecisions(
                self._stub.DecideColumns(request, timeout=self._timeout, metadata=self._metadata)
            )

    def decide_stream(
        self,
        rows: Iterable[Mapping[str, object] | Application],
        *,
        omit_traces: bool = False,
        timeout: float | None = None,
    ) -> Iterator[pb.DecideResponse | ServiceError]:
        """Decide any number of applicants on one stream, each with an audit record of its own.

        Another thread reads `rows` and sends them ahead of the results.

        Parameters
        ----------
        rows : iterable of mappings or Application
            Each applicant's values by name, or an `Application` to send its IDs as well.
            For a DataFrame, pass ``frame.to_dict("records")``.
        omit_traces : bool, default False
            Leave out the traces, which makes the answers smaller and quicker.
        timeout : float, optional
            The seconds allowed for the whole stream. By default there is no limit.

        Yields
        ------
        DecideResponse or ServiceError
            One result for each row, in order. A refused row's error is yielded, not raised.

        Raises
        ------
        ServiceError
            If the stream itself fails, for example because the server is stopping.
        DataError
            If a row cannot be sent. The results of the rows before it are yielded first.
        """
        failures: list[Exception] = []
        find_feature = self._feature_lookup()

        def messages() -> Iterator[pb.DecideStreamRequest]:
            # Keep an error for later. If it were raised here, gRPC would cancel the call and the
            # answers to the earlier rows would be lost.
            try:
                for row in rows:
                    message = pb.DecideStreamRequest(omit_trace=omit_traces)
                    message.request.model = self._model
                    fill_row(message.request, row, find_feature)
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
        """Find what an applicant could change to be approved. This leaves no audit record.

        Parameters
        ----------
        features : mapping
            The applicant's values by name, as for `decide`.
        max_options : int, default 0
            The most options to return, up to 100. With 0, the server returns up to 3.

        Returns
        -------
        FindRecourseResponse
            The applicant's present `action` and `pd`, and the `options`, fewest changes first.

        Raises
        ------
        ServiceError
            If the model has no lending policy, the request is refused or the server cannot be
            reached.
        """
        request = pb.FindRecourseRequest(model=self._model, max_options=max_options)
        fill_features(request.features, features, self._feature_lookup())
        with _service_errors():
            return self._stub.FindRecourse(request, timeout=self._timeout, metadata=self._metadata)

    def get_model(self) -> pb.GetModelResponse:
        """Describe the model that answers this client.

        Returns
        -------
        GetModelResponse
            Its `name`, `digest`, `kind`, `features`, `required_features`, `target` and `policy`,
            and its `rules` or its `scorecard`.

        Raises
        ------
        ServiceError
            If no such model is served, or the server cannot be reached.
        """
        with _service_errors():
            return self._stub.GetModel(
                pb.GetModelRequest(model=self._model),
                timeout=self._timeout,
                metadata=self._metadata,
            )

    def record_final_decision(
        self,
        decision_id: str = "",
        *,
        action: Action.ValueType | str,
        reason: str,
        underwriter: str = "",
        request_id: str = "",
        request_caller: str | None = None,
        supersedes: str | None = None,
    ) -> pb.RecordFinalDecisionResponse:
        """Record what the lender finally did with an application.

        Saying the same again adds no record. Anything else supersedes the earlier final decision.

        Parameters
        ----------
        decision_id : str, default ""
            The decision that this follows. Give either this or `request_id`.
        action : str or Action
            "approve" or "decline", or ``ACTION_APPROVE`` or ``ACTION_DECLINE``.
        reason : str
            Why. It is erased with the decision.
        underwriter : str, default ""
            Who decided. By default it is the authenticated caller.
        request_id : str, default ""
            The ID under which the decision was requested.
        request_caller : str, optional
            The caller that sent `request_id`, if it was not this one.
        supersedes : str, optional
            Refuse the call unless this is the record that it would supersede, or "" for none.

        Returns
        -------
        RecordFinalDecisionResponse
            The `record_id` and the `decision_id`, whether the call `repeated` what the log said,
            and any `superseded_id`.

        Raises
        ------
        ServiceError
            If the decision is unknown or erased, the request is refused or the server cannot be
            reached.
        DataError
            If `action` is not the name of an action.
        """
        if isinstance(action, str):
            try:
                action = Action.Value("ACTION_" + action.upper().removeprefix("ACTION_"))
            except ValueError:
                raise DataError(f"action is 'approve' or 'decline', not {action!r}") from None
        request = pb.RecordFinalDecisionRequest(
            decision_id=decision_id,
            request_id=request_id,
            request_caller=request_caller,
            supersedes=supersedes,
            action=action,
            underwriter=underwriter,
            reason=reason,
        )
        with _service_errors():
            return self._stub.RecordFinalDecision(
                request, timeout=self._timeout, metadata=self._metadata
            )

    def record_outcome(
        self,
        decision_id: str = "",
        *,
        outcome: str | float,
        request_id: str = "",
        request_caller: str | None = None,
        supersedes: str | None = None,
    ) -> pb.RecordOutcomeResponse:
        """Record what became of a loan, for `loe monitor` to use.

        Saying the same again adds no record. Anything else supersedes the earlier outcome.

        Parameters
        ----------
        decision_id : str, default ""
            The decision that this follows. Give either this or `request_id`.
        outcome : str or float
            A label or a loan status that the deciding model knows, or a regression's number.
        request_id, request_caller, supersedes : str, optional
            As for `record_final_decision`.

        Returns
        -------
        RecordOutcomeResponse
            With the same fields as the answer of `record_final_decision`.

        Raises
        ------
        ServiceError
            If the decision is unknown or erased, the model does not know the outcome or the server
            cannot be reached.
        """
        request = pb.RecordOutcomeRequest(
            decision_id=decision_id,
            request_id=request_id,
            request_caller=request_caller,
            supersedes=supersedes,
            outcome="" if is_missing(outcome) else str(outcome),
        )
        with _service_errors():
            return self._stub.RecordOutcome(request, timeout=self._timeout, metadata=self._metadata)

    def close(self) -> None:
        """Close the connection, and cancel any call in progress."""
        self._channel.close()

    def _feature_lookup(self) -> FindFeature:
        """Make the look-up for one call. It asks the server only if it is used, and only once."""
        features: dict[str, Feature] | None = None

        def find_feature(name: str) -> Feature:
            nonlocal features
            if features is None:
                features = {each.name: each for each in self.get_model().features}
            return features.get(name, Feature())

        return find_feature

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@contextmanager
def _service_errors() -> Iterator[None]:
    """Raise a gRPC error as a ServiceError."""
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
