"""Edits a model again and again on the same rows, and does the slow work on them only once."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from loe_serve.errors import DataError
from loe_serve.evaluation.membership import has_profile
from loe_serve.evaluation.portfolio import Portfolio
from loe_serve.lending.policy.cut_offs import CutOffs, with_cut_offs
from loe_serve.lending.policy.editing import PolicyEdit
from loe_serve.lending.review.edits import Change, EditResult, ModelEditor
from loe_serve.lending.review.held_out import countable_rows
from loe_serve.model.columns import Column
from loe_serve.model.features import Feature, Profile
from loe_serve.model.history import Edit
from loe_serve.model.model import Model
from loe_serve.model.recounting import recounted
from loe_serve.model.rule_set.rules import Basis, Rule
from loe_serve.model.sample import Sample, fingerprint
from loe_serve.model.splitting import find_split
from loe_serve.model.target import Tally, Target
from loe_serve.model.values import Flags, Floats, is_missing
from loe_serve.operations.edit import pd_estimator

_REMEMBERED_SAMPLES = 4
_REMEDY = "to edit the model, open it with its whole training file or with newer rows"


class _TypedRows:
    """A sample, with the results of the slow work that depends on nothing else."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.sample)

    @cached_property
    def estimate_pds(self) -> Callable[[Sequence[Rule]], Sequence[Rule]]:
        return pd_estimator(self.sample)


class RepeatedEdits:
    """Gives the results of `edit_model` on a portfolio, for a model and for its edited versions.

    If the portfolio has only held-out rows, every edit is refused, and `sample` gives those rows.
    """

    def __init__(self, original: Model, portfolio: Portfolio) -> None:
        self.refusal = ""
        """Why no edit can be counted on these rows, if none can."""
        target = original.target
        labels = (portfolio.table[name].tolist() for name in target.names)
        labelled = ~np.any([[*map(is_missing, own)] for own in labels], axis=0)
        table, weights = _take(portfolio.table, portfolio.book.weights, labelled)
        if hold_out := original.training.hold_out:
            found = find_split(hold_out, target, table, weights)
            try:
                table, weights = _take(
                    table, weights, countable_rows(hold_out, found, table, _REMEDY)
                )
            except DataError as error:
                self.refusal = str(error)
        # With the rows whose status is unresolved, because a model stores how many there are.
        self._labelled = table, weights
        self._remembered = lru_cache(_REMEMBERED_SAMPLES)(self._type_rows)

    def sample(self, model: Model) -> Sample:
        """The rows, as a model's features and target."""
        return self._rows(model.features, model.target).sample

    def sample_to_count(self, model: Model) -> Sample:
        """The `sample` to count an edit on. A DataError is raised if no edit may use these rows."""
        self._require_countable_rows()
        return self.sample(model)

    def fingerprint(self, model: Model) -> str:
        """The hash of `sample`."""
        return self._rows(model.features, model.target).fingerprint

    def has_other_rows(self, model: Model) -> bool:
        """Whether a model was last counted on other rows than these. Their order is ignored."""
        sample = self.sample(model)
        return sample.target.totals.rows != model.target.totals.rows or not all(
            has_profile(feature, sample.columns[feature.name]) for feature in model.features
        )

    def prepare(self, model: Model) -> None:
        """Do the slow work now, so that the first edit is as quick as the others."""
        has_estimates = any(r.pd is not None or r.basis is Basis.ESTIMATE for r in model.rules)
        if has_estimates and not self.refusal:
            self._rows(model.features, model.target).estimate_pds(model.rules)

    def edit(
        self, parent: Model, changes: Sequence[Change], policy: PolicyEdit | None
    ) -> EditResult:
        """Make one edit."""
        self._require_countable_rows()
        table, _ = self._labelled
        editor = ModelEditor(
            parent,
            policy or PolicyEdit(),
            table.keys(),
            estimator=lambda rules, _: rows.estimate_pds(rules),
        )
        rows = self._rows(editor.features, editor.declared_target(parent.target))
        record = Edit(parent.digest, "", "", (), rows.fingerprint)
        return editor.apply_to_sample(changes, rows.sample, record)

    def move_cut_offs(self, parent: Model, cut_offs: CutOffs) -> Model:
        """Move the cut-offs without counting the model again, so that its PDs stay as they are."""
        sample = self.sample_to_count(parent)
        if parent.policy and cut_offs == CutOffs.of(parent.policy):
            raise DataError("the cut-offs are there already")
        bad = (sample.y == parent.target.bad_class).astype(float)
        return with_cut_offs(parent, cut_offs, sample.columns, bad, sample.weights)

    def _require_countable_rows(self) -> None:
        if self.refusal:
            raise DataError(self.refusal)

    def _rows(self, features: Sequence[Feature], target: Target) -> _TypedRows:
        # Without their counts, the features and the target are the same after nearly every edit.
        statuses = tuple(replace(status, rows=0) for status in target.statuses)
        return self._remembered(
            tuple(replace(feature, profile=Profile()) for feature in features),
            replace(target, totals=Tally((), ()), statuses=statuses),
        )

    def _type_rows(self, features: Sequence[Feature], target: Target) -> _TypedRows:
        return _TypedRows(recounted(features, target, *self._labelled))


def _take(
    table: Mapping[str, Column], weights: Floats, rows: Flags
) -> tuple[Mapping[str, Column], Floats]:
    return {name: column[rows] for name, column in table.items()}, weights[rows]
