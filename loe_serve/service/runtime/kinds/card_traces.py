"""Builds the trace of a scorecard's decision."""

from functools import lru_cache

from google.protobuf.struct_pb2 import NULL_VALUE, Value

from loe_serve.model import values
from loe_serve.model.clauses import Clause
from loe_serve.model.decisions import Decision
from loe_serve.model.scorecard.predictor import ScorecardPredictor
from loe_serve.model.scorecard.scoring import NO_BIN
from loe_serve.service.runtime.kinds.rule_traces import (
    PLACEHOLDER,
    TracePart,
    fill_observed_values,
    held_summary,
    number_bytes,
)
from loe_serve.service.runtime.wire import value_message
from loe_serve.v1.decision_pb2 import CharacteristicTrace, ClauseTrace, ScorecardTrace, Trace

_CACHED_PARTS = 4096


class CardTracer:
    """Joins a trace from serialised parts: one for the routing, and one for each characteristic.

    Joining works because protobuf reads concatenated messages as one. Each bin's part is serialised
    once, with a gap for the applicant's number. That is several times quicker than setting the
    numbers in the parsed message.
    """

    def __init__(self, predictor: ScorecardPredictor) -> None:
        self._cards = cards = predictor.cards
        self._features = predictor.features
        self._earlier_clauses = [
            [(c, self._features[c.feature]) for card in cards[:position] for c in card.clauses]
            for position in range(len(cards))
        ]
        self._routing = lru_cache(_CACHED_PARTS)(self._build_routing)
        self._listed_value = lru_cache(_CACHED_PARTS)(self._build_characteristic)
        self._characteristics = [{own.feature: own for own in c.characteristics} for c in cards]
        self._around_number = [
            [(name, self._split_parts(position, name)) for name in by_name]
            for position, by_name in enumerate(self._characteristics)
        ]

    def fill(self, trace: Trace, decision: Decision) -> None:
        """Trace the card's routing rule, each earlier card, and the points that make the score."""
        card, row = decision.source, decision.row
        held = [c.holds(feature, row[c.feature]) for c, feature in self._earlier_clauses[card]]
        routing, routed_by = self._routing(card, *held)
        pieces = [routing]
        for (name, parts), position in zip(self._around_number[card], decision.bins, strict=True):
            value = row[name]
            if isinstance(value, float):
                before, after = parts[position]
                pieces += (before, number_bytes(value), after)
            elif position != NO_BIN:
                pieces.append(self._listed_value(card, name, position, value))
            else:  # not cached, because the text is the caller's own
                pieces.append(self._build_characteristic(card, name, position, value))
        trace.MergeFromString(b"".join(pieces))
        if routed_by:
            fill_observed_values(trace, routed_by, row)

    def _build_routing(self, position: int, *earlier_held: bool) -> TracePart:
        """Trace the choice of card, given whether each clause of the earlier cards held."""
        card = self._cards[position]
        total = len(card.clauses)
        trace = Trace(
            summary=held_summary(total, total) if total else _last_card_summary(position),
            clauses=[self._clause_trace(clause, held=True) for clause in card.clauses],
            clauses_held=total,
            clauses_total=total,
            scorecard=ScorecardTrace(base_points=card.base_points),
        )
        names, held = [clause.feature for clause in card.clauses], iter(earlier_held)
        for rank, earlier in enumerate(self._cards[:position], start=1):
            failed = [self._clause_trace(c, held=False) for c in earlier.clauses if not next(held)]
            trace.passed_over.add(id=earlier.id, rank=rank, name=earlier.name, failed=failed)
            names += [clause.feature for clause in failed]
        return TracePart(trace.SerializeToString(), tuple(names))

    def _clause_trace(self, clause: Clause, *, held: bool) -> ClauseTrace:
        """Describe a routing clause. Its observed value is null until `fill` sets it."""
        return ClauseTrace(
            feature=clause.feature,
            text=clause.text(self._features[clause.feature]),
            observed=Value(null_value=NULL_VALUE),
            held=held,
        )

    def _split_parts(self, card: int, name: str) -> list[tuple[bytes, bytes]]:
        """For each bin, the bytes before and after the number. NO_BIN finds the last pair."""
        if not self._features[name].is_number:
            return []
        parts = []
        for position in (*range(len(self._characteristics[card][name].bins)), NO_BIN):
            whole = self._build_characteristic(card, name, position, PLACEHOLDER)
            before, _, after = whole.partition(number_bytes(PLACEHOLDER))
            parts.append((before, after))
        return parts

    def _build_characteristic(
        self, card: int, name: str, position: int, value: values.Value
    ) -> bytes:
        """Serialise a trace that holds one characteristic, with a value in the given bin."""
        own = self._characteristics[card][name]
        line = CharacteristicTrace(
            feature=name, observed=value_message(value), baseline_points=own.baseline
        )
        if position == NO_BIN:
            line.points, line.unseen = own.unseen_points, True
        else:
            found = own.bins[position]
            line.points, line.bin_index = found.points, position
            line.bin = found.clause.text(self._features[name])
        return Trace(scorecard=ScorecardTrace(characteristics=[line])).SerializeToString()


def _last_card_summary(position: int) -> str:
    return "no earlier card's routing rule held" if position else "one card scores everyone"
