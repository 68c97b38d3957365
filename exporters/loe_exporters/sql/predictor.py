"""What each kind of model must supply to the SQL exporter."""

from dataclasses import dataclass, field
from typing import Any

from loe_exporters.sql.policy import RiskSql


@dataclass(frozen=True)
class PredictorSql:
    """The expressions of a query that depend on the kind of model. The policy is not among them."""

    working_columns: dict[str, Any]
    """Values that a subquery computes once, so that the expressions below can refer to them."""
    results: dict[str, Any]
    """The result columns before `action`: the prediction, and details such as the fired rule."""
    probability: Any | None
    """The probability of the predicted class. It is None for a regression."""
    risk: RiskSql
    """What a lending policy acts on."""
    last_results: dict[str, Any] = field(default_factory=dict)
    """The result columns after `probability`."""
    is_costly: bool = False
    """Whether the engine must be kept from computing a working column again at each use."""
