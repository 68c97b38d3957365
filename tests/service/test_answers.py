from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from loe_serve import Client, DataError, LoEClassifier, LoERegressor, RuleLoERegressor, ServiceError
from loe_serve.audit.locations import open_store
from loe_serve.audit.records import value_json
from loe_serve.audit.replay import Replay
from loe_serve.model.predictor import ModelKind
from loe_serve.service.runtime.archive import Archive
from loe_serve.v1.decision_pb2 import MATCH_FULL, MATCH_PARTIAL, MATCH_UNSPECIFIED
from tests.cases import model_from_case
from tests.service.support import APPLICANT, clause, rule, rule_set, running, small_model


def seen(clauses):
    return [(c.text, value_json(c.observed), c.held) for c in clauses]


def test_an_answer_explains_the_fired_rule_and_its_rivals(service):
    model = small_model()
    answer = service.client.decide(APPLICANT)
    assert (answer.prediction, answer.match) == ("good", MATCH_FULL)
    assert (answer.model, answer.model_digest) == ("loans", model.digest)
    assert dict(answer.probabilities) == pytest.approx({"good": 85.5 / 101, "bad": 15.5 / 101})
    assert (answer.rule.id, answer.rule.rank) == (model.rules[2].id, 3)
    assert answer.rule.text == "income > 3000 and housing is own"
    assert (answer.rule.precision, answer.rule.coverage) == (0.85, 0.1)
    trace = answer.trace
    assert seen(trace.clauses) == [("income > 3000", 5000, True), ("housing is own", "own", True)]
    assert [(r.rank, r.prediction, seen(r.failed)) for r in trace.passed_over] == [
        (1, "bad", [("income <= 1000", 5000, False), ("debt > 50", 10, False)]),
        (2, "bad", [("income is missing", 5000, False)]),
    ]
    assert [r.id for r in trace.also_matched] == [model.rules[3].id]
    assert not answer.warnings


def test_a_partial_match_says_k_of_n(service):
    answer = service.client.decide({"income": 2000, "debt": 30, "housing": "own"})
    assert (answer.match, answer.rule.rank) == (MATCH_PARTIAL, 3)
    assert answer.trace.summary == "1 of 2 clauses held, and no rule held in full"
    assert (answer.trace.clauses_held, answer.trace.clauses_total) == (1, 2)
    assert [c.held for c in answer.trace.clauses] == [False, True]
    assert service.records()[0]["match"] == "MATCH_PARTIAL"


def test_absent_null_and_zero_are_three_things(service):
    others = {"debt": 60, "housing": "rent"}
    with pytest.raises(ServiceError, match=r"INVALID_ARGUMENT.*absent feature 'income'"):
        service.client.decide(others)
    null, zero = (service.client.decide(others | {"income": value}) for value in (None, 0))
    assert seen(null.trace.clauses) == [("income is missing", None, True)]
    assert null.trace.clauses[0].observed.HasField("null_value")
    assert seen(zero.trace.clauses)[0] == ("income <= 1000", 0, True)


def test_unseen_values_are_warned_of_and_recorded(service):
    answer = service.client.decide({"income": 5000, "debt": None, "housing": "boat"})
    assert [warning.feature for warning in answer.warnings] == ["debt", "housing"]
    assert [w["text"] for w in service.records()[0]["warnings"]] == [
        "debt is missing, and was never missing in training",
        "housing is 'boat', which training never saw",
    ]


def test_a_record_holds_the_contracts_inputs_and_no_others(service):
    features = APPLICANT | {"age": 40, "passport": "X1234567"}
    answer = service.client.decide(features, request_id="r-1", subject_ref="c-1")
    (record,) = service.records()
    assert record["inputs"] == APPLICANT | {"age": 40}
    assert (record["decision_id"], record["rule_id"]) == (answer.decision_id, answer.rule.id)
    assert (record["request_id"], record["subject_ref"]) == ("r-1", "c-1")
    assert not any(b"X1234567" in path.read_bytes() for path in service.audit.parent.glob("*-wal"))


def test_every_resolution_case(resolution_cases, tmp_path):
    for case in resolution_cases:
        model, ids = model_from_case(case)
        with running(model, tmp_path / "audit.db") as service:
            for query in case["queries"]:
                answer = service.client.decide(query["features"])
                match = {"full": MATCH_FULL, "partial": MATCH_PARTIAL}[query["match"]]
                expected = (ids[query["rule_id"]], match, query["prediction"])
                assert (answer.rule.id, answer.match, answer.prediction) == expected, query["why"]


