"""Screens a training table for special codes, leaks of the outcome and rare categories."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from loe_serve.model.columns import Column
from loe_serve.model.features import Kind
from loe_serve.model.statuses import status_key
from loe_serve.model.values import Indices, text_form
from loe_serve.screening.bins import BinCounts
from loe_serve.screening.codes import likely_codes
from loe_serve.screening.findings import ColumnScreening, RareCategories, Screening
from loe_serve.screening.leaks import leak_sign
from loe_serve.screening.rare import many_rare
from loe_serve.tables.training import TrainingTable

_MOST_ROWS = 200_000
# Rare categories that hold fewer of the rows than this are a column's ordinary tail.
_NOTABLE_RARE_SHARE = 0.05


@dataclass(frozen=True)
class _Outcome:
    """The rows that columns are compared with the outcome on, and the class of each."""

    rows: Indices
    y: Indices
    classes: int
    is_quantity: bool
    knows_bad: bool
    """If so, class 1 is the bad one."""


def screen(
    table: TrainingTable,
    *,
    bad_labels: Collection[str] = (),
    is_quantity: bool = False,
    declared_codes: Mapping[str, Collection[float]] | None = None,
    skipped: Collection[str] = (),
) -> Screening:
    """Screen each column of a table but the `skipped` ones. Sample weights play no part.

    The `bad_labels` are compared with all other labels. Without any, the target's own classes are
    used or, if it `is_quantity`, its lower and upper half. Codes, missing values and rare
    categories are counted on all rows, and the rest on a fixed random sample of at most 200,000.
    """
    outcome = _outcome(table.target, bad_labels, is_quantity)
    columns = (
        _screened(name, column, (declared_codes or {}).get(name, ()), outcome)
        for name, column in table.columns.items()
        if name not in skipped
    )
    return Screening(tuple(columns), table.identifiers)


def _outcome(target: Column, bad_labels: Collection[str], is_quantity: bool) -> _Outcome:
    rows = np.arange(len(target))
    if len(rows) > _MOST_ROWS:
        rows = np.sort(np.random.default_rng(0).choice(len(rows), _MOST_ROWS, replace=False))
    values = target[rows]
    y, labels = pd.factorize(values > np.median(values) if is_quantity else values)
    bad = set(map(status_key, bad_labels))
    is_bad = np.array([status_key(text_form(label) or "") in bad for label in labels.tolist()])
    if is_bad.any() and not is_quantity:
        return _Outcome(rows, is_bad[y].astype(np.intp), 2, is_quantity=False, knows_bad=True)
    return _Outcome(rows, y, len(labels), is_quantity, knows_bad=False)


def _screened(
    name: str, column: Column, declared: Collection[float], outcome: _Outcome
) -> ColumnScreening:
    codes: dict[float, int] = {}
    rare = None
    if column.dtype == object:
        kind, (positions, _) = Kind.CATEGORY, pd.factorize(column)
        is_missing = positions < 0
        rare = _rare_categories(np.bincount(positions[~is_missing]))
        counts = BinCounts.of_categories(positions[outcome.rows], outcome.y, outcome.classes)
    else:
        kind, is_missing = Kind.NUMBER, np.isnan(column)
        codes = likely_codes(column[~np.isin(column, list(declared))])
        listed = [*declared, *codes]
        counts = BinCounts.of_numbers(column[outcome.rows], listed, outcome.y, outcome.classes)
    has_two_classes = outcome.classes == 2 and not outcome.is_quantity
    return ColumnScreening(
        name,
        kind,
        missing_share=float(is_missing.mean()),
        codes=codes,
        information_value=counts.information_value() if has_two_classes else None,
        direction=counts.trend(1) if outcome.knows_bad else 0,
        leak=leak_sign(counts, is_quantity=outcome.is_quantity),
        rare=rare,
    )


def _rare_categories(counts: Indices) -> RareCategories | None:
    is_rare = many_rare(counts)
    share = float(counts[is_rare].sum() / max(counts.sum(), 1))
    if share < _NOTABLE_RARE_SHARE:
        return None
    return RareCategories(int(is_rare.sum()), len(counts), share)
