"""Recognises the "%" or the currency that a cell's text, or its format in a workbook, shows."""

import re
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loe_serve.model.notation import PERCENT, SIGNS, SPACERS, amount_pattern, zero_pattern
from loe_serve.tables.raw import matches, to_flags

FRACTION = "/100"
"""Stands for the unit of a workbook's percent cell, which stores 0.1575 and shows 15.75%."""

# The codes of ISO 4217, with some withdrawn ones that old loans are still stated in.
_CODES = """
AED AFN ALL AMD ANG AOA ARS AUD AWG AZN BAM BBD BDT BGN BHD BIF BMD BND BOB BRL BSD BTN BWP BYN BZD
CAD CDF CHF CLP CNY COP CRC CUP CVE CZK DEM DJF DKK DOP DZD EGP ERN ETB EUR FJD FKP GBP GEL GHS GIP
GMD GNF GTQ GYD HKD HNL HRK HTG HUF IDR ILS INR IQD IRR ISK JMD JOD JPY KES KGS KHR KMF KPW KRW KWD
KYD KZT LAK LBP LKR LRD LSL LYD MAD MDL MGA MKD MMK MNT MOP MRU MUR MVR MWK MXN MYR MZN NAD NGN NIO
NOK NPR NZD OMR PAB PEN PGK PHP PKR PLN PYG QAR RON RSD RUB RWF SAR SBD SCR SDG SEK SGD SHP SLE SOS
SRD SSP STN SVC SYP SZL THB TJS TMT TND TOP TRY TTD TWD TZS UAH UGX USD UYU UZS VES VND VUV WST XAF
XCD XCG XOF XPF YER ZAR ZMW ZWG ZWL
"""
_WORDS = r"Rs\.?|Rp\.?|[Kk]r\.?|Fr\.|S/\.?|zł|Kč|Ft|lei|KSh|Ksh|RMB|usd|eur|gbp|грн\.?|лв\.?|円|元"
_ROUBLE = "\u0440\u0443\u0431\\.?"  # Escaped, because its letters look like Latin ones.
# R1 and RM2 are more often codes than amounts, so these are units only beside cents or thousands.
_SHORT_FORMS = ("RM", "R", "TL", "Dh", "Tk", "Bs")
_WITH_MARKS = f"[0-9]+(?:[.,{SPACERS}][0-9]{{3}})*(?:[.,][0-9]{{2}}|[.,{SPACERS}][0-9]{{3}})"
_SIGN = "[$¢£¥֏৳฿៛\u20a0-\u20c0\N{FULLWIDTH DOLLAR SIGN}￡￥￦]"
_CURRENCY = "|".join([r"[A-Z]{1,3}\$", _SIGN, *_CODES.split(), _WORDS, _ROUBLE])
_DIGITS = f"[.,]?[0-9](?:[0-9.,{SPACERS}]*[0-9])?[.,]?(?:[eE][-+]?[0-9]+)?"
_ANY_UNIT = "|".join([PERCENT, _CURRENCY, *_SHORT_FORMS])

# In a number format: a currency in brackets, other brackets, quoted or escaped text, and padding.
_FORMAT_PART = re.compile(r'\[\$([^-\]]*)[^\]]*\]|\[[^\]]*\]|"([^"]*)"|\\(.)|[_*].')


def _currencies(texts: pa.Array, known_unit: str = "") -> str:
    """A pattern for the currencies that these texts may have, given any that a model knows."""
    short = "|".join(_SHORT_FORMS)
    is_proven = matches(texts, f"(?:{short})\\pZ?{_WITH_MARKS}|{_WITH_MARKS}\\pZ?(?:{short})").any()
    known = [re.escape(known_unit)] if known_unit not in ("", PERCENT) else []
    return "|".join([*known, _CURRENCY, *(_SHORT_FORMS if is_proven else ())])


def looks_like_amount(texts: pa.Array) -> np.ndarray:
    """Which trimmed texts are digits with at most units and signs around them, valid or not."""
    currency = _currencies(texts)
    amount = amount_pattern(f"{PERCENT}|{currency}", _DIGITS)
    return matches(texts, f"{amount}|{zero_pattern(currency)}")


def shows_unit(texts: pa.Array) -> np.ndarray:
    """Which trimmed texts look like amounts and have a "%" or a currency, valid or not."""
    has_letters = ~matches(texts, f"[-+().,eE0-9{SPACERS}]*")
    return looks_like_amount(texts) & has_letters if has_letters.any() else has_letters


def split_units(texts: pa.Array, known_unit: str = "") -> tuple[pa.Array, np.ndarray]:
    """Take trimmed texts apart, so that `($1,200)` gives `-1,200` and `$`.

    Text that is not an amount stays as it is. Its unit is empty, like that of a plain number.
    """
    texts = texts.cast(pa.string())
    is_plain = matches(texts, "[-+]?[0-9.,]*")
    units = np.full(len(texts), "", dtype=object)
    if is_plain.all():
        return texts, units
    others = texts.filter(~is_plain)
    currency = _currencies(others, known_unit)
    is_zero = matches(others, zero_pattern(currency))
    others = pc.if_else(is_zero, pc.replace_substring(others, "-", "0"), others)
    found = pc.extract_regex(others, "^" + amount_pattern(f"{PERCENT}|{currency}", _DIGITS) + "$")

    def joined(*groups: str) -> pa.Array:
        return pc.binary_join_element_wise(*(pc.struct_field(found, g) for g in groups), "")

    signs = pc.index_in(joined("sign1", "sign2", "sign3", "sign4"), pa.array(SIGNS.keys()))
    numbers = pc.binary_join_element_wise(
        pa.array(SIGNS.values()).take(signs), joined("digits"), ""
    )
    has_one_unit = pc.or_(pc.equal(joined("unit1"), ""), pc.equal(joined("unit2"), ""))
    is_amount = to_flags(pc.and_(numbers.is_valid(), has_one_unit).fill_null(False))
    units[~is_plain] = pc.if_else(is_amount, joined("unit1", "unit2"), "").to_pylist()
    return pc.replace_with_mask(texts, ~is_plain, pc.if_else(is_amount, numbers, others)), units


@lru_cache(maxsize=1024)
def unit_of_format(number_format: str) -> str:
    """The unit that a workbook's number format shows, `FRACTION`, or an empty string."""
    if PERCENT in _FORMAT_PART.sub("", number_format):
        return FRACTION
    shown = _FORMAT_PART.sub(lambda part: "".join(part.groups("")), number_format)
    found = re.search(rf"(?<![^\W\d])(?:{_ANY_UNIT})(?![^\W\d])|{PERCENT}", shown)
    return found[0] if found else ""


def as_percentages(fractions: np.ndarray) -> np.ndarray:
    """Move the decimal point two places, in the 15 digits that a spreadsheet keeps.

    Multiplying would not do: 0.07 * 100 is 7.000000000000001.
    """
    distinct, positions = np.unique(fractions, return_inverse=True)
    parts = (f"{fraction:.14e}".split("e") for fraction in distinct.tolist())
    return np.array([float(f"{digits}e{int(power) + 2}") for digits, power in parts])[positions]
