from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from threading import current_thread

import pandas as pd
import pytest

from loe_serve import Application, Client, DataError, ServiceError, load
from loe_serve.audit.locations import open_store
from loe_serve.audit.retention import Retention
from loe_serve.audit.store import Store
from loe_serve.lending.reasons.advisor import Advisor
from loe_serve.model.league.encoding import vectors
from loe_serve.service.runtime import archive
from tests.lending.support import GOOD, lender
from tests.service.support import (
    APPLICANT,
    clause,
    refusal,
    rule,
    rule_set,
    running,
    running_from,
    small_model,
)


def test_a_retry_gets_the_first_answer_and_adds_no_record(service):
    first = service.client.decide(APPLICANT, request_id="r\0-1", subject_ref="c\0-1")
    reordered = dict(reversed(APPLICANT.items())) | {"ignored": 1}
    assert service.client.decide(reordered, request_id="r\0-1", subject_ref="c\0-1") == first
    assert len(service.records()) == 1


@pytest.mark.parametrize(
    ("features", "subject_ref"),
    [({"income": 5001}, "c-1"), ({"age": 30}, "c-1"), ({"income": "text"}, "c-1"), ({}, "c-2")],
)
def test_an_id_reused_for_another_request_is_refused(service, features, subject_ref):
    service.client.decide(APPLICANT, request_id="r-1", subject_ref="c-1")
    with pytest.raises(ServiceError, match="ALREADY_EXISTS") as caught:
        service.client.decide(APPLICANT | features, request_id="r-1", subject_ref=subject_ref)
    _, refusal = service.records()
    assert (refusal["decision_id"], refusal["code"]) == (caught.value.record_id, "ALREADY_EXISTS")


def test_a_refusal_claims_no_id(service):
    with pytest.raises(ServiceError, match="INVALID_ARGUMENT"):
        service.client.decide({}, request_id="r-1")
    assert service.client.decide(APPLICANT, request_id="r-1").prediction == "good"


def test_simultaneous_retries_share_one_record(service):
    with ThreadPoolExecutor(16) as pool:
        ids = [f"r-{index // 8}" for index in range(64)]
        answers = list(pool.map(lambda id_: service.client.decide(APPLICANT, request_id=id_), ids))
    recorded = {record["request_id"]: record["decision_id"] for record in service.records()}
    assert [answer.decision_id for answer in answers] == [recorded[id_] for id_ in ids]
    assert len(service.records()) == 8


def test_retries_inside_a_batch(service):
    earlier = service.client.decide(APPLICANT, request_id="old")
    other = APPLICANT | {"debt": 11}
    rows = [(APPLICANT, "old"), (other, "old"), (other, "new"), (other, "new"), (APPLICANT, "new")]
    results = service.client.decide_batch([Application(*row) for row in rows])
    assert results[0] == earlier
    assert results[2] == results[3]
    assert (results[1].status, results[4].status) == ("ALREADY_EXISTS", "ALREADY_EXISTS")
    events = [record["event"] for record in service.records()]
    assert sorted(events) == ["decision", "decision", "refusal", "refusal"]


def test_a_retry_outlives_a_restart_with_a_model_that_would_refuse_it(tmp_path):
    with running(small_model(), tmp_path / "audit.db") as service:
        first = service.client.decide(APPLICANT, request_id="r-1")
    features = [{"name": "score", "kind": "number"}]
    successor = rule_set(features, rule("low", "bad", 90, clause("score", at_most=500)))
    with running(successor, tmp_path / "audit.db", name="scores") as service:
        assert service.client.decide(APPLICANT, request_id="r-1") == first
        assert service.client.decide_batch([Application(APPLICANT, "r-1")]) == [first]
        assert len(service.records()) == 1


