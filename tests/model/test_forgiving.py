from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from loe_serve import ScoreLoEClassifier
from loe_serve.model.features import Feature, Kind


@pytest.mark.parametrize(
    ("categories", "sent", "read"),
    [
        (["36 months"], " 36  MONTHS\t", "36 months"),
        ([" 36 months"], "36 months", " 36 months"),
        (["Zürich"], "ZU\N{COMBINING DIAERESIS}RICH", "Zürich"),
        (["no", "yes"], True, "yes"),
        (["N", "Y"], 0, "N"),
        (["false", "true"], "Yes", "true"),
        (["F", "M"], False, "false"),
        (["0", "1", "2"], True, "true"),
        (["1", "2"], "2.0", "2"),
        (["a"], " n/a ", None),
        (["a"], "  ", None),
        (["NA", "SA"], "na", "NA"),
        (["Rent", "rent"], "rent", "rent"),
        (["Rent", "rent"], "RENT", "RENT"),
    ],
)
def test_a_forgiving_feature_matches_other_spellings_and_an_exact_one_does_not(
    categories, sent, read
):
    exact = Feature("c", Kind.CATEGORY, categories=tuple(categories))
    assert replace(exact, forgiving=True).read(sent) == read
    if isinstance(sent, str):
        assert exact.read(sent) == sent


def test_four_byte_floats_score_as_their_decimals_even_when_widened():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"ratio": rng.integers(0, 100, 3000) / 100})
    y = frame["ratio"] > rng.random(3000)
    narrow = frame.astype(np.float32)
    model = ScoreLoEClassifier(random_state=0).fit(narrow, y).model_
    assert model.digest == ScoreLoEClassifier(random_state=0).fit(frame, y).model_.digest
    expected, widened = model.predict_score(frame).tolist(), narrow.astype(float)
    assert model.predict_score(narrow).tolist() == expected
    assert model.predict_score(widened).tolist() == expected
    assert [model.decide(row).score for row in widened.to_dict("records")] == expected
    exact = replace(model, features=tuple(replace(f, forgiving=False) for f in model.features))
    assert exact.predict_score(narrow).tolist() != expected
