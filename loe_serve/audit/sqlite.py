"""Stores an audit log in one SQLite file."""

import fcntl
import os
import shutil
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import Any, ClassVar

from loe_serve.audit import sqlite_checks
from loe_serve.audit.faults import LogFault
from loe_serve.audit.records import Rows
from loe_serve.audit.schema import CHUNK_COLUMNS, PAYLOAD_COLUMNS, RECORD_COLUMNS
from loe_serve.audit.sqlite_rewrite import rewrite_payloads
from loe_serve.audit.store import Store
from loe_serve.errors import AuditError, AuditUnavailableError

_BUSY_SECONDS = 5.0
_POLL_SECONDS = 0.0003
_ROWS_PER_STATEMENT = 100
# temp_store keeps SQLite from putting personal data in the system's temporary folder.
_WRITER_PRAGMAS = ("journal_mode=WAL", "synchronous=FULL", "secure_delete=ON", "temp_store=MEMORY")
_READER_WAIT_SECONDS = 10.0
_READER_POLL_SECONDS = 0.05
_REWRITE_PAUSE_SECONDS = 0.003
_LARGEST_WAL_BYTES = 256 * 2**20
# The row of `meta` that says how many records had been erased when the last rewrite began.
_REWRITTEN = "erasures_rewritten"


