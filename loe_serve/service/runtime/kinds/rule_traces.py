"""Builds the trace of a rule set's decision."""

import struct
from collections.abc import Callable, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import NamedTuple

from google.protobuf.struct_pb2 import NULL_VALUE, Value

from loe_serve.model.decisions import Decision
from loe_serve.model.rule_set.predictor import RuleSetPredictor
from loe_serve.model.values import Row
from loe_serve.service.runtime.wire import value_message
from loe_serve.v1.decision_pb2 import ClauseTrace, RuleTrace, Trace
from loe_serve.v1.model_pb2 import Action

_CACHED_PARTS = 4096
# Protobuf writes every float64 as these eight bytes, so one can replace another in a message.
number_bytes = struct.Struct("<d").pack
# Its bytes include FF, which never occurs in UTF-8, so no feature's name can be mistaken for it.
PLACEHOLDER: float = struct.unpack("<d", b"\xff\xff\xff\xff\xff\xff\xef\x7f")[0]
_ZERO = number_bytes(0.0)


class TracePart(NamedTuple):
    """A serialised part of a trace, such as one rule's, without the applicant's values."""

    trace: bytes
    features: tuple[str, ...]
    """The feature of each clause in the part, in order."""


class _Template(NamedTuple):
    """A serialised part of a trace, with a `%b` in place of each clause's observed number."""

    trace: bytes
    features: tuple[str, ...]
    pick: Callable[[dict[str, bytes]], object]
    """Takes the bytes of each feature's number, and gives those that fill the gaps."""

    @classmethod
    def of(cls, trace: Trace, clauses: Sequence[ClauseTrace]) -> "_Template":
        escaped = trace.SerializeToString().replace(b"%", b"%%")
        names = tuple(clause.feature for clause in clauses)
        pick = itemgetter(*names) if names else lambda _: ()
        return cls(escaped.replace(number_bytes(PLACEHOLDER), b"%b"), names, pick)


class RuleTracer:
    """Joins a trace from serialised parts, with the applicant's numbers put into their gaps.

    A part depends only on its rule and on which of that rule's clauses held, so it is cached and
    many decisions share it. Joining works because protobuf reads concatenated messages as one.
    """

    def __init__(self, predictor: RuleSetPredictor, actions: Sequence[Action.ValueType]) -> None:
        """`actions` holds each rule's own action."""
        self._predictor = predictor
        self._actions = actions
        self._masks = predictor.resolver.masks
        self._rules_with_clauses = predictor.resolver.contenders
        self._tested = list(predictor.resolver.cells)
        self._fired = lru_cache(_CACHED_PARTS)(self._build_fired)
        self._passed_over = lru_cache(_CACHED_PARTS)(self._build_passed_over)
        self._also_matched = [
            Trace(also_matched=[self._rule_trace(index)]).SerializeToString()
            for index in range(len(predictor.rules))
        ]

    def fill(self, trace: Trace, decision: Decision) -> None:
        """Trace the rule that fired, each rule above it, and the lower rules that also held."""
        index, truth, row, masks = decision.source, decision.truth, decision.row, self._masks
        numbers: dict[str, bytes] = {}
        others: Row = {}
        for name in self._tested:
            if isinstance(value := row[name], float):
                numbers[name] = number_bytes(value)
            else:
                numbers[name], others[name] = _ZERO, value
        parts = [self._fired(index, truth & masks[index])]
        parts += [self._passed_over(better, truth & masks[better]) for better in range(index)]
        pieces = [template % pick(numbers) for template, _, pick in parts]
        for lower in range(index + 1, self._rules_with_clauses):
            if truth & masks[lower] == masks[lower]:
                pieces.append(self._also_matched[lower])
        trace.MergeFromString(b"".join(pieces))
        if others:
            fill_observed_values(trace, [name for part in parts for name in part.features], others)
        if decision.partial and self._predictor.rules[-1].is_otherwise:
            trace.otherwise_failed.CopyFrom(self._failed_otherwise(decision))

    def _failed_otherwise(self, decision: Decision) -> RuleTrace:
        """Trace the "otherwise" rule, with the unseen values that kept it from holding."""
        rule = self._rule_trace(len(self._masks) - 1)
        for name in decision.unseen:
            if name in self._predictor.used_features:  # not one that only the policy tests
                rule.failed.add(
                    feature=name,
                    text=f"{name} has a value that training saw",
                    observed=value_message(decision.row[name]),
                    held=False,
                )
        return rule

    def _build_fired(self, index: int, truth: int) -> _Template:
        clauses = self._clause_traces(index, truth)
        held, total = sum(clause.held for clause in clauses), len(clauses)
        summary = held_summary(held, total) if clauses else "no other rule held"
        trace = Trace(summary=summary, clauses=clauses, clauses_held=held, clauses_total=total)
        return _Template.of(trace, clauses)

    def _build_passed_over(self, index: int, truth: int) -> _Template:
        failed = [clause for clause in self._clause_traces(index, truth) if not clause.held]
        rule = self._rule_trace(index)
        rule.failed.extend(failed)
        return _Template.of(Trace(passed_over=[rule]), failed)

    def _rule_trace(self, index: int) -> RuleTrace:
        rule = self._predictor.rules[index]
        prediction = rule.prediction_text(self._predictor.target)
        pd, action = self._predictor.risks[index], self._actions[index]
        return RuleTrace(id=rule.id, rank=index + 1, prediction=prediction, pd=pd, action=action)

    def _clause_traces(self, index: int, truth: int) -> list[ClauseTrace]:
        """Describe each of the rule's clauses. Its observed value is a placeholder."""
        predictor = self._predictor
        clauses, first_bit = predictor.rules[index].clauses, predictor.resolver.offsets[index]
        return [
            ClauseTrace(
                feature=clause.feature,
                text=clause.text(predictor.features[clause.feature]),
                observed=Value(number_value=PLACEHOLDER),
                held=bool(truth >> bit & 1),
            )
            for bit, clause in enumerate(clauses, first_bit)
        ]


def held_summary(held: int, total: int) -> str:
    """Say how many of the fired rule's clauses held."""
    summary = f"{held} of {total} {'clause' if total == 1 else 'clauses'} held"
    return f"{summary}, and no rule held in full" if held < total else summary


def fill_observed_values(trace: Trace, names: Sequence[str], row: Row) -> None:
    """Write the applicant's values into the fired rule's clauses, and then into the failed ones.

    `names` holds the feature of each of those clauses, in that order. A clause whose feature is not
    in `row` is left as it is.
    """
    # Slicing is quicker than iterating over a repeated field, which ends with an exception.
    clauses = trace.clauses[:]
    for rule in trace.passed_over[:]:
        clauses += rule.failed[:]
    for name, clause in zip(names, clauses, strict=True):
        if name not in row:
            continue
        if isinstance(value := row[name], float):
            clause.observed.number_value = value
        elif value is None:
            clause.observed.null_value = NULL_VALUE
        else:
            clause.observed.string_value = value