def test_concurrent_applicants_each_get_their_own_trace_and_record(loan_model, loan_book, tmp_path):
    rows = loan_book.drop(columns="outcome").head(200).to_dict("records")
    with running(loan_model, tmp_path / "audit.db") as service, ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(service.client.decide, rows))
        records = {record["decision_id"]: record for record in service.records()}
    assert [answer.prediction for answer in answers] == list(loan_model.predict(rows))
    assert len(records) == len(rows)
    for row, answer in zip(rows, answers, strict=True):
        read = loan_model.decide(row).row
        assert records[answer.decision_id]["inputs"] == read
        assert len(answer.trace.passed_over) == answer.rule.rank - 1
        for better, traced in zip(loan_model.rules, answer.trace.passed_over, strict=False):
            assert [(c.feature, value_json(c.observed)) for c in traced.failed] == [
                (c.feature, read[c.feature])
                for c in better.clauses
                if not c.holds(loan_model.by_name[c.feature], read[c.feature])
            ]


def test_awkward_names_are_served_unchanged(tmp_path):
    names = ["debt/income %", "class", "90+ dpd"]
    features = [{"name": name, "kind": "number"} for name in names]
    model = rule_set(features, rule("all", "bad", 90, *(clause(name, above=0) for name in names)))
    with running(model, tmp_path / "audit.db") as service:
        answer = service.client.decide(dict.fromkeys(names, 1))
        assert list(service.client.get_model().required_features) == names
    assert [traced.feature for traced in answer.trace.clauses] == names


def test_the_client_takes_numpy_and_decimal_values(service):
    features = {"income": np.int64(5000), "debt": Decimal("10.5"), "housing": np.str_("own")}
    service.client.decide(features | {"age": np.float32("nan")})
    assert service.records()[0]["inputs"] == APPLICANT | {"debt": 10.5, "age": None}
    with pytest.raises(DataError, match="'income' must be a number, text or None, got a list"):
        service.client.decide(APPLICANT | {"income": [1]})


def test_the_client_passes_dates_and_names_a_callers_mistake(service):
    assert service.client.decide(APPLICANT | {"applied": date(2026, 3, 1)}).prediction == "good"
    with pytest.raises(DataError, match="a row maps names to values, and this is a str"):
        service.client.decide_batch(APPLICANT)
    with pytest.raises(DataError, match="subject_ref must be text"):
        service.client.decide(APPLICANT, subject_ref=17)


@pytest.mark.parametrize("kind", [LoEClassifier, LoERegressor, RuleLoERegressor])
def test_leagues_and_regressions_are_served_and_replayed(kind, tmp_path):
    x = np.random.default_rng(0).normal(size=(300, 2))
    y = np.where(x[:, 0] > 0, 2, 1) if kind is LoEClassifier else x.sum(axis=1)
    model = kind(random_state=0).fit(x, y).model_
    rows = [dict(zip(model.by_name, row, strict=True)) for row in x[:10]]
    with running(model, tmp_path / "audit.db") as service:
        answers = service.client.decide_batch(rows)
        records = service.records()
    if kind is LoEClassifier:
        assert [a.prediction for a in answers] == [str(label) for label in model.predict(rows)]
    else:
        assert [answer.value for answer in answers] == list(model.predict(rows))
        assert [record["values"] for record in records] == [[a.value] for a in answers]
    is_league = model.kind is ModelKind.LEAGUE
    assert all((answer.match == MATCH_UNSPECIFIED) == is_league for answer in answers)
    assert all(answer.HasField("rule") != is_league for answer in answers)
    assert all(("expert" in record) == is_league for record in records)
    with open_store(service.audit) as store:
        assert list(Replay(store.records(), Archive(store).outcome)) == []


def test_a_regression_with_two_outputs_gives_both(tmp_path):
    x = np.random.default_rng(0).normal(size=(300, 2))
    model = RuleLoERegressor(random_state=0).fit(x, x * [1, -2]).model_
    row = dict.fromkeys(model.by_name, 0.5)
    with running(model, tmp_path / "audit.db") as service:
        answer = service.client.decide(row)
    assert list(answer.values) == model.decide(row).prediction
    assert answer.value == answer.values[0]
    assert answer.rule.HasField("squared_error")


def test_get_model_by_name_or_digest_and_without_profiles(service):
    model = small_model()
    for name in ("", "loans", model.digest):
        with Client(service.address, model=name) as client:
            described = client.get_model()
        assert described.digest == model.digest
    assert list(described.required_features) == ["income", "debt", "housing"]
    assert [r.id for r in described.rules] == [r.id for r in model.rules]
    assert [feature.HasField("profile") for feature in described.features] == [False] * 4


def test_health_and_reflection(service):
    name = "loe_serve.v1.DecisionService"
    with grpc.insecure_channel(service.address) as channel:
        for asked in ("", name):
            check = health_pb2.HealthCheckRequest(service=asked)
            status = health_pb2_grpc.HealthStub(channel).Check(check).status
            assert status == health_pb2.HealthCheckResponse.SERVING
        ask = reflection_pb2.ServerReflectionRequest(file_containing_symbol=name)
        (reply,) = reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo(
            iter([ask])
        )
    assert reply.file_descriptor_response.file_descriptor_proto
