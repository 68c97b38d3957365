"""The model that training produces and that every runtime consumes."""

import hashlib
import os
import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, assert_never

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from loe_serve.errors import DataError, ModelError, UnseenValueWarning
from loe_serve.files import atomic_write
from loe_serve.model.clauses import Clause, conjunction_text
from loe_serve.model.columns import Columns, refuse_infinity
from loe_serve.model.decisions import Decision, Decisions
from loe_serve.model.envelope import MAX_MODEL_BYTES, seal, unseal
from loe_serve.model.features import Feature
from loe_serve.model.history import Edit, Training
from loe_serve.model.inputs import Inputs
from loe_serve.model.league.league import League
from loe_serve.model.league.predictor import LeaguePredictor
from loe_serve.model.messages import from_message, to_message
from loe_serve.model.parts import check_part_count
from loe_serve.model.policy import Policy, PolicyEngine
from loe_serve.model.predictor import ModelKind
from loe_serve.model.rule_set.predictor import RuleSetPredictor
from loe_serve.model.rule_set.rules import Rule
from loe_serve.model.scorecard.cards import Scorecard
from loe_serve.model.scorecard.predictor import ScorecardPredictor
from loe_serve.model.scorecard.validation import check_score_policy
from loe_serve.model.target import Target
from loe_serve.model.validation import (
    check_features,
    check_policy,
    check_target,
    check_training,
    require,
)
from loe_serve.model.values import Floats, Indices, Row
from loe_serve.v1 import model_pb2


