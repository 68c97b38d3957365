"""Lists and finds the models that a log has archived."""

from dataclasses import dataclass

from loe_serve.audit.store import Store
from loe_serve.errors import AuditError
from loe_serve.model.model import Model

_SHORTEST_DIGEST = 8


@dataclass(frozen=True)
class ArchivedModel:
    """One model in a log's archive."""

    model_digest: str
    names: tuple[str, ...]
    """The names that it was served under. It is empty if no record names the model."""
    first_recorded: str | None
    """The time of the first record that names it, in ISO 8601."""
    kind: str | None
    """None if its file cannot be loaded."""
    error: str | None
    """Why its file cannot be loaded."""


def archived_models(store: Store) -> list[ArchivedModel]:
    """Describe each archived model, in the order of first use. Those never used come last."""
    digests = store.model_digests()
    first = {digest: store.record(found) for digest, found in _first_ids(store, digests).items()}
    names: dict[str, dict[str, None]] = {}
    for record in (*first.values(), *store.events("model_start")):
        names.setdefault(record.header.model_digest, {})[record.header.model] = None
    models = []
    for digest in dict.fromkeys((*first, *digests)):
        kind, error = None, None
        try:
            kind = str(store.model(digest).kind)
        except AuditError as failure:
            error = str(failure)
        time = first[digest].time_text if digest in first else None
        models.append(ArchivedModel(digest, tuple(names.get(digest, ())), time, kind, error))
    return models


def find_archived(store: Store, digest: str) -> Model:
    """Load the one archived model whose digest starts with these digits."""
    if len(digest) < _SHORTEST_DIGEST:
        raise AuditError(f"give {_SHORTEST_DIGEST} or more digits of the model's digest")
    found = [whole for whole in store.model_digests() if whole.startswith(digest.lower())]
    if len(found) > 1:
        raise AuditError(f"several archived models start with {digest}; give more digits")
    if not found:
        raise AuditError(f"no archived model's digest starts with {digest!r}")
    return store.model(found[0])


def _first_ids(store: Store, digests: list[str]) -> dict[str, str]:
    """The ID of each model's first record. Logs of format 1 have no releases to look this up in."""
    wanted, first = set(digests), {}
    for decision_id, digest in store.scan("SELECT decision_id, model_digest FROM records", {}):
        if not wanted:
            break
        if digest in wanted:
            wanted.remove(digest)
            first[digest] = decision_id
    return first
