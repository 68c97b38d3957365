"""Cells to float64, exactly, and with no guess at what `5,100` means."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loe_serve.tables.cells import Column, mask, matches
from loe_serve.tables.options import ReadOptions
from loe_serve.tables.spelling import MISSING_NUMBER

_OTHER_MARK = {".": ",", ",": "."}
_SPACERS = "[ '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{THIN SPACE}\u202f]"
_EVIDENCE_ROWS = 1_000
# Also amounts that cannot be read, such as $5, 12% or (300): they must not become categories.
_NUMBER_LIKE = (
    rf"[-+(]?(?:\p{{Sc}}|[A-Z]{{3}}\pZ)?\pZ?[-+]?[.,]?\d(?:[\d.,]|{_SPACERS})*(?:[eE][-+]?\d+)?"
    r"(?:\p{Sc}|%|\pZ[A-Z]{3})?[-)]?|[-+]?(?i:inf|infinity)"
)


def _pattern(mark: str) -> str:
    group = f"(?:[{_OTHER_MARK[mark]}]|{_SPACERS})"
    grouped = rf"[1-9]\d{{0,2}}(?:{group}\d\d)*(?:{group}\d{{3}})+"  # Pairs, as in 1,00,000.
    digits = rf"(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+"
    return rf"[-+]?(?:(?:{digits})(?:[eE][-+]?\d+)?|(?i:inf|infinity))"


def _tidy(texts: pa.Array) -> pa.Array:
    return pc.replace_substring(pc.utf8_trim_whitespace(texts), "\N{MINUS SIGN}", "-")


def _is_stored_as_number(cells: pa.Array) -> bool:
    kind = cells.type
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )


def _marks_shown(texts: pa.Array) -> set[str]:
    """The decimal marks that some cell proves: `0,35` is a number only with a decimal comma."""
    point, comma = matches(texts, _pattern(".")), matches(texts, _pattern(","))
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


def _is_missing(texts: pa.Array, own_spellings: Sequence[str]) -> np.ndarray:
    spellings = [*MISSING_NUMBER, *(spelling.strip().lower() for spelling in own_spellings)]
    return mask(pc.is_in(pc.utf8_lower(_tidy(texts)), pa.array(spellings, texts.type)))


def _holds_numbers(texts: pa.Array, codes: np.ndarray, own_missing: Sequence[str]) -> bool:
    """Whether numbers prevail over words, among the distinct texts or among the rows."""
    present = ~_is_missing(texts, own_missing)
    numbers = matches(_tidy(texts), _NUMBER_LIKE) & present
    words = present & ~numbers
    return bool(numbers.any()) and bool(
        numbers.sum() > words.sum() or numbers[codes].sum() >= words[codes].sum()
    )


def number_gaps(column: Column, options: ReadOptions) -> np.ndarray:
    """The rows that are missing if this is a column of numbers, where `?` and `none` are gaps."""
    texts, codes = column.distinct()
    gaps = _is_missing(texts, options.missing)
    rows: np.ndarray = gaps[codes] & (gaps.any() and _holds_numbers(texts, codes, options.missing))
    return rows


class NumberParser:
    """Parses the columns of one file, and remembers what each has shown of its marks."""

    def __init__(self, options: ReadOptions, delimiter: str | None, sample: list[Column]) -> None:
        self._given_mark = options.decimal
        self._own_missing = options.missing
        self._column_marks: dict[str, str] = {}
        self._grouped_columns: set[str] = set()
        heads = [
            _tidy(Column(column.name, column.cells[:_EVIDENCE_ROWS], column.rows).text())
            for column in sample
            if not _is_stored_as_number(column.cells)
        ]
        shown = _marks_shown(pa.chunked_array(heads, pa.large_string()).combine_chunks())
        if not shown and delimiter != ";":  # Semicolons are a sign of decimal commas.
            shown = {"."}
        self._file_mark = options.decimal or (shown.pop() if len(shown) == 1 else None)

    def parse_if_numbers(self, column: Column) -> np.ndarray | None:
        """None for a column of words. A few words among numbers are an error, not categories."""
        values = self._parse_plain(column)
        if values is None:
            if not _holds_numbers(*column.distinct(), self._own_missing):
                return None
            values = self._parse_spelled(
                column, f", or read categories with --text {column.name!r}"
            )
        return _finite(column, values)

    def parse(self, column: Column) -> np.ndarray:
        values = self._parse_plain(column)
        return _finite(column, self._parse_spelled(column, "") if values is None else values)

    def _parse_plain(self, column: Column) -> np.ndarray | None:
        """The fast way, for stored numbers and for text that Arrow reads as it stands."""
        cells = column.cells
        if _is_stored_as_number(cells):
            if pa.types.is_decimal(cells.type):
                cells = column.text()  # Arrow's direct cast is not correctly rounded.
        elif self._column_marks.get(column.name, self._file_mark) == ".":
            cells = column.text()
        else:
            return None
        if self._own_missing:
            cells = pc.if_else(_is_missing(column.text(), self._own_missing), None, cells)
        if pa.types.is_large_string(cells.type) and pc.any(gaps := pc.equal(cells, "")).as_py():
            cells = pc.if_else(gaps, None, cells)
        try:
            cells[:100].cast(pa.float64(), safe=False)  # A failing cast is slow, so try a few.
            return _floats(cells)
        except pa.ArrowInvalid:
            return None

    def _parse_spelled(self, column: Column, other_remedy: str) -> np.ndarray:
        texts, codes = column.distinct()
        texts = _tidy(texts)
        missing = _is_missing(texts, self._own_missing)
        fits = {mark: matches(texts, _pattern(mark)) & ~missing for mark in _OTHER_MARK}

        def refuse(faulty: np.ndarray, problem: str) -> None:
            if faulty.any():
                index = int(faulty[codes].argmax())
                raise column.error(index, problem.replace("<row>", str(column.rows[index])))

        refuse(
            ~(fits["."] | fits[","] | missing),
            "is not a plain number; mend it, declare it with --missing, "
            f"leave the row out with --skip-row <row>{other_remedy}",
        )
        mark = self._choose_mark(column.name, fits, codes)
        ambiguous = fits["."] & fits[","] & matches(texts, ".*[.,].*")
        if mark:
            refuse(
                ~(fits[mark] | missing),
                f"is not a number when the decimal mark is {mark!r}; mend it, or set --decimal",
            )
            grouped = mask(pc.match_substring(texts, _OTHER_MARK[mark])) & ~missing
            if self._given_mark or (grouped & ~ambiguous).any():
                self._grouped_columns.add(column.name)
            ambiguous &= grouped & (column.name not in self._grouped_columns)
        refuse(
            ambiguous,
            "may have a decimal or a thousands mark; "
            "name the decimal mark with --decimal . or --decimal ,",
        )
        texts = pc.replace_substring_regex(texts, f"[{_OTHER_MARK[mark or '.']}]|{_SPACERS}", "")
        texts = pc.if_else(missing, None, pc.replace_substring(texts, ",", "."))
        values: np.ndarray = _floats(texts)[codes]
        return values

    def _choose_mark(self, name: str, fits: dict[str, np.ndarray], codes: np.ndarray) -> str | None:
        if self._given_mark:
            return self._given_mark
        points, commas = fits["."][codes].sum(), fits[","][codes].sum()
        if (fits["."] != fits[","]).any():
            self._column_marks.setdefault(name, "." if points >= commas else ",")
        return self._column_marks.get(name, self._file_mark)


def _floats(cells: pa.Array) -> np.ndarray:
    return np.array(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def _finite(column: Column, values: np.ndarray) -> np.ndarray:
    infinite = np.isinf(values)
    if infinite.any():
        raise column.error(
            int(infinite.argmax()), "is infinite; mend it, or declare it with --missing"
        )
    return values
