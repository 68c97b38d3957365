"""Reads cells as categories: learns them from a training file, or matches them to a model's."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

import numpy as np
import pyarrow as pa

from loe_serve.errors import DataError
from loe_serve.limits import MAX_CATEGORIES
from loe_serve.model.spellings import BLANKS, MISSING_CATEGORY, Spellings
from loe_serve.model.values import number_text
from loe_serve.tables.options import ReadOptions
from loe_serve.tables.raw import RawColumn
from loe_serve.tables.spelling import category_text, comparison_key

_NUMBER = re.compile(r"[0-9]+(?:[.,\s][0-9]+)*")
# With more different numbers than this, reading them as categories loses much of their meaning.
_MANY_NUMBERS = 30


def missing_spellings(options: ReadOptions, *, is_text: bool) -> frozenset[str]:
    """The texts that mean a missing value in a column of categories.

    In a column that `--text` names (`is_text`), only an empty cell and `--missing` do.
    """
    declared = frozenset({"", *map(category_text, options.missing)})
    return declared if is_text else declared | MISSING_CATEGORY


def learn_categories(
    column: RawColumn,
    options: ReadOptions,
    warnings: list[str],
    *,
    is_text: bool,
    is_feature: bool = False,
) -> np.ndarray:
    """Return each row's category, or None where it is missing, and add any doubts to `warnings`.

    Spellings that differ only by case or spaces become the most frequent of them, unless `--text`
    names the column (`is_text`). A feature's cells are merged only as its model will match them.
    """
    cells, codes = _distinct_cells(column, is_feature=is_feature)
    missing = missing_spellings(options, is_text=is_text)
    texts = [category_text(cell) for cell in cells]
    key: Callable[[str], str] = Spellings(texts).key if is_feature else comparison_key
    counts = np.bincount(codes)
    doubt = _numbers_inside_text(column.name, texts) if is_feature and not is_text else None
    commonest_spelling: dict[str, str] = {}
    labels: list[str | None] = [None] * len(texts)
    merged: dict[str, str] = {}
    for index in np.argsort(-counts, kind="stable"):
        text = texts[index]
        if text in missing:
            continue
        labels[index] = label = commonest_spelling.setdefault(text if is_text else key(text), text)
        if label != text:
            merged[text] = label
        if len(commonest_spelling) > MAX_CATEGORIES:
            too_many = (
                f"column {column.name!r} has more than {MAX_CATEGORIES:,} categories, the limit; "
                "group them"
            )
            raise DataError(f"{doubt or too_many}, or leave the column out with --ignore")
    if is_feature:
        declared = missing_spellings(options, is_text=True)
        labels = _as_matched(cells, {label for label in labels if label}, declared)
        merged = {old: new for old, new in zip(texts, labels, strict=True) if new and new != old}
    remedy = f"--text {column.name!r}"
    if doubt:
        warnings.append(
            f"{doubt}, or pass {remedy} to keep them as categories without this warning"
        )
    if merged:
        examples = ", ".join(f"{old!r} as {new!r}" for old, new in list(merged.items())[:3])
        warnings.append(
            f"column {column.name!r}: spellings that differ by case or spaces are read as one "
            f"({examples}); {remedy} keeps them apart"
        )
    if "NA" in texts and "NA" in missing and "NA" not in options.missing:
        warnings.append(f"column {column.name!r}: 'NA' is read as missing; {remedy} keeps it")
    values: np.ndarray = np.array(labels, dtype=object)[codes]
    return values


def _numbers_inside_text(name: str, texts: Sequence[str]) -> str | None:
    """Advice for a column of quantities in an unknown unit, such as `$1.2M`. None for others."""
    # A letter straight before the digits makes a code, such as A13.
    found = [text for text in texts if re.fullmatch(rf"(?:\D*\W)?{_NUMBER.pattern}\D*", text)]
    wrappings = {_NUMBER.sub("", text) for text in found}
    if len(found) <= max(_MANY_NUMBERS, 0.9 * len(texts)) or len(wrappings) > 4:
        return None
    return (
        f"column {name!r} seems to hold quantities in a unit that is not known, such as "
        f"{found[0]!r}; write them as plain numbers to learn from their size"
    )


def match_spellings(column: RawColumn, spellings: Spellings, options: ReadOptions) -> np.ndarray:
    """Return each row's category as a forgiving feature reads it, or None where it is missing."""
    cells, codes = _distinct_cells(column)
    declared = missing_spellings(options, is_text=True)
    labels: np.ndarray = np.array([_match(c, spellings, declared) for c in cells], dtype=object)
    return labels.take(codes)


def _match(cell: str, spellings: Spellings, declared: Collection[str]) -> str | None:
    """`Spellings.match`, except that what `--missing` has `declared` is missing."""
    is_declared = category_text(cell) in declared and cell.strip(BLANKS) not in spellings.exact
    return None if is_declared else spellings.match(cell)


def _as_matched(cells: list[str], found: set[str], declared: Collection[str]) -> list[str | None]:
    """Each cell's category, as a model with the categories `found` will read it.

    A cell that would match none of them, such as `1.000` beside `1`, becomes a category as it is.
    """
    while True:
        spellings = Spellings(sorted(found))
        labels = [_match(cell, spellings, declared) for cell in cells]
        used = {label for label in labels if label}
        if used == found:
            return labels
        # Categories are dropped only when none is new, so that this loop always ends.
        found = used if used <= found else used | found


def _distinct_cells(column: RawColumn, *, is_feature: bool = True) -> tuple[list[str], np.ndarray]:
    """`RawColumn.distinct` as a list. A feature's stored numbers are written as it writes them."""
    distinct, codes = column.distinct()
    cells = distinct.to_pylist()
    if is_feature and pa.types.is_floating(column.cells.type):
        cells = [cell and number_text(float(cell)) for cell in cells]
    return cells, codes


class CategoryMatcher:
    """Matches cells to a target's labels, or to the categories of a feature that is not forgiving.

    It allows for spelling in ways of its own, because such a model matches only exact text.
    """

    def __init__(self, known: Sequence[str], missing: Collection[str]) -> None:
        self._known = frozenset(known)
        self._missing = missing
        self._variants: defaultdict[str, list[str]] = defaultdict(list)
        for category in known:
            self._variants[comparison_key(category)].append(category)

    def match(self, column: RawColumn) -> np.ndarray:
        """Return each row's category, or None where it is missing. Unknown text is kept.

        A DataError is raised if a cell could be either of two known categories.
        """
        distinct, codes = column.distinct()
        labels = np.empty(len(distinct), dtype=object)
        for index, cell in enumerate(distinct.to_pylist()):
            labels[index], *others = self._candidates(cell)
            if others:
                raise column.error(
                    int((codes == index).argmax()),
                    f"could be the category {labels[index]!r} or {others[0]!r}; spell it as one",
                )
        values: np.ndarray = labels[codes]
        return values

    def _candidates(self, cell: str) -> Sequence[str | None]:
        """The categories that a cell could be. An exact spelling is preferred to any other."""
        text = category_text(cell)
        for spelling in (cell, cell.strip(), text):
            if spelling in self._known:
                return [spelling]
        if text in self._missing:
            return [None]
        return self._variants.get(comparison_key(text), [text])
