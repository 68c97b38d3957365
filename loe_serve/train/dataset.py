"""Turns a user's table into a Sample: typed features, a target and weights."""

import re
import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from loe_serve.errors import DataError
from loe_serve.lending.policy.applying import declared_feature, with_order
from loe_serve.lending.policy.config import FeatureConfig, PolicyConfig
from loe_serve.lending.policy.deriving import derived_features
from loe_serve.limits import MAX_CATEGORIES, MAX_COLUMNS
from loe_serve.model.columns import Column, Columns, read_column, refuse_infinity
from loe_serve.model.deriving import derived_column
from loe_serve.model.features import Feature, Kind
from loe_serve.model.four_byte import as_decimal
from loe_serve.model.sample import Sample, check_weight_range, profile, tally
from loe_serve.model.target import LabelType, Target
from loe_serve.model.values import Floats, is_missing, text_form
from loe_serve.train.column_order import learning_order
from loe_serve.train.written_numbers import find_notation

SpecialValues = Sequence[float] | Mapping[str, Sequence[float]] | None
ClassWeight = Mapping[Any, float] | str | None

_NUMBER = re.compile(r"\s*[-+]?[$€£]?[\d.,]*\d([eE][-+]?\d+)?\s*%?\s*")
# A text column with more distinct numbers than this is probably a number that was read as text.
_MANY_NUMBERS = 10


class _CellTypeError(DataError, TypeError):
    """A cell of an unusable type. It is also a TypeError, which scikit-learn's checks require."""


def check_names(names: Collection[str], known: Collection[str], setting: str) -> None:
    """Raise a DataError if a setting names something that is not among the `known` features."""
    if unknown := [name for name in names if name not in known]:
        raise DataError(f"{setting} names {unknown[0]!r}, which is not a feature")


def read_features(
    table: Mapping[str, Column],
    special_values: SpecialValues,
    categorical: Collection[str],
    config: PolicyConfig,
    orders: Mapping[str, Sequence[Any]] | None = None,
) -> Columns:
    """Type and profile each column of a training table, and add the derived features.

    Prohibited features are left out.
    `orders` holds the categories of each column whose type says that they have an order.
    """
    if len(table) > MAX_COLUMNS:
        raise DataError(f"the table has {len(table):,} features; the limit is {MAX_COLUMNS:,}")
    check_names(categorical, table, "categorical")
    if isinstance(special_values, Mapping):
        check_names(special_values, table, "special_values")
    features, arrays = [], []
    for name, column in table.items():
        if not name:
            raise DataError("a column has no name")
        if name in config.prohibited:
            continue
        own = config.features.get(name, FeatureConfig())
        named = [*own.special_values]
        shared: Sequence[float] = ()
        if isinstance(special_values, Mapping):
            named += special_values.get(name, ())
        elif special_values is not None:
            shared = special_values
        feature = _infer(name, column, [*named, *shared], name in categorical or bool(own.order))
        if named and not feature.is_number:
            raise DataError(f"special values are given for {name!r}, which holds categories")
        if orders and name in orders and not own.order:
            feature = with_order(feature, [str(feature.read(value)) for value in orders[name]])
        feature = replace(declared_feature(feature, config), forgiving=True)
        arrays.append(read_column(feature, column))
        refuse_infinity(feature, arrays[-1])
        features.append(replace(feature, profile=profile(feature, arrays[-1])))
    return _with_derived(Columns(features, arrays, len(arrays[0])), config)


def _with_derived(inputs: Columns, config: PolicyConfig) -> Columns:
    """Add the policy's derived features to the inputs, all in the order for learning."""
    if not config.derived:
        return inputs
    for name in config.prohibited:
        if name in config.derived and not config.features.get(name, FeatureConfig()).prohibited:
            warnings.warn(
                f"{name!r} is derived from a prohibited column and is left out", stacklevel=2
            )
    found = {name: (feature, inputs[name]) for name, feature in inputs.features.items()}
    for feature in derived_features(config, inputs.features.values()):
        assert feature.expression
        column = derived_column(feature.expression, inputs)
        if np.isnan(column).all():
            warnings.warn(f"the formula of {feature.name!r} is missing in every row", stacklevel=2)
        profiled = replace(declared_feature(feature, config), profile=profile(feature, column))
        found[feature.name] = (profiled, column)
    features, arrays = zip(*(found[name] for name in learning_order(found)), strict=True)
    return Columns(features, arrays, len(inputs))


def _infer(name: str, column: Column, codes: Sequence[float], is_category: bool) -> Feature:
    """Decide whether a column holds numbers or categories, and return its feature."""
    if not np.isfinite(np.asarray(codes, dtype=float)).all():
        raise DataError(f"special values must be finite numbers, got {list(codes)}")
    number = Feature(name, Kind.NUMBER, tuple(sorted({float(code) for code in codes})))
    if column.dtype.kind in "fiu" and not is_category:
        return number
    if column.dtype.kind in "mM":
        raise DataError(f"column {name!r} holds dates or durations; turn it into a number")
    types = set(map(type, column)) if column.dtype == object else {column.dtype.type}
    for kind in types:
        is_marker = kind in (type(None), type(pd.NA), type(pd.NaT))
        if not is_marker and not issubclass(kind, str | Real | Decimal | np.bool_ | pd.Interval):
            raise _CellTypeError(
                f"column {name!r}: each argument must be a string or a number, not {kind.__name__}"
            )
    # Look only at the distinct values, unless there are booleans: `unique` would merge True with 1.
    cells = column if bool in types else pd.unique(column)
    present = [value for value in cells if not is_missing(value)]
    words = [value for value in present if isinstance(value, str | bool | np.bool_ | pd.Interval)]
    if not is_category:
        if not words:
            return number
        if notation := find_notation(name, words):
            return replace(number, unit=notation.unit, decimal_mark=notation.decimal_mark)
        _refuse_stray_words(name, present, words)
    category = Feature(name, Kind.CATEGORY)
    present = [as_decimal(value) if type(value) is np.float32 else value for value in present]
    categories = sorted({str(category.read(value)) for value in present})
    if len(categories) > MAX_CATEGORIES:
        raise DataError(
            f"column {name!r} has {len(categories):,} categories; the limit is {MAX_CATEGORIES:,}"
        )
    return replace(category, categories=tuple(categories))


