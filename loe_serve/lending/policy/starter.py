"""Writes the commented policy file that `loe init` gives a lender to start from."""

import json
import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from decimal import ROUND_CEILING, Context

import numpy as np

from loe_serve.model.columns import Column
from loe_serve.model.expressions import Expression, Operator
from loe_serve.model.scorecard.scale import Scale
from loe_serve.model.statuses import LoanStatus, StatusRole, by_role
from loe_serve.model.values import Floats, number_text, text_form

_BAD_WORDS = ("bad", "default", "defaulted", "charged off", "delinquent")

_HEAD = """\
# A lending policy for `loe train --config`. The values below are guesses: check each one.

{outcome}

# An applicant is approved if their probability of default (PD) is at most the first, declined if it
# is at least the second, and otherwise referred.
# The bad rate of all rows is {rate:.1%}.
approve_up_to = {approve}
decline_from = {decline}

# For an applicant whom no rule fits in full, or who has a value that training never saw:
# "refer", "decline", or "follow" the cut-offs.
on_partial_match = "refer"
on_unseen_value = "refer"

max_reasons = 4

# The next keys are only for `--kind scorecard`, and their scores are on its default scale.
# Cut-offs may be given as scores, in place of the two rates above.
# approve_from_score = {approve_score}
# decline_up_to_score = {decline_score}
#
# Risk grades, each with its lowest score. The worst grade also takes every score below its own.
# grades = {{ {grades} }}
#
# Reasons compare an applicant's points with the "average" of all applicants, or with those of the
# applicants at the approval "cut-off".
# reason_baseline = "average"
#
# A segment gets a card of its own, and everyone else gets the last card. Its conditions are those
# of a knock-out, or missing = true. Without segments, training looks for useful ones.
# [[segments]]
# name = "The card's name"
# when = [{{ feature = {example}, below = 0 }}]

# A knock-out declines whatever the model says, if all of its conditions hold. A condition takes
# above, at_least, below, at_most, or one_of = [...] for categories and special codes.
# [[knock_outs]]
# when = [{{ feature = {example}, below = 0 }}]
# reason_code = "K1"
# reason = "What the applicant is told"

# A referral sends an applicant who would be approved to a person, if all of its conditions hold.
# Its conditions are those of a knock-out, or missing = true.
# [[referrals]]
# when = [{{ feature = {example}, missing = true }}]
# reason_code = "R1"
# reason = "Why a person must look"

# A derived feature is a formula of the columns, such as a ratio. The model computes it, so callers
# send only the columns. A formula may use + - * /, abs, min, max, coalesce and A if TEST else B.
# [derived]
# example_ratio = {ratio}

# Each feature takes:
#   special_values      codes that are not quantities, each with the wording of its reason.
#                       In place of the wording, {{ reason = "...", reason_code = "..." }} gives a
#                       code of its own, and {{ favourable = true }} keeps it from being a reason.
#   min, max            the valid range; an applicant outside it is referred, even if the model
#                       does not use the feature. Those below are about twice as wide as the
#                       data, to catch wrong units and typing errors. Narrow them where you can.
#   order               the categories from first to last, such as ["A", "B", "C"]
#   risk                "rises" or "falls" as the value rises; the model will keep to it
#   reason_code, reason, reason_if_missing      what a declined applicant is told
#   changeable          whether recourse may ask the applicant to change it
#   prohibited          keeps it out of the model
# For a scorecard, it also takes:
#   force               true puts it on every card
#   cuts                fixed bins, as a list of numbers; each is the top of a bin
#   routing             false keeps it from choosing the card"""


def starter(
    columns: Mapping[str, Column],
    target: Column,
    notes: Sequence[str],
    codes: Mapping[str, Sequence[float]],
    statuses: Sequence[LoanStatus] = (),
) -> str:
    """Write a policy file's text, with the bad label, cut-offs, codes and ranges guessed.

    The bad label is one that sounds bad, or else the rarest. The cut-offs lie on either side of the
    overall bad rate. `notes` become comments, and say such things as which columns were left out.
    `codes` holds the likely special codes of the columns that have any. `statuses` are the values
    of the outcome column, if `target` holds their classes.
    """
    counts = Counter(text_form(label) or "" for label in target.tolist())
    bad = likely_bad_label(target)
    rate = counts[bad] / len(target)
    numbers = [name for name, column in columns.items() if column.dtype != object]
    approve, decline = rate * 0.75, rate + min(rate, (1 - rate) / 4)
    grades = {"A": approve / 4, "B": approve / 2, "C": approve, "D": decline}
    lines = [
        _HEAD.format(
            outcome="\n".join(_status_lines(statuses) if statuses else _label_lines(counts, bad)),
            rate=rate,
            approve=f"{approve:.2g}",
            decline=f"{decline:.2g}",
            approve_score=_score_at(approve),
            decline_score=_score_at(decline),
            grades=", ".join(f"{name} = {_score_at(pd)}" for name, pd in grades.items()),
            example=_quoted(numbers[0] if numbers else "age"),
            ratio=_quoted(_example_ratio(numbers)),
        )
    ]
    lines += [f"\n# Note: {_quoted(note)[1:-1]}" for note in notes]
    for name, column in columns.items():
        lines += ["", f"[features.{_quoted(name)}]"]
        lines += (
            _number_lines(column, codes.get(name, ()))
            if name in numbers
            else _category_lines(column)
        )
        lines += ['reason = ""', "changeable = false", "prohibited = false"]
    return "\n".join(lines) + "\n"


