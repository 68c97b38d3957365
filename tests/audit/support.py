"""Small logs, and ways to read and to edit them on either store."""

import json

import psycopg
from typer.testing import CliRunner

from loe_serve.audit.locations import open_store
from loe_serve.audit.records import Entry, Event
from loe_serve.audit.verification import Verification
from loe_serve.audit.writer import Writer
from loe_serve.cli.audit.commands import app
from loe_serve.service.runtime.answers import ServedModel
from loe_serve.v1.audit_pb2 import Outcome, RecordHeader, RecordPayload
from tests.service.support import run_sql

MARKUP = "=[red]\x1b[2J\n"


def entry(request_id="", subject_ref="", rule_id="r1", caller=""):
    event = Event.of(RecordHeader(outcome=Outcome(prediction="good", rule_id=rule_id)))
    payload = RecordPayload(subject_ref=subject_ref).SerializeToString()
    return Entry(event, request_id, subject_ref, payload, caller=caller)


def decision(model, features, request_id="", subject_ref=""):
    inputs = RecordPayload().inputs
    inputs.update(features)
    answer = ServedModel("loans", model).answer(inputs, subject_ref, trace=False)
    return Entry(answer.event, request_id, subject_ref, answer.payload)


def write(log, model, entries):
    """One chain, with a commit for each entry."""
    with open_store(log, write=True) as store:
        store.archive(model)
        writer = Writer(store)
        return [writer.append([one])[0] for one in entries]


def summary(store):
    check = Verification(store)
    return list(check), check.records, check.chains


def is_postgres(log):
    return str(log).startswith("postgresql://")


def edit(log, script):
    if is_postgres(log):
        with psycopg.connect(log) as connection:
            connection.execute(script)
    else:
        run_sql(log, script)


def blob(log, data):
    return f"'\\x{data.hex()}'::bytea" if is_postgres(log) else f"x'{data.hex()}'"


def delete(log, *ids):
    where = "WHERE decision_id IN ('" + "', '".join(ids) + "')"
    edit(log, f"DELETE FROM payloads {where}; DELETE FROM records {where}")


def command(*arguments, status=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stdout


def audit(log, *arguments, status=0):
    return command(*arguments, "--audit", log, status=status)


def records(log, *filters):
    return [json.loads(line) for line in audit(log, "list", "--json", *filters).splitlines()]


def listed(log, *filters):
    return [record["decision_id"] for record in records(log, *filters)]
