"""The help of each public name says what it does, and lists each of its parameters."""

import inspect
import re
from importlib import import_module

import pytest

from tests.released.surface import METHODS, MODULES, RESULTS


def public_callables():
    for module in map(import_module, MODULES):
        for name in module.__all__:
            if callable(value := getattr(module, name)):
                yield pytest.param(value, name in RESULTS, id=name)
                for method in METHODS.get(name, ()):
                    yield pytest.param(getattr(value, method), False, id=f"{name}.{method}")


def parameters_of(value):
    is_plain_error = inspect.isclass(value) and not inspect.isfunction(value.__init__)
    return set() if is_plain_error else set(inspect.signature(value).parameters) - {"self"}


def documented_parameters(docstring):
    """The names in the numpydoc section "Parameters" that have both a type and a description."""
    section = re.search(r"^Parameters\n-{10}\n(.*?)(?=^\S[^\n]*\n-+$|\Z)", docstring, re.M | re.S)
    entries = re.findall(r"^(\S.*?) : \S.*\n +\S", section[1] if section else "", re.M)
    return {name.lstrip("*") for entry in entries for name in entry.split(", ")}


@pytest.mark.parametrize(("value", "is_result"), list(public_callables()))
def test_a_public_name_documents_exactly_its_parameters(value, is_result):
    assert value.__doc__, "it has no docstring of its own"
    docstring = inspect.cleandoc(value.__doc__)
    assert docstring.split("\n\n")[0].endswith("."), "it opens with a sentence"
    if is_result:
        assert "\nAttributes\n----------\n" in docstring
    else:
        assert documented_parameters(docstring) == parameters_of(value)
