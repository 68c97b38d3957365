"""Checks the tables and indexes of a PostgreSQL log, which no hash covers.

It needs only the right to read the log's tables, and no extension.
"""

from collections.abc import Iterator
from typing import NamedTuple

from loe_serve.audit import schema
from loe_serve.audit.faults import LogFault, SchemaChange, UnindexedRecord, WrongSchema
from loe_serve.audit.store import Store


class _Index(NamedTuple):
    """An index that the log needs. Its name may be any, so it is recognised by its definition."""

    table: str
    columns: str
    is_unique: bool
    is_partial: bool

    @property
    def key(self) -> str:
        return self.columns.partition(",")[0]

    @property
    def definition(self) -> str:
        """The end of the index's definition, as PostgreSQL prints it."""
        return f"btree ({self.columns})" + f" WHERE ({self.key} IS NOT NULL)" * self.is_partial


_INDEXES = {
    "meta_pkey": _Index("meta", "name", True, False),
    "models_pkey": _Index("models", "digest", True, False),
    **{
        f"{table}_pkey": _Index(table, "decision_id", True, False)
        for table in ("records", "payloads", "erasures", "holds", "events", "chunks")
    },
    "records_by_rule": _Index("records", "rule_id, decision_id", False, True),
    "records_by_request": _Index("records", "request_key", True, True),
    "payloads_by_subject": _Index("payloads", "subject_key, decision_id", False, True),
    "events_by_kind": _Index("events", "kind, decision_id", False, False),
    "events_by_about": _Index("events", "about, decision_id", False, True),
}
# The bits of pg_trigger.tgtype, and the values of pg_rewrite.ev_type.
_TRIGGER_BITS = {"INSERT": 4, "DELETE": 8, "UPDATE": 16}
_RULE_TYPES = {"UPDATE": "2", "INSERT": "3", "DELETE": "4"}


def storage_faults(store: Store) -> Iterator[LogFault]:
    """Check each table and index, and look every row up in its indexes. Call it in a snapshot."""
    tables = [table for table in schema.WRITES if table in schema.definitions(store.format_version)]
    for table in tables:
        yield from _check_table(store, table)
    # Without these, the planner could answer a look-up without the index, or without the table.
    for plan in ("seqscan", "sort", "bitmapscan", "indexonlyscan"):
        store.query(f"SET LOCAL enable_{plan} = off")
    for name, index in _INDEXES.items():
        if index.table not in tables:
            continue
        if change := _index_change(store, name, index):
            yield WrongSchema(name, change)
        elif not name.endswith("_pkey"):  # the scan of the records goes through the primary keys
            yield from _check_entries(store, name, index)


def _check_table(store: Store, table: str) -> Iterator[LogFault]:
    rows = store.query(
        "SELECT relpersistence = 'p', relrowsecurity FROM pg_class WHERE oid = to_regclass(?)",
        (table,),
    )
    if not rows:
        yield WrongSchema(table, SchemaChange.MISSING)
        return
    ((is_logged, hides_rows),) = rows
    if not is_logged:
        yield WrongSchema(table, SchemaChange.UNLOGGED)
    if hides_rows:
        yield WrongSchema(table, SchemaChange.HIDES_ROWS)
    writes = schema.WRITES[table]
    bits = sum(_TRIGGER_BITS[write] for write in writes)
    types = ", ".join(f"'{_RULE_TYPES[write]}'" for write in writes)
    for (name,) in store.query(
        "SELECT tgname::text FROM pg_trigger WHERE tgrelid = to_regclass(?) AND NOT tgisinternal"
        f" AND tgenabled <> 'D' AND tgtype & {bits} <> 0 UNION ALL SELECT rulename::text"
        f" FROM pg_rewrite WHERE ev_class = to_regclass(?) AND ev_type IN ({types})",
        (table, table),
    ):
        yield WrongSchema(name, SchemaChange.INTERCEPTS_WRITES)


def _index_change(store: Store, name: str, index: _Index) -> SchemaChange | None:
    """How the index differs from the one that the log needs, if it does."""
    rows = store.query(
        "SELECT relname::text, pg_get_indexdef(indexrelid), indisunique, indisvalid AND indisready"
        " FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid WHERE indrelid = to_regclass(?)",
        (index.table,),
    )
    for _, definition, is_unique, is_usable in rows:
        before, _, options = definition.partition(" WITH (")  # such as a fill factor
        plain = before + options.partition(")")[2]
        if is_usable and is_unique == index.is_unique and plain.endswith(index.definition):
            return None
    return SchemaChange.ALTERED if name in [row[0] for row in rows] else SchemaChange.MISSING


def _check_entries(store: Store, name: str, index: _Index) -> Iterator[LogFault]:
    """Check that the index leads to every row that belongs in it."""
    columns = index.columns
    own = ", ".join(f"own.{column}" for column in columns.split(", "))
    # A range and an order, not an equality, because only this index can serve them.
    look_up = (
        f"SELECT decision_id FROM {index.table} WHERE {index.key} IS NOT NULL"
        f" AND ({columns}) >= ({own}) AND ({columns}) <= ({own}) ORDER BY {columns} LIMIT 1"
    )
    select = (
        f"SELECT decision_id, CASE WHEN {index.key} IS NULL THEN decision_id ELSE ({look_up}) END"
        f" AS found FROM {index.table} AS own"
    )
    for decision_id, found in store.scan(select, {}):
        if found != decision_id:
            yield UnindexedRecord(decision_id, name)
