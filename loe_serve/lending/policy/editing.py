"""Changes the policy of an existing model, of any kind, as part of an edit."""

import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from loe_serve.errors import DataError
from loe_serve.lending.policy import applying
from loe_serve.lending.policy.config import read_config
from loe_serve.model.features import Feature
from loe_serve.model.model import Model
from loe_serve.model.sample import Sample
from loe_serve.model.target import Target


@dataclass(frozen=True)
class PolicyEdit:
    """The changes to make to a policy. Whatever is None stays as it is."""

    replacement: Mapping[str, Any] | None = None
    """The keys of a policy file. They replace the whole policy, and the features' directions."""
    bad_label: str | None = None
    """This and the two cut-offs override the replacement, if there is one."""
    approve_up_to: float | None = None
    decline_from: float | None = None


class PolicyEditor:
    """Checks a `PolicyEdit` against a model, and then applies it to the edited model.

    `data_columns` names the columns of the data. A policy may describe one that the model lacks.
    """

    def __init__(self, parent: Model, edit: PolicyEdit, data_columns: Collection[str]) -> None:
        self._parent, self._replaces_policy = parent, edit.replacement is not None
        keys = dict(_label_and_cut_offs(parent) if edit.replacement is None else edit.replacement)
        overrides = {
            "bad_label": edit.bad_label,
            "approve_up_to": edit.approve_up_to,
            "decline_from": edit.decline_from,
        }
        keys |= {name: value for name, value in overrides.items() if value is not None}
        self._config = read_config(keys)
        self.features = parent.features
        """The features of the edited model, before they are counted on the new rows."""
        if self._replaces_policy:
            self._check_names(data_columns)
            self.features = self._declared_features()

    def declared_target(self, target: Target) -> Target:
        """The target with the new policy's bad label."""
        return applying.declared_target(target, self._config)

    def apply(self, model: Model, sample: Sample) -> Model:
        """Give the edited model its policy. `sample` holds the rows that it was counted on."""
        old_policy = self._parent.policy
        if old_policy and not self._replaces_policy:
            cut_offs = self._config.model_dump(include={"approve_up_to", "decline_from"})
            model = replace(model, policy=replace(old_policy, **cut_offs))
            return applying.with_policy_counts(model, sample)
        model = applying.with_policy(model, self._config, sample)
        if old_policy and not model.policy:
            warnings.warn("the policy has no cut-offs, so the model gives no actions", stacklevel=2)
        return model

    def _check_names(self, data_columns: Collection[str]) -> None:
        """Refuse a policy that misspells a feature, or that prohibits one which is in use."""
        config, parent = self._config, self._parent
        # The policy file that trained the model may describe columns that training left out, so
        # those are allowed. A column that differs from a feature only in case is not one of them.
        spellings = {name.casefold() for name in parent.by_name}
        left_out = {name for name in data_columns if name.casefold() not in spellings}
        left_out.update(parent.policy.prohibited if parent.policy else ())
        applying.check_columns(config, parent.by_name, left_out)
        for name in sorted(config.features.keys() - parent.by_name - set(config.prohibited)):
            warnings.warn(f"the policy describes {name!r}, which the model lacks", stacklevel=2)
        if in_use := parent.predictor.used_features.intersection(config.prohibited):
            raise DataError(
                f"rules use the prohibited {min(in_use)!r}; edit them first, or retrain"
            )

    def _declared_features(self) -> tuple[Feature, ...]:
        """The features that are not prohibited, with the new policy's directions and codes."""
        features = []
        for feature in self._parent.features:
            own = self._config.features.get(feature.name)
            if own and own.prohibited:
                continue
            # The old special codes stay, because clauses may list them.
            codes = sorted({*feature.special_values, *(own.special_values if own else ())})
            feature = replace(feature, special_values=tuple(codes), direction=0)
            features.append(applying.declared_feature(feature, self._config))
        return tuple(features)


def _label_and_cut_offs(model: Model) -> dict[str, Any]:
    """A model's bad label and cut-offs, as far as it has them, as keys of a policy file."""
    target, keys = model.target, dict[str, Any]()
    if target.bad_class is not None:
        keys["bad_label"] = target.classes[target.bad_class]
    if policy := model.policy:
        keys |= {"approve_up_to": policy.approve_up_to, "decline_from": policy.decline_from}
    return keys
