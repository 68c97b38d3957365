"""Reads and writes a log's tables, in the SQL that SQLite and PostgreSQL share."""

import heapq
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from itertools import islice
from operator import itemgetter
from threading import RLock
from typing import Any, ClassVar, Self

from loe_serve.audit import schema
from loe_serve.audit.block_rows import BlockRows
from loe_serve.audit.faults import LogFault
from loe_serve.audit.filters import Conditions, Filter
from loe_serve.audit.records import Record, Rows, StoredRecord, index_key, request_key
from loe_serve.errors import AuditError, AuditUnavailableError, ModelError
from loe_serve.model.model import Model
from loe_serve.v1.audit_pb2 import Block

ROWS_PER_PAGE = 500
# Few enough that a statement ends well within PostgreSQL's time limit, even from a cold disk.
_ROWS_PER_COUNT = 50_000


class WriteConflictError(AuditError):
    """A transaction conflicted with another writer's and was rolled back. It can be tried again."""


class Store(ABC):
    """An open audit log, which threads can share. A subclass connects to one kind of database.

    The rows of a block are read as ordinary records, except by `stored_records`.
    """

    dialect: ClassVar[dict[str, str]]
    """This database's SQL for each placeholder in the statements of `schema`, and for the
    condition that a column `contains` some bytes."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.format_version = schema.FORMAT_VERSION
        """The log's format. A reader leaves an older log as it is, and a writer migrates it."""
        self.migrated_from: int | None = None
        """The format that the log had before, if opening it here migrated it."""
        self._lock = RLock()
        self._in_transaction = False
        self._select = schema.SELECT_RECORDS.format_map(self.dialect)
        self.blocks = BlockRows(self)

    @abstractmethod
    def transaction(self, *, exclusive: bool = False) -> AbstractContextManager[None]:
        """Open a write transaction. Its writes are durable once the block ends without an error.

        Only one `exclusive` transaction runs at a time, across all processes.
        """

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[None]:
        """Open a read transaction, in which every query sees the log as it was at one moment."""

    @abstractmethod
    def insert(self, rows: Rows) -> None:
        """Insert a group's records and payloads. Call it inside a transaction."""

    @abstractmethod
    def scrub(self, *, rewrite: bool) -> None:
        """Remove the remains of deleted rows from the disk, as far as a database client can.

        `rewrite` allows the payloads to be rewritten, which is thorough but slow. Writers are not
        held up. An AuditError says what remains.
        """

    @abstractmethod
    def storage_faults(self) -> Iterator[LogFault]:
        """Check the tables and indexes, which no hash covers. Call it inside a snapshot."""

    @abstractmethod
    def one_of(self, column: str, values: Sequence[object]) -> tuple[str, Sequence[object]]:
        """Build the SQL condition that a column holds one of `values`, and its parameters.

        Pass at most `ROWS_PER_PAGE` values.
        """

    @abstractmethod
    def close(self) -> None:
        """Close the connection."""

    @abstractmethod
    def _execute(self, sql: str, values: Sequence[object]) -> list[Any]:
        """Run one statement and return its rows. Turn the driver's errors into AuditErrors."""

    @abstractmethod
    def _share(self, table: str) -> None:
        """Let those who may read or add records do the same in a table that a migration added."""

    @abstractmethod
    def _table_names(self) -> set[str]:
        """The names of the database's tables. It is empty for a new database."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def query(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        """Run one statement with `?` placeholders and return its rows, or raise an AuditError."""
        with self._lock:
            try:
                return self._execute(sql, values)
            except UnicodeEncodeError:
                raise AuditError("an ID must be text in UTF-8") from None

    def touch(self) -> None:
        """Prove that the log is writable, with a durable write that adds no record."""
        with self.transaction():
            # A new value each time, because SQLite skips an update that changes nothing.
            self.query(
                "INSERT INTO meta VALUES ('probe', ?)"
                " ON CONFLICT (name) DO UPDATE SET value = excluded.value",
                (os.urandom(8).hex(),),
            )

    def delete_payloads(self, decision_ids: Sequence[str]) -> None:
        """Delete at most `ROWS_PER_PAGE` payloads. Call it inside an exclusive transaction."""
        self.delete_payload_rows(decision_ids)
        self.blocks.delete_payloads(decision_ids)

    def delete_payload_rows(self, decision_ids: Sequence[str]) -> None:
        """Delete rows of the table `payloads`, each a record's or a whole chunk's."""
        listed, values = self.one_of("decision_id", decision_ids)
        self.query(f"DELETE FROM payloads WHERE {listed}", values)
        if self.query(f"SELECT 1 FROM payloads WHERE {listed}", values):
            raise AuditError(f"{self.name}: a trigger, rule or policy keeps the payloads")

    def archive(self, model: Model) -> None:
        """Store a model's file under its digest, unless it is already there."""
        sql = "INSERT INTO models VALUES (?, ?) ON CONFLICT DO NOTHING"
        with self.transaction():
            self.query(sql, (model.digest, model.to_bytes()))

    def model(self, digest: str) -> Model:
        """Load an archived model. An AuditError is raised if it is absent, damaged or replaced."""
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
        """The digests of all archived models."""
        return [digest for (digest,) in self.query("SELECT digest FROM models ORDER BY digest")]

    def record(self, decision_id: str) -> Record:
        """Read one record by its ID, or raise an AuditError if there is none."""
        stored = self.find(decision_id)
        if stored is None:
            raise AuditError(f"{self.name} has no record {decision_id}")
        return stored.parse()

    def find(self, decision_id: str) -> StoredRecord | None:
        """Read one record by its ID without parsing it, or return None if there is none."""
        rows = self.query(f"{self._select} WHERE decision_id = ?", (decision_id,))
        return self._with_block_rows([decision_id], rows).get(decision_id)

    def block(self, block_id: str) -> Block | None:
        """Read a block's own record, or return None if no block has this ID."""
        rows = self.query(f"{self._select} WHERE decision_id = ?", (block_id,))
        return StoredRecord(*rows[0]).block() if rows else None

    def block_records(self, block_id: str) -> Iterator[Record]:
        """Read the rows of one block, in order."""
        # A chunk's ID starts with its block's time and chain, so the range spares a full scan.
        conditions: Conditions = {
            "decision_id >= ?": (block_id,),
            "decision_id < ?": (f"{block_id[:26]}g",),
            "block_id = ?": (block_id,),
        }
        for chunk in self.blocks.chunks(conditions):
            yield from (row.parse() for row in self.blocks.records(chunk, range(len(chunk.ids))))

    def _with_block_rows(self, ids: Iterable[str], rows: list[Any]) -> dict[str, StoredRecord]:
        """Complete a look-up of some IDs in `records` with the rows of blocks, by ID."""
        found = {row[0]: StoredRecord(*row) for row in rows}
        others = [own for own in ids if own not in found or found[own].block()]
        return found | {row.decision_id: row for row in self.blocks.find_all(others)}

    def find_all(self, decision_ids: Sequence[str]) -> dict[str, Record]:
        """Read up to a page of records, by their IDs. An ID that has no record is left out."""
        listed, values = self.one_of("decision_id", decision_ids)
        rows = self.query(f"{self._select} WHERE {listed}", values) if decision_ids else []
        return {own: row.parse() for own, row in self._with_block_rows(decision_ids, rows).items()}

    def decided_by_anyone(self, request_ids: Sequence[str]) -> list[Record]:
        """Find every caller's decisions under up to a page of request IDs."""
        # A request key is the ID, the byte FF and the caller, so one range covers all callers.
        starts = [key + b"\xff" for request_id in request_ids if (key := index_key(request_id))]
        bounds = [bound for start in starts for bound in (start, start + b"\xff")]
        # Given many ranges joined by OR, PostgreSQL would read the whole table.
        one = "SELECT request_key FROM records WHERE request_key >= ? AND request_key < ?"
        rows = self.query(" UNION ALL ".join([one] * len(starts)), bounds) if starts else []
        return list(self.claims([key for (key,) in rows]).values())

    def decided(self, request_ids: Iterable[str], caller: str = "") -> dict[str, Record]:
        """Find a caller's earlier decisions under any of these request IDs, by request ID."""
        keys = [key for request_id in request_ids if (key := request_key(request_id, caller))]
        return {record.header.request_id: record for record in self.claims(keys).values()}

    def claims(self, keys: Sequence[bytes]) -> dict[bytes, Record]:
        """Find the decisions that hold any of these request keys. A block gives its first row."""
        found = {}
        for start in range(0, len(keys), ROWS_PER_PAGE):
            condition, values = self.one_of("request_key", keys[start : start + ROWS_PER_PAGE])
            rows = self.query(f"{self._select} WHERE {condition}", values)
            key_of = {row[0]: StoredRecord(*row).request_key or b"" for row in rows}
            for decision_id, stored in self._with_block_rows(key_of, rows).items():
                found[key_of[decision_id]] = stored.parse()
        return found

    def records(
        self, only: Filter | None = None, *, newest_first: bool = False
    ) -> Iterator[Record]:
        """Read the records that a filter selects, oldest first and in constant memory."""
        only = only or Filter()
        rows = self.scan(self._select, only.conditions(), newest_first=newest_first)
        ordinary = (stored for stored in map(StoredRecord._make, rows) if not stored.block())
        in_blocks = self.blocks.selected(only, newest_first=newest_first)
        merged = heapq.merge(ordinary, in_blocks, key=itemgetter(0), reverse=newest_first)
        return filter(only.keeps, map(StoredRecord.parse, merged))

    def record_ids(self) -> Iterator[str]:
        """The IDs of all records, newest first."""
        rows = self.scan("SELECT decision_id FROM records", {}, newest_first=True)
        return heapq.merge(map(itemgetter(0), rows), self.blocks.later_ids(), reverse=True)

    def absent_ids(self, decision_ids: Sequence[str]) -> Iterator[str]:
        """Those of the IDs that have no record."""
        for start in range(0, len(decision_ids), ROWS_PER_PAGE):
            page = decision_ids[start : start + ROWS_PER_PAGE]
            listed, values = self.one_of("decision_id", page)
            rows = self.query(f"SELECT decision_id FROM records WHERE {listed}", values)
            others = set(page) - {decision_id for (decision_id,) in rows}
            yield from sorted(others - self.blocks.existing(others))

    def count_records(self) -> int:
        """The number of records. Call it inside a snapshot."""
        sql = (
            "SELECT count(*), max(decision_id) FROM (SELECT decision_id FROM records"
            f" WHERE decision_id > ? ORDER BY decision_id LIMIT {_ROWS_PER_COUNT}) AS page"
        )
        total, last = 0, ""
        while last is not None:
            ((count, last),) = self.query(sql, (last,))
            total += count
        return total + self.blocks.count_later_rows()

    def events(self, *kinds: str) -> Iterator[Record]:
        """Read the records of some of the `INDEXED_KINDS`, oldest first."""
        return self._indexed(*self.one_of("kind", kinds))

    def events_about(self, *decision_ids: str) -> Iterator[Record]:
        """Read the final decisions, outcomes or ends of up to a page of records, oldest first."""
        return self._indexed(*self.one_of("about", decision_ids))

    def has_events(self) -> bool:
        """Whether the log has the tables `events` and `chunks`, which came with format 2."""
        if self.format_version < 2:  # a writer may have migrated the log since it was opened
            self.format_version = self._read_format()
        return self.format_version >= 2

    def _indexed(self, condition: str, values: Sequence[object]) -> Iterator[Record]:
        if not self.has_events():
            return iter(())
        rows = self.scan(f"{self._select} JOIN events USING (decision_id)", {condition: (*values,)})
        return (StoredRecord(*row).parse() for row in rows)

    def has_match(self, only: Filter) -> bool:
        """Whether a filter selects any record when its times are left out."""
        return next(self.records(replace(only, since=None, until=None)), None) is not None

    def stored_records(self) -> Iterator[StoredRecord]:
        """Read every link of the chains without parsing it, in the order of the IDs."""
        return map(StoredRecord._make, self.scan(self._select, {}))

    def orphans(self, table: str) -> Iterator[str]:
        """The IDs in the table `payloads` or `erasures` that have no record."""
        select = (
            "SELECT decision_id, records.decision_id AS owner_id"
            f" FROM {table} LEFT JOIN records USING (decision_id)"
        )
        unowned = (decision_id for decision_id, owner in self.scan(select, {}) if owner is None)
        while page := list(islice(unowned, ROWS_PER_PAGE)):
            owned = set()
            if table == "erasures":
                owned = self.blocks.existing(map(str, page))
            elif self.has_events():
                listed, values = self.one_of("decision_id", page)
                rows = self.query(f"SELECT decision_id FROM chunks WHERE {listed}", values)
                owned = {chunk_id for (chunk_id,) in rows}
            yield from (decision_id for decision_id in page if decision_id not in owned)

    def scan(
        self,
        select: str,
        conditions: Conditions,
        *,
        newest_first: bool = False,
        page_rows: int = ROWS_PER_PAGE,
    ) -> Iterator[Any]:
        """Run a query a page at a time, in the order of the IDs. It changes `conditions`."""
        order = "decision_id DESC" if newest_first else "decision_id"
        # One long query would let a slow reader hold a snapshot open, which hinders the writer.
        while True:
            where = " AND ".join(conditions) or "1 = 1"
            sql = f"{select} WHERE {where} ORDER BY {order} LIMIT {page_rows}"
            page = self.query(sql, [value for some in conditions.values() for value in some])
            yield from page
            if len(page) < page_rows:
                return
            if newest_first:
                conditions["decision_id < ?"] = (page[-1][0],)
            else:
                conditions.pop("decision_id >= ?", None)
                conditions["decision_id > ?"] = (page[-1][0],)

    @contextmanager
    def _atomically(self, begin: str) -> Iterator[None]:
        """Run a block in a transaction that `begin` starts. Commit it, or roll back on an error."""
        with self._lock:
            self._execute(begin, ())
            self._in_transaction = True
            try:
                yield
                self._execute("COMMIT", ())
            except BaseException:
                # The rollback fails if the error has already ended the transaction.
                with suppress(AuditError):
                    self._execute("ROLLBACK", ())
                raise
            finally:
                self._in_transaction = False

    def _prepare(self, *, write: bool, create: bool) -> None:
        """Create the tables if `create` is set and there are none. A writer migrates an old log."""
        if create and not self._table_names():
            with self.transaction(exclusive=True):
                if not self._table_names():  # another process may have just created them
                    for statement in schema.STATEMENTS:
                        self.query(statement.format_map(self.dialect))
                    version = (schema.FORMAT_KEY, str(schema.FORMAT_VERSION))
                    self.query("INSERT INTO meta VALUES (?, ?)", version)
        self.format_version = self._read_format()
        if write and self.format_version < schema.FORMAT_VERSION:
            try:
                self._migrate()
            except AuditUnavailableError:
                raise
            except AuditError as error:
                raise AuditError(
                    f"{error}. The log has format {self.format_version}, and this release writes "
                    f"format {schema.FORMAT_VERSION}; run `loe audit migrate` as the log's owner"
                ) from None

    def _migrate(self) -> None:
        """Add the tables of the newer formats in one transaction, so a crash changes nothing."""
        with self.transaction(exclusive=True):
            # Read the version again, because another process may have just migrated the log.
            found = self._read_format()
            for version in range(found + 1, schema.FORMAT_VERSION + 1):
                for statement in schema.ADDED_IN[version]:
                    self.query(statement.format_map(self.dialect))
                sql = "UPDATE meta SET value = ? WHERE name = ?"
                self.query(sql, (str(version), schema.FORMAT_KEY))
            for table in schema.WRITES.keys() - schema.definitions(found).keys():
                self._share(table)
        self.format_version = schema.FORMAT_VERSION
        self.migrated_from = found if found < schema.FORMAT_VERSION else None

    def _read_format(self) -> int:
        """The log's format version. A newer one is refused, as is a database that is no log."""
        meta = self.query("SELECT * FROM meta") if "meta" in self._table_names() else []
        version = next((str(row[-1]) for row in meta if row[0] == schema.FORMAT_KEY), "")
        if not version.isdecimal():
            raise AuditError(f"{self.name}: not a loe-serve audit log")
        if int(version) > schema.FORMAT_VERSION:
            raise AuditError(
                f"{self.name}: newer format: the log has version {version} and this release "
                f"reads up to {schema.FORMAT_VERSION}; upgrade loe-serve"
            )
        return int(version)