class SqliteStore(Store):
    """A log in a SQLite file in WAL mode. Writing processes take turns by locking `FILE-lock`."""

    dialect: ClassVar = {
        "text": "TEXT",
        "blob": "BLOB",
        "clustered": "WITHOUT ROWID",
        "contains": "instr({}, ?) > 0",
    }

    def __init__(self, path: Path, *, write: bool, create: bool) -> None:
        super().__init__(str(path))
        if not path.exists():
            if not create:
                raise AuditError(f"{path}: no such audit log")
            # Only the owner may read personal data. SQLite gives its side files the same mode.
            path.touch(mode=0o600)
        self._path = path.resolve()
        self._opened_files: list[tuple[int, int] | None] | None = None
        self._lock_path = f"{self._path}-lock"
        self._lock_file: FileIO | None = None
        try:
            self._connection = sqlite3.connect(
                _uri(self._path, write),
                uri=True,
                timeout=_BUSY_SECONDS,
                isolation_level=None,
                check_same_thread=False,
                cached_statements=512,
            )
        except sqlite3.Error as error:
            raise AuditError(f"{path}: {error}") from None
        try:
            self._prepare(write=write, create=create)
            if write:
                with self._write_lock():
                    for pragma in _WRITER_PRAGMAS:
                        self.query(f"PRAGMA {pragma}")
                    self._table_names()  # this read makes SQLite create the WAL file
                    self._opened_files = self._file_identities()
        except AuditError:
            self.close()
            raise

    @contextmanager
    def transaction(self, *, exclusive: bool = False) -> Iterator[None]:
        with self._write_lock(), self._atomically("BEGIN IMMEDIATE"):
            yield
            self._require_in_place()

    def snapshot(self) -> AbstractContextManager[None]:
        return self._atomically("BEGIN")

    def insert(self, rows: Rows) -> None:
        self._insert("records", RECORD_COLUMNS, rows.records)
        self._insert("payloads", PAYLOAD_COLUMNS, rows.payloads)
        self._insert("chunks", CHUNK_COLUMNS, rows.chunks)
        self._insert("events", 3, [value for row in rows.events for value in row])

    def delete_payloads(self, decision_ids: Sequence[str]) -> None:
        super().delete_payloads(decision_ids)
        # The count alone would miss a payload that was restored and is now erased again.
        self.query("DELETE FROM meta WHERE name = ?", (_REWRITTEN,))

    def scrub(self, *, rewrite: bool) -> None:
        # Count, because release 0.1.0 may share the log, and its erasures leave `meta` as it is.
        ((erased, rewritten),) = self.query(
            "SELECT count(*), (SELECT value FROM meta WHERE name = ?) FROM erasures", (_REWRITTEN,)
        )
        if str(erased) == (rewritten or "0"):
            return
        remains = f"old copies remain in the file and in {self._path.name}-wal"
        try:
            self._empty_wal()
            if rewrite:
                remains = "copies may remain in unused parts of the file and its WAL"
                self._rewrite()
                with self.transaction():
                    sql = "INSERT OR REPLACE INTO meta VALUES (?, ?)"
                    self.query(sql, (_REWRITTEN, str(erased)))
        except AuditError as error:
            raise AuditError(
                f"{error}. The payloads are deleted, but {remains}; run the command again"
            ) from None

    def storage_faults(self) -> Iterator[LogFault]:
        return sqlite_checks.storage_faults(self)

    def one_of(self, column: str, values: Sequence[object]) -> tuple[str, Sequence[object]]:
        return f"{column} IN ({_repeat('?', len(values))})", values

    def close(self) -> None:
        with self._lock:
            if self._is_moved():
                # Copy the latest records into the moved file. SQLite would leave them behind, in
                # the WAL under the log's old name.
                with suppress(AuditError):
                    self.query("PRAGMA wal_checkpoint(TRUNCATE)")
            self._connection.close()
            if self._lock_file:
                self._lock_file.close()

    def _rewrite(self) -> None:
        """Rewrite the payloads and empty the WAL, after any rewrite that another process runs."""
        try:
            with FileIO(f"{self._path}-rewrite-lock", "a", opener=_open_private) as turn:
                fcntl.flock(turn, fcntl.LOCK_EX)
                # A copy that filled the disk would make the server's commits fail.
                if shutil.disk_usage(self._path).free < self._path.stat().st_size:
                    raise AuditError(f"{self.name}: a rewrite needs free space of the log's size")
                for _ in rewrite_payloads(self):
                    time.sleep(_REWRITE_PAUSE_SECONDS)
                    # A long read keeps the WAL from being reused, and it could fill the disk.
                    if Path(f"{self._path}-wal").stat().st_size > _LARGEST_WAL_BYTES:
                        self._empty_wal()
        except OSError as error:
            raise AuditError(f"{error.filename or self.name}: {error.strerror}") from None
        self._empty_wal()

    def _empty_wal(self) -> None:
        """Move the WAL's pages into the file and empty it. Wait for readers with no lock held."""
        deadline = time.monotonic() + _READER_WAIT_SECONDS
        while True:
            with self._write_lock():
                self.query("PRAGMA busy_timeout=0")
                try:
                    ((is_busy, _, _),) = self.query("PRAGMA wal_checkpoint(TRUNCATE)")
                finally:
                    self.query(f"PRAGMA busy_timeout={_BUSY_SECONDS * 1000:.0f}")
            if not is_busy:
                return
            if time.monotonic() > deadline:
                raise AuditError(f"{self.name}: a reader, such as verify or a backup, is using it")
            time.sleep(_READER_POLL_SECONDS)

    def _file_identities(self) -> list[tuple[int, int] | None]:
        """Identify the files that now have the log's name and its WAL's name."""
        return [_identity(f"{self._path}{suffix}") for suffix in ("", "-wal")]

    def _is_moved(self) -> bool:
        return self._opened_files is not None and self._file_identities() != self._opened_files

    def _require_in_place(self) -> None:
        """Raise an AuditError if the log was moved or deleted after it was opened for writing.

        SQLite would go on writing to the open file, where nobody would find the records.
        """
        if self._is_moved():
            raise AuditError(f"{self.name}: the log was moved or deleted; put it back, or restart")

    def _insert(self, table: str, width: int, values: list[object]) -> None:
        # Not executemany: it gives up the GIL at every row, and waits to get it back.
        row, step = f"({_repeat('?', width)})", width * _ROWS_PER_STATEMENT
        for start in range(0, len(values), step):
            some = values[start : start + step]
            self.query(f"INSERT INTO {table} VALUES {_repeat(row, len(some) // width)}", some)

    @contextmanager
    def _write_lock(self) -> Iterator[None]:
        """Hold the lock that keeps all other writers out, in this process and in others.

        SQLite's own lock is not enough: some versions let a write race with a WAL checkpoint.
        """
        with self._lock:
            try:
                file = self._lock_file = self._lock_file or FileIO(
                    self._lock_path, "a", opener=_open_private
                )
                self._wait_for(file)
            except OSError as error:
                raise AuditError(f"{self._lock_path}: {error.strerror}") from None
            try:
                yield
            finally:
                fcntl.flock(file, fcntl.LOCK_UN)

    def _wait_for(self, file: FileIO) -> None:
        """Lock the file, or give up after `_BUSY_SECONDS`. A blocking flock has no time limit."""
        if file.closed:
            raise AuditError(f"{self.name}: the log is closed")
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if time.monotonic() > deadline:
                    message = f"{self.name}: another writer keeps it locked"
                    raise AuditUnavailableError(message) from None
                time.sleep(_POLL_SECONDS)

    def _execute(self, sql: str, values: Sequence[object]) -> list[Any]:
        try:
            return self._connection.execute(sql, values).fetchall()
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", None)
            if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_BUSY_RECOVERY, sqlite3.SQLITE_FULL):
                raise AuditUnavailableError(f"{self.name}: {error}") from None
            cause = "not a loe-serve audit log" if code == sqlite3.SQLITE_NOTADB else error
            raise AuditError(f"{self.name}: {cause}") from None

    def _share(self, table: str) -> None:
        """Do nothing. The file's permissions cover all its tables."""

    def _table_names(self) -> set[str]:
        return {name for (name,) in self.query("SELECT name FROM sqlite_master")}


def _identity(path: str) -> tuple[int, int] | None:
    """A file's device and inode, which a rename does not change, or None if there is no file."""
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _repeat(mark: str, times: int) -> str:
    return ",".join([mark] * times)


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _uri(path: Path, write: bool) -> str:
    """The URI that opens an existing file, for writing or for reading only."""
    if write:
        return f"{path.as_uri()}?mode=rw"
    # Even a reader creates side files, which fails in a read-only folder. A log there that has no
    # WAL is not being written, so open it as immutable, which needs no side files.
    frozen = not os.access(path.parent, os.W_OK) and not Path(f"{path}-wal").exists()
    return f"{path.as_uri()}?mode=ro&immutable={frozen:d}"
