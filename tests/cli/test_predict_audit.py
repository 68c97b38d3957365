"""`loe predict --audit` scores a file into the audit log."""

import csv
import io

import pytest

from loe_serve.audit.locations import open_store
from loe_serve.audit.releases import read_releases
from tests.commands import loe


@pytest.fixture
def files(routed_scorecard_model, loan_book, tmp_path, monkeypatch):
    monkeypatch.setattr("loe_serve.operations.score.MAX_BATCH_ROWS", 100)
    routed_scorecard_model.save(tmp_path / "loans.loe")
    book = loan_book[:250].assign(customer=[f"{at:04}" for at in range(250)])
    book.to_csv(tmp_path / "book.csv", index=False)
    return tmp_path / "loans.loe", tmp_path / "book.csv", tmp_path / "audit.db"


def test_each_line_has_its_record_within_a_release(files):
    model, data, log = files
    plain = loe("predict", model, data, "--reasons").out
    audited = loe("predict", model, data, "--reasons", "--audit", log, "--subject", "customer").out
    lines = list(csv.DictReader(io.StringIO(audited)))
    with open_store(log) as store:
        records = [record for record in store.records() if record.is_decision]
        (release,) = read_releases(store)
    assert [line.pop("decision_id") for line in lines] == [r.header.decision_id for r in records]
    assert lines == list(csv.DictReader(io.StringIO(plain)))
    assert [r.payload.subject_ref for r in records] == [f"{at:04}" for at in range(250)]
    assert [r.header.outcome.score for r in records] == [int(line["score"]) for line in lines]
    assert release.end
    assert all(map(release.covers, records))
    loe("audit", "verify", "--audit", log)
    loe("audit", "replay", "--audit", log)


def test_a_mistaken_command_leaves_no_log(files):
    model, data, log = files
    for flags, message in [
        (["--subject", "customer"], "--subject needs --audit"),
        (["--audit", log, "--subject", "nobody"], "--subject"),
        (["--audit", log, "--out", log], "--out"),
    ]:
        assert message in loe("predict", model, data, *flags, expect=1).err
    assert not log.exists()


def test_a_faulty_row_is_named_and_the_release_still_ends(files):
    model, data, log = files
    data.write_text(data.read_text().replace(",0149\n", f",{'x' * 300}\n"))
    result = loe("predict", model, data, "--audit", log, "--subject", "customer", expect=1)
    assert "data row 150: subject_ref has 300 characters" in result.err
    with open_store(log) as store:
        assert sum(record.is_decision for record in store.records()) == 100
        assert read_releases(store)[0].end
