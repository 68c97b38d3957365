"""Turns the policy's `[derived]` table into features."""

from collections.abc import Collection, Iterable

from loe_serve.errors import DataError
from loe_serve.lending.policy.config import PolicyConfig
from loe_serve.model.features import Feature, Kind


def check_derived_names(config: PolicyConfig, columns: Collection[str]) -> None:
    """Refuse a derived feature that has a column's name, or whose formula names no column."""
    known = {*columns, *config.prohibited} - config.derived.keys()
    for name, formula in config.formulas.items():
        if name in columns:
            raise DataError(
                f"{name!r} is both a column of the data and a derived feature; rename one of them, "
                "or leave the column out"
            )
        formula.check_names(known)
        known.add(name)


def derived_features(config: PolicyConfig, inputs: Iterable[Feature]) -> list[Feature]:
    """The derived features that are not prohibited, in the order of the policy file.

    They have neither a direction nor a profile yet.
    """
    known: dict[str, Feature] = {feature.name: feature for feature in inputs}
    derived = []
    for name, formula in config.formulas.items():
        if name not in config.prohibited:
            known[name] = Feature(name, Kind.NUMBER, expression=formula.expression(known))
            derived.append(known[name])
    return derived
