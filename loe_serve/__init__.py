"""Small ranked rule sets, learned by a League of Experts and served as audited decisions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from loe_serve.errors import (
    AuditError,
    DataError,
    ExportError,
    LoeError,
    ModelError,
    UnseenValueWarning,
)

if TYPE_CHECKING:
    from loe_serve.client.client import Application, Client
    from loe_serve.lending.reasons.advisor import Advisor
    from loe_serve.model.model import Model, load
    from loe_serve.service.runtime.refusals import ServiceError
    from loe_serve.train.league.estimators import LoEClassifier, LoERegressor
    from loe_serve.train.rules.estimators import RuleLoEClassifier, RuleLoERegressor

__version__ = "0.1.0"

__all__ = [
    "Advisor",
    "Application",
    "AuditError",
    "Client",
    "DataError",
    "ExportError",
    "LoEClassifier",
    "LoERegressor",
    "LoeError",
    "Model",
    "ModelError",
    "RuleLoEClassifier",
    "RuleLoERegressor",
    "ServiceError",
    "UnseenValueWarning",
    "__version__",
    "load",
]

# Imported on first use, so that serving never loads scikit-learn and `loe --help` stays quick.
_HOMES = {
    "Advisor": "lending.reasons.advisor",
    "Application": "client.client",
    "Client": "client.client",
    "LoEClassifier": "train.league.estimators",
    "LoERegressor": "train.league.estimators",
    "Model": "model.model",
    "RuleLoEClassifier": "train.rules.estimators",
    "RuleLoERegressor": "train.rules.estimators",
    "ServiceError": "service.runtime.refusals",
    "load": "model.model",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
