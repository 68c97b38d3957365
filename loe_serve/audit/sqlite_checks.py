"""Checks the tables, indexes and pages of a SQLite log, which no hash covers."""

import re
from collections.abc import Iterator

from loe_serve.audit import schema
from loe_serve.audit.faults import DamagedFile, LogFault, SchemaChange, WrongSchema
from loe_serve.audit.sqlite_rewrite import TRIGGERS
from loe_serve.audit.store import Store
from loe_serve.errors import AuditError

_TRIGGER_EVENT = re.compile(r"\b(INSERT|UPDATE|DELETE)\s+(?:ON|OF)\b", re.IGNORECASE)


def storage_faults(store: Store) -> Iterator[LogFault]:
    """Compare the schema with the log's own, and have SQLite check every page and index."""
    objects = store.query("SELECT type, name, tbl_name, sql FROM sqlite_master")
    found = {name: sql for kind, name, _, sql in objects if kind != "trigger"}
    for name, statement in schema.definitions(store.format_version).items():
        if name not in found:
            yield WrongSchema(name, SchemaChange.MISSING)
        elif not schema.is_same_statement(found[name], statement.format_map(store.dialect)):
            yield WrongSchema(name, SchemaChange.ALTERED)
    for kind, name, table, sql in objects:
        if kind == "trigger" and sql not in TRIGGERS:
            event = _TRIGGER_EVENT.search(sql)
            if not event or event[1].upper() in schema.WRITES.get(table.lower(), ()):
                yield WrongSchema(name, SchemaChange.INTERCEPTS_WRITES)
    try:
        findings = [finding for (finding,) in store.query("PRAGMA integrity_check")]
    except AuditError as error:
        findings = [str(error).removeprefix(f"{store.name}: ")]
    if findings != ["ok"]:
        yield from (DamagedFile(" ".join(finding.split())) for finding in findings)
