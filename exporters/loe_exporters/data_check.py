"""Compares an export with the model on the rows of a user's own file."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from loe_exporters.input_probes import Table
from loe_exporters.parity import Answers, require_same
from loe_exporters.source import export_inputs
from loe_serve.errors import DataError
from loe_serve.model.model import Model
from loe_serve.operations.reading import input_chunks
from loe_serve.tables.options import ReadOptions


@dataclass(frozen=True)
class UserFile:
    """A table to check an export on, and how `loe predict` would read it."""

    path: Path
    reading: ReadOptions

    def compare(
        self,
        model: Model,
        expect: Callable[[Model, Table], Answers],
        run: Callable[[Table], Answers],
        *,
        at_once: bool = False,
    ) -> str:
        """Raise an ExportError unless `run` answers as `expect` does on each chunk of the file.

        With `at_once`, the whole file is one chunk. It returns the rows in words, such as
        "1,200 rows of loans.csv".
        """
        rows, tables = 0, self._tables(model)
        for table in _joined(list(tables)) if at_once else tables:
            expected = expect(model, table)
            shown = {feature.name: table[feature.name] for feature in export_inputs(model)}
            require_same(expected, run(table), shown, rows_before=rows)
            rows += _length(table)
        if not rows:
            raise DataError(f"--check-on {self.path} has no rows to check the export on")
        return f"{rows:,} {'row' if rows == 1 else 'rows'} of {self.path}"

    def _tables(self, model: Model) -> Iterator[Table]:
        """The file in chunks. Any input that is not read from it is added as missing."""
        # A model may require no input, and the rows must still be counted.
        counted = () if model.inputs.required else model.inputs.accepted
        for chunk in input_chunks(model, self.path, self.reading, if_present=counted):
            if rows := _length(chunk):
                yield chunk | {
                    feature.name: np.full(rows, np.nan if feature.is_number else None)
                    for feature in model.inputs.accepted
                    if feature.name not in chunk
                }


def _joined(tables: list[Table]) -> Iterator[Table]:
    """All the chunks as one, unless there are none."""
    if tables:
        yield {name: np.concatenate([own[name] for own in tables]) for name in tables[0]}


def _length(table: Table) -> int:
    return len(next(iter(table.values()), ()))
