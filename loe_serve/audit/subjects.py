"""Finds a subject's payloads for an erasure."""

from collections.abc import Iterable, Iterator

from loe_serve.audit.chunks import KEY_MARK
from loe_serve.audit.records import CHUNK_SUFFIX, cut_reference
from loe_serve.audit.store import Store
from loe_serve.errors import AuditError

# Few enough that a statement ends well within PostgreSQL's time limit, even from a cold disk.
_ROWS_PER_SWEEP = 10_000


def subject_key(subject_ref: str) -> bytes:
    """The reference as the `subject_key` column holds it. An unusable reference is refused."""
    if not subject_ref:
        raise AuditError("the subject reference is empty")
    try:
        return subject_ref.encode()
    except UnicodeEncodeError:
        raise AuditError("the subject reference must be text in UTF-8") from None


def by_record(
    store: Store, payloads: Iterable[tuple[str, bytes | None]]
) -> Iterator[tuple[str, bytes | None]]:
    """Pass on the IDs and subject keys of `payloads`, with each chunk replaced by its rows."""
    for own_id, key in payloads:
        is_chunk = own_id[32:] == CHUNK_SUFFIX
        if is_chunk and (chunk := store.blocks.chunk(own_id)):
            yield from chunk.subject_keys().items()
        else:
            yield own_id, key


def payload_ids(store: Store, subject_ref: str) -> list[str]:
    """The IDs of the records whose payloads name a subject, in order.

    It reads the whole table, without locking it. A look-up in `payloads_by_subject` would be
    quicker, but if that index were damaged, an erasure would miss payloads and report success.
    """
    whole, cut = subject_key(subject_ref), subject_key(cut_reference(subject_ref))
    return [
        decision_id
        for decision_id, key in by_record(store, _sweep(store, whole, cut))
        # Only a refusal cuts a reference. Any other record under the cut one is somebody else's.
        if key == whole or (key == cut and store.record(decision_id).header.HasField("refusal"))
    ]


def _sweep(store: Store, whole: bytes, cut: bytes) -> Iterator[tuple[str, bytes]]:
    """The ID and subject key of each payload that has one of two keys, or may hold one."""
    key = f"substr(CAST(subject_key AS {store.dialect['blob']}), 1)"  # no index can serve this
    page = (
        f"SELECT decision_id, {key} AS subject FROM payloads WHERE decision_id > ?"
        f" ORDER BY decision_id LIMIT {_ROWS_PER_SWEEP}"
    )
    listed, hashes = store.blocks.lists_subject("subject", (whole, cut))
    matches = f"(subject IN (?, ?) OR subject >= ? AND {listed})"
    wanted = (whole, cut, KEY_MARK, *hashes)
    after = ""
    while True:
        # One statement, so that the matches and the page's last row come from the same moment.
        rows = store.query(
            f"WITH page AS ({page}) SELECT *, {matches} FROM page WHERE {matches}"
            " OR decision_id = (SELECT max(decision_id) FROM page) ORDER BY decision_id",
            (after, *wanted, *wanted),
        )
        if not rows:
            return
        yield from ((own_id, key) for own_id, key, is_match in rows if is_match)
        after = rows[-1][0]
