"""Stores an audit log in one SQLite file."""

import fcntl
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import Any, ClassVar

from loe_serve.audit.records import Rows
from loe_serve.audit.schema import PAYLOAD_COLUMNS, RECORD_COLUMNS
from loe_serve.audit.store import Store
from loe_serve.errors import AuditError

_BUSY_SECONDS = 5.0
_POLL_SECONDS = 0.0003
_ROWS_PER_STATEMENT = 100


class SqliteStore(Store):
    """A log in a SQLite file in WAL mode. Writing processes take turns by locking `FILE-lock`."""

    dialect: ClassVar = {"text": "TEXT", "blob": "BLOB", "clustered": "WITHOUT ROWID"}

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
            self._prepare(create=create)
            if write:
                with self._write_lock():
                    for pragma in ("journal_mode=WAL", "synchronous=FULL", "secure_delete=ON"):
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

    def scrub(self, *, rewrite: bool) -> None:
        with self._write_lock():
            if rewrite:
                # secure_delete misses the copies that rows leave behind when pages are rebalanced.
                self.query("VACUUM")
            ((busy, _, _),) = self.query("PRAGMA wal_checkpoint(TRUNCATE)")
        if busy:
            raise AuditError(
                f"{self.name}: the payloads are erased, but a reader keeps old copies on the disk; "
                "run the command again when it has finished"
            )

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
                    raise AuditError(f"{self.name}: another writer keeps it locked") from None
                time.sleep(_POLL_SECONDS)

    def _execute(self, sql: str, values: Sequence[object]) -> list[Any]:
        try:
            return self._connection.execute(sql, values).fetchall()
        except sqlite3.Error as error:
            foreign = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_NOTADB
            cause = "not a loe-serve audit log" if foreign else error
            raise AuditError(f"{self.name}: {cause}") from None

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
