"""Trains a model from a user's file.

There are two steps, so that a caller can show what was found in the file before the long work
begins::

    data = read_training_data(path, ReadOptions(), ColumnRoles(target="outcome"))
    model = Trainer(data, TrainSettings()).fit()
"""

import warnings
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, assert_never

import numpy as np
import pandas as pd

import loe_serve
from loe_serve.errors import DataError
from loe_serve.evaluation.sides import Sides
from loe_serve.lending.policy.config import PolicyConfig, read_config
from loe_serve.model.model import Model
from loe_serve.model.statuses import (
    MAX_STATUSES,
    LoanStatus,
    StatusRole,
    counted_as_good,
    status_key,
)
from loe_serve.model.values import text_form
from loe_serve.operations.holding_out import split_table
from loe_serve.operations.train_settings import (
    ColumnRoles,
    EstimatorKind,
    HoldOutPlan,
    PredictionTask,
    SpecialCodes,
    TrainSettings,
)
from loe_serve.screening.findings import Screening
from loe_serve.screening.screen import screen
from loe_serve.tables.options import ReadOptions
from loe_serve.tables.training import TrainingTable, read_training_table
from loe_serve.train.frontier import (
    RuleSetPoint,
    ScorecardPoint,
    rule_set_frontier,
    scorecard_frontier,
)

# A target of whole numbers with more distinct values than this is taken as a quantity.
_MOST_NUMBERED_CLASSES = 20
_DEFAULT_EXPERTS = 3
_DEFAULT_DEPTH = 2


@dataclass(frozen=True)
class TrainingData:
    """A file that has been read for training."""

    table: TrainingTable
    target_name: str
    task: PredictionTask
    task_guessed_from: int | None
    """The number of distinct numbers in the target, if the task was a guess from that number.

    It is None if the caller chose the task, or if the target is text or has at most two values.
    """
    hold_out: HoldOutPlan | None = None


def read_training_data(
    path: Path,
    reading: ReadOptions,
    roles: ColumnRoles,
    policy: PolicyConfig | None = None,
    *,
    needs_two_classes: bool = False,
) -> TrainingData:
    """Read a whole file and settle the task. Each doubt about the file is given as a warning.

    A column for which the `policy` declares an order is read as categories. Its bad and unresolved
    statuses make the target "bad" and "good". One bad label does that only if the model
    `needs_two_classes`, as a scorecard does.
    """
    table = read_training_table(
        path,
        reading,
        target=roles.target,
        weight=roles.weight,
        ignore=roles.ignore,
        keep=roles.keep,
        categories=policy.orders if policy else None,
        statuses=policy.statuses(needs_two_classes=needs_two_classes) if policy else None,
        date=roles.hold_out.date_column if roles.hold_out else None,
    )
    for warning in table.warnings:
        warnings.warn(warning, stacklevel=2)
    if policy:
        _check_formula_inputs(policy, table.left_out, roles)
    if table.statuses and roles.task is PredictionTask.REGRESSION:
        raise DataError("bad and unresolved statuses make classes, so leave out --task regression")
    task, guessed_from = _choose_task(table.target, roles.target, roles.task)
    return TrainingData(table, roles.target, task, guessed_from, roles.hold_out)


class Trainer:
    """Fits the estimator that the settings describe to the data of one file.

    If the data has a hold-out, screening and learning see only the other rows.
    """

    def __init__(self, data: TrainingData, settings: TrainSettings) -> None:
        self._split = None
        if data.hold_out:
            self._split = split_table(
                data.table,
                data.hold_out,
                has_classes=data.task is PredictionTask.CLASSIFICATION,
                seed=settings.seed,
                prohibited=read_config(_policy_form(settings, data.table.left_out)).prohibited,
            )
            data = replace(data, table=self._split.training)
        table = data.table
        self._statuses = table.statuses
        if table.statuses and settings.policy:
            # The table's target already holds the classes of the statuses.
            pooled = {"bad_label": [StatusRole.BAD.value], "unresolved": []}
            settings = replace(settings, policy=settings.policy.model_copy(update=pooled))
        elif data.task is PredictionTask.CLASSIFICATION and settings.policy:
            _warn_of_good_classes(table.target, settings.policy.bad_label)
        if settings.kind is EstimatorKind.SCORECARD:
            _check_for_scorecard(data, settings)
        if settings.balanced and data.task is not PredictionTask.CLASSIFICATION:
            raise DataError("--balanced needs a target of classes")
        for text in (*settings.unused_flags, *_flags_on_left_out(settings, table.left_out)):
            warnings.warn(text, stacklevel=2)
        codes = _codes_by_column(settings.special_values, table.number_columns)
        policy = _policy_form(settings, table.left_out)
        self.screening = _screening(data, codes, read_config(policy))
        """What a modeller should know about the columns, such as leaks and undeclared codes."""
        self._settings = settings
        self._estimator = _build_estimator(data, settings, codes, policy)
        self._features = pd.DataFrame(table.columns, copy=False)
        self._target = pd.Series(table.target, name=data.target_name)
        self._weights = table.weights
        self._notations = table.notations

    def fit(self) -> Model:
        """Learn a model from all of the rows that are not held out."""
        model: Model = self._estimator.fit(self._features, self._target, self._weights).model_
        if written := self._notations:
            features = (
                replace(f, unit=own.unit, decimal_mark=own.decimal_mark)
                if (own := written.get(f.name))
                else f
                for f in model.features
            )
            model = replace(model, features=tuple(features))
        if self._statuses:
            model = replace(model, target=replace(model.target, statuses=self._statuses))
        if self._split:
            model = replace(model, training=replace(model.training, hold_out=self._split.record))
        return model

    def test(self, model: Model) -> Sides | None:
        """Measure the fitted model on the training rows and on the held-out rows, if any."""
        return self._split.measure(model) if self._split else None

    def frontier(self) -> list[RuleSetPoint] | list[ScorecardPoint]:
        """Score models of several sizes on held-out rows, to help in choosing a size."""
        self._settings.check_frontier()
        is_scorecard = self._settings.kind is EstimatorKind.SCORECARD
        frontier = scorecard_frontier if is_scorecard else rule_set_frontier
        return frontier(self._estimator, self._features, self._target, self._weights)


