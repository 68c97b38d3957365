"""The model that training produces and that every runtime consumes."""

import hashlib
import os
import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from loe_serve.errors import DataError, ModelError, UnseenValueWarning
from loe_serve.files import atomic_write
from loe_serve.model.clauses import conjunction_text
from loe_serve.model.columns import Columns, read_columns, refuse_infinity
from loe_serve.model.decisions import Decision, Decisions
from loe_serve.model.envelope import FORMAT_VERSION, MAX_MODEL_BYTES, seal, unseal
from loe_serve.model.features import Feature
from loe_serve.model.league import League
from loe_serve.model.messages import from_message, to_message
from loe_serve.model.policy import Gate, Policy
from loe_serve.model.resolution import Resolver
from loe_serve.model.rules import Rule
from loe_serve.model.target import Target
from loe_serve.model.validation import validate
from loe_serve.model.values import Floats, Row, require_row
from loe_serve.v1 import model_pb2


@dataclass(frozen=True)
class Setting:
    name: str
    json: str


@dataclass(frozen=True)
class Training:
    settings: tuple[Setting, ...] = ()
    data_fingerprint: str = ""


@dataclass(frozen=True)
class Edit:
    parent_digest: str
    author: str
    note: str
    changes: tuple[str, ...]
    data_fingerprint: str


