"""The log's tables and queries, in the SQL that every database shares."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from threading import RLock
from typing import Any, ClassVar, Self

from loe_serve.audit.chain import id_prefix
from loe_serve.audit.records import EPOCH, Record, StoredRecord, index_key, request_key
from loe_serve.errors import AuditError, ModelError
from loe_serve.model.model import Model

FORMAT_VERSION = 1

_FORMAT_KEY = "loe_audit_format"
_SCHEMA = (
    "CREATE TABLE meta (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "CREATE TABLE models (digest TEXT PRIMARY KEY, file {blob} NOT NULL)",
    "CREATE TABLE records (decision_id TEXT PRIMARY KEY, model_digest TEXT NOT NULL, rule_id TEXT,"
    " request_key {blob}, header {blob} NOT NULL, link {blob} NOT NULL) {clustered}",
    "CREATE INDEX records_by_rule ON records (rule_id, decision_id)",
    "CREATE UNIQUE INDEX records_by_request ON records (request_key) WHERE request_key IS NOT NULL",
    "CREATE TABLE payloads (decision_id TEXT PRIMARY KEY, subject_key {blob},"
    " salt {blob} NOT NULL, payload {blob} NOT NULL)",
    "CREATE INDEX payloads_by_subject ON payloads (subject_key, decision_id)"
    " WHERE subject_key IS NOT NULL",
)
# SQLite lets an edit leave text in a column of bytes. The casts bring it to `verify` as bytes.
_SELECT = (
    "SELECT decision_id, model_digest, rule_id, request_key, CAST(header AS {blob}),"
    " CAST(link AS {blob}), subject_key, CAST(salt AS {blob}), CAST(payload AS {blob})"
    " FROM records LEFT JOIN payloads USING (decision_id)"
)
_ROWS_PER_STATEMENT = 100
_ROWS_PER_PAGE = 500
_SHORTEST_DIGEST = 8


@dataclass(frozen=True)
class Filter:
    rule_id: str | None = None
    model: str | None = None
    """A name, or eight or more leading digits of a digest."""
    subject_ref: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    """Exclusive."""


class Store(ABC):
    """An open log, safe to share between threads. A subclass supplies the connection."""

    blob_type: ClassVar[str]
    clustered: ClassVar[str]
    """The table option that keeps rows in key order."""
    begin_writing: ClassVar[str]

    def __init__(self, name: str) -> None:
        self.name = name
        self._lock = RLock()
        self._select = _SELECT.format(blob=self.blob_type)

    @abstractmethod
    def _execute(self, sql: str, values: Sequence[object]) -> list[Any]:
        """Runs one statement with `?` placeholders. Any failure is an AuditError."""

    @abstractmethod
    def _table_names(self) -> set[str]: ...

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """What is written inside is durable on leaving, unless leaving raises."""
        with self._lock:
            self._execute(self.begin_writing, ())
            try:
                yield
                self._execute("COMMIT", ())
            except BaseException:
                # Some failures have already ended the transaction.
                with suppress(AuditError):
                    self._execute("ROLLBACK", ())
                raise

    def insert(self, records: Sequence[StoredRecord]) -> None:
        """Call it inside a transaction."""
        # Not executemany: it gives up the GIL at every row, and waits to get it back.
        for start in range(0, len(records), _ROWS_PER_STATEMENT):
            headers: list[object] = []
            payloads: list[object] = []
            rows = records[start : start + _ROWS_PER_STATEMENT]
            for row in rows:
                headers += row[:6]
                payloads += (row.decision_id, row.subject_key, row.salt, row.payload)
            self._query(f"INSERT INTO records VALUES {_marks('(?,?,?,?,?,?)', rows)}", headers)
            self._query(f"INSERT INTO payloads VALUES {_marks('(?,?,?,?)', rows)}", payloads)

    def archive(self, model: Model) -> None:
        sql = "INSERT INTO models VALUES (?, ?) ON CONFLICT DO NOTHING"
        with self.transaction():
            self._query(sql, (model.digest, model.to_bytes()))

    def model(self, digest: str) -> Model:
        sql = f"SELECT CAST(file AS {self.blob_type}) FROM models WHERE digest = ?"
        rows = self._query(sql, (digest,))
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
        return [digest for (digest,) in self._query("SELECT digest FROM models ORDER BY digest")]

    def record(self, decision_id: str) -> Record:
        rows = self._query(f"{self._select} WHERE decision_id = ?", (decision_id,))
        if not rows:
            raise AuditError(f"{self.name} has no record {decision_id}")
        return StoredRecord(*rows[0]).parse()

    def touch(self) -> None:
        """A durable write that adds no record."""
        sql = "INSERT INTO meta VALUES ('probe', ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value"
        with self.transaction():
            self._query(sql, (datetime.now().isoformat(),))

    def decided(self, request_ids: Iterable[str], caller: str = "") -> dict[str, Record]:
        """The caller's decisions that have claimed any of these request IDs."""
        found = self.claims([k for r in request_ids if (k := request_key(r, caller))])
        return {record.header.request_id: record for record in found.values()}

    def claims(self, keys: Sequence[bytes]) -> dict[bytes, Record]:
        found = {}
        for start in range(0, len(keys), _ROWS_PER_STATEMENT):
            some = keys[start : start + _ROWS_PER_STATEMENT]
            sql = f"{self._select} WHERE request_key IN ({_marks('?', some)})"
            for row in self._query(sql, some):
                found[row[3]] = StoredRecord(*row).parse()
        return found

    def records(self, only: Filter | None = None) -> Iterator[Record]:
        """Oldest first, in constant memory."""
        only = only or Filter()
        conditions = {
            "rule_id = ?": only.rule_id,
            "subject_key = ?": None if only.subject_ref is None else _key(only.subject_ref),
            "decision_id >= ?": only.since and _first_id_at(only.since),
            "decision_id < ?": only.until and _first_id_at(only.until),
        }
        for stored in self._scan({sql: v for sql, v in conditions.items() if v is not None}):
            record = stored.parse()
            if only.model is None or _names_model(only.model, record):
                yield record

    def stored_records(self) -> Iterator[StoredRecord]:
        """Every record, unparsed, in the order of the IDs."""
        return self._scan({})

    def orphaned_payloads(self) -> list[str]:
        rows = self._query(
            "SELECT decision_id FROM payloads WHERE NOT EXISTS"
            " (SELECT 1 FROM records WHERE records.decision_id = payloads.decision_id) ORDER BY 1"
        )
        return [decision_id for (decision_id,) in rows]

    def _scan(self, conditions: dict[str, object]) -> Iterator[StoredRecord]:
        # Pages, so that a slow reader holds no snapshot open against the writer.
        while True:
            where = " AND ".join(conditions) or "1 = 1"
            sql = f"{self._select} WHERE {where} ORDER BY decision_id LIMIT {_ROWS_PER_PAGE}"
            page = self._query(sql, list(conditions.values()))
            yield from map(StoredRecord._make, page)
            if len(page) < _ROWS_PER_PAGE:
                return
            conditions.pop("decision_id >= ?", None)
            conditions["decision_id > ?"] = page[-1][0]

    def _create_if_empty(self) -> None:
        with self.transaction():
            if not self._table_names():
                for statement in _SCHEMA:
                    self._query(statement.format(blob=self.blob_type, clustered=self.clustered))
                self._query("INSERT INTO meta VALUES (?, ?)", (_FORMAT_KEY, str(FORMAT_VERSION)))

    def _check_format(self) -> None:
        meta = self._query("SELECT * FROM meta") if "meta" in self._table_names() else []
        version = next((str(row[-1]) for row in meta if row[0] == _FORMAT_KEY), "")
        if not version.isdecimal():
            raise AuditError(f"{self.name}: not a loe-serve audit log")
        if int(version) > FORMAT_VERSION:
            raise AuditError(
                f"{self.name}: newer format: the log has version {version} and this release "
                f"reads up to {FORMAT_VERSION}; upgrade loe-serve"
            )

    def _query(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        with self._lock:
            return self._execute(sql, values)


def _marks(mark: str, items: Sequence[object]) -> str:
    return ",".join([mark] * len(items))


def _key(text: str) -> bytes:
    return index_key(text) or b""


def _first_id_at(time: datetime) -> str:
    time_us = (time - EPOCH) // timedelta(microseconds=1)
    return id_prefix(min(max(time_us, 0), 16**14 - 1))


def _names_model(name: str, record: Record) -> bool:
    is_digest = len(name) >= _SHORTEST_DIGEST and record.header.model_digest.startswith(name)
    return is_digest or name == record.header.model
