"""Evaluates a model on labelled rows, exactly as it is served. See docs/report.md."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import assert_never

from loe_serve.evaluation.baselines import Baseline, baselines
from loe_serve.evaluation.calibration import CalibrationPoint, calibration
from loe_serve.evaluation.groups import Grouping, group_by
from loe_serve.evaluation.league import LeagueEvaluation, evaluate_league
from loe_serve.evaluation.performance import Performance, measure_performance
from loe_serve.evaluation.ranking import rank_features
from loe_serve.evaluation.rule_set import RuleSetEvaluation, evaluate_rule_set
from loe_serve.evaluation.scorecard import ScorecardEvaluation, evaluate_scorecard
from loe_serve.evaluation.scored import ScoredSample, SegmentSummary
from loe_serve.interpret import Interpretation
from loe_serve.model.columns import Column, Columns, read_columns
from loe_serve.model.deriving import with_derived
from loe_serve.model.league.predictor import LeaguePredictor
from loe_serve.model.model import Model
from loe_serve.model.policy import Action
from loe_serve.model.recounting import outcomes, resolved_rows
from loe_serve.model.rule_set.predictor import RuleSetPredictor
from loe_serve.model.sample import Sample, fingerprint
from loe_serve.model.scorecard.predictor import ScorecardPredictor
from loe_serve.model.values import Floats

# A rule set is compared with a tree that has a leaf for each rule. Other kinds have no such size.
_BASELINE_LEAVES = 12

KindEvaluation = RuleSetEvaluation | LeagueEvaluation | ScorecardEvaluation


@dataclass(frozen=True)
class DataSummary:
    """Facts about the rows that a model was evaluated on."""

    rows: int
    is_weighted: bool
    is_training_data: bool
    """Whether the model's stored counts came from these very rows, in training or its last edit."""
    unseen: Mapping[str, int]
    """For each used feature that has any, the number of rows with a value unseen in training."""
    unresolved_rows: int = 0
    """The rows that were left out because their status is unresolved. `rows` excludes them."""


@dataclass(frozen=True)
class Evaluation:
    """Everything that is measured of one model on one set of labelled rows."""

    model: Model
    data: DataSummary
    bad_class: int | None
    """The class that bad rates count: the declared one, or else the rarer of two classes."""
    performance: Performance
    baselines: tuple[Baseline, ...]
    calibration: tuple[CalibrationPoint, ...]
    actions: Mapping[Action, SegmentSummary]
    """The rows that get each action. It is empty if the model has no policy."""
    details: KindEvaluation
    """The part that depends on the kind of model."""
    grouping: Grouping | None
    ranking: Interpretation | None

    @property
    def bad_label(self) -> str | None:
        """The label of `bad_class`."""
        return None if self.bad_class is None else self.model.target.classes[self.bad_class]

    @property
    def training_is_weighted(self) -> bool:
        """Whether the model was trained with sample weights."""
        totals = self.model.target.totals
        return totals.weights != totals.rows


def evaluate(
    model: Model, table: Mapping[str, Column], weights: Floats, group: str | None = None
) -> Evaluation:
    """Evaluate a model on a table of one or more rows, each with an outcome and a positive weight.

    The table holds all of the model's inputs, the target columns and, if `group` names one, the
    column to group the rows by. Rows whose status is unresolved are left out, with a warning.
    """
    all_rows = len(weights)
    table, weights = resolved_rows(model.target, table, weights)
    given = Sample(
        _all_features(model, table), outcomes(model.target, table), weights, model.target
    )
    sample = given
    if model.inputs.snaps:
        served = model.read(table)
        snapped = {name: served[name] for name in model.inputs.snaps}
        sample = replace(given, columns=_all_features(model, {**table, **snapped}))
    scored = ScoredSample(model, sample)
    # Group first, so that a column with too many values is refused before the slow work.
    grouping = group_by(scored, group, table[group]) if group else None
    data = _summarise_data(model, sample, fingerprint(given), all_rows)
    details, baseline_leaves = _evaluate_kind(scored)
    return Evaluation(
        model=model,
        data=data,
        bad_class=scored.bad_class,
        performance=measure_performance(sample, scored.outputs, scored.bad_class, scored.classes),
        baselines=baselines(sample, baseline_leaves, scored.bad_class),
        calibration=calibration(sample, scored.outputs, scored.bad_class),
        actions=_summarise_actions(scored),
        details=details,
        grouping=grouping,
        ranking=rank_features(model, table, sample),
    )


def _all_features(model: Model, table: Mapping[str, Column]) -> Columns:
    """Read or compute every feature. The baselines and the league may need the unused ones."""
    return read_columns(with_derived(model.features, table), model.features, model.features)


def _evaluate_kind(scored: ScoredSample) -> tuple[KindEvaluation, int]:
    """The kind's own part of the evaluation, and how many leaves a comparable tree has."""
    predictor = scored.model.predictor
    match predictor:
        case RuleSetPredictor(rules=rules):
            return evaluate_rule_set(scored, predictor), max(len(rules), 2)
        case LeaguePredictor(league=league):
            return evaluate_league(scored, league, compare=False), _BASELINE_LEAVES
        case ScorecardPredictor():
            return evaluate_scorecard(scored, predictor), _BASELINE_LEAVES
        case _:
            assert_never(predictor)


def _summarise_data(
    model: Model, sample: Sample, data_fingerprint: str, all_rows: int
) -> DataSummary:
    counted_on = (model.edits[-1] if model.edits else model.training).data_fingerprint
    unseen = sample.columns.count_unseen()
    return DataSummary(
        rows=len(sample),
        is_weighted=bool((sample.weights != 1).any()),
        is_training_data=data_fingerprint == counted_on,
        unseen={f.name: unseen[f.name] for f in model.used if unseen[f.name]},
        unresolved_rows=all_rows - len(sample),
    )


def _summarise_actions(scored: ScoredSample) -> dict[Action, SegmentSummary]:
    if scored.actions is None:
        return {}
    return {action: scored.summarise(scored.actions == action.value) for action in Action}
