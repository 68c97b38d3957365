"""Scorecards and small rule sets, learned by a League of Experts, served as audited decisions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from loe_serve.errors import (
    AuditError,
    DataError,
    ExportError,
    LoeError,
    ModelError,
    ServiceError,
    UnseenValueWarning,
)
from loe_serve.version import __version__

if TYPE_CHECKING:
    from loe_serve.client.client import Client
    from loe_serve.client.rows import Application
    from loe_serve.lending.reasons.advisor import Advisor
    from loe_serve.model.model import Model, load
    from loe_serve.train.league.estimators import LoEClassifier, LoERegressor
    from loe_serve.train.rules.estimators import RuleLoEClassifier, RuleLoERegressor
    from loe_serve.train.scorecard.estimator import ScoreLoEClassifier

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
    "ScoreLoEClassifier",
    "ServiceError",
    "UnseenValueWarning",
    "__version__",
    "load",
]

# The module that defines each of these names. It is imported when the name is first used, so that
# serving never loads scikit-learn and `loe --help` stays quick.
_LAZY_MODULES = {
    "Advisor": "lending.reasons.advisor",
    "Application": "client.rows",
    "Client": "client.client",
    "LoEClassifier": "train.league.estimators",
    "LoERegressor": "train.league.estimators",
    "Model": "model.model",
    "RuleLoEClassifier": "train.rules.estimators",
    "RuleLoERegressor": "train.rules.estimators",
    "ScoreLoEClassifier": "train.scorecard.estimator",
    "load": "model.model",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
