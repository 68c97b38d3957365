"""Reads the settings that pair a champion with a shadow or with a challenger."""

from collections.abc import Sequence
from typing import NamedTuple

from loe_serve.errors import DataError


class Pairing(NamedTuple):
    """A champion, and the model that is tried against it. Both are names of served models."""

    champion: str
    rival: str
    share: float | None = None
    """The share of subjects that the rival answers. It is None for a shadow."""

    @property
    def role(self) -> str:
        return "shadow" if self.share is None else "challenger"


def read_pairings(shadows: Sequence[str], challengers: Sequence[str]) -> list[Pairing]:
    """Parse texts such as `loans=next` and `loans=next:0.1`, or raise a DataError."""
    pairings = [*map(_shadow, shadows), *map(_challenger, challengers)]
    seen = set()
    for champion, rival, share in pairings:
        if champion == rival:
            raise DataError(f"the model {champion!r} cannot be tried against itself")
        key = (champion, rival if share is None else None)
        if key in seen and share is None:
            raise DataError(f"the shadow {rival!r} of {champion!r} is given twice")
        if key in seen:
            raise DataError(f"the model {champion!r} can have only one challenger")
        seen.add(key)
    return pairings


def _shadow(text: str) -> Pairing:
    champion, _, shadow = (part.strip() for part in text.partition("="))
    if not (champion and shadow):
        raise DataError(f"write a shadow as CHAMPION=SHADOW, such as loans=next, not {text!r}")
    return Pairing(champion, shadow)


def _challenger(text: str) -> Pairing:
    names, _, share_text = text.rpartition(":")
    champion, _, challenger = (part.strip() for part in names.partition("="))
    try:
        share = float(share_text)
    except ValueError:
        share = -1.0
    if not (champion and challenger and 0 <= share <= 1):
        raise DataError(
            "write a challenger as CHAMPION=CHALLENGER:SHARE with a share from 0 to 1, "
            f"such as loans=next:0.1, not {text!r}"
        )
    return Pairing(champion, challenger, share)
