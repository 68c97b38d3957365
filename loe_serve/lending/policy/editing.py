"""Changes the policy of an existing model, of any kind, as part of an edit."""

import warnings
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from loe_serve.errors import DataError
from loe_serve.lending.policy import applying
from loe_serve.lending.policy.config import CUT_OFF_KEYS, PolicyConfig, read_config
from loe_serve.lending.policy.deriving import derived_features
from loe_serve.model.features import Feature
from loe_serve.model.model import Model
from loe_serve.model.scorecard.cards import Scorecard
from loe_serve.model.target import Target

_CUT_OFFS = (*CUT_OFF_KEYS, *CUT_OFF_KEYS.values())


@dataclass(frozen=True)
class PolicyEdit:
    """The changes to make to a policy. Whatever is None stays as it is."""

    replacement: Mapping[str, Any] | None = None
    """The keys of a policy file. They replace the policy and every formula, direction and order."""
    bad_label: str | list[str] | None = None
    """This and the cut-offs override the replacement, if there is one."""
    approve_up_to: float | None = None
    decline_from: float | None = None
    approve_from_score: int | None = None
    """A scorecard's cut-off may be given as a score, in place of a PD."""
    decline_up_to_score: int | None = None


class PolicyEditor:
    """Checks a `PolicyEdit` against a model, and then applies it to the edited model.

    `data_columns` names the columns of the data. A policy may describe one that the model lacks.
    """

    def __init__(self, parent: Model, edit: PolicyEdit, data_columns: Collection[str]) -> None:
        self._parent, self._replaces_policy = parent, edit.replacement is not None
        keys = dict(_label_and_cut_offs(parent) if edit.replacement is None else edit.replacement)
        given = {key: getattr(edit, key) for key in ("bad_label", *_CUT_OFFS)}
        overrides = {key: value for key, value in given.items() if value is not None}
        if not parent.scorecard and overrides.keys() & CUT_OFF_KEYS.values():
            raise DataError("only a scorecard has scores, so give the cut-offs as PDs")
        self._config = read_config(keys, overrides)
        self.statuses = self._config.statuses()
        """The statuses that the new policy names as bad and as unresolved."""
        self.features = parent.features
        """The features of the edited model, before they are counted on the new rows."""
        if self._replaces_policy:
            self._check_dropped_formulas()
            self._check_names(data_columns)
            self.features = self._declared_features()
            self._warn_of_changed_formulas()

    def declared_target(self, target: Target) -> Target:
        """The target with the new policy's bad label."""
        declared = applying.declared_target(target, self._config)
        if self._parent.scorecard and declared.bad_class != target.bad_class:
            raise DataError(
                "a scorecard's bins and points were learned for its bad label, so that label "
                f"cannot become {self._config.bad_label[0]!r}; train a new scorecard"
            )
        return declared

    def apply(self, model: Model) -> Model:
        """Give the edited model its policy. `applying.with_policy_counts` must follow."""
        old_policy = self._parent.policy
        if old_policy and not self._replaces_policy:
            scale = model.scorecard.scale if model.scorecard else None
            wanted = self._config.to_policy(model.by_name, scale)
            cut_offs = {key: getattr(wanted, key) for key in _CUT_OFFS}
            return replace(model, policy=replace(old_policy, **cut_offs))
        model = applying.with_uncounted_policy(model, self._config)
        if old_policy and not model.policy:
            warnings.warn("the policy has no cut-offs, so the model gives no actions", stacklevel=2)
        if model.scorecard and (
            unmet := list(_unmet_training_keys(self._config, model.scorecard, model.by_name))
        ):
            text = (
                f"the cards do not follow these keys, which only guide training: {', '.join(unmet)}"
            )
            warnings.warn(text, stacklevel=2)
        return model

    @property
    def _users(self) -> str:
        """What messages call the parts of the model that test features."""
        return "cards" if self._parent.scorecard else "rules"

    def _check_dropped_formulas(self) -> None:
        """Refuse a policy that lacks the formula of a derived feature which is in use."""
        in_use = self._parent.predictor.used_features
        for feature in self._parent.features:
            name, formula = feature.name, feature.expression
            if formula and name in in_use and name not in self._config.derived:
                raise DataError(
                    f"{self._users} use the derived {name!r}, which the new policy lacks; keep its "
                    f"formula ({formula.text}) under [derived], or edit the {self._users} first"
                )

    def _warn_of_changed_formulas(self) -> None:
        parent = self._parent
        for feature in self.features:
            name = feature.name
            in_use = name in parent.predictor.used_features
            if in_use and feature.expression != parent.by_name[name].expression:
                warnings.warn(
                    f"the formula of {name!r} changes, but the {self._users} keep their thresholds "
                    "on it; `loe diff` with data shows whose answer changes",
                    stacklevel=2,
                )

    def _check_names(self, data_columns: Collection[str]) -> None:
        """Refuse a policy that misspells a feature, or that prohibits one which is in use."""
        config, parent = self._config, self._parent
        # The policy file that trained the model may describe columns that training left out, so
        # those are allowed. A column that differs from a feature only in case is not one of them.
        spellings = {name.casefold() for name in parent.by_name}
        left_out = {name for name in data_columns if name.casefold() not in spellings}
        left_out.update(parent.policy.prohibited if parent.policy else ())
        inputs = {feature.name for feature in parent.features if not feature.expression}
        applying.check_columns(config, inputs, left_out)
        if clash := config.derived.keys() & parent.target.names:
            raise DataError(
                f"{min(clash)!r} is the outcome, so a derived feature needs another name"
            )
        for name in sorted(config.features.keys() - {*inputs, *config.derived, *config.prohibited}):
            warnings.warn(f"the policy describes {name!r}, which the model lacks", stacklevel=2)
        if in_use := parent.predictor.used_features.intersection(config.prohibited):
            name = min(in_use)
            formula = config.formulas.get(name)
            sources = set(formula.names if formula else ()).intersection(config.prohibited)
            cause = f", which is derived from {min(sources)!r}" if sources else ""
            raise DataError(
                f"{self._users} use the prohibited {name!r}{cause}; edit them first, or retrain"
            )

    def _declared_features(self) -> tuple[Feature, ...]:
        """The features that are not prohibited, with the new formulas, directions and codes."""
        features = []
        for feature in self._parent.features:
            own = self._config.features.get(feature.name)
            if feature.expression or (own and own.prohibited):
                continue
            # The old special codes stay, because clauses may list them.
            codes = sorted({*feature.special_values, *(own.special_values if own else ())})
            feature = replace(feature, special_values=tuple(codes), direction=0, order=())
            features.append(applying.declared_feature(feature, self._config))
        derived = derived_features(self._config, features)
        return (*features, *(applying.declared_feature(own, self._config) for own in derived))


