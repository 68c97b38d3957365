"""Copies a release's audit log into either store."""

import shutil
import sqlite3
from contextlib import closing

import psycopg


def copy_log(release, folder, url=None):
    """Copy the log into a folder, or into the empty database at `url`. Return its location."""
    path = shutil.copy(release / "audit.db", folder)
    if url is None:
        return path
    with closing(sqlite3.connect(path)) as source, psycopg.connect(url) as target:
        target.execute((release / "postgres.sql").read_text())
        for (table,) in source.execute("SELECT name FROM sqlite_master WHERE type = 'table'"):
            with target.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                for row in source.execute(f"SELECT * FROM {table}"):
                    copy.write_row(row)
    return url
