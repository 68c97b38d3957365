"""Gives the reasons for a lending decision, and the changes that would turn it into an approval."""

from collections.abc import Collection
from typing import Protocol, assert_never

from loe_serve.errors import DataError
from loe_serve.lending.reasons.derived.search import ExactSearch, LinkedRecourse
from loe_serve.lending.reasons.derived.trials import linked_inputs
from loe_serve.lending.reasons.rankings import Ranking, Steps
from loe_serve.lending.reasons.results import Reason, ReasonBasis, Reasons, Recourse, RecourseOption
from loe_serve.lending.reasons.rule_set.search import RuleSetSearch
from loe_serve.lending.reasons.scorecard.search import ScorecardSearch
from loe_serve.lending.reasons.wording import ReasonWording
from loe_serve.model.columns import Columns
from loe_serve.model.decisions import Decision, Decisions
from loe_serve.model.league.predictor import LeaguePredictor
from loe_serve.model.model import Model
from loe_serve.model.policy import Action
from loe_serve.model.rule_set.predictor import RuleSetPredictor
from loe_serve.model.scorecard.predictor import ScorecardPredictor
from loe_serve.model.values import Indices

__all__ = [
    "DEFAULT_OPTIONS",
    "Advisor",
    "Reason",
    "ReasonBasis",
    "Reasons",
    "Recourse",
    "RecourseOption",
]

DEFAULT_OPTIONS = 3
_NO_REASONS = Reasons((), None)


class ReasonSearch(ExactSearch, Protocol):
    """What each kind of model must work out about a decision that is not an approval."""

    def reason_features(self, decision: Decision) -> tuple[tuple[str, ...], ReasonBasis]:
        """The features that prevent approval, the most important first, and how they were found."""

    def rank_table(self, columns: Columns, decisions: Decisions, rows: Indices) -> Steps[Ranking]:
        """`reason_features` for rows with no knock-out, referral or doubtful value.

        `columns` holds only those rows, and `rows` gives their positions in `decisions`.
        """

    def recourse(
        self, decision: Decision, changeable: Collection[str], max_options: int
    ) -> Recourse:
        """The best sets of changes to the changeable features that the policy would approve."""


class Advisor:
    """Explains the decisions of one model that has a lending policy.

    Making an advisor works out which applicants the policy approves. That costs far more than
    explaining one decision, so make one for each model and keep it.

    Parameters
    ----------
    model : Model
        The result of `load`, or the `model_` of a fitted estimator.

    Raises
    ------
    DataError
        If `model` is not a Model, or has no lending policy.

    Examples
    --------
    >>> advisor = Advisor(model)
    >>> decision = model.decide({"income": 1000, "debt": 70})
    >>> [reason.text for reason in advisor.reasons(decision).reasons]
    ['debt', 'income']
    >>> advisor.recourse(decision).options[0].changes
    {'income': 3500.0, 'debt': 40.0}
    """

    def __init__(self, model: Model) -> None:
        if not isinstance(model, Model):
            raise DataError("Advisor takes a Model: the result of load(), or an estimator's model_")
        self._search = _search_for(model)
        self._wording = ReasonWording(model)
        self._changeable = {
            own.name for own in model.policy_engine.policy.features if own.changeable
        }
        linked = [name for name in linked_inputs(model) if name in self._changeable]
        free = self._changeable.difference(linked)
        self._linked = LinkedRecourse(model, self._search, linked, free) if linked else None

    def reasons(self, decision: Decision) -> Reasons:
        """Give the reasons why an applicant was declined or referred.

        The knock-outs that hold come first, and then the referrals that hold. A referral cannot
        cause a decline, so in a decline it comes last. A favourable value is never a reason.

        For a rule set, then come the features of every minimal *fix*, which is a set of features
        whose change would be approved. Missing, invalid or unseen values that prevent approval
        come first, and then the values that count most against the applicant.

        For a scorecard, then come any missing, invalid or unseen values that prevent approval. If
        the score is too low, they are followed by the characteristics that are furthest below their
        baseline, and the routing features whose change alone would be approved on another card.

        Parameters
        ----------
        decision : Decision
            The result of `decide` on this advisor's model.

        Returns
        -------
        Reasons
            A pair. `reasons` holds every reason, whatever the policy's `max_reasons`, each with a
            `code`, a `text` and its `features`. `basis` is "fixes", "no_fix" or "cut_short" for a
            rule set, and "points" for a scorecard. An approval has no reasons, and its basis is
            None.
        """
        if decision.action is Action.APPROVE:
            return _NO_REASONS
        names, basis = self._search.reason_features(decision)
        return self._wording.reasons(decision, names, basis)

    def recourse(self, decision: Decision, max_options: int = DEFAULT_OPTIONS) -> Recourse:
        """Find the smallest changes that would get an applicant approved.

        Only features that the policy marks `changeable` may change, and only to values that
        training saw. No change goes against a feature's declared direction or, if it has none, one
        that the training data plainly shows. Each option is run through the policy first.

        An input that feeds a derived feature moves to round values within the range that training
        saw, and the derived features are computed again.

        Parameters
        ----------
        decision : Decision
            The result of `decide` on this advisor's model.
        max_options : int, default 3
            The most alternatives to return.

        Returns
        -------
        Recourse
            `options` holds the alternatives, with the fewest changes first and then the shortest
            move. Each has the new values in `changes`, and the `rule_id` that would fire, with a
            scorecard's new `score` and `pd`. There may be none.
            `cut_short` says whether the search stopped at one of its limits, and `approximate`
            whether it tried only round values of some inputs.
        """
        if decision.action is Action.APPROVE:
            return Recourse()
        if self._linked:
            return self._linked.recourse(decision, max_options)
        return self._search.recourse(decision, self._changeable, max_options)


def _search_for(model: Model) -> ReasonSearch:
    match model.predictor:
        case RuleSetPredictor() as predictor:
            return RuleSetSearch(model, predictor)
        case ScorecardPredictor() as predictor:
            return ScorecardSearch(model, predictor)
        case LeaguePredictor():
            raise DataError("the model has no lending policy")
        case _:
            assert_never(model.predictor)
