"""Notes in the audit log which models a path last served, so that a restart survives a bad file.

Each note is a row of the `meta` table, named `served PATH NUMBER`, whose value maps the models'
names to their digests. Rows are only added, so replicas never wait for each other's updates.
"""

import json
from pathlib import Path

from loe_serve.audit.store import Store


def last_served(store: Store, source: Path) -> dict[str, str]:
    """The digest of each model last served from this file or folder, by the model's name."""
    return _latest(store, source)[1]


def note_served(store: Store, source: Path, digests: dict[str, str]) -> None:
    """Note the models that are now served from this file or folder, unless they are unchanged."""
    number, noted = _latest(store, source)
    if noted != digests:
        row = (f"{_prefix(source)} {number + 1}", json.dumps(digests))
        with store.transaction():
            store.query("INSERT INTO meta VALUES (?, ?) ON CONFLICT DO NOTHING", row)


def _prefix(source: Path) -> str:
    # The path keeps apart services that share a log and use the same name for different models.
    return f"served {source.absolute().as_uri()}"


def _latest(store: Store, source: Path) -> tuple[int, dict[str, str]]:
    """The number and the content of the source's newest note. A damaged note counts as empty."""
    wanted, notes = _prefix(source), {0: "{}"}
    for name, value in store.query("SELECT name, value FROM meta"):
        prefix, _, number = str(name).rpartition(" ")
        if prefix == wanted and number.isdecimal():
            notes[int(number)] = value
    newest = max(notes)
    try:
        return newest, {name: str(digest) for name, digest in json.loads(notes[newest]).items()}
    except (ValueError, AttributeError):
        return newest, {}