def _label_and_cut_offs(model: Model) -> dict[str, Any]:
    """A model's bad label and cut-offs, as far as it has them, as keys of a policy file."""
    target, keys = model.target, dict[str, Any]()
    if target.bad_class is not None:
        keys["bad_label"] = target.classes[target.bad_class]
    if policy := model.policy:
        for pd_key, score_key in CUT_OFF_KEYS.items():
            key = pd_key if getattr(policy, score_key) is None else score_key
            keys[key] = getattr(policy, key)
    return keys


def _unmet_training_keys(
    config: PolicyConfig, scorecard: Scorecard, features: Mapping[str, Feature]
) -> Iterator[str]:
    """The policy's `segments`, `force`, `cuts` and `routing` keys that the cards do not follow."""
    cards = scorecard.cards
    routes = [set(segment.clauses(features)) for segment in config.segments if segment.when]
    if config.segments and routes != [set(card.clauses) for card in cards[:-1]]:
        yield "segments"
    for name, wanted in config.features.items():
        scored = [own for card in cards for own in card.characteristics if own.feature == name]
        cuts = {cut for own in scored for one in own.bins for cut in one.clause.thresholds}
        if wanted.force and len(scored) < len(cards):
            yield f"features.{name}.force"
        if wanted.cuts is not None and cuts != set(wanted.cuts):
            yield f"features.{name}.cuts"
        if not wanted.routing and any(c.feature == name for card in cards for c in card.clauses):
            yield f"features.{name}.routing"
