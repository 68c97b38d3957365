"""A real `loe serve` through a failover and through a restart of its pooler."""

from contextlib import contextmanager

import pytest

from benchmarks.drills_failover import fail_over_repeatedly
from benchmarks.drills_faults import interrupt_store
from benchmarks.drills_server import DrillFailure
from tests.postgres import running_pgbouncer


def test_a_failover_to_a_synchronous_standby_loses_no_answer(tmp_path):
    failovers = fail_over_repeatedly(tmp_path, rounds=1)
    assert failovers.records == failovers.answered + failovers.retried > failovers.answered


def test_an_asynchronous_standby_fails_the_drill(tmp_path):
    with pytest.raises(DrillFailure, match="not on the new primary"):
        fail_over_repeatedly(tmp_path, rounds=1, synchronous=False)


def test_a_poolers_restart_gives_errors_until_it_is_over(tmp_path, postgres):
    @contextmanager
    def pooler_stopped(_):
        pooler.stop()
        try:
            yield
        finally:
            pooler.start()

    with running_pgbouncer(postgres) as pooler:
        audit = postgres.new_database().replace(str(postgres.folder), str(pooler.folder))
        outages = interrupt_store(tmp_path, audit, pooler_stopped, rounds=1)
    assert outages.records == outages.answered + outages.retried > outages.answered
