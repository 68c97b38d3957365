"""Edits a model in memory. The result is a new model that records its parent and what changed."""

import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias, assert_never

from loe_serve.errors import DataError
from loe_serve.lending.policy.applying import with_policy_counts
from loe_serve.lending.policy.editing import PolicyEdit, PolicyEditor
from loe_serve.lending.policy.facts import PolicyChange, policy_changes
from loe_serve.lending.review.held_out import without_held_out
from loe_serve.lending.review.policy_edits import PolicyPartChange, with_policy_parts
from loe_serve.lending.review.rule_set.changes import AppliedRuleChange, RuleChange
from loe_serve.lending.review.rule_set.editing import Estimator, edit_rule_set
from loe_serve.lending.review.rule_set.effects import RuleEffect, idle_rules, rule_effects
from loe_serve.lending.review.scorecard.changes import AppliedCardChange, CardChange
from loe_serve.lending.review.scorecard.editing import edit_scorecard
from loe_serve.model.columns import Column
from loe_serve.model.history import Edit
from loe_serve.model.model import Model
from loe_serve.model.predictor import ModelKind
from loe_serve.model.recounting import recounted
from loe_serve.model.sample import Sample, fingerprint
from loe_serve.model.target import Target
from loe_serve.model.values import Floats


@dataclass(frozen=True)
class Recounted:
    """An edit counted the model again on some rows. Every edit ends with this."""

    rows: int
    ends_hold_out: bool = False
    """Whether held-out rows were allowed among them, so that they no longer test the model."""

    @property
    def text(self) -> str:
        ending = ", and gave up the hold-out" if self.ends_hold_out else ""
        return f"counted on {self.rows:,} rows{ending}"


@dataclass(frozen=True)
class DeferredChanges:
    """Changes that can be read only beside the model and the rows, as those of a workbook are."""

    read: Callable[[Model, Sample], Sequence["Change"]]


Change: TypeAlias = RuleChange | CardChange | PolicyPartChange | DeferredChanges
"""A change that an edit can be asked to make."""

AppliedChange: TypeAlias = AppliedRuleChange | AppliedCardChange | PolicyChange | Recounted
"""One thing that an edit did. Its `text` is stored in the new model's history."""


@dataclass(frozen=True)
class EditResult:
    """An edited model, and what the edit did."""

    model: Model
    changes: tuple[AppliedChange, ...]
    effects: tuple[RuleEffect, ...] = ()
    """The rules that are new, or whose rank or action changed."""


def edit_model(
    parent: Model,
    changes: Sequence[Change],
    table: Mapping[str, Column],
    weights: Floats,
    *,
    policy: PolicyEdit | None = None,
    author: str = "",
    note: str = "",
    estimator: Estimator | None = None,
    count_held_out: bool = False,
) -> EditResult:
    """Change a model, and count it again on labelled rows.

    Parameters
    ----------
    parent : Model
        The model to start from. It stays as it is.
    changes : sequence of Change
        The changes to make, in order. With none, the model is only counted again. They are in
        `thresholds`, `policy_edits`, `rule_set.changes` and `scorecard.changes`.
    table : mapping of str to ndarray
        A column for each input and for the outcome, as `operations.reading.read_labelled` gives
        them. Numbers are floats, with NaN for missing. Categories and labels are text, with None
        for missing. Every row must have an outcome.
    weights : ndarray of shape (rows,)
        The rows' sample weights, all above 0.
    policy : PolicyEdit, optional
        Changes to the lending policy. By default it is kept.
    author, note : str
        Who made the edit and why, for the model's history.
    estimator : callable, optional
        Estimates rules' PDs, as `operations.edit.estimate_pds` does. It is needed to recalibrate a
        rule set, and to edit one whose PDs are estimates.
    count_held_out : bool, default=False
        Whether to count on rows that training held out. The new model then has no hold-out. By
        default such rows are left out, with a warning.

    Returns
    -------
    EditResult
        The new `model`, the `changes` that were made, and their `effects` on ranks and actions.

    Raises
    ------
    DataError
        If the model is a league, a column is absent, or a change cannot be made.
    ModelError
        If a rule or a card gets no row, or the rows contradict a rule's label.
    """
    editor = ModelEditor(parent, policy or PolicyEdit(), table.keys(), estimator=estimator)
    return editor.apply(
        changes,
        table,
        weights,
        parent.target,
        parent_digest=parent.digest,
        author=author,
        note=note,
        count_held_out=count_held_out,
    )


