"""Recognises the columns that training leaves out: empty ones, IDs and dates."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loe_serve.model.notation import MISSING_NUMBER
from loe_serve.tables.identifiers import are_issued_numbers
from loe_serve.tables.raw import RawColumn, is_blank, matches
from loe_serve.tables.units import looks_like_amount

LOOKS_LIKE_AN_ID = "looks like an ID"

_SAMPLE_ROWS = 20_000
_WHOLE_NUMBER = r"\d{1,18}(?:\.0)?"
_FEWEST_ROWS = 20  # In a shorter file, any column may have no repeats by chance.
_ID_WORDS = {"id", "uuid", "guid", "identifier", "key", "ref", "reference", "ssn", "iban"}
_SERIAL_WORDS = {"no", "nr", "num", "number"}
_ROW_NAMES = {"index", "idx", "row", "rowid", "level 0", "unnamed 0"}
_DATE_WORDS = {"date", "datetime", "timestamp", "dob"}
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"\d\d?:\d\d.*"
_DATE = (
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d|\d{4})|(?:19|20)\d\d[-/][01]\d"
    rf"|(?:\d\d?\.?[- ]?)?{_MONTH}[- ]?(?:\d\d?,? )?(?:\d\d|\d{{4}}))(?:,?[T ]{_TIME})?"
)
_COMPACT_DATE = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"


def reason_to_leave_out(column: RawColumn, *, is_only_feature: bool = False) -> str | None:
    """Why training should leave a column out, as words to follow its name. None keeps it.

    A file's only feature is evidently meant as one, so the spread of its numbers is not held
    against it.
    """
    if pa.types.is_temporal(column.cells.type):
        return "holds dates or times"
    # Sample from the whole file, because its first rows may be sorted or empty.
    step = max(1, len(column.rows) // _SAMPLE_ROWS)
    sample = RawColumn(column.name, column.cells[::step], column.rows[::step])
    texts = pc.utf8_trim_whitespace(sample.text())
    gaps = pc.is_in(pc.utf8_lower(texts), pa.array(MISSING_NUMBER, texts.type))
    texts = texts.filter(pc.invert(gaps))
    if not len(texts):
        return "has no values" if is_blank(column.text()).all() else None
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column.name).lower())
    if _is_date(words or [""], texts):
        return "holds dates or times"
    return LOOKS_LIKE_AN_ID if _is_id(column, words or [""], texts, is_only_feature) else None


def _is_date(words: list[str], texts: pa.Array) -> bool:
    """Whether a column holds dates, given the `words` of its name and a sample of its cells."""
    # A date stored as a count of days or seconds looks like an amount, so the name must say that it
    # is a date. A name such as income_to_date does not.
    is_named = "to" not in words and not _DATE_WORDS.isdisjoint(words)
    if is_named and matches(texts, r"\d{5}(?:[.,]\d+)?|\d{9,}").all():
        return True
    return bool(matches(texts, _DATE).mean() > 0.8 or matches(texts, _COMPACT_DATE).all())


def _is_id(column: RawColumn, words: list[str], texts: pa.Array, is_only_feature: bool) -> bool:
    """Whether a column identifies its rows, given the `words` of its name and a sample."""
    distinct_share = len(texts.unique()) / len(texts)
    has_fractions = matches(texts, r"[-+]?\d*[.,]\d*[1-9]\d*").any()
    if (words[-1] in _ID_WORDS or words[0] == "id") and not has_fractions:
        return distinct_share > 0.5
    if distinct_share < 0.95 or len(texts) < _FEWEST_ROWS:
        return False
    if matches(texts, _WHOLE_NUMBER).all():
        is_named = words[-1] in _SERIAL_WORDS or " ".join(words) in _ROW_NAMES
        return is_named or _is_numeric_id(column, words, is_only_feature)
    # Distinct amounts, such as $5, are not IDs. The number parser reads or refuses them.
    amounts = looks_like_amount(texts) | matches(texts, r"[^\pL]*(?:\pZ[A-Z]{3})?")
    return bool((amounts & ~matches(texts, r"\d+(?:-\d+)+")).mean() < 0.5)


def _is_numeric_id(column: RawColumn, words: list[str], is_only_feature: bool) -> bool:
    """Whether whole numbers that hardly repeat are an ID. They may be incomes instead."""
    # All rows are read, because a sample would hide how close together the numbers lie.
    texts = pc.utf8_trim_whitespace(column.text())
    texts = texts.filter(matches(texts, _WHOLE_NUMBER))
    values = pc.list_element(pc.split_pattern(texts, "."), 0).cast(pa.int64()).to_numpy()
    if values.min() <= 1 and (np.diff(np.sort(values)) == 1).all():  # the rows' own numbers
        return True
    # A word such as "id" inside a name is weak evidence, as in DAYS_ID_PUBLISH, so it needs more.
    is_one_length = len(str(values.min())) == len(str(values.max()))
    if is_one_length and not _ID_WORDS.isdisjoint(words) and len(np.unique(values)) == len(values):
        return True
    return not is_only_feature and are_issued_numbers(values)
