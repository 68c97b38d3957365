"""Evaluates a model on labelled rows, exactly as it is served. See docs/validate/report.md."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import assert_never

import numpy as np

from loe_serve.errors import DataError
from loe_serve.evaluation import attention
from loe_serve.evaluation.attention import Attention
from loe_serve.evaluation.baselines import Baseline, baselines
from loe_serve.evaluation.calibration import CalibrationPoint, calibration
from loe_serve.evaluation.data_summary import DataSummary, summarise_data
from loe_serve.evaluation.fairness.concerns import concerns
from loe_serve.evaluation.fairness.results import Fairness
from loe_serve.evaluation.fairness.splitting import GroupSpec
from loe_serve.evaluation.groups import Grouping, group_by
from loe_serve.evaluation.league import LeagueEvaluation, evaluate_league
from loe_serve.evaluation.membership import membership
from loe_serve.evaluation.parts import PeriodResults, measure_part, results_by_period
from loe_serve.evaluation.performance import Performance, measure_performance
from loe_serve.evaluation.periods import PeriodLength, Periods, split_periods
from loe_serve.evaluation.ranking import rank_features
from loe_serve.evaluation.rule_set import RuleSetEvaluation, evaluate_rule_set
from loe_serve.evaluation.scorecard import ScorecardEvaluation, evaluate_scorecard
from loe_serve.evaluation.scored import ScoredSample, SegmentSummary
from loe_serve.evaluation.strategy_study import StrategyStudy
from loe_serve.evaluation.validation import Validation, validate
from loe_serve.interpret import Interpretation
from loe_serve.model.columns import Column, Columns, read_columns
from loe_serve.model.dates import read_dates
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
class Dates:
    """The column that holds each row's date, and how to split the rows by it."""

    column: str
    date_format: str = ""
    """In strptime's codes. It is needed only if the dates could be read in two ways."""
    length: PeriodLength | None = None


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
    groupings: tuple[Grouping, ...]
    ranking: Interpretation | None
    validation: Validation
    periods: PeriodResults | None
    fairness: tuple[Fairness, ...] = ()
    """This and `strategy` also count applicants with no outcome. `evaluate_file` adds them."""
    min_impact_ratio: float | None = None
    strategy: StrategyStudy | None = None

    @cached_property
    def attention(self) -> tuple[Attention, ...]:
        """What a person should look at, the most severe first."""
        model, validation = self.model, self.validation
        found = [
            *attention.of_data(model, self.data),
            *attention.of_ranking(validation),
            *attention.of_calibration(model, validation),
            *attention.of_drift(model, validation.drift),
        ]
        if self.periods:
            found += attention.of_periods(model, self.periods)
        for result in self.fairness:
            found += attention.of_fairness(concerns(result, self.min_impact_ratio))
        if self.strategy:
            found += attention.of_incumbent(self.strategy, self.data)
        if not isinstance(self.details, LeagueEvaluation):
            found += attention.of_checks(self.details.findings)
        return attention.ranked(found)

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
    model: Model,
    table: Mapping[str, Column],
    weights: Floats,
    *,
    groups: Sequence[GroupSpec] = (),
    dates: Dates | None = None,
    all_rows: bool = False,
) -> Evaluation:
    """Evaluate a model on a table of one or more rows, each with an outcome and a positive weight.

    The table holds all of the model's inputs, the target columns, and the columns that `groups` and
    `dates` name. Rows whose status is unresolved are left out, with a warning. If the table holds
    the model's training rows among others, only the others are evaluated, unless `all_rows` is set.
    """
    rows_given = len(weights)
    table, weights = resolved_rows(model.target, table, weights)
    periods = _periods(table, dates) if dates else None
    met, unresolved = membership(model, table, weights), rows_given - len(weights)
    evaluated = met.unseen if met.unseen.any() and not all_rows else np.ones(len(weights), bool)
    given, served = _samples(model, table, weights)
    whole = scored = ScoredSample(model, served)
    training = None
    if not evaluated.all():
        table = {name: column[evaluated] for name, column in table.items()}
        given, scored = given.take(evaluated), ScoredSample(model, served.take(evaluated))
        training = measure_part(whole, "training", ~evaluated)
    sample, by_period = scored.sample, None
    data = summarise_data(model, sample, fingerprint(given), met, evaluated, unresolved)
    if dates and periods:
        by_period = results_by_period(whole, dates.column, periods, evaluated, met.training)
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
        groupings=tuple(group_by(scored, g.column, table[g.column], g.edges) for g in groups),
        ranking=rank_features(model, table, sample),
        validation=validate(scored, training, is_unseen=not data.training_rows),
        periods=by_period,
    )


def _periods(table: Mapping[str, Column], dates: Dates) -> Periods:
    days, _ = read_dates(table[dates.column], dates.column, dates.date_format)
    if np.isnat(days).all():
        raise DataError(f"the date column {dates.column!r} is missing in every row")
    return split_periods(days, dates.length)


def _samples(model: Model, table: Mapping[str, Column], weights: Floats) -> tuple[Sample, Sample]:
    """The rows as they were given, and with their values as the served model reads them."""
    y = outcomes(model.target, table)
    given = Sample(_all_features(model, table), y, weights, model.target)
    if not model.inputs.snaps:
        return given, given
    served = model.read(table)
    snapped = {name: served[name] for name in model.inputs.snaps}
    return given, replace(given, columns=_all_features(model, {**table, **snapped}))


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


def _summarise_actions(scored: ScoredSample) -> dict[Action, SegmentSummary]:
    if scored.actions is None:
        return {}
    return {action: scored.summarise(scored.actions == action.value) for action in Action}
