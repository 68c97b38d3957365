"""Guesses from the names of loan statuses which are bad and which are unresolved."""

import re
from collections.abc import Collection

from loe_serve.model.statuses import DeclaredStatuses

_BAD = re.compile(
    r"\b(bad|default(ed)?|(charged?|writ(ten|e)) ?off|late|delinquent|past ?due|overdue|arrears"
    r"|bankrupt(cy)?|collections?|foreclos(ed|ure)|repossessed)\b"
)
_UNRESOLVED = re.compile(r"\b(current|grace|issued|open|active|pending|indeterminate)\b")
_DENIED = re.compile(r"(no|not|non|never) \w+( \w+)?")


def likely_statuses(labels: Collection[str]) -> DeclaredStatuses:
    """The labels that read as bad and as unresolved, for a draft that a person will check.

    Nothing is guessed for two labels, or unless some label reads as bad and some other is good.
    """
    words = {label: re.sub(r"[\W_]+", " ", label.lower()).strip() for label in sorted(labels)}
    plain = {label: text for label, text in words.items() if not _DENIED.fullmatch(text)}
    bad = [label for label, text in plain.items() if _BAD.search(text)]
    if len(labels) <= 2 or not 0 < len(bad) < len(labels):
        return DeclaredStatuses()
    unresolved = [name for name in plain if name not in bad and _UNRESOLVED.search(plain[name])]
    # In a book with no repaid loans, the current ones are the good ones.
    leaves_good = len(bad) + len(unresolved) < len(labels)
    return DeclaredStatuses(bad, unresolved if leaves_good else (), needs_two_classes=True)
