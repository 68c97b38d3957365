"""`loe audit export`: writes the records of a log as JSON Lines or CSV."""

import io
import json
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from enum import StrEnum
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from loe_serve.cli.audit import options
from loe_serve.cli.output import counted, note
from loe_serve.errors import AuditError
from loe_serve.files import atomic_write

if TYPE_CHECKING:
    from loe_serve.audit.records import Record

_CSV_COLUMNS = (
    *("decision_id", "time", "event", "request_id", "caller", "model", "model_digest"),
    *("prediction", "values", "action", "rule_id", "match", "expert", "code"),
    *("subject_ref", "inputs", "warnings", "reasons", "reason_basis", "error"),
    *("payload", "erased_by", "decision_ids", "before_us", "hold_id", "chain", "sequence"),
    *("score", "pd", "grade"),
    *("arm", "champion", "challenger", "shadows", "operator", "operator_reason"),
    *("about", "final_action", "underwriter", "underwriter_reason", "loan_status"),
    *("replica", "source", "approvals", "start_id", "cause"),
    *("block_id", "trace_id"),
)


class RecordFormat(StrEnum):
    """The values of --format."""

    JSONL = "jsonl"
    CSV = "csv"


def export(
    audit: options.Location,
    form: Annotated[
        RecordFormat, typer.Option("--format", help="JSON Lines or CSV.")
    ] = RecordFormat.JSONL,
    out: options.Out = None,
    rule: options.RuleId = None,
    model: options.ModelName = None,
    subject: options.Subject = None,
    since: options.Since = None,
    until: options.Until = None,
    request_id: options.RequestId = None,
    action: options.AnsweredAction = None,
    caller: options.Caller = None,
    events: options.Events = None,
    newest_first: options.NewestFirst = False,
    limit: options.Limit = None,
    cursor: Annotated[
        Path | None,
        typer.Option(
            "--cursor-file",
            metavar="FILE",
            dir_okay=False,
            help="Write only the records that no earlier export with this file has written.",
        ),
    ] = None,
) -> None:
    """Write whole records, oldest first."""
    from loe_serve.audit.cursor import cursor_file
    from loe_serve.audit.locations import open_store
    from loe_serve.audit.rule_pds import with_pds

    only = options.record_filter(rule, model, subject, since, until, request_id)
    only = options.narrowed(only, action, caller, events)
    if cursor and newest_first:
        raise AuditError("a cursor reads the oldest records first, so leave out --newest-first")
    # The stack saves the cursor last, and only if the output was written without an error.
    with open_store(audit) as store, ExitStack() as stack:
        if out:
            options.refuse_to_overwrite(out, audit, *([cursor] if cursor else []))
        if cursor:
            options.refuse_to_overwrite(cursor, audit, flag="--cursor-file")
            selected = stack.enter_context(cursor_file(cursor, only)).advance(store)
        else:
            selected = store.records(only, newest_first=newest_first)
        with private_file(out) if out else _standard_output() as stream:
            count = _write(with_pds(store, islice(selected, limit)), form, stream)
    if out:
        note(f"Wrote {counted(count, 'record')} to {out}")
    elif not count:
        note("no new record matches" if cursor else "no record matches")


@contextmanager
def private_file(path: Path) -> Iterator[TextIO]:
    """A stream whose content is durable under `path` once the block has ended."""
    with atomic_write(path) as stream:
        os.fchmod(stream.fileno(), 0o600)  # it holds personal data, like the log
        text = io.TextIOWrapper(stream, encoding="utf-8", newline="")
        yield text
        text.detach()


@contextmanager
def _standard_output() -> Iterator[TextIO]:
    """Yield stdout. Afterwards flush it and, if it is redirected to a file, sync that."""
    yield sys.stdout
    sys.stdout.flush()
    with suppress(io.UnsupportedOperation):  # A stream in memory has no descriptor.
        if stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode):
            os.fsync(sys.stdout.fileno())


def _write(records: Iterable["Record"], form: RecordFormat, stream: TextIO) -> int:
    """Write the records one at a time, and return their number."""
    from loe_serve.tables.writing import CsvWriter

    table = CsvWriter(stream, _CSV_COLUMNS) if form is RecordFormat.CSV else None
    count = 0
    for record in records:
        fields = record.to_json()
        if table:
            table.write([[_cell(fields.get(name))] for name in _CSV_COLUMNS])
        else:
            print(json.dumps(fields), file=stream)
        count += 1
    return count


def _cell(value: object) -> object:
    """A field as one CSV cell. A nested value is written as JSON."""
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else value
