"""What each kind of model must supply to the SQL exporter."""

from dataclasses import dataclass, field

from loe_exporters.sql.policy import RiskSql


@dataclass(frozen=True)
class PredictorSql:
    """The result columns that depend on the kind of model. The policy is not among them."""

    results: dict[str, str]
    """The result columns before `action`: the prediction, and details such as the fired rule."""
    probability: str | None
    """The probability of the predicted class. It is None for a regression."""
    risk: RiskSql
    """What a lending policy acts on."""
    last_results: dict[str, str] = field(default_factory=dict)
    """The result columns after `probability`."""
