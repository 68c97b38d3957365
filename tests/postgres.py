"""A PostgreSQL server of the tests' own, on a socket in a temporary folder."""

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
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    if found is None:
        pytest.skip("PostgreSQL's server is not installed")
    return Path(found).parent


@dataclass
class Postgres:
    folder: Path

    def url(self, database="postgres"):
        return f"postgresql://loe@/{database}?host={self.folder}"

    def new_database(self):
        name = f"test_{next(_numbers)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def start(self):
        options = f"-c listen_addresses='' -k {self.folder}"
        self.run("pg_ctl", "start", "-w", "-o", options, "-l", self.folder / "log")

    def stop(self):
        self.run("pg_ctl", "stop", "-w", "-m", "immediate")

    def run(self, program, *arguments):
        command = [_programs() / program, *arguments, "-D", self.folder / "data"]
        if os.geteuid() == 0:
            # The server refuses root. `user=` would fork this process, which gRPC's threads crash.
            command = ["setpriv", "--reuid=nobody", *command]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True)


@contextmanager
def running_postgres():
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