@dataclass(frozen=True, repr=False)
class Model:
    """A trained model: a ranked rule set, a points scorecard or a league of experts.

    Get one from `load`, or from the `model_` of a fitted estimator. A model never changes: an edit
    makes a new one.

    Attributes
    ----------
    kind : str
        What the model answers by: "rule_set", "scorecard" or "league".
    features : tuple of Feature
        Every feature, in the order of the training columns. Derived features come last.
    required : tuple of Feature
        The inputs that can change an answer. A query must hold them, if only as missing.
    target : Target
        What is predicted: the `names` of the target columns, and the labels in `classes`.
    rules : tuple of Rule
        A rule set's rules in firing order. It is empty for other kinds.
    scorecard : Scorecard or None
        A scorecard's `scale` and `cards`. It is None for other kinds.
    digest : str
        The SHA-256 of the model's stored content, in hex. The audit log knows the model by it.
    """

    features: tuple[Feature, ...]
    target: Target
    kind: ModelKind
    rules: tuple[Rule, ...] = ()
    league: League | None = None
    """The league that answers or, in a rule set, the league that the rules came from."""
    training: Training = field(default_factory=Training)
    policy: Policy | None = None
    edits: tuple[Edit, ...] = ()
    scorecard: Scorecard | None = None

    def predict(self, table: Any) -> NDArray[Any]:
        """Predict a label or a value for each row.

        Parameters
        ----------
        table : DataFrame, mapping of columns, list of mappings, or 2-D array
            The applicants. Named columns are found by name. An array must hold every input, in
            the order of the training columns. None, NaN and empty text are missing.

        Returns
        -------
        ndarray of shape (rows,) or (rows, targets)
            Labels in the type that they were trained with, or a regression's values.

        Warns
        -----
        UnseenValueWarning
            If a used feature holds a value that training never saw.
        """
        if self.target.classes:
            classes = self._by_chunk(table, lambda rows: self.decide_table(rows).classes)
            return self.target.labels.take(classes)
        outputs = self._by_chunk(table, lambda rows: self.decide_table(rows).outputs)
        return self.target.predictions(outputs)

    def predict_proba(self, table: Any) -> Floats:
        """Give the probability of each class for each row.

        Parameters
        ----------
        table : DataFrame, mapping of columns, list of mappings, or 2-D array
            The applicants, as for `predict`.

        Returns
        -------
        ndarray of shape (rows, classes)
            The columns are in the order of `target.classes`.

        Raises
        ------
        DataError
            If the model is a regression.
        """
        if not self.target.classes:
            raise DataError("a regression model has no probabilities")
        return self._by_chunk(table, lambda rows: self.decide_table(rows).outputs)

    def predict_score(self, table: Any) -> Indices:
        """Give a scorecard's points for each row. A higher score means a lower risk.

        Parameters
        ----------
        table : DataFrame, mapping of columns, list of mappings, or 2-D array
            The applicants, as for `predict`.

        Returns
        -------
        ndarray of shape (rows,)
            Whole numbers.

        Raises
        ------
        DataError
            If the model is not a scorecard.
        """
        predictor = self.predictor
        if not isinstance(predictor, ScorecardPredictor):
            raise DataError("only a scorecard gives a score")
        return self._by_chunk(table, lambda rows: predictor.scorer.score_table(rows)[1])

    def predict_action(self, table: Any) -> NDArray[Any]:
        """Give the lending policy's action for each row.

        Parameters
        ----------
        table : DataFrame, mapping of columns, list of mappings, or 2-D array
            The applicants, as for `predict`.

        Returns
        -------
        ndarray of shape (rows,)
            "APPROVE", "REFER" or "DECLINE".

        Raises
        ------
        DataError
            If the model has no lending policy.
        """
        return self._by_chunk(table, self.actions)

    def decide(self, features: Mapping[str, object]) -> Decision:
        """Decide one applicant.

        Parameters
        ----------
        features : mapping
            The applicant's values by name. None is missing, and unknown names are ignored.

        Returns
        -------
        Decision
            The `prediction` and its probabilities (`output`), the `rule` that fired and whether the
            match was `partial`, the `pd`, a scorecard's `score` and `grade`, the policy's
            `action`, and the `unseen` features.

        Raises
        ------
        DataError
            If a required feature is absent, or a value has the wrong type.
        """
        return self.decide_row(self.inputs.read_row(features))

    def rule_text(self, rule: Rule) -> str:
        """Write a rule's conditions in words.

        Parameters
        ----------
        rule : Rule
            One of `rules`.

        Returns
        -------
        str
            For example ``credit_score <= 600 and housing is rent``.
        """
        return conjunction_text(rule.clauses, self.by_name)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Validate the model and write its file. A failure leaves any earlier file as it was.

        Parameters
        ----------
        path : str or path
            The file to write. By convention its name ends in ``.loe``.
        """
        data = self.to_bytes()
        with atomic_write(path) as stream:
            stream.write(data)

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the stored content, in hex."""
        return hashlib.sha256(self._payload).hexdigest()

    @cached_property
    def format_version(self) -> int:
        """The lowest version of the file that can hold this model, so that old releases read it."""
        return max(
            self.predictor.format_version,
            self.target.format_version,
            self.policy.format_version if self.policy else 1,
            *(feature.format_version for feature in self.features),
        )

    @cached_property
    def predictor(self) -> RuleSetPredictor | LeaguePredictor | ScorecardPredictor:
        """The part that predicts. Code that differs by kind matches on its class."""
        match self.kind:
            case ModelKind.RULE_SET:
                return RuleSetPredictor(self.by_name, self.target, self.rules, self.league)
            case ModelKind.LEAGUE:
                if self.league is None or self.rules:
                    raise ModelError("invalid model: a league needs experts, and has no rules")
                return LeaguePredictor(self.by_name, self.target, self.league)
            case ModelKind.SCORECARD:
                if self.scorecard is None or self.rules or self.league:
                    raise ModelError("invalid model: a scorecard needs cards, and has nothing else")
                return ScorecardPredictor(self.by_name, self.target, self.scorecard)
            case _:
                assert_never(self.kind)

    @property
    def gives_pd(self) -> bool:
        """Whether answers hold a PD. A scorecard's do, and so do a rule set's with a bad label."""
        return self.kind is not ModelKind.LEAGUE and self.target.bad_class is not None

    @cached_property
    def by_name(self) -> dict[str, Feature]:
        """Every feature, by its name."""
        return {feature.name: feature for feature in self.features}

    @cached_property
    def used(self) -> tuple[Feature, ...]:
        """The features that the predictor or a condition of the policy reads."""
        names = self.predictor.used_features.union(self.policy.used_features if self.policy else ())
        return tuple(feature for feature in self.features if feature.name in names)

    @cached_property
    def inputs(self) -> Inputs:
        """What a caller sends, and the step from there to the features."""
        used, policy = {feature.name for feature in self.used}, self.policy
        checked = policy.features if policy and policy.checks_all_ranges else ()
        ranged = {own.name for own in checked if own.valid}
        return Inputs(self.features, used, ranged, self.clauses)

    @cached_property
    def clauses(self) -> tuple[Clause, ...]:
        """Every clause of the predictor and of the policy, valid ranges included."""
        clauses = [clause for group in self.predictor.conditions for clause in group]
        if policy := self.policy:
            clauses += [clause for rule in policy.knock_outs for clause in rule.clauses]
            clauses += [clause for rule in policy.referrals for clause in rule.clauses]
            clauses += [own.valid for own in policy.features if own.valid]
        return tuple(clauses)

    @property
    def required(self) -> tuple[Feature, ...]:
        """The inputs that can change an answer, and that a query must therefore hold."""
        return self.inputs.required

    @cached_property
    def policy_engine(self) -> PolicyEngine:
        """Applies the lending policy. A DataError is raised if the model has none."""
        if self.policy is None:
            raise DataError("the model has no lending policy")
        return PolicyEngine(self.policy, self.used, self.inputs.unscored)

    def decide_row(self, inputs: Row) -> Decision:
        """Decide one row of inputs whose values `Feature.read` has already checked."""
        row = self.inputs.feature_row(inputs)
        unseen = [f.name for f in self.used if not f.was_seen(row[f.name])]
        decision = self.predictor.decide_row(row, unseen)
        if self.policy:
            engine = self.policy_engine
            decision.invalid = invalid = engine.invalid(row)
            decision.action = engine.action(
                row, decision.risk, decision.partial, unseen, invalid, decision.fixed_action
            )
            if decision.score is not None:
                decision.grade = self.policy.grade_at(decision.score)
        return decision

    def read(self, table: Any) -> Columns:
        """Check a table of inputs, and return the features that the model uses."""
        columns = self.inputs.feature_columns(table)
        for feature in columns.features.values():
            refuse_infinity(feature, columns[feature.name])
        return columns

    def decide_table(self, columns: Columns) -> Decisions:
        """Decide every row of a table that `read` returned."""
        return self.predictor.decide_table(columns)

    def actions(self, columns: Columns, decisions: Decisions | None = None) -> NDArray[Any]:
        """The policy's action for every row. Pass the rows' `decisions` if they are at hand."""
        engine, decisions = self.policy_engine, decisions or self.decide_table(columns)
        return engine.actions(columns, decisions.risks, decisions.partial, decisions.fixed_actions)

    def validate(self) -> None:
        """Raise a ModelError that names the fault, if the model is not valid."""
        check_features(self.features)
        check_target(self.target)
        check_training(self.training)
        self.predictor.validate()
        require(
            not self.scorecard or self.kind is ModelKind.SCORECARD, "only a scorecard has cards"
        )
        require(self.policy or not any(r.action for r in self.rules), "an action needs a policy")
        if self.policy:
            require(self.gives_pd, "a lending policy needs rules or cards, and a bad class")
            check_policy(self.policy, self.by_name)
            if self.scorecard:
                check_score_policy(self.policy, self.scorecard.scale)
            else:
                require(not self.policy.speaks_of_scores, "its policy needs a scorecard")

    def to_bytes(self) -> bytes:
        """The contents of the model's file."""
        return seal(self._payload, self.format_version)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Model":
        """Read and validate the contents of a model file."""
        version, payload = unseal(data)
        check_part_count(payload)
        try:
            message = model_pb2.Model.FromString(payload)
        except DecodeError:
            raise ModelError("invalid model: the payload is not a model message") from None
        if message.format_version != version:
            raise ModelError("altered: the envelope and the payload differ in format version")
        model = from_message(message, cls, kind=_stored_kind(message))
        model.validate()
        require(model.format_version <= version, f"format {version} cannot hold its content")
        # Keep the file's own bytes: another protobuf build may serialise the same model
        # differently, and the digest must not change.
        model.__dict__.update(_payload=payload, format_version=version)
        return model

    def __repr__(self) -> str:
        match self.predictor:
            case RuleSetPredictor(rules=rules):
                return f"<Model: {len(rules)} rules>"
            case LeaguePredictor(league=league):
                return f"<Model: a league of {len(league.experts)} experts>"
            case ScorecardPredictor(cards=cards):
                return f"<Model: a scorecard of {len(cards)} card{'s' if cards[1:] else ''}>"
            case _:
                assert_never(self.predictor)

    @cached_property
    def _payload(self) -> bytes:
        self.validate()
        message = to_message(self, model_pb2.Model())
        if self.format_version == 1:  # it has no such field
            message.ClearField("kind")
        payload = message.SerializeToString(deterministic=True)
        if len(seal(payload, self.format_version)) > MAX_MODEL_BYTES:
            raise ModelError(f"the model is larger than the limit of {MAX_MODEL_BYTES >> 20} MiB")
        check_part_count(payload)
        return payload

    def _by_chunk(self, table: Any, part: Callable[[Columns], NDArray[Any]]) -> NDArray[Any]:
        """Apply `part` to a table, a chunk at a time, and warn of values unseen in training."""
        unseen: Counter[str] = Counter()
        parts = []
        for chunk in self.inputs.feature_chunks(table):
            unseen += chunk.count_unseen([f.name for f in self.inputs.unscored])
            parts.append(part(chunk))
        for name, rows in unseen.items():
            warnings.warn(UnseenValueWarning.of(name, rows), stacklevel=3)
        return np.concatenate(parts)


def load(path: str | os.PathLike[str]) -> Model:
    """Open a model file.

    Parameters
    ----------
    path : str or path
        A file that `loe train`, `loe edit` or `save` wrote.

    Returns
    -------
    Model
        The model, validated.

    Raises
    ------
    ModelError
        If the file is truncated, altered, not a model file, or from a newer release.
    OSError
        If the file cannot be opened.
    """
    with Path(path).open("rb") as stream:
        data = stream.read(MAX_MODEL_BYTES + 1)
    try:
        return Model.from_bytes(data)
    except ModelError as error:
        raise ModelError(f"{os.fspath(path)}: {error}") from None


def _stored_kind(message: model_pb2.Model) -> ModelKind:
    """The kind of a stored model. Format 1 does not state it, so this one place works it out."""
    if message.format_version > 1:
        kinds = {model_pb2.ModelKind.Value(f"MODEL_KIND_{kind.name}"): kind for kind in ModelKind}
        require(message.kind in kinds, "it states no known kind")
        return kinds[message.kind]
    require(message.rules or message.HasField("league"), "it has neither rules nor a league")
    return ModelKind.RULE_SET if message.rules else ModelKind.LEAGUE
