"""From the location that a user gives to an open store."""

import os
from pathlib import Path

from loe_serve.audit.sqlite import SqliteStore
from loe_serve.audit.store import Store
from loe_serve.errors import AuditError


def open_store(location: str | os.PathLike[str], *, write: bool = False) -> Store:
    """Only a writer creates a log that does not exist."""
    scheme, is_url, _ = os.fspath(location).partition("://")
    if is_url:
        # The rest of a URL may hold a password.
        raise AuditError(f"an audit log is a SQLite file; {scheme}:// is not supported")
    return SqliteStore(Path(location), write=write)
