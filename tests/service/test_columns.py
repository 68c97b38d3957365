"""DecideColumns gives each row what Decide gives it, and records the batch as one block."""

import numpy as np
import pandas as pd
import pytest

from loe_serve import (
    Application,
    DataError,
    LoEClassifier,
    LoERegressor,
    RuleLoERegressor,
    ScoreLoEClassifier,
)
from loe_serve.v1 import decision_pb2 as pb
from tests.commands import loe
from tests.lending.support import lender
from tests.lending.test_table_reasons import grid_rows, with_wording
from tests.scorecards import random_scorecard
from tests.service.support import refusal, running, small_model
from tests.service.test_challengers import bureau_model, serve

TABLE = {"income": [5000, 900, None], "debt": [10, 70, 5], "housing": ["own", "boat", None]}


def rows_of(table):
    return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]


def assert_as_row_by_row(service, rows, subjects=None):
    """Compare the answers and the audit records with those of the same rows, sent one by one."""
    subjects = subjects or [f"s{at}" for at in range(len(rows))]
    table = {name: [row[name] for row in rows] for name in rows[0]}
    together = service.client.decide_columns(table, subject_refs=subjects)
    applications = [Application(row, "", own) for row, own in zip(rows, subjects, strict=True)]
    alone = service.client.decide_batch(applications, omit_traces=True)
    records = {record["decision_id"]: record for record in service.records()}
    for found, expected in zip(together, alone, strict=True):
        first, second = records[found.decision_id], records[expected.decision_id]
        own = ("decision_id", "time", "chain", "sequence", "block_id")
        assert {k: v for k, v in first.items() if k not in own} == {
            k: v for k, v in second.items() if k not in own
        }
        found.decision_id = expected.decision_id
        assert found == expected
    return together


@pytest.mark.parametrize("seed", range(6))
def test_random_scorecards_answer_as_row_by_row(seed, tmp_path):
    rng = np.random.default_rng(seed)
    with running(with_wording(random_scorecard(seed), rng), tmp_path / "audit.db") as service:
        assert_as_row_by_row(service, grid_rows(rng))


def test_a_lenders_rule_set_answers_as_row_by_row(tmp_path):
    rng = np.random.default_rng(0)
    values = {
        "income": [None, -9, 500, 2000, 6000],
        "debt": [None, 10, 45, 90],
        "age": [None, 16, 50],
        "loan_purpose": ["a", "b", "new", None, 3],
    }
    rows = [{n: own[rng.integers(len(own))] for n, own in values.items()} for _ in range(100)]
    with running(lender(), tmp_path / "audit.db") as service:
        assert_as_row_by_row(service, rows)


@pytest.mark.parametrize("estimator", [LoEClassifier, LoERegressor, RuleLoERegressor])
def test_other_kinds_answer_as_row_by_row(estimator, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(size=120), "b": rng.choice(["x", "y"], 120)})
    y = frame["a"] > 0 if estimator is LoEClassifier else frame["a"] + (frame["b"] == "x")
    with running(estimator(random_state=0).fit(frame, y).model_, tmp_path / "audit.db") as service:
        decisions = assert_as_row_by_row(service, frame[:30].to_dict("records"))
        assert len(decisions.as_columns()["prediction"]) == 30


def test_a_data_frame_gives_a_table_of_results(routed_scorecard_model, loan_book, tmp_path):
    frame = loan_book[:300].assign(day=pd.Timestamp("2026-03-01"))
    with running(routed_scorecard_model, tmp_path / "audit.db") as service:
        decisions = service.client.decide_columns(frame)
        bare = service.client.decide_columns(frame, omit_reasons=True).as_columns()
    results = pd.DataFrame(decisions.as_columns())
    assert results["score"].tolist() == routed_scorecard_model.predict_score(frame).tolist()
    assert results["action"].tolist() == routed_scorecard_model.predict_action(frame).tolist()
    assert results["reasons"].tolist() == [tuple(r.text for r in one.reasons) for one in decisions]
    assert results["decision_id"].is_unique
    assert "reasons" not in bare


@pytest.mark.parametrize(
    ("changes", "options", "status", "message"),
    [
        ({"debt": [1, 2, "x"]}, {}, "INVALID_ARGUMENT", "row 2: feature 'debt' takes a number"),
        (
            {"age": [1.0, np.inf, 2.0]},
            {},
            "INVALID_ARGUMENT",
            "row 1: feature 'age' takes a finite",
        ),
        ({"housing": ["a", "b" * 2000, "c"]}, {}, "RESOURCE_EXHAUSTED", "row 1: feature 'housing'"),
        ({"debt": [1, 2]}, {}, "INVALID_ARGUMENT", "column 'debt' has 2 rows"),
        ({"income": [1.0] * 5001}, {}, "RESOURCE_EXHAUSTED", "the batch has 5,001 rows"),
        ({}, {"subject_refs": ["a"]}, "INVALID_ARGUMENT", "there are 1 subject_refs for 3 rows"),
        ({}, {"subject_refs": ["a", "b" * 300, ""]}, "RESOURCE_EXHAUSTED", "row 1: subject_ref"),
        ({}, {"request_id": "r" * 300}, "RESOURCE_EXHAUSTED", "request_id has 300"),
    ],
)
def test_a_faulty_table_is_refused_whole_with_one_record(
    service, changes, options, status, message
):
    error = refusal(service.client.decide_columns, TABLE | changes, **options)
    assert (error.status, error.message[: len(message)]) == (status, message)
    assert [record["decision_id"] for record in service.records()] == [error.record_id]