def _warn_of_good_classes(labels: np.ndarray, bad_labels: Sequence[str]) -> None:
    """Name the classes that a PD counts as good, if one bad label leaves several."""
    counts = {text_form(label) or "": rows for label, rows in Counter(labels.tolist()).items()}
    bad = set(map(status_key, bad_labels))
    good = [name for name in sorted(counts) if status_key(name) not in bad]
    if 1 < len(good) < len(counts) <= MAX_STATUSES:
        statuses = (LoanStatus(name, StatusRole.GOOD, counts[name]) for name in good)
        warnings.warn(counted_as_good(statuses), stacklevel=3)


def _check_formula_inputs(
    policy: PolicyConfig, left_out: Collection[str], roles: ColumnRoles
) -> None:
    """Refuse a formula that reads a column of the file which is not among the features."""
    uses = {roles.target: "is the --target", roles.weight or "": "is the --weight"}
    if roles.hold_out:
        uses[roles.hold_out.date_column or ""] = "is the --date"
    uses |= dict.fromkeys(roles.ignore, "--ignore leaves out; take it out of --ignore")
    by_folded_name = {name.casefold(): use for name, use in uses.items()}
    for derived, formula in policy.formulas.items():
        for name in formula.names:
            if name in left_out and name not in policy.derived:
                screened = f"training left out; --keep {name!r} keeps it"
                why = by_folded_name.get(name.casefold(), screened)
                raise DataError(f"the formula of {derived!r} reads {name!r}, which {why}")


def _flags_on_left_out(settings: TrainSettings, left_out: Collection[str]) -> list[str]:
    """A sentence for each direction of risk that names a column which is not learned from."""
    directions = {"--rises-with": settings.rises_with, "--falls-with": settings.falls_with}
    policy = read_config(_policy_form(settings, left_out))
    unused = {*left_out, *settings.prohibit}.difference(policy.derived).union(policy.prohibited)
    return [
        f"{flag} has no effect on {name!r}, which is left out"
        for flag, names in directions.items()
        for name in names
        if name in unused
    ]


def _check_for_scorecard(data: TrainingData, settings: TrainSettings) -> None:
    """Require two classes, a bad label, and that no forced column is left out."""
    name, labels = data.target_name, set(data.table.target.tolist())
    needs = "a scorecard needs a target of two classes"
    if len(labels) != 2:
        found = "only one value" if len(labels) == 1 else f"{len(labels):,} different values"
        can_pool = 2 < len(labels) <= MAX_STATUSES
        remedy = "; name each bad one with --bad-label" if can_pool else ""
        raise DataError(f"{needs}, but {name!r} has {found}{remedy}")
    if data.task is not PredictionTask.CLASSIFICATION:
        has_fractions = data.table.target.dtype.kind == "f"
        remedy = f"pass --text {name}" if has_fractions else "leave out --task"
        raise DataError(f"{needs}, but {name!r} is read as a quantity; {remedy}")
    # The estimator would guess, and a wrong guess would give the best applicants the lowest scores.
    if settings.policy is None or not settings.policy.bad_label:
        listing = " or ".join(repr(text_form(label)) for label in sorted(labels))
        raise DataError(
            f"a scorecard needs to know which outcome is bad: give --bad-label {listing}, "
            "or bad_label in the policy"
        )
    if left_out := settings.forced.intersection(data.table.left_out):
        raise DataError(f"{min(left_out)!r} is left out, so it cannot be forced in or given cuts")


