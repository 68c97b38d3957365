"""The scale that turns a score into a probability of default (PD), and back."""

import math
from dataclasses import dataclass
from decimal import Context, Decimal
from functools import lru_cache

_EXACT = Context(prec=30)
_LN_2 = _EXACT.ln(Decimal(2))
# A PD this many doublings from the base is 0 or 1 in float64 already.
_MOST_DOUBLINGS = 2_000


@dataclass(frozen=True)
class Scale:
    """`score = base_score + pdo / ln 2 * ln(odds of good / base_odds)`.

    So a score of `base_score` means `base_odds` good loans to one bad, and every further `pdo`
    points double those odds.
    """

    pdo: float = 20.0
    base_score: float = 600.0
    base_odds: float = 50.0

    @property
    def factor(self) -> float:
        """The points that one unit of log-odds is worth."""
        return self.pdo / math.log(2)

    def pd(self, score: int) -> float:
        """The PD of a score: `1 / (1 + base_odds * 2 ** ((score - base_score) / pdo))`."""
        return _pd(self, score)

    def score(self, log_odds_of_bad: float) -> float:
        """The score, before rounding, that stands for these log-odds of the bad outcome."""
        return self.base_score - self.factor * (log_odds_of_bad + math.log(self.base_odds))

    def log_odds_of_bad(self, score: float) -> float:
        """The inverse of `score`."""
        return (self.base_score - score) / self.factor - math.log(self.base_odds)


@lru_cache(1 << 16)
def _pd(scale: Scale, score: int) -> float:
    # Decimal arithmetic gives the same bits on every machine, which the C library's exp does not.
    # A replay must find the PD, and so the action, that was recorded.
    above_base = _EXACT.subtract(Decimal(score), Decimal(scale.base_score))
    doublings = _EXACT.divide(above_base, Decimal(scale.pdo))
    doublings = max(Decimal(-_MOST_DOUBLINGS), min(Decimal(_MOST_DOUBLINGS), doublings))
    odds = _EXACT.multiply(Decimal(scale.base_odds), _EXACT.exp(_EXACT.multiply(doublings, _LN_2)))
    return float(_EXACT.divide(1, _EXACT.add(1, odds)))
