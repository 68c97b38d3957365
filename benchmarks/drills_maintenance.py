"""Runs each maintenance command on a large log, and times the commits of a writer beside it."""

import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.audit_lookups import fill
from loe_serve.audit.locations import open_store
from loe_serve.audit.records import Entry, Event
from loe_serve.audit.verification import Verification
from loe_serve.audit.writer import Writer
from loe_serve.v1.audit_pb2 import Outcome, RecordHeader, RecordPayload

_LOE_AUDIT = [sys.executable, "-c", "from loe_serve.cli.main import main; main()", "audit"]
# The peer of `erase`: SQLite's own way to rewrite a file.
_VACUUM = "import sqlite3, sys; sqlite3.connect(sys.argv[1], timeout=60).execute('VACUUM')"
_ERASED = ("first-applicant", "second-applicant")
_SECONDS_BETWEEN_COMMITS = 0.01


class MaintenanceTimes(NamedTuple):
    """How long a command took, and how long the slowest commit beside it did."""

    command: str
    seconds: float
    commits: int
    slowest_commit_seconds: float


def maintain_beside_a_writer(audit: str, records: int) -> Iterator[MaintenanceTimes]:
    """Fill a log and run each command. A failed commit or a faulty log raises an error."""
    commands = {
        "verify": ["verify"],
        "erase --no-rewrite": ["erase", "--subject", _ERASED[0], "--no-rewrite"],
        "erase": ["erase", "--subject", _ERASED[1]],
        "erase, of nobody": ["erase", "--subject", "nobody"],
    }
    programs = {name: [*_LOE_AUDIT, *flags, "--audit", audit] for name, flags in commands.items()}
    is_file = "://" not in audit
    with open_store(audit, write=True) as store:
        writer = Writer(store)
        writer.append([_entry(subject) for subject in _ERASED * 4])
        fill(store, records)
        if not is_file:
            del programs["erase --no-rewrite"]
        for name, program in programs.items():
            yield _time_beside(writer, name, program)
        if is_file:
            _require_gone(Path(audit), *_ERASED)
            yield _time_beside(writer, "VACUUM", [sys.executable, "-c", _VACUUM, audit])
        if faults := list(Verification(store)):
            raise AssertionError(f"the log does not verify: {faults[0]}")


def _entry(subject: str) -> Entry:
    event = Event.of(RecordHeader(outcome=Outcome(prediction="good", rule_id="live")))
    return Entry(event, "", subject, RecordPayload(subject_ref=subject).SerializeToString())


def _time_beside(writer: Writer, name: str, program: list[str]) -> MaintenanceTimes:
    entry = _entry("live")
    commits, started = [], time.perf_counter()
    with subprocess.Popen(program, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        while process.poll() is None:
            before = time.perf_counter()
            writer.append([entry])
            commits.append(time.perf_counter() - before)
            time.sleep(_SECONDS_BETWEEN_COMMITS)
        if process.returncode:
            raise AssertionError(f"{name} failed: {process.communicate()[0]!r}")
    return MaintenanceTimes(name, time.perf_counter() - started, len(commits), max(commits))


def _require_gone(log: Path, *subjects: str) -> None:
    """Search in another process, because closing the file here would drop SQLite's locks on it."""
    for subject in subjects:
        search = subprocess.run(["grep", "-qaF", subject, log, f"{log}-wal"], check=False)
        if search.returncode != 1:
            raise AssertionError(f"{subject} is still on the disk")
