"""From the location that a user gives to an open store."""

import os
from pathlib import Path

from loe_serve.audit.sqlite import SqliteStore
from loe_serve.audit.store import Store
from loe_serve.errors import AuditError


def open_store(
    location: str | os.PathLike[str], *, write: bool = False, create: bool = True
) -> Store:
    """Only a writer creates a log that does not exist, and only with `create`."""
    text = os.fspath(location)
    scheme, is_url, _ = text.partition("://")
    if not is_url:
        # A URL that lost a slash, as it does in a Path, must not become a file's name.
        if text.startswith(("postgresql:", "postgres:")):
            raise AuditError("a PostgreSQL URL starts with postgresql://")
        return SqliteStore(Path(location), write=write, create=write and create)
    if scheme in ("postgresql", "postgres"):
        from loe_serve.audit.postgres import PostgresStore

        return PostgresStore(text, write=write, create=write and create)
    # The rest of a URL may hold a password.
    raise AuditError(
        f"an audit log is a SQLite file or a postgresql:// URL; {scheme}:// is not supported"
    )
