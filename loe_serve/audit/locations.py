"""Opens the right kind of store for a file path or a database URL."""

import os
from pathlib import Path

from loe_serve.audit.sqlite import SqliteStore
from loe_serve.audit.store import Store
from loe_serve.errors import AuditError


def open_store(
    location: str | os.PathLike[str], *, write: bool = False, create: bool = True
) -> Store:
    """Open the log in a SQLite file or at a postgresql:// URL. It is read-only unless `write`.

    A log that does not exist is created only if both `write` and `create` are true.
    """
    text = os.fspath(location)
    scheme, is_url, _ = text.partition("://")
    if not is_url:
        # Path turns "://" into ":/". Do not mistake a URL that was mangled so for a file name.
        if text.startswith(("postgresql:", "postgres:")):
            raise AuditError("a PostgreSQL URL starts with postgresql://")
        return SqliteStore(Path(location), write=write, create=write and create)
    if scheme in ("postgresql", "postgres"):
        from loe_serve.audit.postgres import PostgresStore

        return PostgresStore(text, write=write, create=write and create)
    # Name only the scheme, because the rest of the URL may hold a password.
    raise AuditError(
        f"an audit log is a SQLite file or a postgresql:// URL; {scheme}:// is not supported"
    )
