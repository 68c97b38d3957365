"""Writes logs with decisions on chosen days, and monitors them."""

import json
from datetime import datetime

from loe_serve.audit.filters import Filter
from loe_serve.audit.locations import open_store
from loe_serve.audit.records import microseconds
from loe_serve.audit.writer import Writer
from loe_serve.monitoring.limits import MonitoringLimits
from loe_serve.monitoring.rates import Period
from loe_serve.operations.monitor import OutcomeFile, monitor_decisions
from loe_serve.tables.options import ReadOptions
from tests.audit.support import decision
from tests.commands import loe


def record(log, model, groups, day="2026-03-02", subject=""):
    """Log `count` decisions for each (features, count) in `groups`, and return their IDs."""
    time_ns = microseconds(datetime.fromisoformat(f"{day}T12:00Z")) * 1000
    entries = []
    for features, count in groups:
        entries += [decision(model, features, subject_ref=subject)] * count
    with open_store(log, write=True) as store:
        store.archive(model)
        return Writer(store, lambda: time_ns).append(entries)


def monitored(log, *flags, expect=0):
    """Run `loe monitor --json`, check its exit status, and return the parsed report."""
    return json.loads(loe("monitor", "--audit", log, "--json", *flags, expect=expect).out)


def report_of(log, outcomes=None, **limits):
    """The typed report on a whole log, by week."""
    file = OutcomeFile(outcomes, ReadOptions()) if outcomes else None
    return monitor_decisions(log, Filter(), Period.WEEK, MonitoringLimits(**limits), file)


def breaches(report):
    (model,) = report.models
    return list(report.breaches(model))


def by_name(items):
    return {item["name"]: item for item in items}


def outcomes_file(folder, rows, header="decision_id,outcome"):
    path = folder / "outcomes.csv"
    path.write_text("".join(f"{line}\n" for line in [header, *(f"{a},{b}" for a, b in rows)]))
    return path
