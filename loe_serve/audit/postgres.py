"""Stores an audit log in a PostgreSQL database, which any number of writers can share."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, ClassVar

import psycopg
from psycopg.errors import ReadOnlySqlTransaction
from psycopg.sql import Identifier

from loe_serve.audit import postgres_checks
from loe_serve.audit.faults import LogFault
from loe_serve.audit.postgres_connection import Database
from loe_serve.audit.records import Record, Rows
from loe_serve.audit.store import Store
from loe_serve.errors import AuditError

# Every setting is local to its transaction. A pooler hands the same session to other clients next.
_SETTINGS = (
    "SET LOCAL statement_timeout = '5s';"
    # Every join is on a primary key, so index look-ups are best. A merge join would read the joined
    # table from its first row for every page of a scan.
    " SET LOCAL enable_mergejoin = off; SET LOCAL enable_hashjoin = off; SET LOCAL jit = off"
)
_BEGIN_READING = "BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY"
_BEGIN_WRITING = (
    "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL synchronous_commit = on;"
    # A commit that no standby confirmed shows only as a warning, so warnings must reach us.
    " SET LOCAL client_min_messages = warning;"
    # This ends a stalled writer's transaction, which blocks others that use its request IDs.
    " SET LOCAL idle_in_transaction_session_timeout = '10s'"
)
_LOCK_EXCLUSIVELY = f"SELECT pg_advisory_xact_lock({int.from_bytes(b'loeaudit')})"
# The schemas that hold a log's tables: those on the search path, in order, and then those which
# this role could write to. The second column says whether the schema is on the path.
_LOG_SCHEMAS = """
    SELECT nspname, nspname = ANY(current_schemas(false))
    FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE relkind IN ('r', 'p') AND relname IN ('meta', 'models', 'records', 'payloads')
    GROUP BY nspname
    HAVING count(*) = 4 AND (
        nspname = ANY(current_schemas(false))
        OR bool_or(has_table_privilege(pg_class.oid, 'INSERT'))
    )
    ORDER BY array_position(current_schemas(false), nspname) NULLS LAST, nspname
"""
# Who may read or add records, the owner included. The grantee 0 stands for every role.
_GRANTS_ON_RECORDS = """
    SELECT privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
    FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner)))
    WHERE oid = to_regclass('records') AND privilege_type IN ('SELECT', 'INSERT')