def test_a_retry_gets_the_recorded_reasons_though_an_upgrade_words_them_anew(tmp_path, monkeypatch):
    declined, reasons = GOOD | {"income": 1000, "debt": 70}, Advisor.reasons

    def reworded(advisor, decision):
        found = reasons(advisor, decision)
        return found._replace(reasons=[own._replace(text="new") for own in found.reasons])

    with running(lender(max_reasons=1), tmp_path / "audit.db") as service:
        first = service.client.decide(declined, request_id="r-1")
        monkeypatch.setattr(Advisor, "reasons", reworded)
        assert service.client.decide(declined).reasons[0].text == "new"
        assert service.client.decide(declined, request_id="r-1") == first
        assert service.client.decide_batch([Application(declined, "r-1")]) == [first]
    assert (len(first.reasons), first.more_reasons) == (1, True)


def test_archived_models_load_off_the_event_loop_and_with_no_cliff(tmp_path, monkeypatch):
    (folder := tmp_path / "models").mkdir()
    features = [{"name": "income", "kind": "number"}]
    for cut in range(9):
        model = rule_set(features, rule("any", "good", 90, clause("income", above=cut)))
        model.save(folder / f"{cut}.loe")
    with running_from(folder, tmp_path / "audit.db") as service:
        firsts = []
        for name in map(str, range(9)):
            with Client(service.address, model=name) as client:
                firsts.append(client.decide(APPLICANT, request_id=name))
    threads, read_model = [], Store.model

    def noting_the_thread(store, digest):
        threads.append(current_thread().name)
        return read_model(store, digest)

    monkeypatch.setattr(archive, "_CACHED_MODELS", 8)
    monkeypatch.setattr(Store, "model", noting_the_thread)
    with running(small_model(), tmp_path / "audit.db") as service:
        rows = [Application(APPLICANT, str(cut)) for cut in range(9)]
        assert service.client.decide_batch(rows * 20) == firsts * 20
    assert 9 <= len(threads) < 60
    assert all(name.startswith("asyncio_") for name in threads)


def test_retrying_an_erased_request_stores_nothing_and_says_why(service):
    client, row = service.client, Application(APPLICANT, "r-1", "c-1")
    client.decide(APPLICANT, request_id="r-1", subject_ref="c-1")
    with open_store(service.audit, write=True) as store:
        assert Retention(store).erase("c-1") == 1
    before = service.records()
    single = refusal(client.decide, APPLICANT, request_id="r-1", subject_ref="c-1")
    for error in (single, *client.decide_batch([row]), *client.decide_stream([row])):
        assert (error.status, "was erased" in error.message) == ("ALREADY_EXISTS", True)
    assert service.records() == before


def test_a_subject_too_long_to_erase_leaves_nothing_personal(service):
    service.client.decide(APPLICANT, request_id="taken")
    for request_id in ("", "taken"):
        refusal(service.client.decide, APPLICANT, request_id=request_id, subject_ref="c" * 300)
    assert [(r["subject_ref"], r["inputs"]) for r in service.records()[1:]] == [("", {})] * 2


@pytest.mark.parametrize("name", ["linear-league", "regression-league"])
def test_an_overflow_is_refused_by_every_route(tmp_path, name):
    model = load(Path(__file__).parents[1] / "released" / "0.1.0" / f"{name}.loe")
    steep = [
        replace(own, linear=replace(own.linear, coefficients=vectors(own.linear.matrix * 1e9)))
        if own.linear
        else own
        for own in model.league.experts
    ]
    model = replace(model, league=replace(model.league, experts=tuple(steep)))
    row = {f.name: 1e308 if f.is_number else None for f in model.features}
    for decide, given in ((model.decide, row), (model.predict, pd.DataFrame([row]))):
        with pytest.raises(DataError, match="no finite answer"):
            decide(given)
    with running(model, tmp_path / "audit.db") as service:
        assert refusal(service.client.decide, row).status == "INVALID_ARGUMENT"
        assert [record["event"] for record in service.records()] == ["refusal"]
