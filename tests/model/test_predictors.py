"""What every kind of model must do, tried on a release's models and on learned scorecards."""

from dataclasses import replace

import numpy as np
import pytest

from loe_serve import Model, load
from loe_serve.cli.demo.loan_book import synthetic_loan_book
from loe_serve.model.predictor import ModelKind
from tests.conftest import ROOT
from tests.scorecards import SEGMENTS, learned

MODELS = {path.stem: load(path) for path in sorted(ROOT.glob("tests/released/0.1.0/*.loe"))}
SCORECARDS = {"one-card": {"max_experts": 1}, "three-cards": {"segments": SEGMENTS}}


@pytest.fixture(scope="module", params=[*MODELS, *SCORECARDS])
def model(request, training_rows):
    if request.param in SCORECARDS:
        return learned(training_rows, **SCORECARDS[request.param])
    return MODELS[request.param]


@pytest.fixture(scope="module")
def training_rows():
    return synthetic_loan_book(1500)


def test_a_stored_model_knows_its_kind():
    for name, model in MODELS.items():
        assert model.kind is (ModelKind.LEAGUE if "league" in name else ModelKind.RULE_SET)


def test_a_model_keeps_its_kind_and_its_answers_in_a_file(model, training_rows):
    stored = Model.from_bytes(model.to_bytes())
    assert stored.kind is model.kind
    assert np.array_equal(stored.predict(training_rows), model.predict(training_rows))


def test_segments_share_out_the_training_rows(model, training_rows):
    segments = model.predictor.segments
    decisions = model.decide_table(model.read(training_rows))
    counted = np.bincount(decisions.segments, minlength=len(segments))
    assert counted.tolist() == [segment.training_rows for segment in segments]


def test_a_row_has_the_risk_that_it_has_in_a_table(model, training_rows):
    rows = training_rows.head(40)
    one_by_one = [model.decide(row).risk for row in rows.to_dict("records")]
    in_table = model.decide_table(model.read(rows)).risks
    assert np.array_equal(np.array(one_by_one, dtype=float), in_table, equal_nan=True)


def test_a_changed_copy_takes_the_format_version_that_its_own_content_needs(model):
    parent = replace(model)
    parent.__dict__["format_version"] = 7  # as if it had been read from a later file
    child = replace(parent)
    assert child.format_version == (2 if model.kind is ModelKind.SCORECARD else 1)
    assert child.to_bytes() == model.to_bytes()
