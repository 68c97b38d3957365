"""The one definition of which texts mean which category. Every runtime and export follows it."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

# What programs write for a missing value. `none`, `?` and `-` are not here, because in a column of
# categories they may be real answers.
MISSING_CATEGORY = frozenset(
    {"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", r"\N"}
)
BLANKS = " \t\r\n\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{IDEOGRAPHIC SPACE}"
"""The characters that matching ignores, wherever they stand."""

_YES_AND_NO = (("true", "false"), ("yes", "no"), ("y", "n"), ("t", "f"), ("1", "0"))
_WHOLE_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)")


class Spellings:
    """Matches text to the categories of one feature.

    Text is looked up in `exact`, and then its key in `by_key`. Both give a category, or None for
    missing. Text that neither has is a category that training never saw.

    A text's key is the text without `BLANKS`, and with the capitals in `lower_case` made small.
    That table is finite, so a match does not depend on any engine's version of Unicode.
    """

    def __init__(self, categories: Sequence[str]) -> None:
        self.exact: dict[str, str | None] = dict.fromkeys(["", *sorted(MISSING_CATEGORY)])
        self.exact |= {category: category for category in categories}
        forms = {category: _accent_forms(category) for category in categories}
        words = chain(MISSING_CATEGORY, *_YES_AND_NO, *forms.values())
        self.lower_case = _lower_case(words)
        self.folding = str.maketrans(self.lower_case | dict.fromkeys(BLANKS, ""))
        """Makes a text's key, as the argument of `str.translate`."""
        owners: dict[str, set[str]] = {}
        for category, texts in forms.items():
            for text in texts:
                owners.setdefault(self.key(text), set()).add(category)
        # A key that two categories share means neither of them.
        own = {key: min(found) for key, found in owners.items() if len(found) == 1}
        missing = dict.fromkeys(map(self.key, ["", *MISSING_CATEGORY]))
        others = missing | dict(_other_storage(own, len(categories)))
        found = {key: meant for key, meant in others.items() if key not in owners} | own
        self.by_key: dict[str, str | None] = dict(sorted(found.items()))

    def key(self, text: str) -> str:
        return text.translate(self.folding)

    def match(self, text: str) -> str | None:
        """The category that the text means, None if it means missing, or else the text itself."""
        if text in self.exact:
            return self.exact[text]
        return self.by_key.get(text.translate(self.folding), text)


def _accent_forms(text: str) -> set[str]:
    """The text as it is, and with its accents composed and decomposed."""
    return {text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)}


def _lower_case(texts: Iterable[str]) -> dict[str, str]:
    """The small form of each capital, for the letters that the texts have in either case."""
    capitals = {letter.upper() for letter in set().union(*texts)}
    return {
        capital: small
        for capital in sorted(capitals)
        if len(capital) == len(small := capital.lower()) == 1 and small != capital
    }


def _other_storage(by_key: dict[str, str], categories: int) -> Iterator[tuple[str, str]]:
    """The keys that categories have when a table stores them as booleans or as decimals."""
    found = dict(by_key)
    for pair in _YES_AND_NO:
        present = [word for word in pair if word in by_key]
        # One letter or digit alone, such as F or 1, need not be an answer to a question.
        is_answer = len(present) == 2 == categories if len(pair[0]) == 1 else present
        for side in (0, 1):
            if is_answer and pair[side] in by_key:
                found = {words[side]: by_key[pair[side]] for words in _YES_AND_NO} | found
    for key, category in found.items():
        yield key, category
        if _WHOLE_NUMBER.fullmatch(key):
            yield from ((key + zeros, category) for zeros in (".0", ".00"))
