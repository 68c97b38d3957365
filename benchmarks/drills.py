"""Disrupts real servers under load, and checks that no answered decision is lost. Linux only.

python -m benchmarks.drills [kills] [outages] [failovers] [reloads] [releases] [memory]
    [maintenance] [burst] [fairness] [hoarding]

Add --kills N to set the number of kills for each store.
"""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import drills_faults as faults
from benchmarks.drills_failover import fail_over_repeatedly
from benchmarks.drills_kills import kill_repeatedly
from benchmarks.drills_load import burst, fairness, hoarding
from benchmarks.drills_maintenance import maintain_beside_a_writer
from benchmarks.drills_memory import CALLERS, watch_memory
from benchmarks.drills_releases import release_repeatedly
from benchmarks.protocol import print_table, run_parts
from tests.postgres import running_postgres

KILLS = 500
OUTAGES = 5
FAILOVERS = 10
RELOADS = 100
REPLICA_KILLS = 20
MAINTAINED_RECORDS = 200_000
MEMORY_CALLS = 500_000
MEMORY_INTERVALS = 10


def kills() -> None:
    rows = [
        (store, KILLS, route, *_counts(counts))
        for store, folder, audit in _each_store()
        for route, counts in kill_repeatedly(folder, audit, KILLS).items()
    ]
    header = ("Store", "Kills", "Route", "Answered", "Retried", "Already logged", "Records")
    print_table("kill -9", header, rows)


def outages() -> None:
    results = {}
    with _folder() as folder, _folder() as disk, faults.small_disk(disk) as mounted:
        if mounted:
            results["SQLite, full disk"] = faults.interrupt_store(
                folder, str(disk / "audit.db"), lambda _: faults.disk_filled(disk), OUTAGES
            )
    with _folder() as folder:
        results["SQLite, file size limit"] = faults.interrupt_store(
            folder, str(folder / "audit.db"), faults.file_size_limited, OUTAGES
        )
    with _folder() as folder, running_postgres() as postgres:
        results["PostgreSQL, crash and restart"] = faults.interrupt_store(
            folder, postgres.new_database(), lambda _: faults.postgres_stopped(postgres), OUTAGES
        )
    rows = [
        (name, OUTAGES, *_counts(counts), f"{seconds:.1f}")
        for name, (*counts, seconds) in results.items()
    ]
    header = ("Outage", "Rounds", "Answered", "UNAVAILABLE, then retried", "Records")
    print_table("Outages of the store", (*header, "Slowest return of readiness (s)"), rows)


def failovers() -> None:
    with _folder() as folder:
        *counts, seconds = fail_over_repeatedly(folder, FAILOVERS)
    header = ("Failovers", "Answered", "UNAVAILABLE, then retried", "Records")
    row = (FAILOVERS, *_counts(counts), f"{seconds:.1f}")
    print_table("Failovers", (*header, "Slowest return of readiness (s)"), [row])


def reloads() -> None:
    rows = [
        (store, RELOADS, *_counts(faults.reload_repeatedly(folder, audit, RELOADS)))
        for store, folder, audit in _each_store()
    ]
    header = ("Store", "Reloads", "Answered", "Failed", "Models that answered", "Records")
    print_table("Reloads", header, rows)


def releases() -> None:
    rows = [
        (store, REPLICA_KILLS, *_counts(release_repeatedly(folder, audit, REPLICA_KILLS)))
        for store, folder, audit in _each_store()
    ]
    header = ("Store", "Kills", "Reloads", "Decisions", "Releases", "Without an end", "Exports")
    print_table("Releases and cursors", (*header, "Records exported", "Of those, late"), rows)


def memory() -> None:
    calls_each = MEMORY_CALLS // MEMORY_INTERVALS // CALLERS
    with _folder() as folder:
        seen = watch_memory(folder, str(folder / "audit.db"), MEMORY_INTERVALS, calls_each)
    rows = [(f"{calls:,}", f"{mb:.1f}") for calls, mb in seen.resident_mb.items()]
    print_table(f"Memory, with {seen.records:,} records verified", ("Calls", "Resident MB"), rows)


def maintenance() -> None:
    rows = [
        (store, f"`{command}`", f"{seconds:.1f}", f"{commits:,}", f"{slowest * 1000:,.0f}")
        for store, _, audit in _each_store()
        for command, seconds, commits, slowest in maintain_beside_a_writer(
            audit, MAINTAINED_RECORDS
        )
    ]
    header = ("Store", "Command", "Seconds", "Commits beside it", "Slowest commit (ms)")
    print_table(f"Maintenance of {MAINTAINED_RECORDS:,} records", header, rows)


def _each_store() -> Iterator[tuple[str, Path, str]]:
    with _folder() as folder:
        yield "SQLite", folder, str(folder / "audit.db")
    with _folder() as folder, running_postgres() as postgres:
        yield "PostgreSQL", folder, postgres.new_database()


@contextmanager
def _folder() -> Iterator[Path]:
    with TemporaryDirectory(prefix="loe-drill-") as name:
        yield Path(name)


def _counts(numbers: tuple[int, ...] | list[int]) -> list[str]:
    return [f"{number:,}" for number in numbers]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--kills", type=int, default=KILLS, metavar="N")
    options, sys.argv[1:] = parser.parse_known_args()
    KILLS = options.kills
    faults_and_changes = [kills, outages, failovers, reloads, releases]
    run_parts([*faults_and_changes, memory, maintenance, burst, fairness, hoarding])
