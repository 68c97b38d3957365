"""What callers send to a model, and the one step from there to the features that it reads."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from loe_serve.errors import DataError
from loe_serve.model import four_byte
from loe_serve.model.clauses import Clause
from loe_serve.model.columns import Columns, read_columns
from loe_serve.model.deriving import derived_column, derived_value
from loe_serve.model.features import Feature
from loe_serve.model.values import Row, require_row


class Inputs:
    """The values that a caller sends to one model.

    Code that reads a request or a file asks this class which names to look for. Code that decides
    is given only what `feature_row` and `feature_columns` return.

    `used` names the features that the model's conditions read, and `ranged` those whose valid range
    is checked. `clauses` are all of the model's and its policy's.
    """

    def __init__(
        self,
        features: Sequence[Feature],
        used: Collection[str],
        ranged: Collection[str] = (),
        clauses: Iterable[Clause] = (),
    ) -> None:
        self._features = by_name = {feature.name: feature for feature in features}
        needed = {name for one in used for name in by_name[one].inputs}
        checked = {name for one in ranged for name in by_name[one].inputs}
        self.accepted = tuple(feature for feature in features if not feature.expression)
        """Every input that the model knows, in the order of the training columns."""
        self.required = tuple(f for f in self.accepted if f.name in needed)
        """The inputs that a caller must send, if only as missing."""
        self.optional = tuple(f for f in self.accepted if f.name in checked - needed)
        """The inputs that are read only to check a valid range. Absent ones are missing."""
        computed = {*used, *ranged}
        self.derived = tuple(f for f in features if f.expression and f.name in computed)
        """The derived features that are used, or whose valid range is checked."""
        read = (*self.required, *self.optional)
        self.unscored = tuple(f for f in (*read, *self.derived) if f.name not in used)
        """The inputs and derived features that are read or computed, but that no condition tests.

        Their valid range is checked, but a value that training never saw is not flagged.
        """
        self.snaps = _snaps(read, clauses)
        """For some inputs, the widened four-byte values that are read as their decimals."""
        self.by_name = {feature.name: feature for feature in self.accepted}
        self._required_names = {feature.name for feature in self.required}

    def read_row(self, values: Mapping[str, object]) -> Row:
        """Check and convert the values that the model knows, and drop any others."""
        require_row(values)
        known = self.by_name
        return {name: known[name].read(value) for name, value in values.items() if name in known}

    def feature_row(self, row: Row) -> Row:
        """One row of checked inputs, with the derived features added.

        A DataError names any required input that is absent.
        """
        if not row.keys() >= self._required_names:
            absent = ", ".join(repr(f.name) for f in self.required if f.name not in row)
            raise DataError(f"the model needs the absent feature {absent}")
        for name, decimals in self.snaps.items():
            if (value := row.get(name)) in decimals:
                row = row | {name: decimals[value]}
        if not self.derived:
            return row
        return row | {
            feature.name: derived_value(feature.expression, self._features, row)
            for feature in self.derived
            if feature.expression
        }

    def feature_columns(self, table: Any) -> Columns:
        """A table of inputs, with the derived features added. The caller must refuse infinities."""
        return self._completed(read_columns(table, self.accepted, self.required, self.optional))

    def feature_chunks(self, table: Any) -> Iterator[Columns]:
        """`feature_columns` in pieces that fit the processor's cache."""
        columns = read_columns(table, self.accepted, self.required, self.optional)
        return map(self._completed, columns.chunks())

    def _completed(self, columns: Columns) -> Columns:
        features, arrays = (
            list(columns.features.values()),
            {n: columns[n] for n in columns.features},
        )
        for name, decimals in self.snaps.items():
            for stored, decimal in decimals.items():
                if (found := arrays[name] == stored).any():
                    arrays[name] = np.where(found, decimal, arrays[name])
        inputs = Columns(features, list(arrays.values()), len(columns))
        derived = [derived_column(f.expression, inputs) for f in self.derived if f.expression]
        return Columns([*features, *self.derived], [*arrays.values(), *derived], len(columns))


def _snaps(inputs: Sequence[Feature], clauses: Iterable[Clause]) -> dict[str, dict[Any, float]]:
    thresholds = defaultdict[str, set[float]](set)
    for clause in clauses:
        thresholds[clause.feature].update(clause.thresholds)
    found = {
        feature.name: four_byte.snaps(thresholds[feature.name], feature.special_values)
        for feature in inputs
        if feature.forgiving and feature.is_number
    }
    return {name: decimals for name, decimals in found.items() if decimals}
