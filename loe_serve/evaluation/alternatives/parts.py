"""Divides the rows into those to fit on, to choose on and to report on."""

import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from loe_serve.errors import DataError
from loe_serve.evaluation.alternatives.parity import GroupPair
from loe_serve.evaluation.estimates import effective_rows
from loe_serve.evaluation.fairness.assessment import SMALL_GROUP_ROWS
from loe_serve.evaluation.fairness.splitting import Groups, group_name
from loe_serve.evaluation.membership import membership
from loe_serve.model.columns import Column
from loe_serve.model.hold_out import HoldOut
from loe_serve.model.model import Model
from loe_serve.model.splitting import Splitter
from loe_serve.model.values import Flags, Floats

_REPORTING_SHARE = 0.25
_CHOOSING_SHARE = 1 / 3  # of the rows that are not reported on


@dataclass(frozen=True)
class Parts:
    """Three parts of a table that share no row."""

    fitting: Flags
    choosing: Flags
    reporting: Flags
    hold_out: HoldOut
    """The record of the reporting rows, for the alternatives to carry."""
    reports_on_hold_out: bool
    given_saw_reporting_rows: bool


def divide(
    model: Model, table: Mapping[str, Column], weights: Floats, barred: Collection[str], seed: int
) -> Parts:
    """Report on the model's hold-out if the table is its training file, or else a random quarter.

    Random draws depend on each row's values and not on its place. The `barred` features play no
    part in them.
    """
    inputs = [feature for feature in model.inputs.accepted if feature.name not in barred]
    labels = model.target.classes_of(table[model.target.names[0]])
    known, hold_out = membership(model, table, weights), model.training.hold_out
    reporting = known.held_out
    is_own = bool(known.is_exact and reporting.any() and not reporting.all())
    if not (hold_out and is_own):
        if hold_out:
            warnings.warn(
                "the data is not the whole of the model's training file, so a random quarter is "
                "reported on in place of the model's hold-out",
                stacklevel=2,
            )
        splitter = Splitter(inputs, table, labels, weights)
        reporting, hold_out = splitter.by_share(_REPORTING_SHARE, seed)
    rest = ~reporting
    columns = {feature.name: table[feature.name][rest] for feature in inputs}
    splitter = Splitter(inputs, columns, labels[rest], weights[rest])
    choosing = rest.copy()
    # With the hold-out's own seed, the draws would be those that chose the reporting rows.
    choosing[rest], _ = splitter.by_share(_CHOOSING_SHARE, seed + hold_out.seed + 1)
    saw = bool(known.training[reporting].any())
    return Parts(rest & ~choosing, choosing, reporting, hold_out, is_own, saw)


def group_pairs(splits: Sequence[Groups], parts: Parts, weights: Floats) -> list[GroupPair]:
    """Pair each group with its reference. Small groups and missing values are left out."""
    return [pair for groups in splits for pair in _pairs(groups, parts, weights)]


def _pairs(groups: Groups, parts: Parts, weights: Floats) -> Iterator[GroupPair]:
    def is_large(code: int) -> bool:
        sides = (
            weights[side & (groups.codes == code)] for side in (parts.choosing, parts.reporting)
        )
        return all(len(own) and round(effective_rows(own)) >= SMALL_GROUP_ROWS for own in sides)

    column, names = groups.column, [group_name(value) for value in groups.values]
    others = [
        code for code, value in enumerate(groups.values) if code != groups.reference and value
    ]
    large = [code for code in others if is_large(code)]
    size = f"{SMALL_GROUP_ROWS} rows among both the choosing and the reporting rows"
    if not large or not is_large(groups.reference):
        raise DataError(f"--group {column!r} needs a reference and another group, each with {size}")
    if small := [repr(names[code]) for code in others if code not in large]:
        warnings.warn(
            f"the search leaves out these groups of {column!r}, which lack {size}: "
            + ", ".join(small),
            stacklevel=2,
        )
    reference = groups.codes == groups.reference
    for code in large:
        yield GroupPair(
            column, names[code], names[groups.reference], groups.codes == code, reference
        )
