"""Revises a league that was loaded from a file, from the settings that the file records."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge

from loe_serve.errors import DataError
from loe_serve.model.league.league import Expert
from loe_serve.model.model import Model
from loe_serve.model.predictor import ModelKind
from loe_serve.model.sample import Sample
from loe_serve.model.values import Floats
from loe_serve.train.column_order import in_learning_order, in_table_order
from loe_serve.train.design import Design
from loe_serve.train.league.estimators import LoEClassifier, LoERegressor
from loe_serve.train.league.learners import TREES
from loe_serve.train.league.revision import Revision
from loe_serve.train.league.rounds import ExpertSlot
from loe_serve.train.league.training import train_league
from loe_serve.train.rare_categories import Pools

# A file can name only these classes, so opening it never runs code of its choosing.
_LEARNERS = {own.__name__: own for own in (*TREES, LogisticRegression, Ridge, LinearRegression)}
_CANNOT = "so it cannot be refitted from its file"


class StoredLeague:
    """What `revise` needs of a fitted estimator, rebuilt from its model.

    Making one raises a DataError if the model does not record enough to train the league again.
    `slots` describes each expert: its kind, its greatest depth and whether it was last frozen.
    """

    def __init__(self, model: Model) -> None:
        if model.kind is not ModelKind.LEAGUE or model.league is None:
            raise DataError("only a league has experts to remove, add, freeze or deepen")
        self._model, self._league = model, model.league
        try:
            settings = {own.name: json.loads(own.json) for own in model.training.settings}
            self._seed = int(settings["random_state"])
            self._estimator = _recorded_estimator(settings, bool(model.target.classes))
            revisions = [_recorded_revision(own) for own in settings.get("revisions", ())]
            self.slots = self._recorded_slots(revisions)
        except DataError:
            raise
        except (AttributeError, KeyError, TypeError, ValueError):
            raise DataError(f"the league's training settings cannot be read, {_CANNOT}") from None

    def check(self, revision: Revision) -> list[ExpertSlot]:
        """Raise a DataError if the changes are impossible. Returns the slots to train."""
        new_slot = self._estimator._slots()[0]
        return revision.apply(self.slots, new_slot, list(self._model.by_name))

    def revised(self, sample: Sample, revision: Revision) -> Model:
        """Make the changes, and train the league again on a sample from its present anchors.

        On the training rows, the league is the one that `revise` gives. Other rows are encoded by
        the league's own terms, so that anchors and frozen experts keep their meaning.
        """
        slots, model, sample = self.check(revision), self._model, in_learning_order(sample)
        design = Design(sample, Pools.of(sample), self._league.terms)
        settings = replace(self._estimator._league_settings(sample), projection=self._projection())
        if revision.n_rounds is not None:
            settings = replace(settings, rounds=revision.n_rounds)
        slots = [replace(slot, importances=_importances(slot, design)) for slot in slots]
        share = self._estimator.validation_fraction
        trained = train_league(design, slots, settings, self._seed, validation_share=share)
        refitted = replace(
            model,
            features=tuple(sample.features),
            target=sample.target,
            league=trained.league,
            training=revision.recorded_in(model.training),
        )
        return in_table_order(refitted, model.by_name)

    def _projection(self) -> frozenset[str] | None:
        """The features that count in the distance, or None if no projection was asked for."""
        settings = {own.name: own.json for own in self._model.training.settings}
        if settings.get("projection", "null") == "null":
            return None
        return frozenset(self._league.terms[term].feature for term in self._league.active)

    def _recorded_slots(self, revisions: Sequence[Revision]) -> list[ExpertSlot]:
        """Each expert's slot, found by making the recorded changes to the first slots again."""
        first, experts = self._estimator._slots(), self._league.experts
        slots = first
        for revision in revisions:
            slots = revision.apply(slots, first[0], list(self._model.by_name))
        if len(slots) != len(experts):
            # Training dropped an expert that had no rows, and the file does not say which.
            if any(revision.allow or revision.forbid for revision in revisions):
                raise DataError(f"the league does not record its experts' features, {_CANNOT}")
            slots = [_slot_like(expert, first) for expert in experts]
        return [replace(slot, fitted=expert) for slot, expert in zip(slots, experts, strict=True)]


def _recorded_estimator(
    settings: Mapping[str, Any], classifies: bool
) -> LoEClassifier | LoERegressor:
    """An unfitted estimator with the recorded parameters, but without their projection."""
    if settings.get("performance") is not None:
        raise DataError(f"the league was trained with a performance function of its own, {_CANNOT}")
    estimator = LoEClassifier() if classifies else LoERegressor()
    known = estimator.get_params(deep=False).keys() - {"projection", "class_weight", "policy"}
    estimator.set_params(**{name: own for name, own in settings.items() if name in known})
    expert = estimator.expert
    estimator.expert = [*map(_learner, expert)] if isinstance(expert, list) else _learner(expert)
    estimator._check_parameters()
    return estimator


def _learner(recorded: Any) -> Any:
    """One entry of the parameter `expert`, from the form in which a model records it."""
    if isinstance(recorded, str):
        return recorded
    ((name, parameters),) = recorded.items()
    if name not in _LEARNERS:
        raise DataError(f"the league was trained with an expert of the kind {name}, {_CANNOT}")
    if isinstance(weights := parameters.get("class_weight"), dict):  # JSON's keys are text
        parameters["class_weight"] = {int(label): weight for label, weight in weights.items()}
    learner = _LEARNERS[name]()
    # Another release of scikit-learn may have recorded parameters that this one lacks.
    known = learner.get_params()
    learner.set_params(**{key: own for key, own in parameters.items() if key in known})
    learner._validate_params()
    return learner


def _recorded_revision(recorded: Mapping[str, Any]) -> Revision:
    by_expert = {
        step: {int(index): names for index, names in recorded.get(step, {}).items()}
        for step in ("allow", "forbid")
    }
    return Revision(**{**recorded, **by_expert})


def _slot_like(expert: Expert, slots: Sequence[ExpertSlot]) -> ExpertSlot:
    """The first slot of a fitted expert's kind, made as deep as the expert is."""
    is_tree = expert.tree is not None
    slot = next((own for own in slots if isinstance(own.template, TREES) == is_tree), slots[0])
    if expert.tree and slot.max_depth is not None:
        for _ in range(slot.max_depth, expert.tree.depth):
            slot = Revision(deepen=[0]).apply([slot], slot, ())[0]
    return slot


def _importances(slot: ExpertSlot, design: Design) -> Floats | None:
    """A frozen expert's feature importances, which a file does not store, from its fitted model.

    A split counts by how far it moves its rows' outputs, which is the fall in Gini impurity or in
    variance. A coefficient counts by its size on the standardised term.
    """
    if not slot.frozen or slot.fitted is None:
        return None
    if linear := slot.fitted.linear:
        scales = np.where([term.indicator is not None for term in design.terms], 1, design.scales)
        sizes = np.abs(linear.matrix).sum(axis=0) / np.where(scales > 0, scales, np.inf)
        return design.by_feature(sizes, design.terms_of(None))
    assert slot.fitted.tree
    nodes, outputs = slot.fitted.tree.nodes, slot.fitted.tree.node_outputs
    gains = dict.fromkeys(design.sample.columns.features, 0.0)
    for node, output in zip(nodes, outputs, strict=True):
        if node.clause:
            for child in (node.yes, node.no):
                shift = ((outputs[child] - output) ** 2).sum()
                gains[node.clause.feature] += nodes[child].rows * shift
    total = sum(gains.values()) or 1.0
    return np.array([gain / total for gain in gains.values()])
