"""Training from a file as a library call: the task, the special codes and the frontier."""

import pandas as pd
import pytest

from loe_serve import DataError
from loe_serve.lending.policy.config import read_config
from loe_serve.model.predictor import ModelKind
from loe_serve.operations.train import Trainer, read_training_data
from loe_serve.operations.train_settings import (
    ColumnRoles,
    EstimatorKind,
    PredictionTask,
    SpecialCodes,
    TrainSettings,
)
from loe_serve.tables.options import ReadOptions

MONTHS = "months_since_delinquency"


def read(folder, frame, target, **roles):
    frame.to_csv(folder / "d.csv", index=False)
    return read_training_data(folder / "d.csv", ReadOptions(), ColumnRoles(target, **roles))


@pytest.fixture
def loans(loan_book, tmp_path):
    return read(tmp_path, loan_book.head(400), "outcome")


@pytest.mark.parametrize(
    ("values", "asked", "task", "guessed_from"),
    [
        (["a", "b", "c"], None, PredictionTask.CLASSIFICATION, None),
        ([0, 1], None, PredictionTask.CLASSIFICATION, None),
        (range(20), None, PredictionTask.CLASSIFICATION, 20),
        (range(21), None, PredictionTask.REGRESSION, 21),
        ([0.5, 1, 2], None, PredictionTask.REGRESSION, 3),
        (range(5), PredictionTask.REGRESSION, PredictionTask.REGRESSION, None),
    ],
)
def test_the_target_decides_the_task_unless_it_is_given(
    tmp_path, values, asked, task, guessed_from
):
    data = read(tmp_path, pd.DataFrame({"x": 1.5, "y": [*values] * 2}), "y", task=asked)
    assert (data.task, data.task_guessed_from) == (task, guessed_from)


def test_a_column_that_is_left_out_gives_a_warning_and_may_be_in_the_policy(loan_book, tmp_path):
    with pytest.warns(UserWarning, match="customer_id"):
        data = read(tmp_path, loan_book.head(200).assign(customer_id=range(200)), "outcome")
    settings = TrainSettings(EstimatorKind.TREE_LEAGUE, prohibit=("customer_id", "job"), experts=2)
    model = Trainer(data, settings).fit()
    assert (model.kind, len(model.league.experts)) == (ModelKind.LEAGUE, 2)
    assert not {"customer_id", "job"} & set(model.by_name)


def test_likely_codes_are_reported_until_they_are_declared(loans):
    def codes(settings):
        columns = Trainer(loans, settings).screening.columns
        return {column.name: list(column.codes) for column in columns if column.codes}

    assert codes(TrainSettings()) == {MONTHS: [-7]}
    for settings in (
        TrainSettings(special_values=(SpecialCodes((-7,)),)),
        TrainSettings(special_values=(SpecialCodes((-7,), MONTHS),)),
        TrainSettings(policy=read_config({"features": {MONTHS: {}}})),
    ):
        assert not codes(settings)


def test_the_frontier_scores_each_size_on_held_out_rows(loans):
    points = Trainer(loans, TrainSettings()).frontier()
    assert [point.max_rules for point in points] == [2, 4, 6, 8, 12, 16]
    assert all(point.rules <= point.max_rules and point.auc > 0.5 for point in points)
    assert all(point.r_squared is None for point in points)


def scorecard_settings(**fields):
    policy = read_config({"bad_label": "default"})
    return TrainSettings(EstimatorKind.SCORECARD, policy=policy, experts=1, **fields)


def test_a_scorecards_frontier_has_the_sizes_that_fit_its_columns_and_forced_features(loans):
    settings = scorecard_settings(max_features=6, force=("job", "housing", "purpose", "debt_ratio"))
    points = Trainer(loans, settings).frontier()
    assert [point.max_features for point in points] == [5, 6, 7]
    assert all(4 <= point.features <= point.max_features for point in points)
    assert all(point.cards == 1 and point.bins >= point.features for point in points)


@pytest.mark.filterwarnings("ignore:.*is in only 2 of the rows")
def test_a_scorecards_frontier_ranks_by_the_bad_label_and_needs_both_classes_held_out(tmp_path):
    frame = pd.DataFrame({"x": [1.5, 2.5] * 100, "outcome": ["default", "repaid"] * 100})
    (point,) = Trainer(read(tmp_path, frame, "outcome"), scorecard_settings()).frontier()
    assert (point.features, point.bins, point.auc, point.gini) == (1, 2, 1, 1)
    # With this seed, both bad rows fall among the three quarters that are fitted.
    frame["outcome"] = ["default"] * 2 + ["repaid"] * 198
    with pytest.raises(DataError, match="too few rows"):
        Trainer(read(tmp_path, frame, "outcome"), scorecard_settings(seed=1)).frontier()


def test_a_scorecards_frontier_does_not_hide_a_faulty_setting(loans):
    with pytest.raises(DataError, match="'jbo'"):
        Trainer(loans, scorecard_settings(force=("jbo",))).frontier()


def test_a_league_has_no_frontier(loans):
    with pytest.raises(DataError, match="--kind rules"):
        Trainer(loans, TrainSettings(EstimatorKind.LINEAR_LEAGUE)).frontier()
