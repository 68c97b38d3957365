"""Reads cells as correctly rounded float64 numbers.

The decimal mark may be a point or a comma. A cell such as `5,100` could be 5.1 or 5100, so it is
refused unless other cells or `--decimal` settle which.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loe_serve.model.features import Feature
from loe_serve.model.four_byte import as_decimals
from loe_serve.model.notation import (
    MINUS,
    MISSING_NUMBER,
    NO_CENTS_PATTERN,
    PERCENT,
    SPACERS,
    THOUSANDS_MARK,
    Notation,
    digits_pattern,
)
from loe_serve.tables.options import ReadOptions
from loe_serve.tables.raw import RawColumn, matches, to_flags
from loe_serve.tables.unit_checks import check_known_unit, learn_unit, scaled
from loe_serve.tables.units import looks_like_amount, shows_unit, split_units

_EVIDENCE_ROWS = 1_000
# A column with at most this many different numbers loses little by being read as categories.
_FEW_NUMBERS = 20
_INFINITY = "(?i:inf|infinity)"


def _number_pattern(mark: str) -> str:
    """A regular expression for a number with this decimal mark, and perhaps thousands marks."""
    return f"[-+]?(?:{digits_pattern(mark)}|{_INFINITY})"


def _normalised(texts: pa.Array) -> pa.Array:
    """The texts trimmed, with a hyphen for the typographic minus, and `5,` for `5,-`."""
    texts = pc.replace_substring(texts, MINUS, "-")
    return pc.utf8_trim_whitespace(pc.replace_substring_regex(texts, NO_CENTS_PATTERN, r"\1 "))


def _is_stored_as_number(cells: pa.Array) -> bool:
    kind = cells.type
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )


def _proven_marks(texts: pa.Array) -> set[str]:
    """The decimal marks that some cell proves. `0,35`, for example, proves a decimal comma."""
    texts, _ = split_units(texts)
    point, comma = matches(texts, _number_pattern(".")), matches(texts, _number_pattern(","))
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


def _is_missing(texts: pa.Array, extra_spellings: Sequence[str]) -> np.ndarray:
    """Which texts mean a missing number, in one of the usual spellings or an extra one."""
    spellings = [*MISSING_NUMBER, *(spelling.strip().lower() for spelling in extra_spellings)]
    return to_flags(pc.is_in(pc.utf8_lower(_normalised(texts)), pa.array(spellings, texts.type)))


def _holds_numbers(texts: pa.Array, codes: np.ndarray, extra_missing: Sequence[str]) -> bool:
    """Whether numbers outnumber words among the distinct texts, or fill at least as many rows."""
    present = ~_is_missing(texts, extra_missing)
    texts = _normalised(texts)
    numbers = (looks_like_amount(texts) | matches(texts, f"[-+]?{_INFINITY}")) & present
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
        self._units: dict[str, str] = {}
        self.notations: dict[str, Notation] = {}
        """How each column that `learn` found a unit in is written."""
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
        """Parse a target's column of numbers, or return None for a column of words.

        A few words among numbers raise a DataError: they do not turn the column into categories.
        """
        if (parsed := self._parse_unknown(column)) is None:
            return None
        check_known_unit(column, *parsed, None, self._units)
        return parsed[0]

    def learn(self, column: RawColumn) -> np.ndarray | None:
        """Like `parse_if_numbers`, for a new feature. Any unit is added to `notations`."""
        if (parsed := self._parse_unknown(column)) is None:
            return None
        values = _as_decimals(column, parsed[0])
        if unit := learn_unit(column, values, parsed[1]):
            mark = self._column_marks.get(column.name, self._file_mark)
            self.notations[column.name] = Notation(unit, self._given_mark or mark or ".")
        return scaled(column, values)

    def parse(self, column: RawColumn, feature: Feature | None = None) -> np.ndarray:
        """Parse a column that must hold numbers, as a model's `feature` if it is one.

        A missing cell becomes NaN.
        """
        if feature and feature.is_flag:
            column = _booleans_as_digits(column)
        values, units = self._parse_plain(column), None
        if values is None:
            values, units = self._parse_formatted(column, feature, may_be_text=False)
        check_known_unit(column, _require_finite(column, values), units, feature, self._units)
        if feature and feature.forgiving:
            values = _as_decimals(column, values)
        return scaled(column, values) if feature and feature.unit == PERCENT else values

    def _parse_unknown(self, column: RawColumn) -> tuple[np.ndarray, np.ndarray | None] | None:
        """Each row's number and any unit in its text, or None for a column of words."""
        values, units = self._parse_plain(column), None
        if values is None:
            if not _holds_numbers(*column.distinct(), self._extra_missing):
                return None
            values, units = self._parse_formatted(column, None, may_be_text=True)
        return _require_finite(column, values), units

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

    def _parse_formatted(
        self, column: RawColumn, feature: Feature | None, *, may_be_text: bool
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Parse text that may have units, thousands marks, a decimal comma or words for missing.

        It returns each row's number, and each row's unit if any row has one. `may_be_text` says
        whether `--text` could turn the column into categories.
        """
        texts, codes = column.distinct()
        texts = _normalised(texts)
        missing = _is_missing(texts, self._extra_missing)
        is_amounts = shows_unit(texts).any()
        texts, units = split_units(texts, feature.unit if feature else "")
        units[missing] = ""
        has_unit = units.astype(bool)
        fits = {mark: matches(texts, _number_pattern(mark)) & ~missing for mark in THOUSANDS_MARK}

        def refuse(faulty: np.ndarray, problem: str) -> None:
            if faulty.any():
                index = int(faulty[codes].argmax())
                raise column.error(index, problem.replace("<row>", str(column.rows[index])))

        is_number = fits["."] | fits[","]
        advice = "mend it, declare it with --missing if it means that there is no value, "
        advice += "or leave the row out with --skip-row <row>"
        if is_amounts and not is_number.any():
            advice = "write each amount with one unit and at most one sign"
        elif may_be_text and is_number.sum() <= _FEW_NUMBERS and not is_amounts:
            advice += f"; if the column holds categories, pass --text {column.name!r}"
        refuse(~(is_number | missing), f"is not a plain number; {advice}")
        # Text with the model's unit is taken to have the model's marks, unless it shows others.
        trained = feature.decimal_mark if feature and feature.unit and has_unit.any() else None
        mark = self._choose_mark(column.name, fits, codes, trained)
        ambiguous = fits["."] & fits[","] & matches(texts, ".*[.,].*")
        is_money = has_unit & (units != PERCENT)
        if mark:
            refuse(
                ~(fits[mark] | missing),
                f"is not a number when the decimal mark is {mark!r}; mend it, or set --decimal",
            )
            grouped = to_flags(pc.match_substring(texts, THOUSANDS_MARK[mark])) & ~missing
            # Money seldom has three decimals. So $1,200 shows a thousands mark, and $1.200 is in
            # doubt unless the column itself shows its decimal mark.
            is_settled = self._given_mark or mark == trained
            if is_settled or (grouped & (is_money | ~ambiguous)).any():
                self._grouped_columns.add(column.name)
            has_own_mark = bool(is_settled) or column.name in self._column_marks
            is_doubtful = grouped & (column.name not in self._grouped_columns)
            ambiguous &= is_doubtful | (is_money & ~grouped & (not has_own_mark))
        refuse(
            ambiguous,
            "may have a decimal or a thousands mark; "
            "name the decimal mark with --decimal . or --decimal ,",
        )
        texts = pc.replace_substring_regex(texts, f"[{THOUSANDS_MARK[mark or '.']}{SPACERS}]", "")
        texts = pc.if_else(missing, None, pc.replace_substring(texts, ",", "."))
        return _floats(texts)[codes], units[codes] if has_unit.any() else None

    def _choose_mark(
        self, name: str, fits: dict[str, np.ndarray], codes: np.ndarray, trained: str | None
    ) -> str | None:
        """The decimal mark of a column, or None if nothing settles it.

        `--decimal` comes first, then the mark that fits more of the column's rows, then the mark
        that the model was `trained` with, and then the file's mark. `fits` says, for each mark,
        which distinct texts are numbers under it.
        """
        if self._given_mark:
            return self._given_mark
        points, commas = fits["."][codes].sum(), fits[","][codes].sum()
        if (fits["."] != fits[","]).any():
            self._column_marks.setdefault(name, "." if points >= commas else ",")
        return self._column_marks.get(name, trained or self._file_mark)


def _as_decimals(column: RawColumn, values: np.ndarray) -> np.ndarray:
    """The values, as their shortest decimals if the column stores four-byte floats."""
    is_four_byte = pa.types.is_float32(column.cells.type)
    return as_decimals(values.astype(np.float32)) if is_four_byte else values


def _booleans_as_digits(column: RawColumn) -> RawColumn:
    """The column with 1 for true and 0 for false, whether they are stored or written."""
    if _is_stored_as_number(column.cells):
        return column
    texts = column.text()
    found = pc.index_in(pc.utf8_lower(_normalised(texts)), pa.array(["false", "true"], texts.type))
    return replace(column, cells=pc.coalesce(found.cast(texts.type), texts))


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
