"""Turns text into category codes, as `Feature.read` matches it.

With K known categories, the codes below K are their positions, K is missing, and K + 1 is any other
category.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from loe_exporters.onnx.graph import Graph
from loe_exporters.onnx.versions import ML_DOMAIN
from loe_serve.model.features import Feature
from loe_serve.model.spellings import BLANKS, Spellings

_GROUP_CHARACTERS = 2_000
"""The keys are matched in groups of about this size, because RE2 refuses a very large pattern."""


def category_codes(graph: Graph, feature: Feature, text: str) -> str:
    """The code of each text. Texts that match exactly skip the slower search by key."""
    codes = exact_codes(graph, feature, text)
    if not feature.forgiving:
        return codes
    unmatched = graph.op("Equal", codes, graph.integers(len(feature.categories) + 1))
    rows = graph.rows_where(unmatched)
    by_key = _codes_by_key(graph, feature, graph.op("Gather", text, rows))
    return graph.op("ScatterElements", codes, rows, by_key)


def exact_codes(graph: Graph, feature: Feature, text: str) -> str:
    """The code of each text, without forgiving its case or blanks."""
    codes = _codes(feature)
    exact = feature.spellings.exact if feature.forgiving else {own or "": own for own in codes}
    return graph.op(
        "LabelEncoder",
        text,
        domain=ML_DOMAIN,
        keys_strings=list(exact),
        values_int64s=[codes[meant] for meant in exact.values()],
        default_int64=len(codes),
    )


def _codes(feature: Feature) -> dict[str | None, int]:
    return {meant: code for code, meant in enumerate([*feature.categories, None])}


def _codes_by_key(graph: Graph, feature: Feature, text: str) -> str:
    """Look up each text's key in `Spellings.by_key`.

    ONNX cannot edit text, so each key becomes a pattern for all the texts that have it. A match
    gives only yes or no. So the keys are numbered from 1, and one pattern finds each bit of that
    number.
    """
    spellings, codes = feature.spellings, _codes(feature)
    # The unmatched code is the highest, so the lowest over all groups is the code that matched.
    found = []
    for keys in _groups(spellings.by_key):
        patterns, bits = _patterns(keys, spellings), []
        for bit in range(len(keys).bit_length()):
            with_bit = [own for number, own in enumerate(patterns, 1) if number >> bit & 1]
            pattern = f"{_any_of(BLANKS)}*(?:{'|'.join(with_bit)})"
            matches = graph.cast(graph.op("RegexFullMatch", text, pattern=pattern), np.int64)
            bits.append(graph.op("Mul", matches, graph.integers(1 << bit)))
        by_number = [len(codes), *(codes[spellings.by_key[key]] for key in keys)]
        found.append(graph.look_up(by_number, graph.chain("Add", bits), np.int64))
    return graph.chain("Min", found)


def _groups(by_key: Mapping[str, object]) -> Iterator[list[str]]:
    group: list[str] = []
    size = 0
    for key in by_key:
        if size > _GROUP_CHARACTERS:
            yield group
            group, size = [], 0
        group.append(key)
        size += len(key)
    yield group


def _patterns(keys: list[str], spellings: Spellings) -> list[str]:
    """For each key, a pattern of its letters in either case, each followed by any blanks."""
    capitals: dict[str, str] = {}
    for capital, small in spellings.lower_case.items():
        capitals[small] = capitals.get(small, "") + capital
    blanks = _any_of(BLANKS) + "*"
    return ["".join(_any_of(c + capitals.get(c, "")) + blanks for c in key) for key in keys]


def _any_of(characters: str) -> str:
    """A character class. All but letters and digits are written by number, so none is syntax."""
    written = (c if c.isascii() and c.isalnum() else rf"\x{{{ord(c):x}}}" for c in characters)
    return f"[{''.join(written)}]"
