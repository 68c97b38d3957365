"""Applies a policy file to a model's target and features, and stores its policy in the model."""

import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from loe_serve.errors import DataError
from loe_serve.lending.policy.conditions import Condition
from loe_serve.lending.policy.config import PolicyConfig
from loe_serve.lending.policy.deriving import check_derived_names
from loe_serve.lending.policy.evidence import with_evidence
from loe_serve.model.columns import Columns
from loe_serve.model.features import Feature
from loe_serve.model.model import Model
from loe_serve.model.sample import Sample, marked_profile
from loe_serve.model.scorecard.counting import with_cut_off_baselines
from loe_serve.model.target import LabelType, Target


def check_columns(
    config: PolicyConfig, names: Collection[str], left_out: Collection[str] = ()
) -> None:
    """Refuse a policy that names an unknown feature, or whose condition tests a prohibited one.

    A misspelt name must not be ignored, because that could leave a prohibited column in the model.
    `names` are the inputs. The policy may also describe the columns in `left_out`.
    """
    check_derived_names(config, names)
    names = {*names, *config.derived}
    routing = [condition for segment in config.segments for condition in segment.when]
    conditions = config.overlay_conditions | {"a segment": routing}
    tested = [condition.feature for group in conditions.values() for condition in group]
    for name in (*(name for name in config.features if name not in left_out), *tested):
        if name not in names:
            raise DataError(f"the policy names {name!r}, which is not among the features")
    for owner, group in conditions.items():
        if clash := {condition.feature for condition in group}.intersection(config.prohibited):
            raise DataError(f"{owner} tests {min(clash)!r}, which the policy prohibits")


def declared_target(target: Target, config: PolicyConfig) -> Target:
    """Mark the policy's bad label in the target. It must be one of the target's classes.

    A target that has statuses keeps them, and takes any new ones that the policy names.
    """
    if target.statuses:
        return replace(target, bad_class=0, statuses=config.statuses().added_to(target.statuses))
    if config.bad_label[1:] or config.unresolved:
        raise DataError(
            "several bad labels, and unresolved statuses, can be declared only when a classifier "
            "is trained, because they change its classes"
        )
    if not config.bad_label:
        if target.classes and any(own.risk for own in config.features.values()):
            raise DataError("a direction of risk needs the bad label (bad_label or --bad-label)")
        return target
    # A data file's `TRUE` and `1.0` are stored as `true` and `1`, so accept either spelling.
    label = config.bad_label[0]
    if label not in target.classes and target.label_type is not LabelType.TEXT:
        label = label.lower().removesuffix(".0")
    if label not in target.classes:
        labels = ", ".join(map(repr, target.classes)) or "none: the target is a number"
        raise DataError(f"the bad label is {config.bad_label[0]!r}, but the labels are {labels}")
    return replace(target, bad_class=target.classes.index(label))


def declared_feature(feature: Feature, config: PolicyConfig) -> Feature:
    """Give a feature the policy's direction or order. Refuse numeric settings on a category."""
    own = config.features.get(feature.name)
    if own is None:
        return feature
    if not feature.is_number and (own.risk or own.special_values or own.has_range):
        raise DataError(
            f"{feature.name!r} holds categories, so it takes no risk, special_values, min or max"
        )
    feature = with_order(feature, own.order) if own.order else feature
    return replace(feature, direction=own.direction or feature.direction)


def with_order(feature: Feature, order: Sequence[str]) -> Feature:
    """Give a feature's categories an order. It must name them all, and may name others."""
    if feature.is_number:
        raise DataError(f"{feature.name!r} holds numbers, so it takes no order")
    if absent := set(feature.categories) - set(order):
        raise DataError(f"the order of {feature.name!r} lacks the category {min(absent)!r}")
    return replace(with_categories(replace(feature, order=()), order), order=tuple(order))


def with_categories(feature: Feature, names: Iterable[str]) -> Feature:
    """Add categories to a feature. Each new one is counted as having no training rows."""
    known = dict(zip(feature.categories, feature.profile.listed_rows, strict=False))
    rows = dict.fromkeys(names, 0) | known
    categories = tuple(sorted(rows))
    if feature.order and (new := rows.keys() - set(feature.order)):
        raise DataError(f"the order of {feature.name!r} lacks the category {min(new)!r}")
    counts = tuple(rows[name] for name in categories)
    return replace(
        feature, categories=categories, profile=replace(feature.profile, listed_rows=counts)
    )


def with_policy(model: Model, config: PolicyConfig, sample: Sample) -> Model:
    """Store the policy in a model. `sample` holds the rows that the model was counted on."""
    return with_policy_counts(with_uncounted_policy(model, config), sample)


def with_uncounted_policy(model: Model, config: PolicyConfig) -> Model:
    """Store the policy in a model, without what `with_policy_counts` adds."""
    model = with_listed_categories(model, config.overlay_conditions)
    scale = model.scorecard.scale if model.scorecard else None
    return replace(model, policy=config.to_policy(model.by_name, scale))


def with_listed_categories(model: Model, by_owner: Mapping[str, Sequence[Condition]]) -> Model:
    """Add the categories that conditions list to the features. The keys are for messages."""
    features = dict(model.by_name)
    for owner, conditions in by_owner.items():
        for condition in conditions:
            feature = features[condition.feature]
            # Applicants who were always turned away never got a loan, so the training data may
            # lack their category.
            if not feature.is_number and (new := set(condition.listed) - set(feature.categories)):
                for name in sorted(new):
                    _check_new_category(name, feature, owner)
                features[feature.name] = with_categories(feature, new)
    return replace(model, features=tuple(features.values()))


def with_policy_counts(model: Model, sample: Sample) -> Model:
    """Store what the model's policy needs to know of the rows, for reasons and recourse."""
    if model.scorecard:
        policy = model.policy
        cut_off = policy.approve_up_to if policy and policy.baseline_at_cut_off else None
        cards = with_cut_off_baselines(model.scorecard, sample.columns, sample.weights, cut_off)
        model = replace(model, scorecard=cards)
    return with_evidence(_with_marks(model, sample.columns), sample)


def _check_new_category(category: str, feature: Feature, owner: str) -> None:
    """Warn of a condition's category that the data lacks, or refuse it if it is plainly a mistake.

    A condition on a misspelt category would never hold, and nobody would notice.
    """
    listing = f"{owner} lists {category!r} for {feature.name!r}"
    if not category.strip():
        raise DataError(f"{listing}, but empty text is missing, and is not a category")
    for known in feature.categories:
        if known.strip().casefold() == category.strip().casefold():
            raise DataError(f"{listing}, which the data spells {known!r}")
    warnings.warn(f"{listing}, which the data never has", stacklevel=3)


def _with_marks(model: Model, columns: Columns) -> Model:
    """Store in each feature's profile the training values on either side of each threshold.

    Recourse asks only for values that training saw, and these are the nearest that cross a
    threshold. A model with no policy has no recourse, and is returned as it is.
    """
    if model.policy is None:
        return model
    features = []
    for feature in model.features:
        bounds = [t for c in model.clauses if c.feature == feature.name for t in c.thresholds]
        if feature.is_number and bounds:
            feature = replace(feature, profile=marked_profile(columns, feature.name, bounds))
        features.append(feature)
    return replace(model, features=tuple(features))
