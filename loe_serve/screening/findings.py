"""What screening says about a table: a summary of each column, and the findings to act on."""

from collections.abc import Mapping
from dataclasses import dataclass

from loe_serve.model.features import Kind
from loe_serve.screening.leaks import LeakSign


@dataclass(frozen=True)
class RareCategories:
    """How much of a column is in categories that are too rare to learn from."""

    count: int
    of_categories: int
    row_share: float


@dataclass(frozen=True)
class ColumnScreening:
    """One column's summary and findings."""

    name: str
    kind: Kind
    missing_share: float
    codes: Mapping[float, int]
    """The values that look like special codes and are not declared, each with its rows."""
    information_value: float | None
    """None unless the outcome has two classes, or a bad one."""
    direction: int
    """1 if the risk plainly rises with the value, -1 if it plainly falls, or else 0."""
    leak: LeakSign | None
    rare: RareCategories | None


@dataclass(frozen=True)
class Screening:
    """The screening of a training table."""

    columns: tuple[ColumnScreening, ...]
    identifiers: tuple[str, ...]
    """The columns that the reader left out as IDs. The reader's own warnings name them."""
