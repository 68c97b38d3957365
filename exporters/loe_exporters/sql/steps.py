"""The named steps of a query's WITH clause. Each adds columns to those of the step before."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count

from loe_exporters.sql.dialects import ENGINES, NAME_BYTES, Dialect, shortened
from loe_exporters.sql.layout import indent, noted, select
from loe_serve.errors import ExportError

_MOST_COLUMNS = {"postgres": 1_600, "sqlite": 2_000}
_FENCES = {"postgres": "OFFSET 0", "sqlite": "LIMIT -1 OFFSET 0"}
"""These engines copy a column's expression to each place that uses it, unless its SELECT has an
OFFSET."""


@dataclass
class Step:
    """One common table expression. Its columns can read those of earlier steps only."""

    name: str
    note: str
    columns: list[str] = field(default_factory=list)

    def add(self, column: str, value: str, note: str = "") -> str:
        """Add a column under a quoted name, and return that name."""
        self.columns.append(noted(note, f"{value} AS {column}"))
        return column


class Steps:
    """Collects the steps, and gives out column names that differ from the user's own."""

    def __init__(self, dialect: Dialect, user_names: Iterable[str]) -> None:
        self.dialect = dialect
        self._taken = set(map(dialect.as_compared, user_names))
        self._steps: list[Step] = []

    def name(self, wanted: str) -> str:
        """A new quoted column name. It is `wanted`, with a number added if that is taken."""
        stem = shortened(wanted.replace("${", "{").replace("\0", ""), NAME_BYTES - 5)
        names = (f"{stem} {number}" if number > 1 else stem for number in count(1))
        name = next(own for own in names if self.dialect.as_compared(own) not in self._taken)
        self._taken.add(self.dialect.as_compared(name))
        return self.dialect.quoted(name)

    def step(self, name: str, note: str) -> Step:
        """Begin the next step. It is left out of the query if it gets no column."""
        self._steps.append(Step(name, note))
        return self._steps[-1]

    def query(self, table: Sequence[str], carry: Sequence[str], results: Mapping[str, str]) -> str:
        """The whole statement, which gives the `carry` columns of `table` and then the results."""
        dialect = self.dialect
        source = ".".join(map(dialect.quoted, table)) + " AS t"
        items = [_named(value, dialect.quoted(name)) for name, value in results.items()]
        if dialect.name == "postgres":
            # The steps run for one row at a time. So a filter on a carried column can use the
            # table's index, which an OFFSET over the whole table would prevent.
            kept = ", ".join([*map(dialect.stored, carry), "scored.*"])
            steps = self._with_clause("", "", [], items)
            return f"SELECT {kept}\nFROM {source}, LATERAL (\n\n{steps}\n\n) AS scored"
        carried = {name: self.name(name) for name in carry}
        copied = [f"{dialect.stored(name)} AS {column}" for name, column in carried.items()]
        kept_items = [_named(column, dialect.quoted(name)) for name, column in carried.items()]
        return self._with_clause(source, table[-1], copied, [*kept_items, *items])

    def _with_clause(self, source: str, table_name: str, kept: list[str], items: list[str]) -> str:
        """The steps, and a SELECT of `items` from the last. The first also gives those `kept`."""
        steps, dialect = [step for step in self._steps if step.columns], self.dialect.name
        width = len(kept) + sum(len(step.columns) for step in steps)
        if width > (limit := _MOST_COLUMNS.get(dialect, width)):
            raise ExportError(
                f"the query needs {width:,} working columns, and {ENGINES[dialect]} "
                f"allows {limit:,}; export to another dialect or to ONNX"
            )
        parts = []
        for step in steps:
            # A step must not hide the user's table.
            name = step.name + ("_step" if step.name == table_name.lower() else "")
            ending = filter(None, [source and f"FROM {source}", _FENCES.get(dialect)])
            body = f"{select([*kept, *step.columns])}\n{' '.join(ending)}"
            parts.append(noted(step.note, f"{name} AS (\n{indent(body)}\n)"))
            source, kept = name, ["*"]
        return "WITH\n" + ",\n\n".join(parts) + f"\n\n{select(items)}\nFROM {source}"


def _named(value: str, column: str) -> str:
    return column if value == column else f"{value} AS {column}"


class Levels:
    """Sorts columns into as few steps as their dependencies allow."""

    def __init__(self, steps: Steps, name: str, note: str) -> None:
        self.steps = steps
        self._name, self._note = name, note
        self._levels: list[Step] = []
        self._level_of: dict[str, int] = {}

    def add(self, column: str, value: str, reads: Iterable[str], note: str = "") -> str:
        """Add a column to the first step that comes after all of the columns that it `reads`."""
        level = max((self._level_of.get(own, -1) for own in reads), default=-1) + 1
        if level == len(self._levels):
            name, about = (f"{self._name}_{level + 1}", "") if level else (self._name, self._note)
            self._levels.append(self.steps.step(name, about))
        self._level_of[column] = level
        return self._levels[level].add(column, value, note)
