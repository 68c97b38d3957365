"""Trains a model again with its recorded settings, on other rows and without some features."""

import json
from collections.abc import Collection
from dataclasses import replace
from typing import Any, assert_never

from loe_serve.errors import DataError
from loe_serve.lending.policy.config import read_config
from loe_serve.model.columns import Columns
from loe_serve.model.history import Setting, Training
from loe_serve.model.model import Model
from loe_serve.model.predictor import ModelKind
from loe_serve.model.sample import Sample, fingerprint, tally
from loe_serve.model.values import Floats
from loe_serve.train.column_order import in_table_order, learning_order
from loe_serve.train.league.estimators import LoEClassifier
from loe_serve.train.recalibration import recalibrated
from loe_serve.train.rules.estimators import RuleLoEClassifier
from loe_serve.train.scorecard.estimator import ScoreLoEClassifier

# The keys of a policy's `[features.NAME]` tables that guide training, and that no feature stores.
_GUIDING_KEYS = {"force", "cuts", "routing"}


class Retrainer:
    """Repeats the training of one rule set or scorecard that has a bad label.

    Formulas, directions and special codes are those of the model's features, so changes made to
    them by an edit are kept. Edits to the rules or the cards are not.
    """

    def __init__(self, model: Model) -> None:
        if not model.training.settings:
            raise DataError("the model was written and not trained, so it cannot be trained again")
        self._model = model
        self._settings = {own.name: json.loads(own.json) for own in model.training.settings}
        self._recorded_policy = read_config(self._settings.get("policy") or {})
        self._estimator(())  # Refuse unusable settings before any long work.

    @property
    def indispensable(self) -> set[str]:
        """The features that are forced in, or that a segment, knock-out or referral tests."""
        config, policy = self._recorded_policy, self._model.policy
        return {
            *(self._settings.get("force") or ()),
            *(self._settings.get("cuts") or ()),
            *(name for name, own in config.features.items() if own.force or own.cuts is not None),
            *(condition.feature for segment in config.segments for condition in segment.when),
            *(policy.used_features if policy else ()),
        }

    def with_dependants(self, names: Collection[str]) -> frozenset[str]:
        """Those of the names that are features, and every feature that is derived from one."""
        features = self._model.features
        return frozenset(f.name for f in features if {f.name, *f.inputs}.intersection(names))

    def fit(self, sample: Sample, dropped: Collection[str], factors: Floats | None = None) -> Model:
        """Learn a model from a sample of all the features, and give it the first model's policy.

        `dropped` are the features to leave out, with all that are derived from them. The policy
        loses what it says of them, and has yet to be counted by `with_policy_counts`.
        `factors` multiply the rows' weights for learning only: the PDs are of the true weights.
        """
        names = learning_order(set(sample.columns.features).difference(dropped))
        given = sample.columns
        columns = Columns([given.features[n] for n in names], [given[n] for n in names], len(given))
        sample = replace(sample, columns=columns)
        training = Training(self._settings_without(dropped), fingerprint(sample))
        estimator = self._estimator(dropped)
        seed = self._settings["random_state"]
        if factors is None:
            model = estimator._learn(sample, seed, training)
        else:
            weights = sample.weights * factors
            totals = tally(sample.y, weights, len(sample.target.classes))
            altered = replace(sample, weights=weights, target=replace(sample.target, totals=totals))
            model = recalibrated(estimator._learn(altered, seed, training), sample)
        if policy := self._model.policy:
            described = tuple(own for own in policy.features if own.name not in dropped)
            model = replace(model, policy=replace(policy, features=described, evidence=()))
        return in_table_order(model, self._model.by_name)

    def _estimator(self, dropped: Collection[str]) -> Any:
        """An estimator with the recorded settings, ready to learn from a sample."""
        described = self._recorded_policy.features
        guidance = self._recorded_policy.model_dump(include={"segments"}, exclude_defaults=True)
        guidance["features"] = {
            name: own.model_dump(include=_GUIDING_KEYS, exclude_defaults=True)
            for name, own in described.items()
            if name in self._model.by_name and name not in dropped
        }
        settings = self._settings | {"policy": guidance, "monotone": None}
        match kind := self._model.kind:
            case ModelKind.RULE_SET:
                estimator: Any = RuleLoEClassifier()
                settings["league"] = _league(settings.get("league"))
            case ModelKind.SCORECARD:
                estimator = ScoreLoEClassifier()
                settings["no_routing"] = [
                    n for n in settings.get("no_routing") or () if n not in dropped
                ]
            case ModelKind.LEAGUE:
                raise AssertionError("a league gives no PD")
            case _:
                assert_never(kind)
        known = estimator.get_params(deep=False)
        estimator.set_params(**{name: own for name, own in settings.items() if name in known})
        estimator._check_parameters()
        estimator._config = estimator._read_policy()
        return estimator

    def _settings_without(self, dropped: Collection[str]) -> tuple[Setting, ...]:
        """The settings to record: the model's own, with the dropped features prohibited."""
        policy = self._recorded_policy.model_dump(mode="json", exclude_defaults=True)
        for name in sorted(dropped):
            policy.setdefault("features", {})[name] = {"prohibited": True}
        settings = self._settings | {"policy": policy}
        return tuple(Setting(name, json.dumps(own)) for name, own in sorted(settings.items()))


def _league(recorded: Any) -> Any:
    """The unfitted league that a rule set's `league` setting describes, if it has one."""
    if recorded is None:
        return None
    settings = recorded.get("LoEClassifier")
    if settings is None or isinstance(settings.get("expert"), dict):
        raise DataError(
            "the model was trained from a frozen league or from experts of your own, "
            "which its file does not hold, so it cannot be trained again"
        )
    return LoEClassifier(**settings)
