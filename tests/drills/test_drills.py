"""A few rounds of each drill in benchmarks/, and proof that their checks can fail."""

import pytest

from benchmarks import drills_faults as faults
from benchmarks import drills_kills, drills_memory
from benchmarks.drills_calls import CallHistory
from benchmarks.drills_senders import BLOCK_ROWS, as_block
from benchmarks.drills_server import DrillFailure, loan_model
from tests.postgres import running_postgres
from tests.service.support import run_sql, running


@pytest.fixture(params=["sqlite", "postgres"])
def audit(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "audit.db")
    return request.getfixturevalue("postgres").new_database()


def test_kills_lose_no_answer_and_double_no_retry(tmp_path, audit):
    kills = drills_kills.kill_repeatedly(tmp_path, audit, rounds=5)
    assert sum(route.retried for route in kills.values()) >= 5
    for name, rows in {"gRPC": 1, "HTTP": 1, "Blocks": BLOCK_ROWS}.items():
        assert kills[name].records == rows * (kills[name].answered + kills[name].retried) > 0


def test_a_log_that_cannot_grow_gives_errors_until_it_can(tmp_path):
    audit = str(tmp_path / "audit.db")
    outages = faults.interrupt_store(tmp_path, audit, faults.file_size_limited, rounds=1)
    assert outages.records == outages.answered + outages.retried > outages.answered


def test_a_postgres_restart_gives_errors_until_it_is_over(tmp_path):
    with running_postgres() as own:
        outages = faults.interrupt_store(
            tmp_path, own.new_database(), lambda _: faults.postgres_stopped(own), rounds=1
        )
    assert outages.records == outages.answered + outages.retried > outages.answered


def test_reloads_fail_no_call(tmp_path):
    reloads = faults.reload_repeatedly(tmp_path, str(tmp_path / "audit.db"), reloads=5)
    assert (reloads.failed, reloads.models_answering) == (0, 6)


def test_memory_that_grows_after_warming_fails_the_drill():
    drills_memory.check_flat({0: 60.0, 100: 80.0, 200: 81.0, 300: 80.5})
    with pytest.raises(DrillFailure, match="memory grew"):
        drills_memory.check_flat({0: 60.0, 100: 80.0, 200: 83.0, 300: 86.0})


@pytest.fixture
def history(tmp_path):
    history = CallHistory()
    with (
        running(loan_model(), tmp_path / "audit.db") as service,
        history.under_load(service.address),
    ):
        history.wait_for_answers(10)
    return history


LAST = "WHERE decision_id = (SELECT max(decision_id) FROM records)"
# The last decision, and the end of its model's release, which follows it.
TAIL = "WHERE decision_id >= (SELECT max(decision_id) FROM records WHERE rule_id IS NOT NULL)"
CUT_TAIL = ";".join(f"DELETE FROM {table} {TAIL}" for table in ("events", "payloads", "records"))


@pytest.mark.parametrize(
    ("damage", "failure"),
    [
        (CUT_TAIL, "has 0 records"),
        (f"UPDATE records SET rule_id = 'other' {LAST}", "does not verify"),
    ],
)
def test_a_damaged_log_fails_the_drill(history, tmp_path, damage, failure):
    run_sql(tmp_path / "audit.db", damage)
    with pytest.raises(DrillFailure, match=failure):
        history.check_log(str(tmp_path / "audit.db"))


def test_a_record_without_an_answer_fails_the_drill(history, tmp_path):
    del history.answers[0]
    with pytest.raises(DrillFailure, match="belong to no answer"):
        history.check_log(str(tmp_path / "audit.db"))


def test_a_wrong_last_row_of_a_block_fails_the_drill(tmp_path):
    history, audit = CallHistory([as_block]), tmp_path / "audit.db"
    with running(loan_model(), audit) as service, history.under_load(service.address):
        history.wait_for_answers(2)
    assert history.check_log(str(audit)) == BLOCK_ROWS * len(history.answers)
    history.further_rows[0][-1] = history.further_rows[0][-1]._replace(rule_id="other")
    with pytest.raises(DrillFailure, match="the log has"):
        history.check_log(str(audit))


def test_an_answer_from_another_model_fails_the_drill(history, tmp_path):
    served, other = loan_model(), loan_model(5000)
    faults.check_answers(history.answers, [served, other])
    history.answers[0] = history.answers[0]._replace(model_digest=other.digest)
    with pytest.raises(DrillFailure, match="that model fires"):
        faults.check_answers(history.answers, [served, other])
    with pytest.raises(DrillFailure, match="the log has"):
        history.check_log(str(tmp_path / "audit.db"))
