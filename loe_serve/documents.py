"""Parses JSON and TOML from outside, so that no document can crash or stall its reader."""

import json
import re
import sys
import tomllib
from collections.abc import Callable
from typing import Any, TypeVar

Document = TypeVar("Document")

_MAX_DEPTH = 64
_TOO_DEEP = f"it is nested more than {_MAX_DEPTH} deep"
_TOO_LARGE = "it holds a whole number that is too large"
_KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_LONG_DOTTED_KEY = re.compile(rf"(?:\.[ \t]*+{_KEY_PART}[ \t]*+){{{_MAX_DEPTH}}}")
_SURROGATE = re.compile("[\ud800-\udfff]")


def parse_toml(text: str) -> dict[str, Any]:
    """Parse TOML. Every fault is a ValueError, including nesting or a number beyond reason."""
    # tomllib's time and memory grow with the square of the number of parts in a dotted key.
    if _LONG_DOTTED_KEY.search(text):
        raise ValueError(_TOO_DEEP)
    return _parsed(lambda: tomllib.loads(text))


def parse_json_text(text: str | bytes, **options: Any) -> Any:
    """Like `json.loads`, but every fault is a ValueError, as for `parse_toml`."""
    return _parsed(lambda: json.loads(text, **options))


def _parsed(parse: Callable[[], Document]) -> Document:
    """Run a parser, and refuse values that would make later code fail in ways of its own."""
    try:
        document = parse()
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    except ValueError as error:
        if type(error) is not ValueError:  # A plain one comes from int(), and speaks of Python.
            raise
        raise ValueError(_TOO_LARGE) from None
    _check_values(document, _MAX_DEPTH)
    return document


def _check_values(value: object, depth_left: int) -> None:
    if isinstance(value, dict | list):
        if not depth_left:
            raise ValueError(_TOO_DEEP)
        for inner in (*value, *value.values()) if isinstance(value, dict) else value:
            _check_values(inner, depth_left - 1)
    elif isinstance(value, int) and abs(value) > sys.float_info.max:
        raise ValueError(_TOO_LARGE)
    elif isinstance(value, str) and (half := _SURROGATE.search(value)):
        raise ValueError(f"{half[0]!a} is only half of a character")
