"""Makes the boundary rows that test the step from a model's inputs to its features."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loe_serve.model.columns import Columns, read_column
from loe_serve.model.deriving import derived_column
from loe_serve.model.expressions import Expression
from loe_serve.model.features import Feature
from loe_serve.model.model import Model
from loe_serve.model.spellings import BLANKS
from loe_serve.model.values import Flags, Floats, Indices

Table = dict[str, NDArray[Any]]
"""Columns by input name: float64 with NaN for missing, or objects with None for missing."""

_RESPELLED_ROWS = 1_000
_FAR_VALUES = (-1e9, -1e-9, 0.0, 1e-9, 1e9)
_BISECTION_STEPS = 100
_LARGEST_DERIVED = 1e30
"""A league refuses a row whose distances overflow, so rows with larger values are left out."""


def as_inputs(model: Model, wanted: Table, rng: np.random.Generator) -> Table:
    """Turn rows of features into rows of inputs, and add rows that are stored in other ways.

    `wanted` has a column for each input and for each derived feature. An export takes no derived
    value, so the inputs are moved until their formula gives it, or comes as near as it can.
    """
    table = {name: column for name, column in wanted.items() if name in model.inputs.by_name}
    if model.inputs.derived:
        table = _joined([table, *_reaching(model, table, wanted)])
        columns = model.read(table)
        too_large = [np.abs(columns[f.name]) > _LARGEST_DERIVED for f in model.inputs.derived]
        table = _rows(table, ~np.any(too_large, axis=0))
    return _joined([table, _widened(model, table), _respelled(model, table, rng)])


def _reaching(model: Model, table: Table, wanted: Table) -> Iterator[Table]:
    """Rows on both sides of each derived threshold, and then all rows with their inputs moved."""
    for feature in model.inputs.derived:
        assert feature.expression
        numbers = [name for name in feature.inputs if model.by_name[name].is_number]
        target, below, above = wanted[feature.name], dict(table), dict(table)
        is_open = ~np.isnan(target)
        # Inputs that no condition tests are tried first, since moving them spoils no other value.
        for name in sorted(numbers, key=lambda own: model.by_name[own] in model.used):
            formula = _as_function_of(name, feature.expression, model.by_name, table)
            tried = sorted({*model.by_name[name].profile.marks[::8], *_FAR_VALUES})
            low, high = _crossing(formula, target, tried)
            found = is_open & ~np.isnan(low)
            below[name] = np.where(found, low, table[name])
            above[name] = np.where(found, high, table[name])
            is_open &= ~found
        thresholds = [t for c in model.clauses if c.feature == feature.name for t in c.thresholds]
        at_threshold = np.isin(target, thresholds) & ~is_open
        yield _rows(below, at_threshold)
        yield _rows(above, at_threshold)
        table = below
    yield table


def _as_function_of(
    name: str, expression: Expression, by_name: Mapping[str, Feature], table: Table
) -> Callable[[Floats], Floats]:
    """A formula as a function of one input's column. The table gives the other inputs."""
    features = [by_name[own] for own in expression.inputs]
    arrays = {own.name: read_column(own, table[own.name]) for own in features}

    def formula(values: Floats) -> Floats:
        columns = Columns(features, [*(arrays | {name: values}).values()], len(values))
        return derived_column(expression, columns)

    return formula


def _crossing(
    formula: Callable[[Floats], Floats], target: Floats, tried: Sequence[float]
) -> tuple[Floats, Floats]:
    """For each row, two neighbouring inputs that give at most the target, and more than it.

    They are sought between the `tried` values, which ascend, and are NaN if none is found.
    """
    low = high = np.full(len(target), np.nan)
    results = [formula(np.full(len(target), value)) for value in tried]
    for at in range(len(tried) - 1):
        for one, other in ((at, at + 1), (at + 1, at)):
            crosses = (results[one] <= target) & (results[other] > target)
            low, high = np.where(crosses, tried[one], low), np.where(crosses, tried[other], high)
    for _ in range(_BISECTION_STEPS):
        middle = low / 2 + high / 2
        is_low = formula(middle) <= target
        low, high = np.where(is_low, middle, low), np.where(is_low, high, middle)
    return low, high


def _widened(model: Model, table: Table) -> Table:
    """The rows that four-byte storage could move across a threshold, as it would store them."""
    widened, changed = dict(table), np.zeros(_length(table), bool)
    for name, decimals in model.inputs.snaps.items():
        with np.errstate(over="ignore"):
            stored = table[name].astype(np.float32).astype(np.float64)
        moves = np.isin(stored, list(decimals))
        widened[name] = np.where(moves, stored, table[name])
        changed |= moves
    return _rows(widened, changed)


def _respelled(model: Model, table: Table, rng: np.random.Generator) -> Table:
    """Some of the rows, with each forgiving category spelled in other ways."""
    features = [model.by_name[name] for name in table]
    forgiving = [own for own in features if own.forgiving and not own.is_number]
    rows = _rows(table, rng.integers(_length(table), size=_RESPELLED_ROWS if forgiving else 0))
    for feature in forgiving:
        texts = [*feature.spellings.exact, *feature.spellings.by_key]
        texts += [other for own in texts for other in (own.upper(), f" {own.swapcase()}{BLANKS}")]
        rows[feature.name] = np.resize(rng.permutation(np.array(texts, object)), _RESPELLED_ROWS)
    return rows


def _length(table: Table) -> int:
    return len(next(iter(table.values())))


def _rows(table: Table, chosen: Flags | Indices) -> Table:
    return {name: column[chosen] for name, column in table.items()}


def _joined(tables: Sequence[Table]) -> Table:
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
