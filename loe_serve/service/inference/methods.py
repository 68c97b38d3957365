"""The protocol's methods. Those that read a model go through the runtime's handler."""

import asyncio
from collections.abc import Callable, Iterable
from typing import cast

from google.protobuf.message import Message

from loe_serve.errors import ServiceError
from loe_serve.service.inference.inputs import columns_request, quoted
from loe_serve.service.inference.outputs import Output, choose_outputs, outputs_of
from loe_serve.service.inference.tensors import Inference, InferenceResult
from loe_serve.service.runtime.answers import ServedModel
from loe_serve.service.runtime.identity import CertificateNames, Peer
from loe_serve.service.runtime.lifecycle import Runtime
from loe_serve.service.runtime.long_work import LongWork
from loe_serve.service.runtime.permissions import require_method, require_model
from loe_serve.service.runtime.refusals import RefusalStatus, refusal_for
from loe_serve.service.runtime.transport import Request
from loe_serve.v1 import decision_pb2 as pb
from loe_serve.v1.inference_pb2 import InferModelKey, InferModelMetadata, InferServerMetadata
from loe_serve.v1.model_pb2 import FEATURE_KIND_NUMBER
from loe_serve.version import __version__

INFER_METHOD = "DecideColumns"
"""The method that an inference counts as, in a token's limits and in the metrics."""
METADATA_METHOD = "GetModel"

# Reading more than this could hold up the event loop for many milliseconds, so a thread does it.
_LARGE_BYTES = 256 * 1024

SERVER_METADATA = InferServerMetadata(
    name="loe-serve", version=__version__, extensions=["binary_tensor_data"]
)


class InferenceMethods:
    """Answers the protocol's calls. As in `Handler`, a failure is returned as a ServiceError.

    A request comes as a function that parses it, which is called only once the caller is known.
    """

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._long_work = LongWork()

    def is_model_ready(self, peer: Peer, read: Callable[[], InferModelKey]) -> bool | ServiceError:
        """Whether the audit log can be written. A model that is not served is NOT_FOUND."""
        try:
            caller = self._runtime.callers.current(peer)
            key = read()
            if self._find(caller, key.name, key.version) is None:
                raise _not_served(key.name, key.version)
        except Exception as error:
            return self._refuse(METADATA_METHOD, error)
        return self._runtime.readiness.is_ready

    async def model_metadata(
        self, peer: Peer, read: Callable[[], InferModelKey]
    ) -> InferModelMetadata | ServiceError:
        """Describe a model's input and output tensors."""

        def translate() -> Message:
            key = read()
            return pb.GetModelRequest(model=self._resolve(peer, key.name, key.version)[0])

        call = _TranslatedCall(peer, translate)
        model = await self._runtime.handler.answer(METADATA_METHOD, call, b"")
        if isinstance(model, ServiceError):
            return model
        assert isinstance(model, pb.GetModelResponse)
        metadata = InferModelMetadata(name=model.name, versions=[model.digest], platform="loe")
        for feature in model.features:
            datatype = "FP64" if feature.kind == FEATURE_KIND_NUMBER else "BYTES"
            metadata.inputs.add(name=feature.name, datatype=datatype, shape=[-1])
        for output in outputs_of(model):
            metadata.outputs.add(name=output.name, datatype=output.datatype, shape=output.shape)
        return metadata

    async def infer(
        self, peer: Peer, body: bytes, parse: Callable[[bytes], Inference]
    ) -> InferenceResult | ServiceError:
        """Decide and record the rows of a request's tensors."""
        result = InferenceResult("", "", "", [])
        outputs: list[Output] = []

        def translate() -> Message:
            nonlocal result, outputs
            inference = parse(body)
            key, served = self._resolve(peer, inference.model, inference.version)
            features = served.model.by_name if served else {}
            request = columns_request(inference, features, self._runtime.settings.max_batch_rows)
            request.model = key
            if served:
                outputs = choose_outputs(outputs_of(served.description), inference.outputs)
                result = InferenceResult(served.name, served.model.digest, inference.id, [])
            return request

        call = _TranslatedCall(peer, translate)
        if len(body) > _LARGE_BYTES:
            try:
                request = await self._translate_on_thread(peer, len(body), translate)
            except Exception as error:
                return self._refuse(INFER_METHOD, error)
            call = _TranslatedCall(peer, lambda: request)
        response = await self._runtime.handler.answer(INFER_METHOD, call, body)
        if isinstance(response, ServiceError):
            return response
        assert isinstance(response, pb.DecideColumnsResponse)
        if not outputs:  # a retry was answered from the log, for a model that is no longer served
            return ServiceError(RefusalStatus.NOT_FOUND, "the model is no longer served")
        # A retry may come from an earlier version, and some rows may come from a challenger.
        digests = {answer.model_digest for answer in response.answers} or {result.version}
        return result._replace(
            version=digests.pop() if len(digests) == 1 else "",
            outputs=[output.tensor(response) for output in outputs],
        )

    async def _translate_on_thread(
        self, peer: Peer, size: int, translate: Callable[[], Message]
    ) -> Message:
        caller = self._runtime.callers.current(peer)
        require_method(caller, INFER_METHOD)
        try:
            with self._runtime.decider.capacity.bytes.holding(caller, size):
                return await self._long_work.search(caller, translate)
        except asyncio.CancelledError:
            self._runtime.handler.count_cancelled(INFER_METHOD)
            raise

    def _refuse(self, method: str, error: Exception) -> ServiceError:
        refusal = refusal_for(error).with_traceback(None)
        self._runtime.metrics.count_error(method, refusal)
        return refusal

    def _resolve(self, peer: Peer, name: str, version: str) -> tuple[str, ServedModel | None]:
        """Return the runtime's key for a model, and the model.

        An unknown name is left for the runtime to refuse, so that the refusal is recorded.
        """
        served = self._find(self._runtime.callers.current(peer), name, version)
        if version and served is None:
            raise _not_served(name, version)
        # Two names may hold one digest, so the digest is the key only if it leads to this name.
        is_pinned = version and self._runtime.registry.by_key.get(version) is served
        return version if is_pinned else name, served

    def _find(self, caller: str, name: str, version: str) -> ServedModel | None:
        served = self._runtime.registry.by_key.get(name)
        require_model(caller, served.name if served else name)
        return served if served and version in ("", served.model.digest) else None


def _not_served(name: str, version: str) -> ServiceError:
    which = f"version {quoted(version)} of " if version else ""
    return ServiceError(RefusalStatus.NOT_FOUND, f"{which}the model {quoted(name)} is not served")


class _TranslatedCall:
    """Presents one of the protocol's calls to the runtime as an `IncomingCall` of its own."""

    def __init__(self, peer: Peer, translate: Callable[[], Message]) -> None:
        self._peer = peer
        self._translate = translate

    def headers(self) -> Iterable[tuple[str, str | bytes]]:
        return self._peer.headers()

    def certificate_names(self) -> CertificateNames:
        return self._peer.certificate_names()

    def decode(self, kind: type[Request], body: bytes) -> Request:
        return cast(Request, self._translate())
