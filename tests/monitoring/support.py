"""Logs written at chosen times, and `loe monitor` as JSON."""

import json
from datetime import datetime

from loe_serve.audit.locations import open_store
from loe_serve.audit.records import microseconds
from loe_serve.audit.writer import Writer
from tests.audit.support import decision
from tests.commands import loe


def record(log, model, groups, day="2026-03-02", subject=""):
    """Logs each (features, count) of `groups`, and returns the IDs in that order."""
    time_ns = microseconds(datetime.fromisoformat(f"{day}T12:00Z")) * 1000
    entries = []
    for features, count in groups:
        entries += [decision(model, features, subject_ref=subject)] * count
    with open_store(log, write=True) as store:
        store.archive(model)
        return Writer(store, lambda: time_ns).append(entries)


def monitored(log, *flags, expect=0):
    return json.loads(loe("monitor", "--audit", log, "--json", *flags, expect=expect).out)


def by_name(items):
    return {item["name"]: item for item in items}


def outcomes_file(folder, rows, header="decision_id,outcome"):
    path = folder / "outcomes.csv"
    path.write_text("".join(f"{line}\n" for line in [header, *(f"{a},{b}" for a, b in rows)]))
    return path
