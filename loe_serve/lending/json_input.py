"""Parses JSON that a person wrote by hand."""

from collections import Counter
from typing import Any

from loe_serve.documents import parse_json_text
from loe_serve.errors import DataError


def parse_json(text: str, where: str) -> Any:
    """Parse JSON, or raise a DataError that calls the text `where`.

    A repeated key is refused, because either of its values may be the one that was meant.
    """

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        for key, count in Counter(key for key, _ in pairs).items():
            if count > 1:
                raise DataError(f"{where} gives {key!r} twice in one object")
        return dict(pairs)

    try:
        return parse_json_text(text, object_pairs_hook=without_repeats)
    except DataError:
        raise
    except ValueError as error:
        raise DataError(f"{where} is not JSON: {error}") from None
