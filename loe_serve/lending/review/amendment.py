"""An edit as a whole: the parent, its new policy and data, and the model that they end in."""

import warnings
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from loe_serve.errors import DataError
from loe_serve.lending.policy import applying as binding
from loe_serve.lending.policy.config import read_config
from loe_serve.lending.review.comparison import policy_changes
from loe_serve.lending.review.edits import Editor
from loe_serve.lending.review.written_rules import with_classes
from loe_serve.model.columns import Column
from loe_serve.model.features import Feature
from loe_serve.model.history import Edit
from loe_serve.model.model import Model
from loe_serve.model.recounting import recounted
from loe_serve.model.sample import Sample, fingerprint
from loe_serve.model.target import LabelType, Target
from loe_serve.model.values import Floats


class Amendment:
    """A `policy_file`'s keys replace the whole policy. `settings` change only themselves."""

    def __init__(
        self,
        parent: Model,
        policy_file: Mapping[str, Any] | None,
        settings: Mapping[str, Any],
        data_columns: Collection[str],
    ) -> None:
        self._parent, self._replaces_policy = parent, policy_file is not None
        kept = _common_settings(parent) if policy_file is None else policy_file
        self._config = read_config({**kept, **settings})
        self.features = self._declared(data_columns) if self._replaces_policy else parent.features

    def sample(self, target: Target, table: Mapping[str, Column], weights: Floats) -> Sample:
        if target.label_type is LabelType.TEXT and not target.classes:
            target = with_classes(target, table[target.names[0]])
        target = binding.declared_target(target, self._config)
        return recounted(self.features, target, table, weights)

    def finish(self, editor: Editor, parent_digest: str, author: str, note: str) -> Model:
        parent, sample, rules = self._parent, editor.sample, editor.counted()
        model = replace(parent, features=tuple(sample.features), target=sample.target, rules=rules)
        if len(model.features) < len(parent.features):  # the league read a column now prohibited
            rules = tuple(replace(rule, expert=None) for rule in rules)
            model = replace(model, league=None, rules=rules)
        if parent.policy and not self._replaces_policy:
            cut_offs = self._config.model_dump(include={"approve_up_to", "decline_from"})
            model = replace(model, policy=replace(parent.policy, **cut_offs))
            model = binding.with_marks(model, sample.columns)
        else:
            model = binding.with_policy(model, self._config, sample.columns)
        if parent.policy and not model.policy:
            warnings.warn("the policy has no cut-offs, so the model gives no actions", stacklevel=2)
        changes = [*editor.changes, *policy_changes(parent, model)]
        changes.append(f"counted on {len(sample):,} rows")
        edit = Edit(parent_digest, author, note, tuple(changes), fingerprint(sample))
        return replace(model, edits=(*parent.edits, edit))

    def _declared(self, data_columns: Collection[str]) -> tuple[Feature, ...]:
        config, parent = self._config, self._parent
        # The file that trained the model may describe columns which training left out.
        spellings = {name.casefold() for name in parent.by_name}
        left_out = {name for name in data_columns if name.casefold() not in spellings}
        left_out.update(parent.policy.prohibited if parent.policy else ())
        binding.check_columns(config, parent.by_name, left_out)
        for name in sorted(config.features.keys() - parent.by_name - set(config.prohibited)):
            warnings.warn(f"the policy describes {name!r}, which the model lacks", stacklevel=2)
        used = {clause.feature for rule in parent.rules for clause in rule.clauses}
        if barred := used.intersection(config.prohibited):
            raise DataError(
                f"rules use the prohibited {min(barred)!r}; edit them first, or retrain"
            )
        features = []
        for feature in parent.features:
            own = config.features.get(feature.name)
            if own and own.prohibited:
                continue
            codes = sorted({*feature.special_values, *(own.special_values if own else ())})
            feature = replace(feature, special_values=tuple(codes), direction=0)
            features.append(binding.declared_feature(feature, config))
        return tuple(features)


def _common_settings(model: Model) -> dict[str, Any]:
    target, settings = model.target, dict[str, Any]()
    if target.bad_class is not None:
        settings["bad_label"] = target.classes[target.bad_class]
    if policy := model.policy:
        settings |= {"approve_up_to": policy.approve_up_to, "decline_from": policy.decline_from}
    return settings
