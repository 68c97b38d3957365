"""Gives the decisions of format 1 models their PD, which their records do not store."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import replace
from functools import cache

from loe_serve.audit.records import Record
from loe_serve.audit.store import Store
from loe_serve.errors import LoeError


def with_pds(store: Store, records: Iterable[Record]) -> Iterator[Record]:
    """The records, in which each decision that lacks a PD has that of its archived rule."""
    return map(pd_filler(store), records)


def pd_filler(store: Store) -> Callable[[Record], Record]:
    """Make a function that does the same for one record at a time."""

    @cache
    def pds_by_rule(digest: str) -> dict[str, float | None]:
        try:
            model = store.model(digest)
        except LoeError:  # The records can still be read, and `verify` reports the model.
            return {}
        return {rule.id: rule.risk(model.target) for rule in model.rules}

    def with_pd(record: Record) -> Record:
        outcome = record.header.outcome
        lacks_pd = outcome.rule_id and not outcome.HasField("pd")
        pd = pds_by_rule(record.header.model_digest).get(outcome.rule_id) if lacks_pd else None
        if pd is None:
            return record
        header = copy(record.header)
        header.outcome.pd = pd
        return replace(record, header=header)

    return with_pd
