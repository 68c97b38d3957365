"""Reads past erasures from an export or from another log, to apply them to a restored log."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from google.protobuf.json_format import ParseDict, ParseError

from loe_serve.audit.locations import open_store
from loe_serve.audit.store import ROWS_PER_PAGE
from loe_serve.errors import AuditError
from loe_serve.v1.audit_pb2 import Erasure

_SQLITE_MAGIC = b"SQLite format 3\0"
_RECORD_ID = re.compile("[0-9a-f]{32}")


def read_erasures(source: str) -> list[Erasure]:
    """The erasures in a log, or in a file of records as JSON Lines. Other records are skipped."""
    is_url = "://" in source or source.startswith(("postgresql:", "postgres:"))
    if is_url or _is_sqlite(Path(source)):
        with open_store(source) as store:
            marks = store.scan("SELECT decision_id, erased_by FROM erasures", {})
            ids = sorted({erased_by for _, erased_by in marks})
            return [store.record(erasure_id).header.erasure for erasure_id in ids]
    return list(_exported_erasures(Path(source)))


def _is_sqlite(path: Path) -> bool:
    if not path.is_file():  # Reading a pipe's first bytes would lose them.
        return False
    with path.open("rb") as stream:
        return stream.read(len(_SQLITE_MAGIC)) == _SQLITE_MAGIC


def _exported_erasures(path: Path) -> Iterator[Erasure]:
    with path.open("rb") as stream:
        for number, line in enumerate(stream, 1):
            try:
                if line.strip() and (erasure := _parse(line)):
                    yield erasure
            except (ValueError, TypeError, KeyError, RecursionError, ParseError):
                raise AuditError(
                    f"{path}, line {number:,}: not a whole record as `loe audit export --format "
                    "jsonl` writes it. Nothing was erased"
                ) from None


def _parse(line: bytes) -> Erasure | None:
    """The erasure on a line, or None for a record of another kind."""
    record = json.loads(line)
    if record["event"] != "erasure":
        return None
    fields = {"decision_ids": record["decision_ids"], "before_us": record.get("before_us")}
    erasure = ParseDict(fields, Erasure())
    ids = erasure.decision_ids
    if not 0 < len(ids) <= ROWS_PER_PAGE or not all(map(_RECORD_ID.fullmatch, ids)):
        raise ValueError
    return erasure
