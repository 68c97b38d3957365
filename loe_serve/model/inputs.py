"""What callers send to a model, and the one step from there to the features that it reads."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from loe_serve.errors import DataError
from loe_serve.model.columns import Columns, read_columns
from loe_serve.model.features import Feature
from loe_serve.model.values import Row, require_row


class Inputs:
    """The values that a caller sends to one model.

    Code that reads a request or a file asks this class which names to look for. Code that decides
    is given only what `feature_row` and `feature_columns` return.
    """

    def __init__(
        self, features: Sequence[Feature], used: Collection[str], optional: Sequence[Feature] = ()
    ) -> None:
        self.accepted = tuple(features)
        """Every input that the model knows, in the order of the training columns."""
        self.required = tuple(feature for feature in features if feature.name in used)
        """The inputs that a caller must send, if only as missing."""
        self.optional = tuple(optional)
        """The inputs that are read only to check their valid range. Absent ones are missing."""
        self.by_name = {feature.name: feature for feature in self.accepted}
        self._required_names = {feature.name for feature in self.required}

    def read_row(self, values: Mapping[str, object]) -> Row:
        """Check and convert the values that the model knows, and drop any others."""
        require_row(values)
        known = self.by_name
        return {name: known[name].read(value) for name, value in values.items() if name in known}

    def feature_row(self, row: Row) -> Row:
        """The features of one row of checked inputs. A DataError names any that are absent."""
        if not row.keys() >= self._required_names:
            absent = ", ".join(repr(f.name) for f in self.required if f.name not in row)
            raise DataError(f"the model needs the absent feature {absent}")
        return row

    def feature_columns(self, table: Any) -> Columns:
        """The features of a table of inputs. Infinities are left for the caller to refuse."""
        return read_columns(table, self.accepted, self.required, self.optional)
