"""What an edit starts from, and the model that it ends in."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from loe_serve.cli.policy_flags import policy_form
from loe_serve.cli.scoring import read_labelled
from loe_serve.errors import DataError
from loe_serve.files import read_text
from loe_serve.lending import binding
from loe_serve.lending.comparison import policy_changes
from loe_serve.lending.config import PolicyConfig, read_config
from loe_serve.lending.edits import Editor
from loe_serve.lending.rule_forms import ModelForm, RuleForm, parse
from loe_serve.model.counting import Draft, fingerprint
from loe_serve.model.features import Feature
from loe_serve.model.model import Edit, Model, load
from loe_serve.model.recounting import recounted
from loe_serve.model.target import LabelType, Tally, Target
from loe_serve.tables.options import ReadOptions


class EditJob:
    def __init__(
        self,
        source: Path,
        config_file: Path | None,
        flags: Mapping[str, Any],
        data: Path,
        reading: ReadOptions,
        target_column: str | None,
        weight: str | None,
    ) -> None:
        form = (
            parse(ModelForm, read_text(source), str(source)) if source.suffix == ".json" else None
        )
        parent = _outline(form, target_column) if form else _rule_set(source, weight)
        self._parent, self._parent_digest = parent, form.digest if form else parent.digest
        self._flags = {name: value for name, value in flags.items() if value is not None}
        # Flags alone adjust a policy that is there, and a file replaces it.
        self._config: PolicyConfig | None = None
        if config_file or (self._flags and not parent.policy):
            self._config = read_config(policy_form(config_file, **self._flags))
        features = self._features()
        target = replace(parent.target, names=(target_column,)) if target_column else parent.target
        table, weights = read_labelled(features, target, data, reading, weight)
        if form and target.label_type is LabelType.TEXT:
            target = _with_classes(target, sorted(set(table[target.names[0]])))
        if self._config or "bad_label" in self._flags:
            declared = self._config or PolicyConfig(bad_label=self._flags["bad_label"])
            target = binding.declared_target(target, declared)
        self._sample = recounted(features, target, table, weights)
        self.editor = Editor(parent.rules, self._sample)
        if form:
            self.editor.replace_all(map(self.draft, form.rules))

    def draft(self, form: RuleForm) -> Draft:
        return form.draft(self._sample.columns.features, self._sample.target)

    def finish(self, author: str, note: str) -> Model:
        parent, sample, rules = self._parent, self._sample, self.editor.counted()
        model = replace(parent, features=tuple(sample.features), target=sample.target, rules=rules)
        if len(model.features) < len(parent.features):  # the league read a column now prohibited
            rules = tuple(replace(rule, expert=None) for rule in rules)
            model = replace(model, league=None, rules=rules)
        if self._config:
            model = binding.with_policy(model, self._config, sample.columns)
        elif parent.policy:
            cut_offs = {name: v for name, v in self._flags.items() if name != "bad_label"}
            model = replace(model, policy=replace(parent.policy, **cut_offs))
            model = binding.with_marks(model, sample.columns)
        changes = [*self.editor.changes, *policy_changes(parent, model)]
        changes.append(f"counted on {len(sample):,} rows")
        edit = Edit(self._parent_digest, author, note, tuple(changes), fingerprint(sample))
        return replace(model, edits=(*parent.edits, edit))

    def _features(self) -> list[Feature]:
        config, parent = self._config, self._parent
        if config is None:
            return list(parent.features)
        binding.check_columns(config, {*parent.by_name, *config.prohibited})
        if used := {c.feature for rule in parent.rules for c in rule.clauses} & {
            *config.prohibited
        }:
            raise DataError(f"rules use the prohibited {min(used)!r}; edit them first, or retrain")
        features = []
        for feature in parent.features:
            own = config.features.get(feature.name)
            if own and own.prohibited:
                continue
            codes = sorted({*feature.special_values, *(own.special_values if own else ())})
            feature = replace(feature, special_values=tuple(codes), direction=0)
            features.append(binding.declared_feature(feature, config))
        return features


def _rule_set(path: Path, weight: str | None) -> Model:
    model = load(path)
    if not model.rules:
        raise DataError(f"{path} is a league; only a rule set can be edited")
    if not weight and model.target.totals.weights != model.target.totals.rows:
        raise DataError(f"{path} was counted with sample weights; name their column with --weight")
    return model


def _outline(form: ModelForm, target_column: str | None) -> Model:
    """A model that has the features of hand-written rules, and no rules or counts yet."""
    if form.policy or set(form.class_weights) - {1.0}:
        raise DataError(
            "this JSON has a policy or class weights, which only its model keeps whole; "
            "run `loe edit MODEL DATA --rules FILE.json`"
        )
    names = (target_column,) if target_column else tuple(form.target)
    if not names:
        raise DataError("name the outcome's column with --target")
    has_labels = any(rule.label is not None for rule in form.rules)
    target = Target(
        names, Tally((), ()), (), LabelType.TEXT if has_labels else LabelType.UNSPECIFIED
    )
    return Model(tuple(feature.feature() for feature in form.features), target)


def _with_classes(target: Target, classes: list[str]) -> Target:
    kind = LabelType.TEXT
    if set(classes) <= {"false", "true"}:
        kind = LabelType.BOOLEAN
    elif all(re.fullmatch(r"0|-?[1-9]\d*", label) for label in classes):
        kind, classes = LabelType.INTEGER, sorted(classes, key=int)
    weights = (1.0,) * len(classes)
    return replace(target, classes=tuple(classes), label_type=kind, class_weights=weights)