class ModelEditor:
    """`edit_model` in two steps, for a caller that has yet to read the rows.

    Making one checks the model's kind and the new policy, and works out which `inputs` the rows
    must have. `data_columns` names the columns of the data, and `name` is what errors call the
    model.
    """

    def __init__(
        self,
        parent: Model,
        policy: PolicyEdit,
        data_columns: Collection[str],
        name: str = "the model",
        estimator: Estimator | None = None,
    ) -> None:
        if parent.kind is ModelKind.LEAGUE:
            raise DataError(f"{name} is a league; only a rule set or a scorecard can be edited")
        self._parent, self._name, self._estimator = parent, name, estimator
        self._policy = PolicyEditor(parent, policy, data_columns)
        self.features, self.statuses = self._policy.features, self._policy.statuses
        self.inputs = tuple(feature for feature in self.features if not feature.expression)

    def apply(
        self,
        changes: Sequence[Change],
        table: Mapping[str, Column],
        weights: Floats,
        target: Target,
        *,
        parent_digest: str,
        author: str,
        note: str,
        count_held_out: bool = False,
    ) -> EditResult:
        """Make the edit. `target` is the parent's, under the names that the table uses."""
        for name in (*(feature.name for feature in self.inputs), *target.names):
            if name not in table:
                raise DataError(f"the rows have no column {name!r}")
        target, hold_out = self.declared_target(target), self._parent.training.hold_out
        if hold_out and not count_held_out:
            table, weights = without_held_out(hold_out, target, table, weights)
        elif count_held_out and not hold_out:
            warnings.warn("--count-held-out has no effect: the model has no hold-out", stacklevel=2)
        sample = recounted(self.features, target, table, weights)
        record = Edit(parent_digest, author, note, (), fingerprint(sample))
        ends_hold_out = count_held_out and hold_out is not None
        return self.apply_to_sample(changes, sample, record, ends_hold_out=ends_hold_out)

    def declared_target(self, target: Target) -> Target:
        """The target with the new policy's bad label."""
        return self._policy.declared_target(target)

    def apply_to_sample(
        self,
        changes: Sequence[Change],
        sample: Sample,
        record: Edit,
        *,
        ends_hold_out: bool = False,
    ) -> EditResult:
        """Make the edit on rows that are already typed as `features` and the `declared_target`.

        `record` goes into the new model's history, with its `changes` filled in.
        """
        changes = [own for change in changes for own in self._resolved(change, sample)]
        others = [change for change in changes if not isinstance(change, PolicyPartChange)]
        model, to_predictor, parent_ids = self._edit_predictor(others, sample)
        to_policy = [change for change in changes if isinstance(change, PolicyPartChange)]
        model = with_policy_parts(self._policy.apply(model), to_policy, sample.columns)
        model = with_policy_counts(model, sample)
        if not model.policy and (fixed := [rule.id for rule in model.rules if rule.action]):
            raise DataError(
                f"rule {fixed[0]} has a fixed action, which needs a policy with cut-offs"
            )
        for text in idle_rules(model):
            warnings.warn(text, stacklevel=2)
        counted = Recounted(len(sample), ends_hold_out)
        if counted.ends_hold_out:
            model = replace(model, training=replace(model.training, hold_out=None))
        applied = (*to_predictor, *policy_changes(self._parent, model), counted)
        record = replace(record, changes=tuple(change.text for change in applied))
        model = replace(model, edits=(*self._parent.edits, record))
        return EditResult(model, applied, rule_effects(self._parent, model, parent_ids))

    def _resolved(self, change: Change, sample: Sample) -> Sequence[Change]:
        if isinstance(change, DeferredChanges):
            return change.read(self._parent, sample)
        return [change]

    def _edit_predictor(
        self, changes: Sequence[Change], sample: Sample
    ) -> tuple[Model, Sequence[AppliedChange], Mapping[str, str]]:
        """Apply the changes by the model's kind. Refuse any that are for the other kind.

        Returns the model, what was done, and the former ID of each rule that the parent had.
        """
        kind = self._parent.kind
        assert kind is not ModelKind.LEAGUE
        match kind:
            case ModelKind.RULE_SET:
                to_rules = [change for change in changes if isinstance(change, RuleChange)]
                if len(to_rules) < len(changes):
                    raise DataError(
                        f"{self._name} is a rule set, so it has no cards, bins or points "
                        "to change or refit"
                    )
                return edit_rule_set(self._parent, to_rules, sample, self._estimator)
            case ModelKind.SCORECARD:
                to_cards = [change for change in changes if isinstance(change, CardChange)]
                if len(to_cards) < len(changes):
                    raise DataError(f"{self._name} is a scorecard, so it has no rules to change")
                return *edit_scorecard(self._parent, to_cards, sample), {}
            case _:
                assert_never(kind)
