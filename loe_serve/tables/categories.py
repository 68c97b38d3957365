"""Reads cells as categories: learns them from a training file, or matches them to a model's."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from loe_serve.errors import DataError
from loe_serve.limits import MAX_CATEGORIES
from loe_serve.model.spellings import MISSING_CATEGORY
from loe_serve.tables.options import ReadOptions
from loe_serve.tables.raw import RawColumn
from loe_serve.tables.spelling import category_text, comparison_key


def missing_spellings(options: ReadOptions, *, is_text: bool) -> frozenset[str]:
    """The texts that mean a missing value in a column of categories.

    In a column that `--text` names (`is_text`), only an empty cell and `--missing` do.
    """
    declared = frozenset({"", *map(category_text, options.missing)})
    return declared if is_text else declared | MISSING_CATEGORY


def learn_categories(
    column: RawColumn, options: ReadOptions, warnings: list[str], *, is_text: bool
) -> np.ndarray:
    """Return each row's category, or None where it is missing, and add any doubts to `warnings`.

    Spellings that differ only by case or spaces become the most frequent of them, unless `--text`
    names the column (`is_text`).
    """
    distinct, codes = column.distinct()
    missing = missing_spellings(options, is_text=is_text)
    texts = [category_text(cell) for cell in distinct.to_pylist()]
    counts = np.bincount(codes)
    commonest_spelling: dict[str, str] = {}
    labels: list[str | None] = [None] * len(texts)
    merged: dict[str, str] = {}
    for index in np.argsort(-counts, kind="stable"):
        text = texts[index]
        if text in missing:
            continue
        labels[index] = label = commonest_spelling.setdefault(
            text if is_text else comparison_key(text), text
        )
        if label != text:
            merged[text] = label
        if len(commonest_spelling) > MAX_CATEGORIES:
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
    """Turns the cells of one column into the categories that a model knows, despite spelling."""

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