"""
_RECORD_TYPES = ("text", "text", "text", "bytea", "bytea", "bytea")
_CHUNK_TYPES = ("text", "text", "int4", "bytea")
_PAYLOAD_TYPES = ("text", "bytea", "bytea", "bytea")


class PostgresStore(Store):
    """A log in PostgreSQL, over one connection that is opened again if it is lost.

    It keeps no state in the server's session, so it works through a pooler in transaction mode.
    """

    dialect: ClassVar = {
        "text": 'TEXT COLLATE "C"',
        "blob": "BYTEA",
        "clustered": "",
        "contains": "position(? IN {}) > 0",
    }

    def __init__(self, url: str, *, write: bool, create: bool) -> None:
        self._database = Database(url)
        super().__init__(self._database.name)
        self._write = write
        self._begin_default = _BEGIN_WRITING if write else _BEGIN_READING
        self._settings = _SETTINGS
        self._has_inserted = False
        self._closed = False
        self._connection = self._database.connect(write=write)
        try:
            schema = Identifier(self._find_schema()).as_string(None)
            self._settings += f"; SET LOCAL search_path = {schema}"
            self._prepare(write=write, create=create)
        except AuditError:
            self.close()
            raise

    @contextmanager
    def transaction(self, *, exclusive: bool = False) -> Iterator[None]:
        with self._atomically(self._begin_default):
            self._has_inserted = False
            if exclusive:
                self.query(_LOCK_EXCLUSIVELY)
            yield
            if not self._has_inserted:
                self._force_durable_commit()

    def snapshot(self) -> AbstractContextManager[None]:
        return self._atomically("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")

    def insert(self, rows: Rows) -> None:
        with self._as_audit_errors():
            self._copy("records", _RECORD_TYPES, rows.records)
            self._copy("payloads", _PAYLOAD_TYPES, rows.payloads)
            if rows.chunks:
                self._copy("chunks", _CHUNK_TYPES, rows.chunks)
            if rows.events:
                self._copy("events", ("text",) * 3, [value for row in rows.events for value in row])
        self._has_inserted |= bool(rows.records)

    def touch(self) -> None:
        """Prove that the log is writable, with a durable commit that leaves no row behind."""
        with self.transaction():
            # These add nothing, but need the same grants and table locks as a decision does.
            self.query(
                "INSERT INTO records (decision_id) SELECT '' WHERE false;"
                " INSERT INTO payloads (decision_id) SELECT '' WHERE false"
            )

    def decided(self, request_ids: Iterable[str], caller: str = "") -> dict[str, Record]:
        """Find a caller's earlier decisions. A writer also waits until the standby has them."""
        found = super().decided(request_ids, caller)
        if found and self._write:
            self.touch()
        return found

    def scrub(self, *, rewrite: bool) -> None:
        """Do nothing. Only an administrator can clear dead rows, the server's WAL and backups."""

    def storage_faults(self) -> Iterator[LogFault]:
        return postgres_checks.storage_faults(self)

    def one_of(self, column: str, values: Sequence[object]) -> tuple[str, Sequence[object]]:
        return f"{column} = ANY(?)", [list(values)]

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._connection.close()

    def _find_schema(self) -> str:
        """Name the schema that holds the log or, if there is no log, the one to create it in."""
        logs = self.query(_LOG_SCHEMAS)
        if logs and logs[0][1]:
            return str(logs[0][0])
        ((current, set_by),) = self.query(
            "SELECT current_schema(), source FROM pg_settings WHERE name = 'search_path'"
        )
        if logs and set_by != "client":
            raise AuditError(
                f"{self.name}: there is an audit log in the schema {logs[0][0]!r}, which is not on "
                "this role's search_path or lacks a grant of USAGE; correct that, or choose a "
                "schema with options=-csearch_path%3DSCHEMA in the URL"
            )
        if current is None:
            raise AuditError(f"{self.name}: the search_path names no schema that this role may use")
        return str(current)

    def _force_durable_commit(self) -> None:
        """Make this transaction's commit wait for the disk and the standby, and change no row.

        A commit that timed out is visible on the primary, though the standby may lack it. A retry
        that finds such a decision must wait before it answers, but PostgreSQL lets a transaction
        that wrote nothing commit at once. A write that is rolled back is enough to prevent that.
        Its key is random, so that it never waits for another writer's row.
        """
        self.query(
            f"SAVEPOINT probe; INSERT INTO meta VALUES ('probe {os.urandom(8).hex()}', '');"
            " ROLLBACK TO probe"
        )

    @contextmanager
    def _atomically(self, begin: str) -> Iterator[None]:
        with self._lock:
            try:
                with self._as_audit_errors():
                    self._begin(f"{begin}; {self._settings}")
                self._in_transaction = True
                yield
                with self._as_audit_errors():
                    self._connection.commit_durably()
            except BaseException:
                # The rollback fails if the error has already ended the connection.
                with suppress(psycopg.Error):
                    self._connection.rollback()
                raise
            finally:
                self._in_transaction = False

    def _begin(self, statements: str) -> None:
        """Start a transaction, on a new connection if the last one was lost."""
        try:
            self._connection.execute(statements)
        except psycopg.Error:
            if self._closed or not self._connection.closed:
                raise
            self._connection = self._database.connect(write=self._write)
            self._connection.execute(statements)

    def _copy(self, table: str, types: Sequence[str], values: list[object]) -> None:
        """Insert rows with a binary COPY. `values` holds them flat, one row after another."""
        sql = f"COPY {table} FROM STDIN (FORMAT BINARY)"
        with self._connection.cursor() as cursor, cursor.copy(sql) as copy:
            copy.set_types(types)
            for row in zip(*[iter(values)] * len(types), strict=True):
                copy.write_row(row)

    def _execute(self, sql: str, values: Sequence[object]) -> list[Any]:
        if not self._in_transaction:
            # A lone statement needs the settings too, and they last only for a transaction.
            with self._atomically(self._begin_default):
                return self._execute(sql, values)
        with self._as_audit_errors():
            cursor = self._connection.execute(sql.replace("?", "%b"), values, binary=bool(values))
            return cursor.fetchall() if cursor.rownumber is not None else []

    def _share(self, table: str) -> None:
        for privilege, quoted_role in self.query(_GRANTS_ON_RECORDS):
            # Not `query`, which would take a question mark in the role's name for a placeholder.
            with self._as_audit_errors():
                self._connection.execute(f"GRANT {privilege} ON {table} TO {quoted_role}")

    def _table_names(self) -> set[str]:
        sql = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
        return {name for (name,) in self.query(sql)}

    @contextmanager
    def _as_audit_errors(self) -> Iterator[None]:
        """Turn the driver's errors into AuditErrors, and leave a server that became read-only."""
        with self._database.as_audit_errors():
            try:
                yield
            except ReadOnlySqlTransaction:
                if self._write:
                    self._connection.close()  # the next transaction looks for the primary
                raise
