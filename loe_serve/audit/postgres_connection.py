"""Connects to the right PostgreSQL server, and turns the driver's errors into ours."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg import errors
from psycopg.abc import RV, ConnDict, PQGen
from psycopg.conninfo import conninfo_attempts, conninfo_to_dict, make_conninfo

from loe_serve.audit.store import WriteConflictError
from loe_serve.errors import AuditError, AuditUnavailableError

_SILENCE_SECONDS = 7.0
_CANCEL_SECONDS = 2.0
_DEFAULTS = {"connect_timeout": "3", "application_name": "loe-serve"}

# libpq gives no SQLSTATE for a failure to connect, so only the text can tell a mistake in the
# settings from an outage. Any other text counts as an outage, because waiting does less harm.
_MISTAKE = re.compile(
    r"authentication failed|no password supplied|pg_hba\.conf|not permitted to log in"
    r"|permission denied for database|(role|database|file) \".*\" does not exist"
    r"|invalid (\w+ )?value|unrecognized configuration parameter"
    r"|certificate verify failed|does not match host name|server does not support SSL"
    r"|no such (database|user)|unsupported startup parameter"  # PgBouncer
)
_OUTAGES = (
    psycopg.OperationalError,
    errors.ReadOnlySqlTransaction,
    errors.IdleInTransactionSessionTimeout,
)


class Connection(psycopg.Connection[Any]):
    """A connection that closes itself if the server stops answering.

    statement_timeout is not enough. It does not cover a commit's wait for a standby, and a server
    that is frozen or out of reach cannot enforce it.
    """

    def wait(self, gen: PQGen[RV], *args: Any, **kwargs: Any) -> RV:
        return super().wait(self._in_time(gen), *args, **kwargs)

    def commit_durably(self) -> None:
        """Commit, and raise an error unless the server confirms it without a warning.

        If its wait for a synchronous standby is cancelled, PostgreSQL reports success and only
        warns that the standby may lack the transaction.
        """
        warnings: list[str | None] = []

        def note(notice: errors.Diagnostic) -> None:
            if notice.severity_nonlocalized == "WARNING":
                warnings.append(notice.message_primary)

        self.add_notice_handler(note)
        try:
            self.execute("COMMIT")
        finally:
            self.remove_notice_handler(note)
        if warnings:
            raise psycopg.OperationalError(f"the commit was not confirmed: {warnings[0]}")

    def _in_time(self, steps: PQGen[RV]) -> PQGen[RV]:
        """Relay the steps of one psycopg operation, and fail if it still waits at the deadline."""
        deadline = time.monotonic() + _SILENCE_SECONDS
        try:
            awaited = next(steps)
            while (ready := (yield awaited)) or time.monotonic() < deadline:
                awaited = steps.send(ready)
        except StopIteration as finished:
            result: RV = finished.value
            return result
        # A backend that waits for a standby does not notice that its client has gone. Without the
        # cancellation it would keep its locks and one of the server's connections.
        with suppress(psycopg.Error):
            self.cancel_safe(timeout=_CANCEL_SECONDS)
        self.close()
        raise psycopg.OperationalError("the server does not answer")


class Database:
    """The database that a URL names, which may be on any of several hosts."""

    def __init__(self, url: str) -> None:
        self._parameters = _DEFAULTS | _parse(url)
        place = ":".join(filter(None, map(self._parameters.get, ("host", "port"))))
        self.name = f"postgresql://{place}/{self._parameters.get('dbname', '')}"

    def connect(self, *, write: bool) -> Connection:
        """Connect to the first host that answers and, if `write` is set, accepts writes.

        The error is a plain AuditError if every host refused the settings, such as the password.
        Otherwise it is an AuditUnavailableError.
        """
        with self.as_audit_errors():
            hosts = conninfo_attempts(self._parameters)
        failures = []
        for host in hosts:
            try:
                return _connect(host, write=write)
            except psycopg.Error as error:
                failures.append(error)
        is_mistake = all(
            isinstance(error, psycopg.ProgrammingError) or _MISTAKE.search(str(error))
            for error in failures
        )
        causes = "; ".join(dict.fromkeys(map(self._cause, failures)))
        raise (AuditError if is_mistake else AuditUnavailableError)(f"{self.name}: {causes}")

    @contextmanager
    def as_audit_errors(self) -> Iterator[None]:
        """Turn the driver's errors into one-line AuditErrors that hold no password or row data."""
        try:
            yield
        except psycopg.Error as error:
            message = f"{self.name}: {self._cause(error)}"
            if isinstance(error, errors.UniqueViolation | errors.DeadlockDetected):
                raise WriteConflictError(message) from None
            if isinstance(error, _OUTAGES):
                raise AuditUnavailableError(message) from None
            raise AuditError(message) from None

    def _cause(self, error: psycopg.Error) -> str:
        # Keep only the first line, because the details can quote applicants' data.
        cause = (error.diag.message_primary or str(error)).partition("\n")[0]
        password = self._parameters.get("password")
        return cause.replace(password, "***") if password else cause


def _connect(host: ConnDict, *, write: bool) -> Connection:
    """Connect to one host. If `write` is set, refuse a host that is read-only."""
    # Do not prepare statements. A pooler may not keep them, and a plan made while the log is small
    # scans the whole table, and would stay in use as the log grows.
    connection = Connection.connect(
        make_conninfo("", **host), autocommit=True, prepare_threshold=None, client_encoding="UTF8"
    )
    try:
        # Not target_session_attrs, which trusts what the server says at login. PgBouncer repeats
        # that from a cache, so it can call a standby read-only long after its promotion.
        if write and connection.execute("SHOW transaction_read_only").fetchone() != ("off",):
            raise psycopg.OperationalError("the server is read-only, as a standby is")
    except BaseException:
        connection.close()
        raise
    return connection


def _parse(url: str) -> dict[str, str]:
    """Split a URL into connection parameters.

    The driver's error is replaced by ours, because it quotes the URL and so the password.
    """
    malformed = AuditError(
        "the PostgreSQL URL is malformed; write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
        "with signs such as @ / % in the password percent-encoded"
    )
    try:
        parameters = {name: str(value) for name, value in conninfo_to_dict(url).items()}
    except (psycopg.Error, UnicodeError):
        raise malformed from None
    # After an unescaped @ or /, the rest of a password is parsed as the host, port or database.
    # Error messages show those, so refuse such a URL.
    spilled = "@" in parameters.get("host", "") + parameters.get("dbname", "")
    if spilled or not re.fullmatch(r"[0-9,]*", parameters.get("port", "")):
        raise malformed
    return parameters
