"""Builds small logs, and reads and edits them on either store."""

import json

import psycopg
from typer.testing import CliRunner

from loe_serve.audit.locations import open_store
from loe_serve.audit.records import Entry, Event
from loe_serve.audit.replay import Replay
from loe_serve.audit.verification import Verification
from loe_serve.audit.writer import Writer
from loe_serve.cli.audit.commands import app
from loe_serve.service.runtime.answers import ServedModel
from loe_serve.service.runtime.archive import Archive
from loe_serve.v1.audit_pb2 import Outcome, RecordHeader, RecordPayload
from tests.service.support import run_sql

MARKUP = "=[red]\x1b[2J\n"


def entry(request_id="", subject_ref="", rule_id="r1", caller=""):
    """A decision that names no model, for tests that need only a valid record."""
    event = Event.of(RecordHeader(outcome=Outcome(prediction="good", rule_id=rule_id)))
    payload = RecordPayload(subject_ref=subject_ref).SerializeToString()
    return Entry(event, request_id, subject_ref, payload, caller=caller)


def event(payload=None, **header):
    """An entry with these fields in its header."""
    payload = payload or RecordPayload()
    kind = Event.of(RecordHeader(**header))
    return Entry(kind, "", payload.subject_ref, payload.SerializeToString())


def decision(model, features, request_id="", subject_ref=""):
    """The entry that the service would write for this applicant."""
    inputs = RecordPayload().inputs
    inputs.update(features)
    answer = ServedModel("loans", model).answer(inputs, subject_ref, trace=False)
    return Entry(answer.event, request_id, subject_ref, answer.payload)


def write(log, model, entries):
    """Archive the model, commit each entry to one chain, and return their IDs."""
    with open_store(log, write=True) as store:
        store.archive(model)
        writer = Writer(store)
        return [writer.append([one])[0] for one in entries]


def summary(store):
    """Verify a log, and return its faults and its numbers of records and chains."""
    check = Verification(store)
    return list(check), check.records, check.chains


def faults(log, signed=None):
    with open_store(log) as store:
        return list(Verification(store, signed))


def replayed(log):
    """Replay a log, and return the differences and the finished replay, which has the counts."""
    with open_store(log) as store:
        archive = Archive(store)
        replay = Replay(store.records(), archive.outcome, archive.payload)
        return list(replay), replay


def is_postgres(log):
    return str(log).startswith("postgresql://")


def edit(log, script):
    """Run SQL directly on a log's database, as someone who edits it by hand would."""
    if is_postgres(log):
        with psycopg.connect(log) as connection:
            connection.execute(script)
    else:
        run_sql(log, script)


def blob(log, data):
    """Bytes as a SQL literal for this log's database."""
    return f"'\\x{data.hex()}'::bytea" if is_postgres(log) else f"x'{data.hex()}'"


def delete(log, *ids):
    where = "WHERE decision_id IN ('" + "', '".join(ids) + "')"
    edit(log, f"DELETE FROM payloads {where}; DELETE FROM records {where}")


def command(*arguments, status=0):
    """Run `loe audit` with these arguments, check its exit status, and return its output."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stdout


def audit(log, *arguments, status=0):
    return command(*arguments, "--audit", log, status=status)


def records(log, *filters):
    return [json.loads(line) for line in audit(log, "list", "--json", *filters).splitlines()]


def listed(log, *filters):
    return [record["decision_id"] for record in records(log, *filters)]
