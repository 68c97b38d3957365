"""The arms that a decision can be recorded under, when a champion's traffic is split."""

from enum import StrEnum


class Arm(StrEnum):
    """A value of `Outcome.arm`. The champion answers in every arm but the challenger's."""

    CHAMPION = "champion"
    CHALLENGER = "challenger"
    FALLBACK = "fallback"
    """The subject was the challenger's, but the challenger could not decide the request."""
    UNASSIGNED = "unassigned"
    """The request had no subject to assign."""