def _build_estimator(
    data: TrainingData,
    settings: TrainSettings,
    codes: Mapping[str, list[float]],
    policy: Mapping[str, Any],
) -> Any:
    """The unfitted scikit-learn estimator for the settings' kind and the data's task."""
    table, classifies = data.table, data.task is PredictionTask.CLASSIFICATION
    numbers = table.number_columns
    shared: dict[str, Any] = {
        "special_values": codes,
        "categorical": [name for name in table.columns if name not in numbers],
        "policy": policy or None,
        "random_state": settings.seed,
        "n_jobs": -1,
    }
    if settings.balanced:
        shared["class_weight"] = "balanced"
    # The package imports each estimator on first use, so a league does not load the rule search.
    match settings.kind:
        case EstimatorKind.RULES:
            rules_class = loe_serve.RuleLoEClassifier if classifies else loe_serve.RuleLoERegressor
            league = _league(settings, classifies) if settings.experts or settings.depth else None
            return rules_class(league=league, **settings.rule_set_parameters, **shared)
        case EstimatorKind.SCORECARD:
            if settings.experts:
                shared["max_experts"] = settings.experts
            return loe_serve.ScoreLoEClassifier(**settings.scorecard_parameters, **shared)
        case EstimatorKind.TREE_LEAGUE:
            return _league(settings, classifies).set_params(expert="tree", **shared)
        case EstimatorKind.LINEAR_LEAGUE:
            return _league(settings, classifies).set_params(expert="linear", **shared)
        case _:
            assert_never(settings.kind)


def _league(settings: TrainSettings, classifies: bool) -> Any:
    """An unfitted league of the size that the settings give."""
    league_class = loe_serve.LoEClassifier if classifies else loe_serve.LoERegressor
    return league_class(
        n_experts=settings.experts or _DEFAULT_EXPERTS, max_depth=settings.depth or _DEFAULT_DEPTH
    )


def _choose_task(
    values: np.ndarray, name: str, asked: PredictionTask | None
) -> tuple[PredictionTask, int | None]:
    """The `task` and `task_guessed_from` of `TrainingData`, for a target with these values."""
    if values.dtype.kind not in "if":
        if asked is PredictionTask.REGRESSION:
            raise DataError(f"--task regression needs numbers in {name!r}, not {values[0]!r}")
        return PredictionTask.CLASSIFICATION, None
    if values.dtype.kind == "f" and asked is PredictionTask.CLASSIFICATION:
        raise DataError(f"{name!r} holds fractions; to use them as classes pass --text {name}")
    if asked:
        return asked, None
    distinct = len(set(values.tolist()))
    is_classes = values.dtype.kind == "i" and distinct <= _MOST_NUMBERED_CLASSES
    task = PredictionTask.CLASSIFICATION if is_classes else PredictionTask.REGRESSION
    return task, distinct if distinct > 2 else None


def _policy_form(settings: TrainSettings, left_out: Collection[str]) -> dict[str, Any]:
    """The policy with the keys of its TOML file, after the settings' overrides."""
    form = settings.policy.model_dump(exclude_defaults=True) if settings.policy else {}
    for names, override in (
        (settings.rises_with, {"risk": "rises"}),
        (settings.falls_with, {"risk": "falls"}),
        (settings.prohibit, {"prohibited": True}),
    ):
        for name in names:
            form.setdefault("features", {}).setdefault(name, {}).update(override)
    # The estimator refuses a policy that names a column which it was not given.
    # A derived feature may take the name of a column that is left out, and keeps its settings.
    for name in set(left_out).difference(form.get("derived", ())):
        form.get("features", {}).pop(name, None)
    return form


def _codes_by_column(
    declared: Sequence[SpecialCodes], number_columns: Collection[str]
) -> dict[str, list[float]]:
    """The declared special codes of each column that has any."""
    by_column: dict[str, list[float]] = {}
    for entry in declared:
        for name in [entry.column] if entry.column else number_columns:
            by_column.setdefault(name, []).extend(entry.codes)
    return by_column


def _screening(
    data: TrainingData, declared: Mapping[str, list[float]], policy: PolicyConfig
) -> Screening:
    """Screen the columns that the model may use.

    No codes are reported in a column that the policy describes, because the lender has already
    looked at it.
    """
    found = screen(
        data.table,
        is_quantity=data.task is PredictionTask.REGRESSION,
        bad_labels=policy.bad_label,
        declared_codes=declared,
        skipped=policy.prohibited,
    )
    columns = (replace(c, codes={}) if c.name in policy.features else c for c in found.columns)
    return replace(found, columns=tuple(columns))
