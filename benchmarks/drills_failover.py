"""The drill that crashes the PostgreSQL primary under load and promotes its standby."""

import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.drills_calls import CALLERS, CallHistory
from benchmarks.drills_server import loe_serve, require, saved_model, wait_until
from loe_serve.audit.locations import open_store
from tests.postgres import Postgres, running_pair, url_of_any

_CUT_OFF_SECONDS = 0.5


class Failovers(NamedTuple):
    answered: int
    retried: int
    records: int
    slowest_recovery_seconds: float
    """From the new primary having a standby to the service being ready."""


def fail_over_repeatedly(folder: Path, rounds: int, synchronous: bool = True) -> Failovers:
    """Put one server through `rounds` failovers, and require that no answered decision is lost."""
    history, recoveries = CallHistory(), []
    with running_pair(synchronous) as (primary, standby):
        audit = url_of_any(primary, standby)
        with loe_serve(saved_model(folder), audit, folder) as server:
            for number in range(rounds):
                with history.under_load(server.address):
                    history.wait_for_answers(200)
                    _crash(primary, standby, cut_off_first=number % 2 == 0)
                    history.wait_for_errors(3 * CALLERS)
                    wait_until(lambda: not server.is_ready(), "readiness to drop")
                    require(server.is_live(), "liveness dropped with the primary")
                    answered = dict(history.answers)
                    standby.promote()
                    primary, standby = standby, primary
                    _require_on(primary, {answer.decision_id for answer in answered.values()})
                    standby.follow(primary)
                    mended = time.monotonic()
                    wait_until(server.is_ready, "readiness to return")
                    recoveries.append(time.monotonic() - mended)
                history.retry_unanswered(server.address)
        statuses = set(history.errors.values())
        require(statuses == {"UNAVAILABLE"}, f"callers got {statuses}")
        records = history.check_log(primary.url())
    retried = len(history.errors)
    return Failovers(len(history.answers) - retried, retried, records, max(recoveries))


def _crash(primary: Postgres, standby: Postgres, *, cut_off_first: bool) -> None:
    """Crash the primary. With `cut_off_first`, the standby misses the primary's last moments.

    On one machine even an asynchronous standby is seldom behind, so a plain crash proves little.
    """
    if cut_off_first:
        standby.stop()
        time.sleep(_CUT_OFF_SECONDS)
    primary.stop()
    if cut_off_first:
        standby.start()


def _require_on(primary: Postgres, decision_ids: set[str]) -> None:
    with open_store(primary.url()) as store:
        lost = decision_ids - {found for (found,) in store.query("SELECT decision_id FROM records")}
    require(not lost, f"{len(lost)} answered decisions are not on the new primary")
