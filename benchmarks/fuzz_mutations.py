"""Hypothesis strategies that damage a valid protobuf message, JSON or TOML document, or text."""

import copy
import json
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from google.protobuf.message import Message
from hypothesis import strategies as st

EDGE_FLOATS = [0.0, -0.0, -1.0, 0.5, 1.0, 5e-324, 1e-200, 1e17, 1e200, 1.7e308, -1.7e308]
EDGE_FLOATS += [math.inf, -math.inf, math.nan]
EDGE_INTEGERS = [0, 1, 2, 3, -1, -7, 600, 10**6, 2**31 - 1, -(2**31), 2**32 - 1, 2**63, 2**64 - 1]
EDGE_TEXTS = ["", " ", "\0", "\x1b[2J", "nan", "inf", "-7", "1e999", "9" * 5000, "[" * 5000, "{"]
EDGE_TEXTS += ["rent", "housing", "debt_ratio", "outcome", "default", "approve", "rises", "²", "٣"]

floats = st.sampled_from(EDGE_FLOATS) | st.floats()
integers = st.sampled_from(EDGE_INTEGERS)
texts = st.sampled_from(EDGE_TEXTS) | st.text(max_size=6)
json_values = st.one_of(
    floats, integers, texts, st.sampled_from([None, True, [], {}, [[]], [{}], 10**400, "\ud800"])
)
SPLICES = ['"', "'", "\\", "\n", "\r", ",", "=", "]", "}", "\ufeff", "9" * 5000, "[" * 5000]
SPLICES += ['{"a":' * 5000, "{a=" * 5000, "a." * 20_000, "1979-05-27", "0x" + "f" * 5000]


Route = tuple[str | int, ...]
"""The names and positions that lead from a message to one inside it."""


def field_routes(message: Message) -> dict[Any, list[Route]]:
    """For each kind of field, the route to every message that can have it."""
    routes = defaultdict(list)

    def visit(owner: Message, route: Route) -> None:
        for field in owner.DESCRIPTOR.fields:
            routes[field].append(route)
        for field, value in owner.ListFields():
            if isinstance(value, Message):
                visit(value, (*route, field.name))
            elif field.message_type:
                for at, inner in enumerate(value):
                    visit(inner, (*route, field.name, at))

    visit(message, ())
    return routes


@st.composite
def mutated_message(draw: st.DrawFn, original: Message, routes: dict[Any, list[Route]]) -> Message:
    """A copy of the message with one or two fields changed. Each kind of field is as likely."""
    message, fields, sites = copy.deepcopy(original), list(routes), []
    for _ in range(draw(st.sampled_from([1, 1, 1, 2]))):
        field, owner = fields[draw(st.integers(0, len(fields) - 1))], message
        for step in routes[field][draw(st.integers(0, len(routes[field]) - 1))]:
            owner = owner[step] if isinstance(step, int) else getattr(owner, step)
        sites.append((owner, field))
    for owner, field in sites:
        value = getattr(owner, field.name)
        by_type = {field.TYPE_DOUBLE: floats, field.TYPE_STRING: texts}
        scalars = by_type.get(field.type, integers)
        try:
            if draw(st.integers(0, 5)) == 5:
                owner.ClearField(field.name)
            elif isinstance(value, Message):
                value.Clear()
                value.SetInParent()
            elif not hasattr(value, "append"):
                setattr(owner, field.name, draw(scalars))
            elif not value:
                value.add() if field.message_type else value.append(draw(scalars))
            else:
                at, step = draw(st.integers(0, len(value) - 1)), draw(st.integers(0, 3))
                if step == 0:
                    del value[at]
                elif step == 1 or field.message_type:
                    value.append(value[at])
                else:
                    value[at] = draw(scalars)
        except (TypeError, ValueError, OverflowError):  # The field's type cannot hold this value.
            continue
    return message


def _slots(node: Any) -> Iterator[tuple[Any, Any]]:
    """Each container in a document, with each of its keys or positions."""
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from _slots(node[key])


@st.composite
def mutated_document(draw: st.DrawFn, original: dict[str, Any]) -> dict[str, Any]:
    """A copy of the document with one or two values replaced, removed, repeated or renamed."""
    document = copy.deepcopy(original)
    for _ in range(draw(st.integers(1, 2))):
        if not (slots := list(_slots(document))):
            break
        node, key = slots[draw(st.integers(0, len(slots) - 1))]
        step = draw(st.integers(0, 5))
        if step == 0:
            del node[key]
        elif step == 1 and isinstance(node, list):
            node.append(copy.deepcopy(node[key]))
        elif step == 1:
            node[draw(texts)] = node.pop(key)
        elif step < 4 and isinstance(node[key], int | float):
            node[key] = draw(floats | integers)
        else:
            node[key] = copy.deepcopy(draw(json_values))
    return document


@st.composite
def sometimes_spliced(draw: st.DrawFn, text: str) -> bytes:
    """The text as UTF-8. One time in five, something is inserted where a value or a line starts."""
    if draw(st.integers(0, 4)) == 4:
        starts = [0, *(at + 1 for at, char in enumerate(text) if char in "=:\n")]
        at = starts[draw(st.integers(0, len(starts) - 1))]
        text = text[:at] + draw(st.sampled_from(SPLICES)) + text[at:]
    return text.encode(errors="backslashreplace")


def toml_text(document: dict[str, Any]) -> str:
    """A document as TOML, with inline tables. TOML has no null, so None becomes a date."""

    def pair(key: str, value: Any) -> str:
        return f"{written(key)} = {written(value)}"

    def written(value: Any) -> str:
        if isinstance(value, dict):
            return "{" + ", ".join(pair(*item) for item in value.items()) + "}"
        if isinstance(value, list):
            return "[" + ", ".join(map(written, value)) + "]"
        if isinstance(value, float):
            return repr(value)
        return "1979-05-27" if value is None else json.dumps(value, ensure_ascii=False)

    return "\n".join(pair(*item) for item in document.items())
