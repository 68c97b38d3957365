"""What a search for less discriminatory alternatives finds."""

from dataclasses import dataclass

from loe_serve.errors import DataError
from loe_serve.evaluation.alternatives.parity import PairRatio
from loe_serve.evaluation.estimates import Estimate
from loe_serve.model.model import Model


@dataclass(frozen=True)
class Standing:
    """How one model does on one part of the rows."""

    auc: float
    auc_change: Estimate
    """Against the baseline, with a paired interval."""
    impact_ratio: Estimate
    """The lowest of `ratios`."""
    ratio_change: Estimate
    """Against the baseline, with a paired interval."""
    ratios: tuple[PairRatio, ...]
    """Of each group, at the fixed approval rate. Applicants who tie share the last places."""
    bad_rate: float
    """Among those who are approved at the fixed approval rate."""
    own_approval_rate: float | None
    """The share that the model's own policy approves. It cannot split a tie."""
    own_impact_ratio: float | None
    """The lowest ratio under the model's own policy. Both are None without a policy."""

    @property
    def is_more_even(self) -> bool:
        """Whether the whole interval of the change in the ratio is above 0."""
        return (self.ratio_change.low or 0) > 0


@dataclass(frozen=True)
class Alternative:
    """A model that was trained again, without some features or reweighed. 0 is the baseline."""

    number: int
    model: Model
    """It has the given model's policy, with cut-offs for the fixed approval rate."""
    dropped: tuple[str, ...]
    """The features that it was not given, besides the group columns."""
    reweighing: float
    """The strength of the reweighing in its training, or 0 if there was none."""
    added: tuple[str, ...]
    """The features that it uses and the baseline does not."""
    choosing: Standing
    reporting: Standing
    is_on_frontier: bool
    """Whether no other has both a higher AUC and a higher ratio on the choosing rows."""


@dataclass(frozen=True)
class Alternatives:
    """The baseline and its alternatives, and the one that the search chose."""

    alternatives: tuple[Alternative, ...]
    """The baseline, and then the others from the highest AUC on the choosing rows down."""
    chosen: int
    """The chosen alternative's number, or 0 if none qualifies."""
    given: Standing
    """The model that the search started from, on the reporting rows."""
    given_saw_reporting_rows: bool
    """Whether some were recognised as its training rows. It may have seen rows that were not."""
    approval_rate: float
    max_auc_loss: float
    fitting_rows: int
    choosing_rows: int
    reporting_rows: int
    reports_on_hold_out: bool
    """Whether the reporting rows are the given model's own hold-out."""
    subsets_screened: int
    """How many sets of features were tried on rough models first."""

    def numbered(self, number: int) -> Alternative:
        """The alternative with this number. A DataError is raised if there is none."""
        if not 0 <= number < len(self.alternatives):
            last = len(self.alternatives) - 1
            raise DataError(f"there is no alternative {number}; they run from 0 to {last}")
        return self.alternatives[number]
