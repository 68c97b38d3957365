"""The log in one SQLite file."""

import os
import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from loe_serve.audit.store import Store
from loe_serve.errors import AuditError

_BUSY_SECONDS = 5.0


class SqliteStore(Store):
    blob_type = "BLOB"
    clustered = "WITHOUT ROWID"
    begin_writing = "BEGIN IMMEDIATE"

    def __init__(self, path: Path, *, write: bool) -> None:
        super().__init__(str(path))
        if not path.exists():
            if not write:
                raise AuditError(f"{path}: no such audit log")
            # It will hold personal data. SQLite gives its side files the same mode.
            path.touch(mode=0o600)
        try:
            self._connection = sqlite3.connect(
                _uri(path.resolve(), write),
                uri=True,
                timeout=_BUSY_SECONDS,
                isolation_level=None,
                check_same_thread=False,
                cached_statements=512,
            )
        except sqlite3.Error as error:
            raise AuditError(f"{path}: {error}") from None
        try:
            if write:
                self._create_if_empty()
            self._check_format()
            if write:
                for pragma in ("journal_mode=WAL", "synchronous=FULL", "secure_delete=ON"):
                    self._query(f"PRAGMA {pragma}")
        except AuditError:
            self.close()
            raise

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def _execute(self, sql: str, values: Sequence[object]) -> list[Any]:
        try:
            return self._connection.execute(sql, values).fetchall()
        except sqlite3.Error as error:
            foreign = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_NOTADB
            cause = "not a loe-serve audit log" if foreign else error
            raise AuditError(f"{self.name}: {cause}") from None

    def _table_names(self) -> set[str]:
        return {name for (name,) in self._query("SELECT name FROM sqlite_master")}


def _uri(path: Path, write: bool) -> str:
    if write:
        return f"{path.as_uri()}?mode=rw"
    # A reader makes side files, which it cannot do beside a closed log in a read-only folder.
    frozen = not os.access(path.parent, os.W_OK) and not Path(f"{path}-wal").exists()
    return f"{path.as_uri()}?mode=ro&immutable={frozen:d}"
