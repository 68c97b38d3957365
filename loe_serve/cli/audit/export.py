"""`loe audit export`: writes the records of a log as JSON Lines or CSV."""

import io
import json
import os
import sys
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from loe_serve.cli.audit import options
from loe_serve.cli.output import counted, note
from loe_serve.files import atomic_write

if TYPE_CHECKING:
    from loe_serve.audit.records import Record

_CSV_COLUMNS = (
    *("decision_id", "time", "event", "request_id", "caller", "model", "model_digest"),
    *("prediction", "values", "action", "rule_id", "match", "expert", "code"),
    *("subject_ref", "inputs", "warnings", "reasons", "reason_basis", "error"),
    *("payload", "erased_by", "decision_ids", "before_us", "hold_id", "chain", "sequence"),
    *("score", "pd", "grade"),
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
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Write here, not to stdout.")
    ] = None,
    rule: options.RuleId = None,
    model: options.ModelName = None,
    subject: options.Subject = None,
    since: options.Since = None,
    until: options.Until = None,
    request_id: options.RequestId = None,
) -> None:
    """Write whole records, oldest first."""
    from loe_serve.audit.locations import open_store
    from loe_serve.audit.rule_pds import with_pds

    only = options.record_filter(rule, model, subject, since, until, request_id)
    with open_store(audit) as store:
        records = with_pds(store, store.records(only))
        if out is None:
            if not _write(records, form, sys.stdout):
                note("no record matches")
            return
        options.refuse_to_overwrite(out, audit)
        with atomic_write(out) as stream:
            os.fchmod(stream.fileno(), 0o600)  # it holds personal data, like the log
            text = io.TextIOWrapper(stream, encoding="utf-8", newline="")
            count = _write(records, form, text)
            text.detach()
    note(f"Wrote {counted(count, 'record')} to {out}")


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
