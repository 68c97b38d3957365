"""What `loe train` makes of its flags and its table: the task, the policy and the special codes."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Any

from loe_serve.cli.output import note, warn
from loe_serve.errors import DataError

# A target of whole numbers with more values than this is taken as a quantity.
_MOST_NUMBERED_CLASSES = 20


class Task(StrEnum):
    CLASSIFICATION = "classification"
    REGRESSION = "regression"


def task_of(values: Any, name: str, asked: Task | None) -> Task:
    if values.dtype.kind not in "if":
        if asked is Task.REGRESSION:
            raise DataError(f"--task regression needs numbers in {name!r}, not {values[0]!r}")
        return Task.CLASSIFICATION
    if values.dtype.kind == "f" and asked is Task.CLASSIFICATION:
        raise DataError(f"{name!r} holds fractions; to use them as classes pass --text {name}")
    if asked:
        return asked
    distinct = len(set(values.tolist()))
    is_classes = values.dtype.kind == "i" and distinct <= _MOST_NUMBERED_CLASSES
    task = Task.CLASSIFICATION if is_classes else Task.REGRESSION
    if distinct > 2:
        note(f"{name} has {distinct:,} different numbers, so this is a {task}; --task overrides")
    return task


def add_feature_flags(
    policy: dict[str, Any], rising: Sequence[str], falling: Sequence[str], barred: Sequence[str]
) -> None:
    if both := set(rising) & set(falling):
        raise DataError(f"--rises-with and --falls-with both name {min(both)!r}")
    for names, setting in (
        (rising, {"risk": "rises"}),
        (falling, {"risk": "falls"}),
        (barred, {"prohibited": True}),
    ):
        for name in names:
            policy.setdefault("features", {}).setdefault(name, {}).update(setting)


def without_columns(policy: dict[str, Any], left_out: Sequence[str]) -> dict[str, Any]:
    """A policy may describe a column that this run leaves out."""
    for name in left_out:
        policy.get("features", {}).pop(name, None)
    return policy


def special_values_of(entries: Sequence[str], numbers: Sequence[str]) -> dict[str, list[float]]:
    by_column: dict[str, list[float]] = {}
    for entry in entries:
        name, _, listing = entry.rpartition("=")
        try:
            codes = [float(code) for code in listing.split(",")]
        except ValueError:
            raise DataError(f"--special-values takes numbers such as -7,-8: {entry!r}") from None
        for column in [name] if name else numbers:
            by_column.setdefault(column, []).extend(codes)
    return by_column


def point_out_codes(
    numbers: Mapping[str, Any], declared: Mapping[str, list[float]], policy: Mapping[str, Any]
) -> None:
    """A column that the policy describes has been looked at, so it gets no hint."""
    from loe_serve.lending.policy.starter import likely_codes
    from loe_serve.model.values import number_text

    for name, column in numbers.items():
        if name not in policy.get("features", {}):
            codes = [code for code in likely_codes(column) if code not in declared.get(name, ())]
            if codes:
                listing = ",".join(map(number_text, codes))
                warn(
                    f"{name!r} holds {listing}, read as quantities; if they are codes, here or in "
                    f"other columns, declare them with --special-values={listing}"
                )
                return