def test_malformed_columns_are_refused(service):
    assert "absent feature" in refusal(service.client.decide_columns, {"debt": [1]}).message
    assert "no columns" in refusal(service.client.decide_columns, {}).message
    request = pb.DecideColumnsRequest()
    request.columns.add(name="housing").coded.codes.append(4)
    with pytest.raises(Exception, match="row 0: column 'housing' has a code beyond"):
        service.client._stub.DecideColumns(request)
    with pytest.raises(DataError, match="must hold text"):
        service.client.decide_columns(TABLE, subject_refs=[1, 2, 3])


def test_an_empty_table_records_nothing(service):
    assert len(service.client.decide_columns({name: [] for name in TABLE})) == 0
    assert service.records() == []


def test_a_retry_gets_the_first_decisions_even_from_another_model(tmp_path):
    options = {"request_id": "r", "subject_refs": ["a", "b", "c"]}
    with running(small_model(), tmp_path / "audit.db") as service:
        first = list(service.client.decide_columns(TABLE, **options))
        assert list(service.client.decide_columns(TABLE | {"other": [1, 2, 3]}, **options)) == first
    with running(lender(), tmp_path / "audit.db") as service:
        client = service.client
        assert list(client.decide_columns(TABLE, **options)) == first
        assert len(service.records()) == 3
        for table, subjects in [
            (TABLE | {"debt": [10, 70, 6]}, "abc"),
            (TABLE, "abd"),
            ({name: own[:2] for name, own in TABLE.items()}, "ab"),
        ]:
            error = refusal(client.decide_columns, table, request_id="r", subject_refs=[*subjects])
            assert error.status == "ALREADY_EXISTS"
        alone = refusal(client.decide, rows_of(TABLE)[0], request_id="r", subject_ref="a")
        assert alone.status == "ALREADY_EXISTS"


def test_a_single_decisions_id_is_not_free_for_a_table(service):
    service.client.decide(rows_of(TABLE)[0], request_id="r")
    assert refusal(service.client.decide_columns, TABLE, request_id="r").status == "ALREADY_EXISTS"


@pytest.mark.parametrize(
    "pairing", [{"shadow": ["loans=next"]}, {"challenger": ["loans=next:0.5"]}]
)
@pytest.mark.parametrize("bureau", [[550.0, 700.0, None], [550, "faulty", 700], None])
def test_shadows_and_arms_are_as_row_by_row(tmp_path, pairing, bureau):
    rows = rows_of(TABLE | ({"bureau": bureau} if bureau else {})) * 8
    with serve(tmp_path, bureau_model(), **pairing) as service:
        subjects = ["", *map(str, range(len(rows) - 1))]
        assert_as_row_by_row(service, rows, subjects)
        counts = service.server.runtime.samples()
        table = pd.DataFrame(rows)
        first, again = (
            list(service.client.decide_columns(table, request_id="r", subject_refs=subjects))
            for _ in range(2)
        )
    assert first == again
    counted = [n for key, n in counts.items() if key[0] in ("loe_arms", "loe_shadows")]
    assert sum(counted) == 2 * len(rows)
    assert not any(n % 2 for n in counted)
    loe("audit", "replay", "--audit", tmp_path / "audit.db")


def test_records_without_reasons_replay_and_an_erased_table_is_not_repeated(tmp_path):
    table = {"income": [500], "debt": [90], "age": [50], "loan_purpose": ["a"]}
    options = {"request_id": "r", "subject_refs": ["ann"]}
    with running(lender(), tmp_path / "audit.db") as service:
        (first,) = service.client.decide_columns(table, omit_reasons=True, **options)
        alone = service.client.decide(rows_of(table)[0], request_id="r", subject_ref="ann")
        assert (alone.decision_id, list(alone.reasons)) == (first.decision_id, [])
        loe("audit", "replay", "--audit", service.audit)
        loe("audit", "erase", "--subject", "ann", "--reason", "asked", "--audit", service.audit)
        error = refusal(service.client.decide_columns, table, **options)
    assert (error.status, error.record_id) == ("ALREADY_EXISTS", "")


def test_derived_features_answer_as_row_by_row(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(1, 9, (1500, 2)), columns=["amount", "income"])
    is_bad = rng.random(1500) < frame["amount"] / frame["income"] / 4
    frame.loc[::9, "income"] = np.nan
    policy = {"bad_label": "bad", "approve_up_to": 0.2, "decline_from": 0.5}
    estimator = ScoreLoEClassifier(policy=policy | {"derived": {"ratio": "amount / income"}})
    model = estimator.fit(frame, np.where(is_bad, "bad", "good")).model_
    assert model.inputs.derived
    rows = frame[:60].assign(ratio=1.0).to_dict("records")
    rows += [
        {"amount": 3.0, "income": 0.0, "ratio": 1.0},
        {"amount": None, "income": 1.0, "ratio": 1.0},
    ]
    with running(model, tmp_path / "audit.db") as service:
        assert_as_row_by_row(service, rows)
