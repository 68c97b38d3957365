"""What differs between the SQL engines: the text and the names that each can hold.

Names and values enter a query only as SQLGlot's identifiers and literals, which it quotes.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlglot import exp

from loe_exporters.sql.expressions import call
from loe_serve.errors import ExportError

DIALECTS = ("duckdb", "postgres", "spark")
_POSTGRES_NAME_BYTES = 63
_FOUR_BYTE_TYPES = {"duckdb": ["FLOAT"], "postgres": ["real"], "spark": ["float"]}
_TEXT_TYPES = {"duckdb": ["VARCHAR"], "postgres": ["text", "varchar", "char"], "spark": ["string"]}


@dataclass(frozen=True)
class Dialect:
    """One engine's SQL, by the name that SQLGlot gives it."""

    name: str

    def __post_init__(self) -> None:
        if self.name not in DIALECTS:
            raise ExportError(f"the dialect is one of {', '.join(DIALECTS)}, not {self.name!r}")

    def text(self, text: str) -> Any:
        """An expression whose value is exactly this text."""
        if "\0" in text:
            raise ExportError(f"SQL cannot hold the NUL character in {text!r}")
        # Spark replaces ${name} anywhere in a query before parsing it, even inside quotes. So the
        # text is split between "$" and "{", and the engine joins it again.
        pieces = re.split(r"(?<=\$)(?=\{)", text) if self.name == "spark" else [text]
        literals = [exp.Literal.string(piece) for piece in pieces]
        if len(literals) == 1:
            return literals[0]
        return exp.Anonymous(this="CONCAT", expressions=literals)

    def characters(self, text: str) -> Any:
        """Like `text`, but control characters are written by number.

        An editor or a checkout may change the line endings in a file.
        """
        pieces = filter(None, re.split(r"([\x01-\x1f])", text))
        parts = (call("CHR", exp.convert(ord(p))) if p < " " else self.text(p) for p in pieces)
        return call("CONCAT", *parts)

    def is_four_byte(self, column: Any) -> Any:
        """A test of whether a column's type is a four-byte float."""
        return self._has_type(column, _FOUR_BYTE_TYPES[self.name])

    def is_text(self, column: Any) -> Any:
        """A test of whether a column's type is text."""
        return self._has_type(column, _TEXT_TYPES[self.name])

    def failure(self, message: Any) -> Any:
        """An expression of type double that stops the query with an error quoting the message."""
        # Spark can be set to give NULL for a cast that fails.
        return exp.cast(call("RAISE_ERROR", message) if self.name == "spark" else message, "double")

    def _has_type(self, column: Any, types: Sequence[str]) -> Any:
        if self.name == "postgres":
            return call("PG_TYPEOF", column).isin(*(call("REGTYPE", self.text(t)) for t in types))
        return call("TYPEOF", column).isin(*map(self.text, types))

    def check_names(self, names: Sequence[str], what: str) -> None:
        """Refuse names that the engine would alter or confuse. `what` describes them in errors."""
        for name in names:
            if "\0" in name or (self.name == "spark" and "${" in name):
                raise ExportError(f"{self.name} cannot keep the name {name!r} as it is")
        keys = [self._as_compared(name) for name in names]
        if alike := [name for name, key in zip(names, keys, strict=True) if keys.count(key) > 1]:
            raise ExportError(f"{self.name} cannot tell the {what} {alike[:2]} apart")

    def _as_compared(self, name: str) -> bytes | str:
        """A name as the engine compares it. PostgreSQL cuts it short; the others ignore case."""
        return name.encode()[:_POSTGRES_NAME_BYTES] if self.name == "postgres" else name.lower()
