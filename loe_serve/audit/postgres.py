"""Stores an audit log in a PostgreSQL database, which any number of writers can share."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, ClassVar

import psycopg
from psycopg.abc import RV, PQGen
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.errors import DeadlockDetected, UniqueViolation

from loe_serve.audit.records import Rows
from loe_serve.audit.store import Store, WriteConflictError
from loe_serve.errors import AuditError

_SILENCE_SECONDS = 7.0
_DEFAULTS = {"connect_timeout": "3", "application_name": "loe-serve"}
_SESSION = (
    "SET synchronous_commit = on; SET statement_timeout = '5s';"
    # Every join is on a primary key, so index look-ups are best. A merge join would read the joined
    # table from its first row for every page of a scan.
    " SET enable_mergejoin = off; SET enable_hashjoin = off; SET jit = off"
)
# The timeout ends a stalled writer's transaction, which blocks others that use its request IDs.
_BEGIN = (
    "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '10s'"
)
_LOCK_EXCLUSIVELY = f"SELECT pg_advisory_xact_lock({int.from_bytes(b'loeaudit')})"
_RECORD_TYPES = ("text", "text", "text", "bytea", "bytea", "bytea")
_PAYLOAD_TYPES = ("text", "bytea", "bytea", "bytea")


class _Connection(psycopg.Connection[Any]):
    """A connection that closes itself if the server stops answering.

    The server enforces statement_timeout, so that does not help when the server itself is frozen or
    out of reach.
    """

    def wait(self, gen: PQGen[RV], *args: Any, **kwargs: Any) -> RV:
        return super().wait(self._in_time(gen), *args, **kwargs)

    def _in_time(self, steps: PQGen[RV]) -> PQGen[RV]:
        """Relay the steps of one psycopg operation, and fail if it still waits at the deadline."""
        deadline = time.monotonic() + _SILENCE_SECONDS
        try:
            awaited = next(steps)
            while (ready := (yield awaited)) or time.monotonic() < deadline:
                awaited = steps.send(ready)
        except StopIteration as finished:
            result: RV = finished.value
            return result
        self.close()
        raise psycopg.OperationalError("the server does not answer")


class PostgresStore(Store):
    """A log in PostgreSQL, over one connection that is opened again if it is lost."""

    dialect: ClassVar = {"text": 'TEXT COLLATE "C"', "blob": "BYTEA", "clustered": ""}

    def __init__(self, url: str, *, write: bool, create: bool) -> None:
        self._parameters = _DEFAULTS | _parse(url)
        place = ":".join(filter(None, map(self._parameters.get, ("host", "port"))))
        super().__init__(f"postgresql://{place}/{self._parameters.get('dbname', '')}")
        self._session = _SESSION if write else f"{_SESSION}; SET default_transaction_read_only = on"
        self._closed = False
        with self._as_audit_errors():
            self._connection = self._connect()
        try:
            self._prepare(create=create)
        except AuditError:
            self.close()
            raise

    @contextmanager
    def transaction(self, *, exclusive: bool = False) -> Iterator[None]:
        with self._atomically(_BEGIN):
            if exclusive:
                self.query(_LOCK_EXCLUSIVELY)
            yield

    def snapshot(self) -> AbstractContextManager[None]:
        return self._atomically("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")

    def insert(self, rows: Rows) -> None:
        with self._as_audit_errors():
            self._copy("records", _RECORD_TYPES, rows.records)
            self._copy("payloads", _PAYLOAD_TYPES, rows.payloads)

    def scrub(self, *, rewrite: bool) -> None:
        """Do nothing. Only an administrator can clear dead rows, the server's WAL and backups."""

    def one_of(self, column: str, values: Sequence[object]) -> tuple[str, Sequence[object]]:
        return f"{column} = ANY(?)", [list(values)]

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._connection.close()

    def _connect(self) -> _Connection:
        # Do not prepare statements. A plan made while the log is small scans the whole table, and
        # would stay in use as the log grows.
        connection = _Connection.connect(
            make_conninfo(**self._parameters),
            autocommit=True,
            prepare_threshold=None,
            client_encoding="UTF8",
        )
        connection.execute(self._session)
        return connection

    def _copy(self, table: str, types: Sequence[str], values: list[object]) -> None:
        """Insert rows with a binary COPY. `values` holds them flat, one row after another."""
        sql = f"COPY {table} FROM STDIN (FORMAT BINARY)"
        with self._connection.cursor() as cursor, cursor.copy(sql) as copy:
            copy.set_types(types)
            for row in zip(*[iter(values)] * len(types), strict=True):
                copy.write_row(row)

    def _execute(self, sql: str, values: Sequence[object]) -> list[Any]:
        with self._as_audit_errors():
            try:
                return self._run(sql, values)
            except psycopg.Error:
                # Retry only on a connection that was lost outside a transaction. The statement is
                # then a read or BEGIN, which is safe to repeat.
                if self._in_transaction or self._closed or not self._connection.closed:
                    raise
            self._connection = self._connect()
            return self._run(sql, values)

    def _run(self, sql: str, values: Sequence[object]) -> list[Any]:
        cursor = self._connection.execute(sql.replace("?", "%b"), values, binary=bool(values))
        return cursor.fetchall() if cursor.rownumber is not None else []

    def _table_names(self) -> set[str]:
        sql = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
        return {name for (name,) in self.query(sql)}

    @contextmanager
    def _as_audit_errors(self) -> Iterator[None]:
        """Turn the driver's errors into one-line AuditErrors that hold no password or row data."""
        try:
            yield
        except psycopg.Error as error:
            # Keep only the first line, because the details can quote applicants' data.
            cause = (error.diag.message_primary or str(error)).partition("\n")[0]
            if password := self._parameters.get("password"):
                cause = cause.replace(password, "***")
            lost_race = isinstance(error, UniqueViolation | DeadlockDetected)
            raise (WriteConflictError if lost_race else AuditError)(
                f"{self.name}: {cause}"
            ) from None


def _parse(url: str) -> dict[str, str]:
    """Split a URL into connection parameters.

    The driver's error is replaced by ours, because it quotes the URL and so the password.
    """
    malformed = AuditError(
        "the PostgreSQL URL is malformed; write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
        "with signs such as @ / % in the password percent-encoded"
    )
    try:
        parameters = {name: str(value) for name, value in conninfo_to_dict(url).items()}
    except (psycopg.Error, UnicodeError):
        raise malformed from None
    # After an unescaped @ or /, the rest of a password is parsed as the host, port or database.
    # Error messages show those, so refuse such a URL.
    spilled = "@" in parameters.get("host", "") + parameters.get("dbname", "")
    if spilled or not re.fullmatch(r"[0-9,]*", parameters.get("port", "")):
        raise malformed
    return parameters
