import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier

from loe_serve import DataError, LoEClassifier, LoERegressor, RuleLoEClassifier, RuleLoERegressor
from loe_serve.model.model import Model

ESTIMATORS = [
    RuleLoEClassifier(),
    RuleLoEClassifier(refine=False),
    RuleLoERegressor(),
    LoEClassifier(projection=3, n_rounds=3),
    LoERegressor(expert="linear", n_rounds=3),
]


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_the_order_of_columns_changes_no_answer(estimator, loan_book):
    target = "outcome" if is_classifier(estimator) else "debt_ratio"
    frame, y = loan_book.drop(columns=target).head(600), loan_book[target].head(600)
    tables = frame, frame.iloc[:, ::-1]
    fitted = [clone(estimator).set_params(random_state=0).fit(table, y) for table in tables]
    one, other = (Model.from_bytes(each.model_.to_bytes()) for each in fitted)
    assert one.rules == other.rules
    assert one.league.experts == other.league.experts
    assert one.league.importances == other.league.importances[::-1]
    assert one.training.data_fingerprint == other.training.data_fingerprint
    for model, table in zip((one, other), tables, strict=True):
        np.testing.assert_array_equal(model.predict(table.to_numpy()), one.predict(frame))


def test_numbered_columns_are_never_taken_in_the_wrong_order():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 3)))
    fitted = LoEClassifier(n_rounds=1, random_state=0).fit(frame, frame[0] > 0)
    np.testing.assert_array_equal(fitted.predict(frame[[2, 1, 0]]), fitted.model_.predict(frame))
    with pytest.raises(DataError, match="numbered and out of order"):
        fitted.model_.predict(frame[[2, 1, 0]])
