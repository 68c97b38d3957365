"""`loe audit list` and `show`: print the records of a log."""

import json
from itertools import islice
from typing import Annotated

import typer

from loe_serve.cli.audit import options
from loe_serve.cli.output import escaped, note, warn


def list_records(
    audit: options.Location,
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
    as_json: Annotated[
        bool, typer.Option("--json", help="Print each whole record as a line of JSON.")
    ] = False,
) -> None:
    """List records, oldest first."""
    from loe_serve.audit.locations import open_store
    from loe_serve.audit.rule_pds import with_pds
    from loe_serve.cli.audit.texts import RECORD_HEADINGS, record_line

    only = options.record_filter(rule, model, subject, since, until, request_id)
    only = options.narrowed(only, action, caller, events)
    with open_store(audit) as store:
        if not as_json:
            print(RECORD_HEADINGS)
        record = None
        selected = islice(store.records(only, newest_first=newest_first), limit)
        for record in with_pds(store, selected):
            print(json.dumps(record.to_json()) if as_json else escaped(record_line(record)))
    if record is None:
        note("no record matches")


def show(
    decision_id: str,
    audit: options.Location,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Show one record with its trace, its model's release, and all that followed it."""
    from google.protobuf.json_format import MessageToDict

    from loe_serve.cli.audit.story_texts import story_json, story_lines
    from loe_serve.cli.audit.texts import answer_lines, record_lines
    from loe_serve.operations.look_up import explain_record

    story, explained = explain_record(audit, decision_id)
    record, answer = story.record, explained.answer
    if as_json:
        derived = MessageToDict(answer, preserving_proto_field_name=True) if answer else {}
        print(json.dumps(derived | record.to_json() | story_json(story), indent=2))
    else:
        trace = ["", *answer_lines(answer)] if answer else []
        for line in (*record_lines(record), *trace, *story_lines(story)):
            print(escaped(line))
    if explained.error:
        warn(f"no trace: {explained.error}")
        raise typer.Exit(1)
