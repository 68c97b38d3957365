"""Times look-ups in a large audit log on each store: `python -m benchmarks.audit_lookups`."""

import argparse
import os
import re
import tempfile
import time
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

from loe_serve.audit.filters import Filter
from loe_serve.audit.locations import open_store
from loe_serve.audit.records import Entry, Event
from loe_serve.audit.sqlite import SqliteStore
from loe_serve.audit.store import Store
from loe_serve.audit.writer import Writer
from loe_serve.v1.audit_pb2 import Outcome, RecordHeader, RecordPayload
from tests.postgres import running_postgres

GROUP = 1000
REPEATS = 9


def fill(store: Store, records: int) -> tuple[str, float]:
    """Fill a log. Return the last record's ID and the median seconds taken to append a group.

    Each subject has four records, in four consecutive groups. One record in a thousand has the rule
    `rare`.
    """
    rare, *common = (
        Event.of(RecordHeader(model="loans", outcome=Outcome(prediction="good", rule_id=rule)))
        for rule in ["rare", *(f"rule-{n}" for n in range(12))]
    )
    inputs = RecordPayload()
    inputs.inputs.update({f"feature_{n}": n + 0.5 for n in range(8)})
    rest = inputs.SerializeToString()
    writer, seconds = Writer(store), []
    for first in range(0, records, GROUP):
        entries = []
        for position in range(GROUP):
            subject = f"subject-{first // (4 * GROUP)}-{position}"
            payload = RecordPayload(subject_ref=subject).SerializeToString() + rest
            event = common[position % len(common)] if position else rare
            entries.append(Entry(event, f"request-{first + position}", subject, payload))
        started = time.perf_counter()
        receipts = writer.append(entries)
        seconds.append(time.perf_counter() - started)
    if not isinstance(store, SqliteStore):
        store.query("ANALYZE")  # in production, autovacuum gathers these statistics
    return str(receipts[-1]), median(seconds)


def lookups(store: Store, decision_id: str) -> dict[str, Callable[[], Sequence[Any]]]:
    """The look-ups to time, by name. Each returns the records that it found."""
    return {
        "Decision ID": lambda: [store.record(decision_id)],
        "Request ID": lambda: list(store.records(Filter(request_id="request-1500"))),
        "Subject": lambda: list(store.records(Filter(subject_ref="subject-0-7"))),
        "Rule, first 500": lambda: list(islice(store.records(Filter(rule_id="rare")), 500)),
    }


def plan(store: Store, lookup: Callable[[], object]) -> list[str]:
    """Run a look-up, and return the database's plan for the first statement that it sent."""
    with patch.object(store, "query", wraps=store.query) as query:
        lookup()
    sql, values = query.call_args_list[0].args
    explain = "EXPLAIN QUERY PLAN" if isinstance(store, SqliteStore) else "EXPLAIN"
    return [row[-1] for row in store.query(f"{explain} {sql}", values)]


def _measure(title: str, location: str | os.PathLike[str], records: int) -> None:
    """Fill one store, and print the time and the plan of each look-up and of a full scan."""
    with open_store(location, write=True) as store:
        decision_id, appending = fill(store, records)
        print(f"{title}: {records:,} records; {appending * 1e3:.1f} ms to append {GROUP:,}")
        for name, lookup in lookups(store, decision_id).items():
            seconds = []
            for _ in range(REPEATS):
                started = time.perf_counter()
                found = lookup()
                seconds.append(time.perf_counter() - started)
            print(f"  {name}: {len(found):,} found in {median(seconds) * 1e3:.2f} ms")
            for step in plan(store, lookup):
                if re.search(r"Scan|SCAN|SEARCH", step):
                    print(f"      {step.partition('(cost')[0].strip(' ->')}")
        started = time.perf_counter()
        scanned = sum(1 for _ in store.records())
        print(f"  Full scan: {scanned:,} read in {time.perf_counter() - started:.1f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--thousands", type=int, default=1000, help="thousands of records in each store"
    )
    records = max(parser.parse_args().thousands, 2) * GROUP
    with tempfile.TemporaryDirectory() as folder:
        _measure("SQLite", Path(folder) / "audit.db", records)
    with running_postgres() as server:
        _measure("PostgreSQL", server.new_database(), records)


if __name__ == "__main__":
    main()
