"""What differs between the SQL engines: how each writes names, values and types.

A user's text enters a query only through `Dialect.quoted`, `Dialect.text` and `layout.comment`.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import groupby

from sqlglot import exp

from loe_exporters.sql.layout import bracketed
from loe_serve.errors import ExportError
from loe_serve.model.values import number_text

ENGINES = {"duckdb": "DuckDB", "postgres": "PostgreSQL", "spark": "Spark", "sqlite": "SQLite"}
"""The name of each dialect's engine."""
DIALECTS = tuple(ENGINES)
NAME_BYTES = 63
"""The length at which PostgreSQL cuts a name."""
LINE_BREAK_IN_NAME = "\0"
"""Stands for a line break in a name until the query is whole, so that indenting leaves it alone."""
_DOUBLE = {"postgres": "DOUBLE PRECISION", "sqlite": "REAL"}
_TYPE_NAMES = {
    "four bytes": {"duckdb": "= 'FLOAT'", "postgres": "= 'real'::regtype", "spark": "= 'float'"},
    "text": {
        "duckdb": "= 'VARCHAR'",
        "postgres": "IN ('text'::regtype, 'varchar'::regtype, 'char'::regtype)",
        "spark": "RLIKE '^(string|varchar|char)'",
        "sqlite": "= 'text'",
    },
}
_MOST_ARGUMENTS = 100


@dataclass(frozen=True)
class Dialect:
    """One engine's SQL, by the name that SQLGlot gives it."""

    name: str

    def __post_init__(self) -> None:
        if self.name not in DIALECTS:
            raise ExportError(f"the dialect is one of {', '.join(DIALECTS)}, not {self.name!r}")

    def quoted(self, name: str) -> str:
        """The name of a column or a table."""
        quoted = exp.to_identifier(name, quoted=True).sql(self.name)
        return quoted.replace("\n", LINE_BREAK_IN_NAME)

    def stored(self, name: str) -> str:
        """A column of the user's table. Without `t.`, SQLite would take an unknown name as text."""
        return f"t.{self.quoted(name)}"

    def text(self, text: str) -> str:
        """An expression whose value is exactly this text.

        Invisible characters are written by number, so that a reader sees them and an editor cannot
        change them.
        """
        if "\0" in text:
            raise ExportError(f"SQL cannot hold the NUL character in {text!r}")
        parts: list[str] = []
        for is_visible, run in groupby(text, str.isprintable):
            piece = "".join(run)
            parts += self._literals(piece) if is_visible else self._by_number(piece)
        return f"({' || '.join(parts)})" if parts[1:] else "".join(parts) or "''"

    def _literals(self, text: str) -> list[str]:
        # Spark replaces ${name} anywhere in a query before parsing it, even inside quotes. So the
        # text is split between "$" and "{", and the engine joins it again.
        pieces = re.split(r"(?<=\$)(?=\{)", text) if self.name == "spark" else [text]
        return [exp.Literal.string(piece).sql(self.name) for piece in pieces]

    def _by_number(self, characters: str) -> list[str]:
        codes = [*map(ord, characters)]
        if self.name == "sqlite":
            return [f"CHAR({', '.join(map(str, codes))})"]
        if self.name == "duckdb":
            return [f"CHR({code})" for code in codes]
        escapes = "".join(f"\\u{c:04x}" if c <= 0xFFFF else f"\\U{c:08x}" for c in codes)
        return [f"E'{escapes}'" if self.name == "postgres" else f"'{escapes}'"]

    def number(self, value: float) -> str:
        """A constant that is exactly this double when it is compared with a double."""
        text = number_text(value)
        if self.name == "sqlite":
            return _exact_in_sqlite(value)
        # DuckDB and Spark read 0.1 as a decimal, and a long one may round to another double.
        return self.double(value) if len(text) > 15 and self.name != "postgres" else text

    def double(self, value: float) -> str:
        """A constant that is exactly this double and has that type, for arithmetic and results."""
        if self.name == "postgres":
            return f"{number_text(value)}::float8"
        text = _exact_in_sqlite(value) if self.name == "sqlite" else number_text(value)
        return text if "e" in text else f"{text}e0"

    @property
    def infinity(self) -> str:
        return "9e999" if self.name == "sqlite" else self.as_double("'Infinity'")

    def as_double(self, value: str) -> str:
        return f"CAST({value} AS {_DOUBLE.get(self.name, 'DOUBLE')})"

    def as_text(self, value: str) -> str:
        return f"CAST({value} AS {'STRING' if self.name == 'spark' else 'TEXT'})"

    def extreme(self, function: str, values: Sequence[str]) -> str:
        """The GREATEST or the LEAST of some values. If one is NULL, the engines differ."""
        if len(values) == 1:
            return values[0]
        if self.name != "sqlite":
            return function + bracketed(values)
        if len(values) > _MOST_ARGUMENTS:
            first = self.extreme(function, values[:_MOST_ARGUMENTS])
            return self.extreme(function, [*values[_MOST_ARGUMENTS:], first])
        return ("MAX" if function == "GREATEST" else "MIN") + bracketed(values)

    def has_type(self, column: str, kind: str) -> str:
        """A test of whether a column's type is of a kind: "text" or "four bytes"."""
        function = "PG_TYPEOF" if self.name == "postgres" else "TYPEOF"
        return f"{function}({column}) {_TYPE_NAMES[kind][self.name]}"

    def failure(self, message: str, column: str) -> str:
        """An expression that stops the query, with the message and then a column's text."""
        text = f"{self.text(message)} || {column}"
        if self.name == "sqlite":  # It has no function for this, but it quotes a bad JSON path.
            return f"JSON_EXTRACT('0', {text})"
        # Spark can be set to give NULL for a cast that fails.
        return self.as_double(f"RAISE_ERROR({text})" if self.name == "spark" else text)

    def check_names(self, names: Sequence[str], what: str) -> None:
        """Refuse names that the engine would alter or confuse. `what` describes them in errors."""
        for name in names:
            if not name or "\0" in name or (self.name == "spark" and "${" in name):
                raise ExportError(f"{self.name} cannot keep the name {name!r} as it is")
        keys = [self.as_compared(name) for name in names]
        if alike := [name for name, key in zip(names, keys, strict=True) if keys.count(key) > 1]:
            raise ExportError(f"{self.name} cannot tell the {what} {alike[:2]} apart")

    def as_compared(self, name: str) -> str:
        """A name as the engine compares it. PostgreSQL cuts it short; the others ignore case."""
        return shortened(name, NAME_BYTES) if self.name == "postgres" else name.lower()


def shortened(name: str, size: int) -> str:
    """The whole characters in a name's first `size` bytes."""
    return name.encode()[:size].decode(errors="ignore")


def _exact_in_sqlite(value: float) -> str:
    """A number in digits that SQLite reads as exactly this double.

    SQLite rounds twice, and so misreads a decimal that lies almost midway between two doubles.
    It also loses digits from the smallest numbers, which are therefore written as a product.
    """
    if 0 < abs(value) < 1e-250:
        return f"({_exact_in_sqlite(value * 2.0**500)} * {_exact_in_sqlite(2.0**-500)})"
    text = number_text(value)
    gap = Fraction(math.ulp(math.nextafter(value, 0)))
    is_clear = abs(Fraction(text) - Fraction(value)) <= gap * Fraction(49, 100)
    return text if is_clear else f"{value:.18g}"
