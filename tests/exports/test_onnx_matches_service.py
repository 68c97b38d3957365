"""The ONNX export answers as the service does, for missing values and for probabilities."""

import numpy as np
import pytest

from tests.routes import exported, served, train, write_rules
from tests.service.support import clause


@pytest.mark.parametrize("blanks", ["bad", "good"])
def test_onnx_sends_a_blank_where_the_service_does(tmp_path, blanks):
    income = [np.nan] * 10 + [*range(1000, 1040)]
    path = train(tmp_path, {"y": [blanks] * 10 + ["bad"] * 20 + ["good"] * 20, "income": income})
    answer, graph = served(path, {"income": None}), exported(path, {"income": np.nan})
    assert (graph["rule_id"], graph["label"], graph["partial"]) == (answer.rule.id, blanks, False)


def test_onnx_gives_the_probability_and_not_only_the_label(tmp_path):
    y = ["bad"] * 3 + ["good"] * 7 + ["bad"] * 10
    rules = ("good", clause("income", at_most=10)), ("bad", clause("income", above=10))
    path = write_rules(tmp_path, range(1, 21), y, *rules)
    bad = served(path, {"income": 5}).probabilities["bad"]
    assert exported(path, {"income": 5.0})["probabilities"][0] == bad == pytest.approx(3.5 / 11)
