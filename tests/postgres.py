"""Runs private PostgreSQL servers, standbys and poolers, on sockets in temporary folders."""

import os
import shutil
import subprocess
import tempfile
import time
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
    return Path(found).resolve().parent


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

    def is_running(self):
        return (self.folder / "data" / "postmaster.pid").exists()

    def sql(self, statement):
        """Run one statement as the superuser, and return its rows."""
        with psycopg.connect(self.url(), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def set(self, name, value):
        """Change a setting of the running server, and wait until new sessions have it."""
        self.sql(f"ALTER SYSTEM SET {name} = '{value}'")
        self.sql("SELECT pg_reload_conf()")
        wait_for(lambda: self.sql(f"SHOW {name}") == [(value,)])

    def follow(self, primary):
        """Replace this stopped server's data with a copy of `primary`, and start as its standby."""
        shutil.rmtree(self.folder / "data", ignore_errors=True)
        self.run("pg_basebackup", "-d", primary.url(), "-R", "--checkpoint=fast", "--no-sync")
        self.start()
        wait_for(lambda: ("streaming",) in primary.sql("SELECT state FROM pg_stat_replication"))

    def promote(self):
        self.run("pg_ctl", "promote", "-w")

    def run(self, program, *arguments):
        """Run one of PostgreSQL's programs on this server's data."""
        command = _unprivileged(_programs() / program, *arguments, "-D", self.folder / "data")
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True)


def url_of_any(*servers, database="postgres"):
    """A URL that lists several servers, in this order."""
    return f"postgresql://loe@/{database}?host={','.join(str(one.folder) for one in servers)}"


@dataclass
class PgBouncer:
    """Controls a pooler in transaction mode. All its clients share one session of the server."""

    folder: Path
    process: subprocess.Popen | None = None

    def url(self, database="postgres"):
        return f"postgresql://loe@/{database}?host={self.folder}"

    def start(self):
        program = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
        if program is None:
            pytest.skip("PgBouncer is not installed")
        command = _unprivileged(program, "--quiet", self.folder / "pgbouncer.ini")
        self.process = subprocess.Popen(command, cwd=self.folder)
        wait_for((self.folder / ".s.PGSQL.5432").exists)

    def stop(self):
        """Stop the pooler at once, as a crash would."""
        self.process.kill()
        self.process.wait()
        for socket_or_lock in self.folder.glob(".s.PGSQL.*"):
            socket_or_lock.unlink()


@contextmanager
def running_postgres():
    """Create and start a server. Afterwards, stop it and delete its data."""
    with _server() as server:
        server.run("initdb", "-U", "loe", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        server.start()
        yield server


@contextmanager
def running_pair(synchronous=True):
    """Start a primary and its standby. After a failover, commits wait for the next standby."""
    with running_postgres() as primary, _server() as standby:
        if synchronous:
            primary.set("synchronous_standby_names", "*")
        standby.follow(primary)
        yield primary, standby


@contextmanager
def running_pgbouncer(server):
    """Start a pooler in front of `server`, and stop it afterwards."""
    with _folder() as folder:
        (folder / "users").write_text('"loe" ""\n')
        (folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host={server.folder}\n"
            f"[pgbouncer]\nunix_socket_dir = {folder}\nlisten_port = 5432\n"
            f"auth_type = trust\nauth_file = {folder / 'users'}\n"
            "pool_mode = transaction\ndefault_pool_size = 1\nserver_login_retry = 1\n"
        )
        pooler = PgBouncer(folder)
        pooler.start()
        try:
            yield pooler
        finally:
            pooler.stop()


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "waited a minute for the database"
        time.sleep(0.02)


@contextmanager
def _server():
    with _folder() as folder:
        server = Postgres(folder)
        try:
            yield server
        finally:
            if server.is_running():
                server.stop()


@contextmanager
def _folder():
    with tempfile.TemporaryDirectory(prefix="loe-pg-") as name:
        if os.geteuid() == 0:
            shutil.chown(name, "nobody")
        yield Path(name)


def _unprivileged(*command):
    # PostgreSQL and PgBouncer refuse to run as root. Use setpriv, because subprocess's `user=`
    # forks this process, and a fork can crash while gRPC's threads are running.
    return ["setpriv", "--reuid=nobody", *command] if os.geteuid() == 0 else command
