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
    assert Trainer(loans, TrainSettings()).undeclared_codes == SpecialCodes((-7,), MONTHS)
    for settings in (
        TrainSettings(special_values=(SpecialCodes((-7,)),)),
        TrainSettings(special_values=(SpecialCodes((-7,), MONTHS),)),
        TrainSettings(policy=read_config({"features": {MONTHS: {}}})),
    ):
        assert Trainer(loans, settings).undeclared_codes is None


def test_the_frontier_scores_each_size_on_held_out_rows(loans):
    points = Trainer(loans, TrainSettings()).frontier()
    assert [point.max_rules for point in points] == [2, 4, 6, 8, 12, 16]
    assert all(point.rules <= point.max_rules and point.auc > 0.5 for point in points)
    assert all(point.r_squared is None for point in points)


def test_a_league_has_no_frontier(loans):
    with pytest.raises(DataError, match="--kind rules"):
        Trainer(loans, TrainSettings(EstimatorKind.LINEAR_LEAGUE)).frontier()
