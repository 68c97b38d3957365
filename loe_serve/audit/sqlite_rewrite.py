"""Moves a SQLite log's payloads to fresh pages, in transactions too short to hold up a writer.

`secure_delete` overwrites a deleted row, but not the copies that the row left in the unused parts
of pages when they were rebalanced. VACUUM removes those, but it locks writers out until it ends,
and it copies all personal data to a temporary folder.

So the payloads are copied into a spare table, which triggers keep up to date. The two tables then
exchange their contents, and the old pages are freed, which overwrites each of them whole. The log
is complete after every transaction, so a crash loses nothing.
"""

from collections.abc import Iterator

from loe_serve.audit import schema
from loe_serve.audit.store import ROWS_PER_PAGE, Store
from loe_serve.errors import AuditError

_SPARE = "payloads_spare"
_COPY_INSERTS = f"{_SPARE}_insert"
_COPY_DELETES = f"{_SPARE}_delete"
TRIGGERS = (
    f"CREATE TRIGGER {_COPY_INSERTS} AFTER INSERT ON payloads BEGIN INSERT INTO {_SPARE}"
    " VALUES (new.decision_id, new.subject_key, new.salt, new.payload); END",
    # This one stays as long as the spare table, so that an erasure always reaches both tables.
    f"CREATE TRIGGER {_COPY_DELETES} AFTER DELETE ON payloads BEGIN DELETE FROM {_SPARE}"
    " WHERE decision_id = old.decision_id; END",
)
_TREES = ("payloads", "sqlite_autoindex_payloads_1", "payloads_by_subject")


def rewrite_payloads(store: Store) -> Iterator[None]:
    """Rewrite the payloads as you iterate. It yields between transactions, with no lock held.

    Only one rewrite of a log may run at a time.
    """
    yield from _drop_spare(store)  # an interrupted rewrite leaves one behind
    try:
        _create_spare(store)
        yield from _fill_spare(store)
        _exchange(store)
    except AuditError:
        # If the disk is full, the server needs the room that the copy took.
        yield from _drop_spare(store)
        raise
    yield from _drop_spare(store)


def _create_spare(store: Store) -> None:
    with store.transaction():
        definitions = _definitions(store)
        for name in ("payloads", "payloads_by_subject"):
            statement = schema.definitions()[name].format_map(store.dialect)
            if not schema.is_same_statement(definitions.get(name, ""), statement):
                raise AuditError(f"{store.name}: {name} was changed; run `loe audit verify`")
            store.query(statement.replace("payloads", _SPARE))
        for trigger in TRIGGERS:
            store.query(trigger)
        _require_known_indexes(store)


def _definitions(store: Store) -> dict[str, str]:
    return dict(store.query("SELECT name, sql FROM sqlite_master WHERE tbl_name = 'payloads'"))


def _require_known_indexes(store: Store) -> None:
    """Refuse an index that a user added, because the exchange would leave it out of date."""
    sql = "SELECT name FROM sqlite_master WHERE type = 'index' AND tbl_name = 'payloads'"
    for (name,) in store.query(sql):
        if name not in _TREES:
            raise AuditError(f"{store.name}: drop the index {name}, which is not part of the log")


def _fill_spare(store: Store) -> Iterator[None]:
    """Copy the payloads that are there now. The trigger copies those that arrive later."""
    page = f"FROM payloads WHERE decision_id > ? ORDER BY decision_id LIMIT {ROWS_PER_PAGE}"
    ((last,),) = store.query("SELECT coalesce(max(decision_id), '') FROM payloads")
    after = ""
    while after < last:
        with store.transaction():
            store.query(f"INSERT OR IGNORE INTO {_SPARE} SELECT * {page}", (after,))
            ids = store.query(f"SELECT decision_id {page}", (after,))
        after = ids[-1][0] if ids else last
        yield
    # The copy went through the primary key's index. Count without it, in case it is damaged.
    ((rows, copied),) = store.query(
        f"SELECT (SELECT count(salt) FROM payloads NOT INDEXED), (SELECT count(*) FROM {_SPARE})"
    )
    if rows != copied:
        raise AuditError(f"{store.name}: the payloads table is damaged; run `loe audit verify`")


def _exchange(store: Store) -> None:
    """Give each table and index the other's pages, by exchanging the numbers of their root pages.

    Renaming will not do, because SQLite cannot rename an index.
    """
    try:
        with store.transaction():
            _require_known_indexes(store)
            # This also raises the schema's version, so every other connection reads it again.
            store.query(f"DROP TRIGGER {_COPY_INSERTS}")
            roots = dict(store.query("SELECT name, rootpage FROM sqlite_master"))
            store.query("PRAGMA writable_schema=ON")
            for name in _TREES:
                spare = name.replace("payloads", _SPARE)
                sql = "UPDATE sqlite_master SET rootpage = ? WHERE name = ?"
                store.query(sql, (roots[spare], name))
                store.query(sql, (roots[name], spare))
    finally:
        store.query("PRAGMA writable_schema=RESET")  # makes this connection read it again too


def _drop_spare(store: Store) -> Iterator[None]:
    """Empty the spare table a page at a time, and drop it."""
    if not store.query("SELECT 1 FROM sqlite_master WHERE name = ?", (_SPARE,)):
        return
    with store.transaction():
        store.query(f"DROP TRIGGER IF EXISTS {_COPY_INSERTS}")
    page = f"SELECT rowid FROM {_SPARE} NOT INDEXED LIMIT {ROWS_PER_PAGE}"
    while store.query(page):
        with store.transaction():
            store.query(f"DELETE FROM {_SPARE} WHERE rowid IN ({page})")
        yield
    with store.transaction():
        store.query(f"DROP TRIGGER IF EXISTS {_COPY_DELETES}")
        store.query(f"DROP TABLE {_SPARE}")
