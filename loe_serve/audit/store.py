"""The log's transactions and queries, in the SQL that every database shares."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from threading import RLock
from typing import Any, ClassVar, Self

from loe_serve.audit import schema
from loe_serve.audit.filters import Conditions, Filter
from loe_serve.audit.records import Record, Rows, StoredRecord, request_key
from loe_serve.errors import AuditError, ModelError
from loe_serve.model.model import Model

ROWS_PER_PAGE = 500


class WriteConflictError(AuditError):
    """A transaction lost a race with another writer. Nothing of it was written."""


class Store(ABC):
    """An open log, safe to share between threads. A subclass supplies the connection."""

    dialect: ClassVar[dict[str, str]]
    """What fills the gaps in the statements of `schema`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._lock = RLock()
        self._in_transaction = False
        self._select = schema.SELECT_RECORDS.format_map(self.dialect)

    @abstractmethod
    def transaction(self, *, exclusive: bool = False) -> AbstractContextManager[None]:
        """What is written inside is durable on leaving, unless leaving raises.

        Exclusive transactions take turns, across all processes.
        """

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[None]:
        """Every read inside sees the log as it was at one moment."""

    @abstractmethod
    def insert(self, rows: Rows) -> None:
        """Call it inside a transaction."""

    @abstractmethod
    def scrub(self, *, rewrite: bool) -> None:
        """Clears deleted rows from the disk, as far as a client of the database can."""

    @abstractmethod
    def one_of(self, column: str, values: Sequence[object]) -> tuple[str, Sequence[object]]:
        """The condition that a column holds one of up to a page of values, and its parameters."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _execute(self, sql: str, values: Sequence[object]) -> list[Any]: ...

    @abstractmethod
    def _table_names(self) -> set[str]: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def query(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        """Runs one statement with `?` placeholders. Any failure is an AuditError."""
        with self._lock:
            try:
                return self._execute(sql, values)
            except UnicodeEncodeError:
                raise AuditError("an ID must be text in UTF-8") from None

    def touch(self) -> None:
        """A durable write that adds no record."""
        with self.transaction():
            # A new value each time, because SQLite skips an update that changes nothing.
            self.query(
                "INSERT INTO meta VALUES ('probe', ?)"
                " ON CONFLICT (name) DO UPDATE SET value = excluded.value",
                (os.urandom(8).hex(),),
            )

    def archive(self, model: Model) -> None:
        sql = "INSERT INTO models VALUES (?, ?) ON CONFLICT DO NOTHING"
        with self.transaction():
            self.query(sql, (model.digest, model.to_bytes()))

    def model(self, digest: str) -> Model:
        sql = f"SELECT CAST(file AS {self.dialect['blob']}) FROM models WHERE digest = ?"
        rows = self.query(sql, (digest,))
        if not rows:
            raise AuditError(f"model {digest} is not in the archive")
        try:
            model = Model.from_bytes(rows[0][0])
        except ModelError as error:
            raise AuditError(f"archived model {digest}: {error}") from None
        if model.digest != digest:
            raise AuditError(f"archived model {digest} was replaced by another")
        return model

    def model_digests(self) -> list[str]:
        return [digest for (digest,) in self.query("SELECT digest FROM models ORDER BY digest")]

    def record(self, decision_id: str) -> Record:
        stored = self.find(decision_id)
        if stored is None:
            raise AuditError(f"{self.name} has no record {decision_id}")
        return stored.parse()

    def find(self, decision_id: str) -> StoredRecord | None:
        rows = self.query(f"{self._select} WHERE decision_id = ?", (decision_id,))
        return StoredRecord(*rows[0]) if rows else None

    def decided(self, request_ids: Iterable[str], caller: str = "") -> dict[str, Record]:
        """The caller's decisions that have claimed any of these request IDs."""
        keys = [key for request_id in request_ids if (key := request_key(request_id, caller))]
        return {record.header.request_id: record for record in self.claims(keys).values()}

    def claims(self, keys: Sequence[bytes]) -> dict[bytes, Record]:
        """The decisions that hold any of these request keys."""
        found = {}
        for start in range(0, len(keys), ROWS_PER_PAGE):
            condition, values = self.one_of("request_key", keys[start : start + ROWS_PER_PAGE])
            for row in self.query(f"{self._select} WHERE {condition}", values):
                stored = StoredRecord(*row)
                found[stored.request_key or b""] = stored.parse()
        return found

    def records(self, only: Filter | None = None) -> Iterator[Record]:
        """Oldest first, in constant memory."""
        only = only or Filter()
        rows = self._scan(self._select, only.conditions())
        return filter(only.keeps, (StoredRecord(*row).parse() for row in rows))

    def stored_records(self) -> Iterator[StoredRecord]:
        """Every record, unparsed, in the order of the IDs."""
        return map(StoredRecord._make, self._scan(self._select, {}))

    def orphaned_payloads(self) -> Iterator[str]:
        select = (
            "SELECT decision_id, records.decision_id AS owner_id"
            " FROM payloads LEFT JOIN records USING (decision_id)"
        )
        return (decision_id for decision_id, owner in self._scan(select, {}) if owner is None)

    def _scan(self, select: str, conditions: Conditions) -> Iterator[Any]:
        # Pages, so that a slow reader holds no snapshot open against the writer.
        while True:
            where = " AND ".join(conditions) or "1 = 1"
            sql = f"{select} WHERE {where} ORDER BY decision_id LIMIT {ROWS_PER_PAGE}"
            page = self.query(sql, [value for some in conditions.values() for value in some])
            yield from page
            if len(page) < ROWS_PER_PAGE:
                return
            conditions.pop("decision_id >= ?", None)
            conditions["decision_id > ?"] = (page[-1][0],)

    @contextmanager
    def _atomically(self, begin: str) -> Iterator[None]:
        with self._lock:
            self._execute(begin, ())
            self._in_transaction = True
            try:
                yield
                self._execute("COMMIT", ())
            except BaseException:
                # Some failures have already ended the transaction.
                with suppress(AuditError):
                    self._execute("ROLLBACK", ())
                raise
            finally:
                self._in_transaction = False

    def _prepare(self, *, create: bool) -> None:
        if create and not self._table_names():
            with self.transaction(exclusive=True):
                if not self._table_names():  # another process may have come first
                    for statement in schema.STATEMENTS:
                        self.query(statement.format_map(self.dialect))
                    version = (schema.FORMAT_KEY, str(schema.FORMAT_VERSION))
                    self.query("INSERT INTO meta VALUES (?, ?)", version)
        self._check_format()

    def _check_format(self) -> None:
        meta = self.query("SELECT * FROM meta") if "meta" in self._table_names() else []
        version = next((str(row[-1]) for row in meta if row[0] == schema.FORMAT_KEY), "")
        if not version.isdecimal():
            raise AuditError(f"{self.name}: not a loe-serve audit log")
        if int(version) > schema.FORMAT_VERSION:
            raise AuditError(
                f"{self.name}: newer format: the log has version {version} and this release "
                f"reads up to {schema.FORMAT_VERSION}; upgrade loe-serve"
            )
