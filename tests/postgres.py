"""Runs a private PostgreSQL server for tests. It listens on a socket in a temporary folder."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import psycopg
import pytest

_numbers = count()


def _programs():
    """The folder of PostgreSQL's programs. The test is skipped if they are not installed."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    if found is None:
        pytest.skip("PostgreSQL's server is not installed")
    return Path(found).parent


@dataclass
class Postgres:
    """Controls the server whose data and socket are in `folder`."""

    folder: Path

    def url(self, database="postgres"):
        return f"postgresql://loe@/{database}?host={self.folder}"

    def new_database(self):
        """Create an empty database and return its URL."""
        name = f"test_{next(_numbers)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def start(self):
        options = f"-c listen_addresses='' -k {self.folder}"
        self.run("pg_ctl", "start", "-w", "-o", options, "-l", self.folder / "log")

    def stop(self):
        """Stop the server at once, as a crash would."""
        self.run("pg_ctl", "stop", "-w", "-m", "immediate")

    def run(self, program, *arguments):
        """Run one of PostgreSQL's programs on this server's data."""
        command = [_programs() / program, *arguments, "-D", self.folder / "data"]
        if os.geteuid() == 0:
            # PostgreSQL refuses to run as root. Use setpriv, because subprocess's `user=` forks
            # this process, and a fork can crash while gRPC's threads are running.
            command = ["setpriv", "--reuid=nobody", *command]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True)


@contextmanager
def running_postgres():
    """Create and start a server. Afterwards, stop it and delete its data."""
    with tempfile.TemporaryDirectory(prefix="loe-pg-") as name:
        if os.geteuid() == 0:
            shutil.chown(name, "nobody")
        server = Postgres(Path(name))
        server.run("initdb", "-U", "loe", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        server.start()
        try:
            yield server
        finally:
            server.stop()
