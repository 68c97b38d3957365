"""Recognises columns that identify or date a row, which a model should not learn from."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loe_serve.tables.cells import Column, matches
from loe_serve.tables.spelling import MISSING_NUMBER

_SAMPLE_ROWS = 20_000
_FEWEST_ROWS = 20  # In a shorter file, any column may have no repeats by chance.
_ID_WORDS = {"id", "uuid", "guid", "identifier", "key", "ref", "reference", "ssn", "iban"}
_SERIAL_WORDS = {"no", "nr", "num", "number"}
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"\d\d?:\d\d.*"
_DATE = (
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d|\d{4})|(?:19|20)\d\d[-/][01]\d"
    rf"|(?:\d\d?\.?[- ]?)?{_MONTH}[- ]?(?:\d\d?,? )?(?:\d\d|\d{{4}}))(?:,?[T ]{_TIME})?"
)
_COMPACT_DATE = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"


def reason_to_leave_out(column: Column) -> str | None:
    if pa.types.is_temporal(column.cells.type):
        return "holds dates or times"
    # Spread over the file, since its first rows may be sorted or empty.
    step = max(1, len(column.rows) // _SAMPLE_ROWS)
    sample = Column(column.name, column.cells[::step], column.rows[::step])
    texts = pc.utf8_trim_whitespace(sample.text())
    gaps = pc.is_in(pc.utf8_lower(texts), pa.array(MISSING_NUMBER, texts.type))
    texts = texts.filter(pc.invert(gaps))
    if not len(texts):
        return None
    if matches(texts, _DATE).mean() > 0.8 or matches(texts, _COMPACT_DATE).all():
        return "holds dates or times"
    return "looks like an ID" if _is_id(column.name, texts, step) else None


def _is_id(name: str, texts: pa.Array, step: int) -> bool:
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()) or [""]
    distinct_share = len(texts.unique()) / len(texts)
    is_measured = matches(texts, r"[-+]?\d*[.,]\d*[1-9]\d*").any()
    if (words[-1] in _ID_WORDS or words[0] == "id") and not is_measured:
        return distinct_share > 0.5
    if distinct_share < 0.95 or len(texts) < _FEWEST_ROWS:
        return False
    if matches(texts, r"\d{1,18}").all():
        # Distinct whole numbers may be incomes: it takes a name, or a count of the rows.
        values = texts.cast(pa.int64()).to_numpy()
        counts_rows = values[0] <= 1 and bool((np.diff(values) == step).all())
        return counts_rows or words[-1] in _SERIAL_WORDS
    # Amounts with a currency or a unit are for the number parser to refuse.
    amounts = matches(texts, r"(?:[A-Z]{3}\pZ)?[^\pL]*(?:[eE][-+]?\d+)?(?:\pZ[A-Z]{3})?")
    return bool((amounts & ~matches(texts, r"\d+(?:-\d+)+")).mean() < 0.5)