def _refuse_stray_words(name: str, present: list[Any], words: list[Any]) -> None:
    """Refuse numbers mixed with words such as "n/a", and warn of numbers stored as text."""
    strays = [word for word in words if not _NUMBER.fullmatch(str(word))]
    numbers = len(present) - len(strays)
    mixed_types = len(words) < len(present)
    if mixed_types or (strays and numbers > max(_MANY_NUMBERS, len(strays))):
        raise DataError(
            f"column {name!r} holds numbers and also {(strays or words)[0]!r}; make that a number "
            "or missing, or list the column in `categorical`"
        )
    if not strays and numbers > _MANY_NUMBERS:
        warnings.warn(
            f"column {name!r} holds numbers as text, such as {words[0]!r}, and is read as "
            "categories; convert it, or list it in `categorical`",
            stacklevel=2,
        )


def with_directions(sample: Sample, directions: Mapping[str, int]) -> Sample:
    """Add the directions of `monotone` to those that the policy gave the sample's features.

    A direction needs a risk. With two classes and no bad label, the second is taken as bad.
    """
    target = sample.target
    check_names(directions, sample.columns.features, "monotone")
    features = [replace(f, direction=directions.get(f.name, f.direction)) for f in sample.features]
    if not any(feature.direction for feature in features):
        return sample
    for feature in features:
        if feature.direction and not feature.is_number:
            raise DataError(f"monotone names {feature.name!r}, which holds categories")
    if target.bad_class is None and len(target.classes) == 2:
        target = replace(target, bad_class=1)
    elif target.bad_class is None and target.width > 1:
        raise DataError("directions need two classes, a bad label or one numeric target")
    columns = Columns(features, [sample.columns[f.name] for f in features], len(sample))
    return replace(sample, columns=columns, target=target)


def read_weights(sample_weight: Any, rows: int) -> Floats:
    """Check `sample_weight` and return it as an array. None gives every row the weight 1."""
    if sample_weight is None:
        return np.ones(rows)
    weights = np.asarray(sample_weight, dtype=np.float64)
    if weights.shape != (rows,):
        raise DataError(f"sample_weight has shape {weights.shape}, expected ({rows},)")
    if not np.isfinite(weights).all() or (weights < 0).any():
        raise DataError("sample weights must be finite and not negative")
    if not weights.any():
        raise DataError("every sample weight is zero")
    check_weight_range(weights)
    return weights


def class_sample(
    columns: Columns,
    labels: NDArray[Any],
    y: NDArray[Any],
    weights: Floats,
    name: str,
    class_weight: ClassWeight,
) -> Sample:
    """Build a classifier's sample. `y` holds each row's class as a position in `labels`."""
    if len(labels) > MAX_CATEGORIES:
        raise DataError(f"{name!r} has {len(labels):,} classes; the limit is {MAX_CATEGORIES:,}")
    totals = tally(y, weights, len(labels))
    if np.count_nonzero(totals.rows) < 2:
        raise DataError(f"the target {name!r} has only one class, and a classifier needs two")
    classes = tuple(text_form(label) or "" for label in labels)
    if not all(classes):
        raise DataError("labels must be text, numbers or booleans")
    spellings = {label.strip().casefold(): label for label in classes}
    for label in classes:
        if (other := spellings[label.strip().casefold()]) != label:
            warnings.warn(f"the labels {label!r} and {other!r} are two classes", stacklevel=2)
    class_weights = _class_weights(class_weight, classes, np.array(totals.weights))
    target = Target((name,), totals, classes, _label_type(labels[0]), class_weights)
    return Sample(columns, y, weights, target)


def numeric_sample(columns: Columns, y: Floats, weights: Floats, names: Sequence[str]) -> Sample:
    """Build a regression's sample. `y` has the shape (rows, targets)."""
    return Sample(columns, y, weights, Target(tuple(names), tally(y, weights, 0)))


def _label_type(label: object) -> LabelType:
    if isinstance(label, bool | np.bool_):
        return LabelType.BOOLEAN
    if isinstance(label, Integral):
        return LabelType.INTEGER
    return LabelType.TEXT if isinstance(label, str) else LabelType.FLOAT


def _class_weights(
    class_weight: ClassWeight, classes: Sequence[str], totals: Floats
) -> tuple[float, ...]:
    """The weight of each class, given the setting and each class's total sample weight."""
    if class_weight == "balanced":
        even = totals.sum() / np.count_nonzero(totals)
        return tuple(float(even / total) if total else 1.0 for total in totals)
    given = class_weight if isinstance(class_weight, Mapping) else {}
    by_text = {text_form(label): float(weight) for label, weight in given.items()}
    for label, weight in by_text.items():
        if label not in classes:
            raise DataError(f"class_weight names {label!r}, but the labels are {list(classes)}")
        if not 0 < weight < np.inf:
            raise DataError(f"the class weight of {label!r} must be above 0, got {weight}")
    check_weight_range(np.array([*by_text.values()]), "a class weight")
    return tuple(by_text.get(label, 1.0) for label in classes)
