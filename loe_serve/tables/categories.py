"""Cells to categories: learned from a training file, or matched with those a model knows."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from loe_serve.errors import DataError
from loe_serve.limits import MAX_CATEGORIES
from loe_serve.tables.cells import Column
from loe_serve.tables.options import ReadOptions
from loe_serve.tables.spelling import MISSING_CATEGORY, category_text, folded


def missing_spellings(options: ReadOptions, *, is_text: bool) -> frozenset[str]:
    declared = frozenset({"", *map(category_text, options.missing)})
    return declared if is_text else declared | MISSING_CATEGORY


def learn_categories(
    column: Column, options: ReadOptions, warnings: list[str], *, is_text: bool
) -> np.ndarray:
    """Unless the column is declared as text, variants take their most frequent spelling."""
    distinct, codes = column.distinct()
    missing = missing_spellings(options, is_text=is_text)
    texts = [category_text(cell) for cell in distinct.to_pylist()]
    counts = np.bincount(codes)
    usual: dict[str, str] = {}
    labels: list[str | None] = [None] * len(texts)
    merged: dict[str, str] = {}
    for index in np.argsort(-counts, kind="stable"):
        text = texts[index]
        if text in missing:
            continue
        labels[index] = label = usual.setdefault(text if is_text else folded(text), text)
        if label != text:
            merged[text] = label
        if len(usual) > MAX_CATEGORIES:
            raise DataError(
                f"column {column.name!r} has more than {MAX_CATEGORIES:,} categories, the limit; "
                "group them, or leave the column out with --ignore"
            )
    remedy = f"--text {column.name!r}"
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


class CategoryMatcher:
    """Spells the cells of one column as a model's training data did."""

    def __init__(self, known: Sequence[str], missing: Collection[str]) -> None:
        self._known = frozenset(known)
        self._missing = missing
        self._variants: defaultdict[str, list[str]] = defaultdict(list)
        for category in known:
            self._variants[folded(category)].append(category)

    def match(self, column: Column) -> np.ndarray:
        distinct, codes = column.distinct()
        labels = np.empty(len(distinct), dtype=object)
        for index, cell in enumerate(distinct.to_pylist()):
            labels[index], *rivals = self._readings(cell)
            if rivals:
                raise column.error(
                    int((codes == index).argmax()),
                    f"could be the category {labels[index]!r} or {rivals[0]!r}; spell it as one",
                )
        values: np.ndarray = labels[codes]
        return values

    def _readings(self, cell: str) -> Sequence[str | None]:
        text = category_text(cell)
        for spelling in (cell, cell.strip(), text):
            if spelling in self._known:
                return [spelling]
        if text in self._missing:
            return [None]
        return self._variants.get(folded(text), [text])