def likely_bad_label(target: Column) -> str:
    """The label that sounds bad, or else the rarest."""
    counts = {text_form(label) or "": rows for label, rows in Counter(target.tolist()).items()}
    return label_that_says_bad(counts) or min(sorted(counts), key=counts.__getitem__)


def label_that_says_bad(labels: Iterable[str]) -> str | None:
    """The first label that is a usual word for a bad loan, such as "default"."""
    return next((label for label in labels if label.lower() in _BAD_WORDS), None)


def proposed_range(ordinary: Floats) -> tuple[float, float] | None:
    """A valid range with round ends, which new applicants like these will hardly ever leave.

    It stops at 0 on a side of 0 that has no values. On any other side it goes beyond the values by
    their whole spread, counted from 0. It is None if all are 0, or too large to go beyond.
    """
    low, high = min(float(ordinary.min()), 0.0), max(float(ordinary.max()), 0.0)
    spread = high - low
    minimum = -_rounded_up(spread - low) if low else 0.0
    maximum = _rounded_up(high + spread) if high else 0.0
    return (minimum, maximum) if 0 < maximum - minimum < math.inf else None


def _rounded_up(number: float) -> float:
    """Round a positive number up to one significant digit."""
    return float(Context(prec=1, rounding=ROUND_CEILING).create_decimal(repr(number)))


def _example_ratio(numbers: Sequence[str]) -> str:
    """A formula that divides the first column of numbers by the second."""
    names = numbers[:2] if len(numbers) > 1 else ("amount", "income")
    operands = tuple(Expression(Operator.INPUT, name=name) for name in names)
    return Expression(Operator.DIVIDE, operands).text


def _score_at(pd: float) -> int:
    """The score that stands for a PD on the default scale."""
    return round(Scale().score(math.log(pd / (1 - pd))))


def _label_lines(labels: Collection[str], bad: str) -> Iterator[str]:
    """Yield the lines that name the one bad label."""
    listing = ", ".join(map(_quoted, sorted(labels)))
    yield f"# The outcome that the bad rate counts. The labels are {listing}."
    yield f"bad_label = {_quoted(bad)}"
    if len(labels) > 2:
        yield "# It may be a list. Rows whose label is listed here have no outcome yet:"
        yield "# unresolved = []"


def _status_lines(statuses: Sequence[LoanStatus]) -> Iterator[str]:
    """Yield the lines that count each status, and name the bad and the unresolved ones."""
    yield "# The statuses that are bad, and those with no outcome yet, whose rows are left out."
    yield "# Every other status is good. As guessed from their names:"
    for status in statuses:
        yield f"#   {_quoted(status.name)}: {status.role}, {status.rows:,} rows"
    names = by_role(statuses)
    for key, role in (("bad_label", StatusRole.BAD), ("unresolved", StatusRole.UNRESOLVED)):
        yield f"{key} = [{', '.join(map(_quoted, names.get(role, ())))}]"


def _number_lines(column: Floats, codes: Sequence[float]) -> Iterator[str]:
    """Yield the lines that describe a numeric column and suggest its special codes and range."""
    ordinary = column[~np.isnan(column) & ~np.isin(column, codes)]
    low, high = number_text(ordinary.min()), number_text(ordinary.max())
    yield f"# Numbers from {low} to {high}; {np.isnan(column).sum():,} missing."
    if codes:
        found = ", ".join(f"{number_text(c)} ({(column == c).sum():,} rows)" for c in codes)
        yield f"# These look like codes: {found}. Remove any that is a quantity,"
        yield "# and then widen the range to include it."
        yield "special_values = { " + ", ".join(f'"{number_text(c)}" = ""' for c in codes) + " }"
    if valid := proposed_range(ordinary):
        yield f"min = {number_text(valid[0])}"
        yield f"max = {number_text(valid[1])}"
    yield '# risk = "rises"'


def _category_lines(column: Column) -> Iterator[str]:
    """Yield the comment that describes a column of categories."""
    counts = Counter(column.tolist())
    missing = counts.pop(None, 0)
    common = ", ".join(_quoted(name) for name, _ in counts.most_common(4))
    yield f"# {len(counts):,} categories, such as {common}; {missing:,} missing."


def _quoted(text: str) -> str:
    """Write text as a TOML string."""
    # TOML accepts JSON's escapes, but also needs the DEL character escaped.
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
