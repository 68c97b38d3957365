"""Compares how one model treats the groups of any number of columns."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from loe_serve.evaluation.estimates import effective_rows, mean
from loe_serve.evaluation.fairness.drivers import Driver, gap_drivers
from loe_serve.evaluation.fairness.impact import impacts, mean_difference
from loe_serve.evaluation.fairness.outcomes import GroupOutcomes, outcomes_by_group
from loe_serve.evaluation.fairness.proxies import proxy_strength
from loe_serve.evaluation.fairness.results import ApprovalBasis, Fairness, GroupFairness, ScoreKind
from loe_serve.evaluation.fairness.splitting import Groups, GroupSpec, split
from loe_serve.evaluation.scored import bad_class_of
from loe_serve.model.columns import Column, Columns
from loe_serve.model.decisions import Decisions
from loe_serve.model.deriving import with_derived
from loe_serve.model.model import Model
from loe_serve.model.policy import Action
from loe_serve.model.recounting import outcomes
from loe_serve.model.risks import outputs_by_pd
from loe_serve.model.values import Flags, Floats, is_missing

SMALL_GROUP_ROWS = 30


def assess_fairness(
    model: Model,
    table: Mapping[str, Column],
    weights: Floats,
    specs: Sequence[GroupSpec],
    *,
    explain: bool = True,
) -> tuple[Fairness, ...]:
    """Compare the groups of each column in `specs`, on rows whose weights are positive.

    The table holds the model's required inputs and the group columns. Outcomes may be absent,
    missing or unresolved: such applicants still count in approval rates and scores. Without
    `explain`, the slow parts are left out, which are the drivers of each gap and the proxies.
    """
    if not specs:
        return ()
    splits = [split_table(model, table, weights, spec) for spec in specs]
    applicants = _Applicants(model, table, weights)
    return tuple(applicants.compare(groups, explain) for groups in splits)


def split_table(
    model: Model, table: Mapping[str, Column], weights: Floats, spec: GroupSpec
) -> Groups:
    """Split a table's rows by one of its columns, or by one of the model's derived features."""
    feature = model.by_name.get(spec.column)
    if feature and feature.expression:
        table = with_derived([*(model.by_name[name] for name in feature.inputs), feature], table)
    return split(spec, table[spec.column], weights, feature.special_values if feature else ())


def features_reading(model: Model, column: str) -> tuple[str, ...]:
    """The features through which a column can change the model's answer or the policy's action.

    Names are compared in any case, as a file's columns are.
    """
    inputs = model.inputs
    ranged = [f for f in inputs.unscored if model.policy and model.policy.of(f.name).valid]
    return tuple(
        feature.name
        for feature in (*model.used, *ranged)
        if column.casefold() in {name.casefold() for name in (feature.name, *feature.inputs)}
    )


class _Applicants:
    """A table's rows, decided once for all of the group columns."""

    def __init__(self, model: Model, table: Mapping[str, Column], weights: Floats) -> None:
        self._model, self._weights = model, weights
        self._bad_class = bad_class_of(model.target)
        self._columns = model.read(table)
        decisions = model.decide_table(self._columns)
        self._outputs = outputs_by_pd(model, decisions)
        self._approved = self._approvals(self._columns, decisions)
        self._score_kind, self._scores = self._choose_scores(decisions)
        self._known, self._bad = self._read_outcomes(table)

    def compare(self, groups: Groups, explain: bool) -> Fairness:
        """Measure each group against the reference group."""
        weights, scores, basis = self._weights, self._scores, None
        if self._approved is not None:
            basis = ApprovalBasis.POLICY if self._model.policy else ApprovalBasis.PREDICTION
        found = None if self._approved is None else impacts(groups, self._approved, weights)
        observed, reference = self._outcomes(groups), groups.codes == groups.reference
        used, results = [feature.name for feature in self._model.used], []
        for code, value in enumerate(groups.values):
            rows, is_compared = groups.codes == code, code != groups.reference
            is_small = round(effective_rows(weights[rows])) < SMALL_GROUP_ROWS
            differences, proxies = None, None
            drivers: tuple[Driver, ...] = ()
            if is_compared and scores is not None:
                differences = mean_difference(scores, weights, rows, reference)
            if is_compared and explain and not is_small:
                drivers = self._drivers(rows, reference)
                proxies = proxy_strength(self._columns, used, weights, rows, reference)
            results.append(
                GroupFairness(
                    value=value,
                    rows=int(rows.sum()),
                    is_reference=not is_compared,
                    is_small=is_small,
                    impact=found[code] if found else None,
                    mean_score=None if scores is None else mean(scores[rows], weights[rows]),
                    score_difference=differences[0] if differences else None,
                    standardised_difference=differences[1] if differences else None,
                    outcomes=observed[code] if observed else None,
                    drivers=drivers,
                    proxies=proxies,
                )
            )
        return Fairness(
            column=groups.column,
            groups=tuple(results),
            is_reference_chosen=groups.is_reference_chosen,
            approval_basis=basis,
            score_kind=self._score_kind,
            read_through=features_reading(self._model, groups.column),
            rows_without_outcome=int((~self._known).sum()),
        )

    def _approvals(self, columns: Columns, decisions: Decisions) -> Flags | None:
        if self._model.policy:
            return np.asarray(self._model.actions(columns, decisions) == Action.APPROVE.value)
        return None if self._bad_class is None else decisions.classes != self._bad_class

    def _choose_scores(self, decisions: Decisions) -> tuple[ScoreKind | None, Floats | None]:
        if decisions.scores is not None:
            return ScoreKind.POINTS, decisions.scores.astype(float)
        if self._bad_class is not None:
            return ScoreKind.RISK, self._outputs[:, self._bad_class]
        if self._model.target.classes:
            return None, None
        return ScoreKind.PREDICTION, self._outputs[:, 0]

    def _read_outcomes(self, table: Mapping[str, Column]) -> tuple[Flags, Flags]:
        """Which rows have an outcome, and which of those rows are bad."""
        target = self._model.target
        name, known = target.names[0], np.zeros(len(self._weights), dtype=bool)
        if name in table:
            known = np.array([not is_missing(label) for label in table[name].tolist()])
        if self._bad_class is None or not known.any():
            return known, np.zeros(known.sum(), dtype=bool)
        if target.statuses:
            known[known] = target.classes_of(table[name][known]).astype(bool)
        return known, outcomes(target, {name: table[name][known]}) == self._bad_class

    def _outcomes(self, groups: Groups) -> tuple[GroupOutcomes | None, ...]:
        if self._approved is None:
            return ()
        known = self._known
        return outcomes_by_group(
            replace(groups, codes=groups.codes[known]),
            self._outputs[known, self._bad_class],
            self._bad,
            self._approved[known],
            self._weights[known],
        )

    def _drivers(self, group: Flags, reference: Flags) -> tuple[Driver, ...]:
        def answer(columns: Columns) -> Floats:
            decisions = self._model.decide_table(columns)
            approved = self._approvals(columns, decisions)
            return decisions.outputs[:, 0] if approved is None else approved.astype(float)

        if self._scores is None:
            return ()
        return gap_drivers(answer, self._columns, self._weights, group, reference)
