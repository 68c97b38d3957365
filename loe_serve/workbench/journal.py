"""Keeps a draft's steps on disk, so that a restart or a crash loses none of them.

The journal is a SQLite file. It holds each step's model, and none of the applicants' rows.
"""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import astuple, dataclass, replace
from pathlib import Path

from loe_serve.errors import DataError, ModelError
from loe_serve.model.model import Model

_APPLICATION_ID = int.from_bytes(b"LoEd")
_FORMAT_VERSION = 1
_TABLES = (
    "CREATE TABLE origin (model_digest TEXT NOT NULL, data_digest TEXT NOT NULL)",
    "CREATE TABLE place (done INTEGER NOT NULL, revision INTEGER NOT NULL, saved TEXT NOT NULL)",
    "CREATE TABLE steps (number INTEGER PRIMARY KEY, texts TEXT, warnings TEXT, model BLOB)",
)
_START_AFRESH = "or give --draft another file to start afresh"


@dataclass(frozen=True)
class Step:
    """One change to a draft: what it did, what to beware of, and the model that it made."""

    texts: tuple[str, ...]
    warnings: tuple[str, ...]
    model: Model


@dataclass(frozen=True)
class Place:
    """Where a draft stands in its history."""

    done: int = 0
    """How many of the steps are in force. The others were undone."""
    revision: int = 0
    saved: str = ""
    """The digest that the draft's model had when it was last saved."""


class Journal:
    """The steps of one draft. Each method returns only when its change is on disk.

    It keeps the file locked until `close`, or until the process ends. The caller must not use it
    from two threads at once.
    """

    def __init__(self, path: Path, model_digest: str, data_digest: str) -> None:
        self.path, self._is_open = path, True
        with self._explained():
            self._database = sqlite3.connect(
                path, timeout=0, isolation_level=None, check_same_thread=False
            )
        try:
            with self._explained():
                self._database.execute("PRAGMA locking_mode = EXCLUSIVE")
                self._database.execute("PRAGMA synchronous = FULL")
            with self._transaction():
                self._prepare((model_digest, data_digest))
                self.steps, self.place = self._read()
                # A write, so that a folder which has become read-only is found before any edit.
                self._database.execute(f"PRAGMA user_version = {_FORMAT_VERSION}")
        except BaseException:
            self._database.close()
            raise

    def append(self, step: Step) -> None:
        """Add a step after those that are in force. Any that were undone are dropped."""
        done, content = self.place.done, step.model.to_bytes()
        place = replace(self.place, done=done + 1, revision=self.place.revision + 1)
        with self._transaction():
            self._database.execute("DELETE FROM steps WHERE number >= ?", (done,))
            self._database.execute(
                "INSERT INTO steps VALUES (?, ?, ?, ?)",
                (done, json.dumps(step.texts), json.dumps(step.warnings), content),
            )
            self._write_place(place)
        self.steps, self.place = (*self.steps[:done], step), place

    def move_to(self, place: Place) -> None:
        """Record an undo, a redo or a save."""
        with self._transaction():
            self._write_place(place)
        self.place = place

    def close(self) -> None:
        """Release the file. One that holds no step is removed."""
        # A second call must not remove a file that another workbench has made since.
        if self._is_open and not self.steps:
            with suppress(OSError):
                self.path.unlink()
        self._is_open = False
        self._database.close()

    def _prepare(self, origin: tuple[str, str]) -> None:
        """Set up a new file, or check that an earlier one is for this model and these rows."""
        execute = self._database.execute
        if not execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
            execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            for statement in _TABLES:
                execute(statement)
            execute("INSERT INTO origin VALUES (?, ?)", origin)
            execute("INSERT INTO place VALUES (?, ?, ?)", astuple(Place()))
        if execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            raise self._not_a_draft()
        if execute("PRAGMA user_version").fetchone()[0] > _FORMAT_VERSION:
            raise DataError(f"{self.path} is from a newer release; use that, {_START_AFRESH}")
        if not execute("SELECT count(*) FROM steps").fetchone()[0]:
            execute("UPDATE origin SET model_digest = ?, data_digest = ?", origin)
        if not (stored := execute("SELECT * FROM origin").fetchone()):
            raise self._damaged("it names no model")
        model_digest, data_digest = map(str, stored)
        if model_digest != origin[0]:
            raise DataError(
                f"{self.path} holds edits of another model, whose digest starts with "
                f"{model_digest[:12]}; open that model, {_START_AFRESH}"
            )
        if data_digest != origin[1]:
            raise DataError(
                f"{self.path} holds edits that were counted on other rows; "
                f"give the same data and weights as before, {_START_AFRESH}"
            )

    def _read(self) -> tuple[tuple[Step, ...], Place]:
        execute = self._database.execute
        rows = execute("SELECT texts, warnings, model FROM steps ORDER BY number")
        try:
            place = Place(*execute("SELECT * FROM place").fetchone())
            steps = tuple(
                Step(tuple(json.loads(texts)), tuple(json.loads(said)), Model.from_bytes(content))
                for texts, said, content in rows
            )
            if not 0 <= place.done <= len(steps):
                raise self._damaged("some of its steps are missing")
        except (ModelError, json.JSONDecodeError, UnicodeError, TypeError):
            raise self._damaged("one of its records cannot be read") from None
        return steps, place

    def _write_place(self, place: Place) -> None:
        self._database.execute("UPDATE place SET done = ?, revision = ?, saved = ?", astuple(place))

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._explained(), self._database:
            self._database.execute("BEGIN EXCLUSIVE")
            yield

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turn a failure of SQLite into a DataError that says what to do."""
        try:
            yield
        except sqlite3.Error as error:
            match getattr(error, "sqlite_errorcode", 0) & 0xFF:
                case sqlite3.SQLITE_BUSY:
                    text = f"another workbench is using {self.path}; close it, {_START_AFRESH}"
                case sqlite3.SQLITE_NOTADB:
                    raise self._not_a_draft() from None
                case sqlite3.SQLITE_CORRUPT:
                    raise self._damaged(str(error)) from None
                case sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_READONLY:
                    text = f"edits cannot be kept in {self.path}; name a writable file with --draft"
                case _:
                    text = f"edits cannot be kept in {self.path} ({error}), so nothing was changed"
            raise DataError(text) from None

    def _damaged(self, cause: str) -> DataError:
        return DataError(f"{self.path} is damaged ({cause}); restore it, {_START_AFRESH}")

    def _not_a_draft(self) -> DataError:
        return DataError(f"{self.path} is not a workbench's draft; give --draft another file")
