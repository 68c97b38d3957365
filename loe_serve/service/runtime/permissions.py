"""Limits a caller to some of the service's methods and models."""

from loe_serve.errors import ServiceError
from loe_serve.service.runtime.refusals import RefusalStatus
from loe_serve.v1.decision_pb2 import DESCRIPTOR

METHODS = tuple(DESCRIPTOR.services_by_name["DecisionService"].methods_by_name)


class LimitedCaller(str):
    """A caller's name, with what its token allows. A plain name may use everything.

    The limits travel with the name, so a call keeps those that it was admitted with.
    """

    methods: frozenset[str] | None = None
    """None allows every method."""
    models: frozenset[str] | None = None
    """The names of the models. None allows every model."""


def require_method(caller: str, method: str) -> None:
    """Raise a PERMISSION_DENIED ServiceError unless the caller may call this method."""
    if isinstance(caller, LimitedCaller) and caller.methods and method not in caller.methods:
        raise _denied("methods", caller.methods)


def require_model(caller: str, model_name: str) -> None:
    """Raise a PERMISSION_DENIED ServiceError unless the caller may use the model of this name."""
    if isinstance(caller, LimitedCaller) and caller.models and model_name not in caller.models:
        raise _denied("models", caller.models)


def _denied(what: str, allowed: frozenset[str]) -> ServiceError:
    message = f"this token is limited to the {what} {', '.join(sorted(allowed))}"
    return ServiceError(RefusalStatus.PERMISSION_DENIED, message)
