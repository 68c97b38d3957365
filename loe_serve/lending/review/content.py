"""Compares everything that two models store, field by field, without knowing what it means.

The other comparisons put differences in a lender's words, but each knows only some fields. This one
finds whatever they leave out, including any field that a model gains later.
"""

from collections.abc import Iterator
from dataclasses import fields, is_dataclass, replace
from typing import Any

from loe_serve.lending.review.differences import Difference, Part
from loe_serve.model.model import Model

_HISTORY = ("training", "edits", "origin")
"""The fields that only tell where a model or a clause came from. No answer depends on them."""
_LONGEST_TEXT = 60


def stored_differences(old: Model, new: Model) -> tuple[Difference, ...]:
    """List every stored value that differs, apart from how the models were trained and edited."""
    return tuple(_field_differences("", _with_sorted_evidence(old), _with_sorted_evidence(new)))


def _with_sorted_evidence(model: Model) -> Model:
    """Evidence is looked up by feature, and training and editing store it in different orders."""
    if model.policy is None:
        return model
    evidence = tuple(sorted(model.policy.evidence, key=lambda own: own.feature))
    return replace(model, policy=replace(model.policy, evidence=evidence))


def _field_differences(prefix: str, old: Any, new: Any) -> Iterator[Difference]:
    for name in (field.name for field in fields(old) if field.name not in _HISTORY):
        yield from _differences(prefix + name, getattr(old, name), getattr(new, name))


def _differences(path: str, old: Any, new: Any) -> Iterator[Difference]:
    if is_dataclass(old) and type(old) is type(new):
        yield from _field_differences(f"{path}.", old, new)
    elif _holds_parts(old) and _holds_parts(new) and len(old) == len(new):
        for number, (before, after) in enumerate(zip(old, new, strict=True), 1):
            name = getattr(after, "id", "") or getattr(after, "name", "") or number
            yield from _differences(f"{path}[{name}]", before, after)
    elif old != new:
        yield Difference(Part.STORED, _text(old), _text(new), path)


def _holds_parts(value: Any) -> bool:
    return isinstance(value, tuple) and any(map(is_dataclass, value))


def _text(value: Any) -> str:
    if _holds_parts(value):
        return f"{len(value)} in all"
    if is_dataclass(value):
        return "present"
    text = "none" if value in (None, (), "") else str(value)
    return text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "..."
