"""Reads what was typed into a form, or put in a page's address."""

from collections.abc import Iterable
from contextlib import suppress

from loe_serve.errors import DataError
from loe_serve.workbench.typed_numbers import typed_number


class Form:
    """A form's fields by name. Every value is text, and a name may have several.

    A `label` is what the page calls the field. A refusal names the field by it.
    """

    def __init__(self, pairs: Iterable[tuple[str, str]] = ()) -> None:
        self._values: dict[str, list[str]] = {}
        for name, value in pairs:
            self._values.setdefault(name, []).append(value)

    def __contains__(self, name: str) -> bool:
        """Whether the field was sent. A checkbox is sent only if it is ticked."""
        return name in self._values

    def texts(self, name: str) -> list[str]:
        """Every value of a field, in the order of the page."""
        return list(self._values.get(name, ()))

    def text(self, name: str, default: str = "") -> str:
        """A field's last value, exactly as it was sent."""
        return self._values.get(name, [default])[-1]

    def required(self, name: str, label: str) -> str:
        """A field's text without the spaces around it. It must not be empty."""
        if text := self.text(name).strip():
            return text
        raise DataError(f"{label} must be filled in")

    def number(self, name: str, label: str) -> float:
        """A field's finite number."""
        return typed_number(self.required(name, label), label)

    def integer(self, name: str, label: str) -> int:
        """A field's whole number."""
        text = self.required(name, label)
        with suppress(DataError):
            if (number := typed_number(text, label)).is_integer():
                return int(number)
        raise DataError(f"{label} must be a whole number, not {text[:40]!r}")
