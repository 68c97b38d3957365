"""The faults that verification can find in a log.

In each, `decision_id` is the record at which the fault shows.
"""

from dataclasses import dataclass
from enum import Enum, auto


class Damage(Enum):
    """What is wrong with one record, taken by itself."""

    UNREADABLE_HEADER = auto()
    BROKEN_LINK = auto()
    """The link is not the hash of the previous link and this header."""
    MISSING_PAYLOAD = auto()
    """The payload is gone, but the record is not marked as erased."""
    WRONG_SALT_LENGTH = auto()
    ALTERED_PAYLOAD = auto()
    """The payload does not match the commitment in the header."""
    UNREADABLE_PAYLOAD = auto()
    WRONG_SUBJECT_KEY = auto()
    """The `subject_key` column differs from the subject in the payload."""
    ORPHANED_PAYLOAD = auto()
    """The record is gone, but its payload remains."""
    UNLISTED_HOLD = auto()
    """The record places a legal hold that the `holds` table lacks."""
    FALSE_HOLD = auto()
    """The `holds` table lists the record, which is missing or places no hold."""
    ORPHANED_ERASURE_MARK = auto()
    """The `erasures` table lists the record, which is missing."""
    UNLISTED_EVENT = auto()
    """The record is of a kind that the `events` table lists, but it has no row there."""
    FALSE_EVENT = auto()
    """The `events` table lists the record, which is missing or says something else."""
    MISSING_CHUNK = auto()
    """The chunk of a block's rows that starts with this record is gone."""
    ALTERED_CHUNK = auto()
    """The chunk that starts with this record does not match its block's record."""
    STRAY_CHUNK = auto()
    """The chunk that starts with this record belongs to no block."""


class SchemaChange(Enum):
    """How a table, an index or a trigger departs from what serving and erasure rely on."""

    MISSING = auto()
    ALTERED = auto()
    """It has another definition, or the database has marked it as unusable."""
    UNLOGGED = auto()
    """PostgreSQL would empty the table after a crash, and does not copy it to a standby."""
    HIDES_ROWS = auto()
    """Row-level security can hide rows from an erasure, and from verification."""
    INTERCEPTS_WRITES = auto()
    """A trigger or a rule can drop, change or copy what the log writes or deletes."""


class RetentionConflict(Enum):
    """How the `erasures` or `holds` table contradicts a record and one other record."""

    FALSE_ERASURE = auto()
    """The record is marked as erased by the other, which does not list it."""
    PAYLOAD_AFTER_ERASURE = auto()
    """The record was erased by the other, but has a payload."""
    UNMARKED_ERASURE = auto()
    """The record erased the other, which is missing or is not marked as erased."""
    FALSE_RELEASE = auto()
    """The record's hold is marked as released by the other, which does not name it."""
    UNMARKED_RELEASE = auto()
    """The record released the other's hold, but the `holds` table does not say so."""


@dataclass(frozen=True)
class DamagedRecord:
    """A part of one record is missing, unreadable or altered."""

    decision_id: str
    damage: Damage


@dataclass(frozen=True)
class WrongColumn:
    """A column of the `records` table differs from the header that it was copied from."""

    decision_id: str
    column: str


@dataclass(frozen=True)
class RetentionMismatch:
    """The `erasures` or `holds` table disagrees with the records in the chain."""

    decision_id: str
    conflict: RetentionConflict
    other_id: str


@dataclass(frozen=True)
class ChainGap:
    """The sequence numbers from `first` to `last` are missing just before a record."""

    decision_id: str
    chain: str
    first: int
    last: int


@dataclass(frozen=True)
class OutOfOrder:
    """A record's sequence number is not above that of the record before it."""

    decision_id: str
    chain: str
    sequence: int
    previous: int


@dataclass(frozen=True)
class RewrittenChain:
    """A record's link differs from the checkpoint's, so it or an earlier record was changed."""

    decision_id: str
    chain: str


@dataclass(frozen=True)
class ShortenedChain:
    """A chain has fewer records than the checkpoint states."""

    chain: str
    length: int
    """The sequence number at which the chain ends now. It is 0 if the whole chain is gone."""
    signed_length: int


@dataclass(frozen=True)
class UnusableModel:
    """A model is missing from the archive, or its archived file is damaged or replaced."""

    decision_id: str | None
    """The first record that names the model, or None if no record does."""
    digest: str
    error: str
    """The message of the error that loading the model raised."""


@dataclass(frozen=True)
class WrongSchema:
    """The table, index, trigger or rule of this name is not as the log needs it."""

    name: str
    change: SchemaChange


@dataclass(frozen=True)
class DamagedFile:
    """SQLite finds a damaged page, or an index that differs from its table."""

    finding: str
    """SQLite's own words."""


@dataclass(frozen=True)
class UnindexedRecord:
    """A look-up in a PostgreSQL index does not find a record that belongs in it."""

    decision_id: str
    index: str


LogFault = (
    DamagedRecord
    | WrongColumn
    | RetentionMismatch
    | ChainGap
    | OutOfOrder
    | RewrittenChain
    | ShortenedChain
    | UnusableModel
    | WrongSchema
    | DamagedFile
    | UnindexedRecord
)
