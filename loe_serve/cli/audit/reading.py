"""`loe audit list`, `show` and `export`."""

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
from loe_serve.cli.output import counted, note, plain, warn
from loe_serve.errors import AuditError
from loe_serve.files import atomic_write

if TYPE_CHECKING:
    from loe_serve.audit.records import Record

_CSV_COLUMNS = (
    *("decision_id", "time", "event", "request_id", "caller", "model", "model_digest"),
    *("prediction", "values", "action", "rule_id", "match", "expert", "code"),
    *("subject_ref", "inputs", "warnings", "reasons", "reason_basis", "error"),
    *("payload", "erased_by", "decision_ids", "before_us", "hold_id", "chain", "sequence"),
)


class Format(StrEnum):
    JSONL = "jsonl"
    CSV = "csv"


def list_records(
    audit: options.Location,
    rule: options.RuleId = None,
    model: options.ModelName = None,
    subject: options.Subject = None,
    since: options.Since = None,
    until: options.Until = None,
    request_id: options.RequestId = None,
    as_json: Annotated[bool, typer.Option("--json", help="Whole records, a line each.")] = False,
) -> None:
    """List records, oldest first."""
    from loe_serve.audit.locations import open_store
    from loe_serve.cli.audit.texts import RECORD_HEADINGS, record_line

    only = options.chosen(rule, model, subject, since, until, request_id)
    with open_store(audit) as store:
        if not as_json:
            print(RECORD_HEADINGS)
        record = None
        for record in store.records(only):
            print(json.dumps(record.to_json()) if as_json else plain(record_line(record)))
    if record is None:
        note("no record matches")


def show(
    decision_id: str,
    audit: options.Location,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Show one record, with its rule and trace worked out again from the archived model."""
    from google.protobuf.json_format import MessageToDict

    from loe_serve.audit.locations import open_store
    from loe_serve.cli.audit.texts import answer_lines, record_lines
    from loe_serve.service.runtime.archive import Archive

    with open_store(audit) as store:
        record = store.record(decision_id)
        answer, failure = None, None
        try:
            if record.is_decision and not record.erased_by:
                answer = Archive(store).response(record)
        except AuditError as error:
            failure = error
    if as_json:
        derived = MessageToDict(answer, preserving_proto_field_name=True) if answer else {}
        print(json.dumps(derived | record.to_json(), indent=2))
    else:
        for line in record_lines(record) + (["", *answer_lines(answer)] if answer else []):
            print(plain(line))
    if failure:
        warn(f"no trace: {failure}")
        raise typer.Exit(1)


def export(
    audit: options.Location,
    form: Annotated[Format, typer.Option("--format", help="JSON Lines or CSV.")] = Format.JSONL,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Instead of stdout.")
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

    only = options.chosen(rule, model, subject, since, until, request_id)
    with open_store(audit) as store:
        records = store.records(only)
        if out is None:
            _write(records, form, sys.stdout)
            return
        options.refuse_to_overwrite(out, audit)
        with atomic_write(out) as stream:
            os.fchmod(stream.fileno(), 0o600)  # as private as the log
            text = io.TextIOWrapper(stream, encoding="utf-8", newline="")
            count = _write(records, form, text)
            text.detach()
    note(f"Wrote {counted(count, 'record')} to {out}")


def _write(records: Iterable["Record"], form: Format, stream: TextIO) -> int:
    from loe_serve.tables.writing import CsvWriter

    table = CsvWriter(stream, _CSV_COLUMNS) if form is Format.CSV else None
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
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else value
