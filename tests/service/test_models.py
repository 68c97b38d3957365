"""A folder of models, and their reloading."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from loe_serve import Client, ModelError
from loe_serve.audit.locations import open_store
from tests.service.support import (
    APPLICANT,
    constant_model,
    eventually,
    mend_writes,
    refusal,
    run_sql,
    running_from,
)

GOOD, BAD = constant_model("good"), constant_model("bad")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "models").mkdir()
    GOOD.save(tmp_path / "models" / "loans.loe")
    return tmp_path / "models"


@pytest.fixture
def service(folder, tmp_path):
    with running_from(folder, tmp_path / "audit.db", reload_seconds=0.01) as started:
        yield started


def reloads(service, result):
    return service.server.runtime.metrics.counts.get(("loe_reloads", result), 0)


def serves(service, model):
    return lambda: service.client.get_model().digest == model.digest


def test_models_come_and_go_and_are_chosen_by_name_or_digest(service, folder):
    (folder / ".unfinished.loe").write_text("no")
    BAD.save(folder / "cards.loe")
    eventually(lambda: reloads(service, "loaded"))
    for key, label in {"loans": "good", "cards": "bad", BAD.digest: "bad"}.items():
        with Client(service.address, model=key) as client:
            assert client.decide(APPLICANT).prediction == label
    assert "several models" in refusal(service.client.decide, APPLICANT).message

    (folder / "loans.loe").unlink()
    eventually(lambda: reloads(service, "removed"))
    with Client(service.address, model=GOOD.digest) as client:
        assert refusal(client.decide, APPLICANT).status == "NOT_FOUND"
    assert (service.client.decide(APPLICANT).model, reloads(service, "failed")) == ("cards", 0)


@pytest.mark.parametrize("content", [BAD.to_bytes()[:-5], b"", None], ids=["cut", "empty", "gone"])
def test_a_bad_file_leaves_the_old_model_and_is_reported_once(service, folder, caplog, content):
    if content is None:
        (folder / "loans.loe").unlink()
    else:
        (folder / "next").write_bytes(content)
        (folder / "next").replace(folder / "loans.loe")
    eventually(lambda: reloads(service, "failed"))
    assert {service.client.decide(APPLICANT).prediction for _ in range(30)} == {"good"}
    assert [record.msg for record in caplog.records] == ["reload failed"]
    BAD.save(folder / "loans.loe")
    eventually(serves(service, BAD))


def test_a_model_serves_only_once_it_is_archived(service, folder):
    run_sql(
        service.audit,
        "CREATE TRIGGER broken BEFORE INSERT ON models BEGIN SELECT RAISE(ABORT, 'no'); END",
    )
    BAD.save(folder / "loans.loe")
    eventually(lambda: reloads(service, "failed"))
    assert service.client.decide(APPLICANT).prediction == "good"
    mend_writes(service.audit)
    eventually(serves(service, BAD))
    with open_store(service.audit) as store:
        assert store.model(BAD.digest).digest == BAD.digest


def test_a_config_maps_links_are_followed(tmp_path):
    for version, model in (("..1", GOOD), ("..2", BAD)):
        (tmp_path / version).mkdir()
        model.save(tmp_path / version / "loans.loe")
    (tmp_path / "..data").symlink_to("..1")
    (tmp_path / "loans.loe").symlink_to("..data/loans.loe")
    with running_from(tmp_path, tmp_path / "audit.db", reload_seconds=0.01) as service:
        assert service.client.decide(APPLICANT).prediction == "good"
        (tmp_path / "..next").symlink_to("..2")
        (tmp_path / "..next").replace(tmp_path / "..data")
        eventually(serves(service, BAD))


def test_under_reloads_each_answer_matches_its_digest(service, folder):
    done = Event()

    def call():
        answers = (service.client.decide(APPLICANT) for _ in iter(done.is_set, True))
        return {(answer.model_digest, answer.prediction) for answer in answers}

    with ThreadPoolExecutor(2) as pool:
        callers = [pool.submit(call) for _ in range(2)]
        try:
            for model in [BAD, GOOD] * 3:
                model.save(folder / "loans.loe")
                eventually(serves(service, model))
        finally:
            done.set()
    assert callers[0].result() | callers[1].result() == {(GOOD.digest, "good"), (BAD.digest, "bad")}


def test_an_empty_folder_does_not_start(tmp_path):
    with pytest.raises(ModelError, match="holds no"), running_from(tmp_path, tmp_path / "audit.db"):
        pass
