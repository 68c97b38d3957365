"""Finds the shadows and the splits in logged decisions, and compares each with its champion."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from loe_serve.audit.records import Record
from loe_serve.audit.rule_pds import pd_filler
from loe_serve.audit.store import Store
from loe_serve.monitoring.performance import Observation
from loe_serve.monitoring.shadows import ShadowComparison, ShadowCounts
from loe_serve.monitoring.splits import SplitComparison, SplitCounts
from loe_serve.v1.audit_pb2 import ShadowResult


class TrialCounts:
    """Running counts of every shadow and split. Add every decision, and then the outcomes."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._with_pd = pd_filler(store)
        self._shadows = defaultdict[tuple[str, str, str, str], ShadowCounts](ShadowCounts)
        self._splits = defaultdict[tuple[str, str], SplitCounts](SplitCounts)

    def add(self, record: Record) -> None:
        """Count one decision, if it has an arm or a shadow."""
        if not _is_in_trial(record):
            return
        header = self._with_pd(record).header
        if header.outcome.arm:
            self._splits[header.outcome.champion, header.outcome.challenger].add(header)
        for counts, result in self._shadows_of(record):
            counts.add(header.outcome, result)

    def add_outcomes(
        self, records: Iterable[Record], observation_of: Callable[[str], Observation | None]
    ) -> None:
        """Go through the decisions again for their outcomes, unless none was in a trial."""
        if not (self._shadows or self._splits):
            return
        target_of = cache(lambda digest: self._store.model(digest).target)
        for record in filter(_is_in_trial, records):
            if (seen := observation_of(record.header.decision_id)) is None:
                continue
            given = self._with_pd(record).header.outcome
            if given.arm:
                self._splits[given.champion, given.challenger].add_outcome(given.arm, seen)
            for counts, result in self._shadows_of(record):
                if result.HasField("outcome"):
                    targets = target_of(record.header.model_digest), target_of(result.model_digest)
                    counts.add_outcome(given, result.outcome, seen, targets)

    def shadows(self) -> list[ShadowComparison]:
        """A comparison for each pair of versions, in the order of their first decisions."""
        return [counts.compare(names) for names, counts in self._shadows.items()]

    def splits(self) -> list[SplitComparison]:
        """A comparison for each champion and challenger."""
        return [counts.compare(*names) for names, counts in self._splits.items()]

    def _shadows_of(self, record: Record) -> Iterator[tuple[ShadowCounts, ShadowResult]]:
        header = record.header
        for result in record.payload.shadows if record.payload else ():
            names = header.model, header.model_digest, result.model, result.model_digest
            yield self._shadows[names], result


def _is_in_trial(record: Record) -> bool:
    return bool(record.header.outcome.arm or (record.payload and record.payload.shadows))