@dataclass(frozen=True, repr=False)
class Model:
    """A ranked rule set or, if it has no rules, a league. Get one from `load`."""

    features: tuple[Feature, ...]
    target: Target
    rules: tuple[Rule, ...] = ()
    league: League | None = None
    training: Training = Training()
    policy: Policy | None = None
    edits: tuple[Edit, ...] = ()
    format_version: int = FORMAT_VERSION

    def predict(self, table: Any) -> NDArray[Any]:
        """Labels or values for a DataFrame, a mapping of columns, a list of rows or a 2-D array."""
        if not self.rules:
            return self.target.predictions(
                self._by_chunk(table, lambda rows: self.decide_table(rows).outputs)
            )
        fired = self._by_chunk(table, lambda rows: self.decide_table(rows).source)
        return self.target.predictions(self._rule_outputs).take(fired, axis=0)

    def predict_proba(self, table: Any) -> Floats:
        """Probabilities (rows, classes), in the order of `target.classes`."""
        if not self.target.classes:
            raise DataError("a regression model has no probabilities")
        return self._by_chunk(table, lambda rows: self.decide_table(rows).outputs)

    def predict_action(self, table: Any) -> NDArray[Any]:
        """The lending policy's "APPROVE", "REFER" or "DECLINE" for each row."""
        return self._by_chunk(table, self.actions)

    def decide(self, features: Mapping[str, object]) -> Decision:
        """The answer for one row, given by feature name. None is missing."""
        require_row(features)
        by_name = self.by_name
        row = {name: by_name[name].read(v) for name, v in features.items() if name in by_name}
        return self.decide_row(row)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Validates the model and writes it atomically."""
        data = self.to_bytes()
        with atomic_write(path) as stream:
            stream.write(data)

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the stored payload, in hex."""
        return hashlib.sha256(self._payload).hexdigest()

    @cached_property
    def by_name(self) -> dict[str, Feature]:
        return {feature.name: feature for feature in self.features}

    @cached_property
    def required(self) -> tuple[Feature, ...]:
        """The features that can change an answer, and that a query must therefore hold."""
        if self.rules:
            used = frozenset(self.resolver.cells).union(self.policy.tested if self.policy else ())
        else:
            assert self.league
            used = self.league.used_features
        return tuple(feature for feature in self.features if feature.name in used)

    @cached_property
    def resolver(self) -> Resolver:
        return Resolver([rule.clauses for rule in self.rules], self.by_name)

    @cached_property
    def gate(self) -> Gate:
        if self.policy is None:
            raise DataError("the model has no lending policy")
        rates = [self.target.bad_rate(rule.decided) for rule in self.rules]
        return Gate(self.policy, self.required, rates)

    def rule_text(self, rule: Rule) -> str:
        return conjunction_text(rule.clauses, self.by_name)

    def decide_row(self, row: Row) -> Decision:
        """`decide` for values that `Feature.read` has already checked."""
        try:
            unseen = [f.name for f in self.required if not f.was_seen(row[f.name])]
        except KeyError:
            absent = ", ".join(repr(f.name) for f in self.required if f.name not in row)
            raise DataError(f"the model needs the absent feature {absent}") from None
        if self.rules:
            truth = self.resolver.truth(row)
            index, partial = self.resolver.resolve(truth)
            rule = self.rules[index]
            decision = Decision(self.target, row, rule.output, index, unseen, rule, partial, truth)
            if self.policy:
                decision.invalid = self.gate.invalid(row)
                decision.action = self.gate.action(row, index, partial, unseen, decision.invalid)
            return decision
        decisions = self.decide_table(Columns.from_row(self.required, row))
        output = tuple(decisions.outputs[0].tolist())
        return Decision(self.target, row, output, int(decisions.source[0]), unseen)

    def read(self, table: Any) -> Columns:
        """The required columns of a table, checked."""
        columns = read_columns(table, self.features, self.required)
        for feature in self.required:
            refuse_infinity(feature, columns[feature.name])
        return columns

    def decide_table(self, columns: Columns) -> Decisions:
        if self.rules:
            fired, partial = self.resolver.resolve_table(columns)
            return Decisions(fired, partial, self._rule_outputs, fired)
        assert self.league
        nearest, outputs = self.league.evaluate(columns, self.target.width)
        return Decisions(nearest, np.zeros(len(columns), dtype=bool), outputs, slice(None))

    def actions(self, columns: Columns) -> NDArray[Any]:
        gate, decisions = self.gate, self.decide_table(columns)
        return gate.actions(columns, decisions.source, decisions.partial)

    def to_bytes(self) -> bytes:
        """The contents of the model's file."""
        return seal(self._payload, self.format_version)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Model":
        version, payload = unseal(data)
        try:
            message = model_pb2.Model.FromString(payload)
        except DecodeError:
            raise ModelError("invalid model: the payload is not a model message") from None
        if message.format_version != version:
            raise ModelError("altered: the envelope and the payload differ in format version")
        model = from_message(message, cls)
        validate(model)
        # Another protobuf build may serialise differently, and the digest must not move.
        model.__dict__["_payload"] = payload
        return model

    def __repr__(self) -> str:
        if self.league and not self.rules:
            return f"<Model: a league of {len(self.league.experts)} experts>"
        return f"<Model: {len(self.rules)} rules>"

    @cached_property
    def _payload(self) -> bytes:
        validate(self)
        payload = to_message(self, model_pb2.Model()).SerializeToString(deterministic=True)
        if len(seal(payload)) > MAX_MODEL_BYTES:
            raise ModelError(f"the model is larger than the limit of {MAX_MODEL_BYTES >> 20} MiB")
        return payload

    @cached_property
    def _rule_outputs(self) -> Floats:
        return np.array([rule.output for rule in self.rules])

    def _by_chunk(self, table: Any, part: Callable[[Columns], NDArray[Any]]) -> NDArray[Any]:
        unseen: Counter[str] = Counter()
        parts = []
        for chunk in read_columns(table, self.features, self.required).chunks():
            unseen += chunk.count_unseen()
            parts.append(part(chunk))
        for name, rows in unseen.items():
            warnings.warn(UnseenValueWarning.of(name, rows), stacklevel=3)
        return np.concatenate(parts)


def load(path: str | os.PathLike[str]) -> Model:
    """Opens a model file. A ModelError says if it is truncated, altered, foreign or too new."""
    with Path(path).open("rb") as stream:
        data = stream.read(MAX_MODEL_BYTES + 1)
    try:
        return Model.from_bytes(data)
    except ModelError as error:
        raise ModelError(f"{os.fspath(path)}: {error}") from None
