"""The named steps of a query's WITH clause. Each adds columns to those of the step before."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count

from loe_exporters.sql.dialects import ENGINES, NAME_BYTES, Dialect, shortened
from loe_exporters.sql.layout import indent, noted, select
from loe_serve.errors import ExportError

_MOST_COLUMNS = {"postgres": 1_600, "sqlite": 2_000}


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

    def query(self, table: Sequence[str], carried: Sequence[str], results: Sequence[str]) -> str:
        """The whole statement. The first step reads `table`, and copies the `carried` items."""
        first, *others = self._steps
        steps = [first, *(step for step in others if step.columns)]
        width = len(carried) + sum(len(step.columns) for step in steps)
        if width > (limit := _MOST_COLUMNS.get(self.dialect.name, width)):
            raise ExportError(
                f"the query needs {width:,} working columns, and {ENGINES[self.dialect.name]} "
                f"allows {limit:,}; export to another dialect or to ONNX"
            )
        source, parts = ".".join(map(self.dialect.quoted, table)) + " AS t", []
        for step in steps:
            # A step must not hide the user's table.
            name = step.name + ("_step" if step.name == table[-1].lower() else "")
            body = self._body(step, source, carried if step is first else None)
            parts.append(noted(step.note, f"{name} AS (\n{indent(body)}\n)"))
            source = name
        return "WITH\n" + ",\n\n".join(parts) + f"\n\n{select(results)}\nFROM {source}"

    def _body(self, step: Step, source: str, carried: Sequence[str] | None) -> str:
        """A step's SELECT. It keeps the `carried` items of its source, or all if that is None.

        PostgreSQL and SQLite copy a column's expression to each place that uses it, unless its
        SELECT has an OFFSET. In PostgreSQL that is a lateral subquery, so that a filter on the
        result can still reach the table's index.
        """
        kept = ["*"] if carried is None else carried
        if self.dialect.name == "postgres":
            outer = "SELECT *" if carried is None else f"SELECT {', '.join([*kept, 'added.*'])}"
            added = indent(f"{select(step.columns)}\nOFFSET 0")
            return f"{outer} FROM {source}, LATERAL (\n{added}\n) AS added"
        body = f"{select([*kept, *step.columns])}\nFROM {source}"
        return f"{body} LIMIT -1 OFFSET 0" if self.dialect.name == "sqlite" else body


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
