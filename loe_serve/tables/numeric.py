"""Reads cells as correctly rounded float64 numbers.

The decimal mark may be a point or a comma. A cell such as `5,100` could be 5.1 or 5100, so it is
refused unless other cells or `--decimal` settle which.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loe_serve.tables.options import ReadOptions
from loe_serve.tables.raw import RawColumn, matches, to_flags
from loe_serve.tables.spelling import MISSING_NUMBER

_OTHER_MARK = {".": ",", ",": "."}
# The spaces and apostrophes that can separate thousands.
_SPACERS = "[ '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{THIN SPACE}\u202f]"
_EVIDENCE_ROWS = 1_000
# This also matches amounts that the parser refuses, such as $5, 12% or (300), so that a column of
# them gives an error and does not become categories.
_NUMBER_LIKE = (
    rf"[-+(]?(?:\p{{Sc}}|[A-Z]{{3}}\pZ)?\pZ?[-+]?[.,]?\d(?:[\d.,]|{_SPACERS})*(?:[eE][-+]?\d+)?"
    r"(?:\p{Sc}|%|\pZ[A-Z]{3})?[-)]?|[-+]?(?i:inf|infinity)"
)


def _number_pattern(mark: str) -> str:
    """A regular expression for a number with this decimal mark, and perhaps thousands marks."""
    group = f"(?:[{_OTHER_MARK[mark]}]|{_SPACERS})"
    grouped = rf"[1-9]\d{{0,2}}(?:{group}\d\d)*(?:{group}\d{{3}})+"  # Also 1,00,000.
    digits = rf"(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+"
    return rf"[-+]?(?:(?:{digits})(?:[eE][-+]?\d+)?|(?i:inf|infinity))"


def _normalised(texts: pa.Array) -> pa.Array:
    """The texts without surrounding spaces, and with a hyphen for the typographic minus sign."""
    return pc.replace_substring(pc.utf8_trim_whitespace(texts), "\N{MINUS SIGN}", "-")


def _is_stored_as_number(cells: pa.Array) -> bool:
    kind = cells.type
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )


def _proven_marks(texts: pa.Array) -> set[str]:
    """The decimal marks that some cell proves. `0,35`, for example, proves a decimal comma."""
    point, comma = matches(texts, _number_pattern(".")), matches(texts, _number_pattern(","))
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


def _is_missing(texts: pa.Array, extra_spellings: Sequence[str]) -> np.ndarray:
    """Which texts mean a missing number, in one of the usual spellings or an extra one."""
    spellings = [*MISSING_NUMBER, *(spelling.strip().lower() for spelling in extra_spellings)]
    return to_flags(pc.is_in(pc.utf8_lower(_normalised(texts)), pa.array(spellings, texts.type)))


def _holds_numbers(texts: pa.Array, codes: np.ndarray, extra_missing: Sequence[str]) -> bool:
    """Whether numbers outnumber words among the distinct texts, or fill at least as many rows."""
    present = ~_is_missing(texts, extra_missing)
    numbers = matches(_normalised(texts), _NUMBER_LIKE) & present
    words = present & ~numbers
    return bool(numbers.any()) and bool(
        numbers.sum() > words.sum() or numbers[codes].sum() >= words[codes].sum()
    )


def missing_among_numbers(column: RawColumn, options: ReadOptions) -> np.ndarray:
    """Which rows hold a spelling of a missing number, such as `?` or `none`.

    No row is flagged in a column of words, where those spellings may be real answers.
    """
    texts, codes = column.distinct()
    gaps = _is_missing(texts, options.missing)
    rows: np.ndarray = gaps[codes] & (gaps.any() and _holds_numbers(texts, codes, options.missing))
    return rows


class NumberParser:
    """Parses the number columns of one file.

    It remembers the decimal and thousands marks that each column has shown, so that later chunks
    are read like earlier ones. The columns in `sample` give the decimal mark of the file as a
    whole, which is used for a column that shows none itself.
    """

    def __init__(
        self, options: ReadOptions, delimiter: str | None, sample: list[RawColumn]
    ) -> None:
        self._given_mark = options.decimal
        self._extra_missing = options.missing
        self._column_marks: dict[str, str] = {}
        self._grouped_columns: set[str] = set()
        heads = [
            _normalised(RawColumn(column.name, column.cells[:_EVIDENCE_ROWS], column.rows).text())
            for column in sample
            if not _is_stored_as_number(column.cells)
        ]
        shown = _proven_marks(pa.chunked_array(heads, pa.large_string()).combine_chunks())
        if not shown and delimiter != ";":  # Semicolons are a sign of decimal commas.
            shown = {"."}
        self._file_mark = options.decimal or (shown.pop() if len(shown) == 1 else None)

    def parse_if_numbers(self, column: RawColumn) -> np.ndarray | None:
        """Parse a column of numbers, or return None for a column of words.

        A few words among numbers raise a DataError: they do not turn the column into categories.
        """
        values = self._parse_plain(column)
        if values is None:
            if not _holds_numbers(*column.distinct(), self._extra_missing):
                return None
            values = self._parse_formatted(
                column, f", or read categories with --text {column.name!r}"
            )
        return _require_finite(column, values)

    def parse(self, column: RawColumn) -> np.ndarray:
        """Parse a column that must hold numbers. A missing cell becomes NaN."""
        values = self._parse_plain(column)
        return _require_finite(
            column, self._parse_formatted(column, "") if values is None else values
        )

    def _parse_plain(self, column: RawColumn) -> np.ndarray | None:
        """Parse stored numbers, or text that Arrow can cast directly. Return None for others."""
        cells = column.cells
        if _is_stored_as_number(cells):
            if pa.types.is_decimal(cells.type):
                cells = column.text()  # Arrow's direct cast is not correctly rounded.
        elif self._column_marks.get(column.name, self._file_mark) == ".":
            cells = column.text()
        else:
            return None
        if self._extra_missing:
            cells = pc.if_else(_is_missing(column.text(), self._extra_missing), None, cells)
        if pa.types.is_large_string(cells.type) and pc.any(gaps := pc.equal(cells, "")).as_py():
            cells = pc.if_else(gaps, None, cells)
        try:
            cells[:100].cast(pa.float64(), safe=False)  # A failing cast is slow, so try a few.
            return _floats(cells)
        except pa.ArrowInvalid:
            return None

    def _parse_formatted(self, column: RawColumn, other_remedy: str) -> np.ndarray:
        """Parse text that may have thousands marks, a decimal comma or words for missing.

        `other_remedy` is added to the advice in the error for a cell that is not a number.
        """
        texts, codes = column.distinct()
        texts = _normalised(texts)
        missing = _is_missing(texts, self._extra_missing)
        fits = {mark: matches(texts, _number_pattern(mark)) & ~missing for mark in _OTHER_MARK}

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
            grouped = to_flags(pc.match_substring(texts, _OTHER_MARK[mark])) & ~missing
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
        """The decimal mark of a column, or None if nothing settles it.

        `--decimal` comes first, then the mark that fits more of the column's rows, and then the
        file's mark. `fits` says, for each mark, which distinct texts are numbers under it.
        """
        if self._given_mark:
            return self._given_mark
        points, commas = fits["."][codes].sum(), fits[","][codes].sum()
        if (fits["."] != fits[","]).any():
            self._column_marks.setdefault(name, "." if points >= commas else ",")
        return self._column_marks.get(name, self._file_mark)


def _floats(cells: pa.Array) -> np.ndarray:
    return np.array(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def _require_finite(column: RawColumn, values: np.ndarray) -> np.ndarray:
    """Return the values, or raise a DataError that names the first infinite one."""
    infinite = np.isinf(values)
    if infinite.any():
        raise column.error(
            int(infinite.argmax()), "is infinite; mend it, or declare it with --missing"
        )
    return values
