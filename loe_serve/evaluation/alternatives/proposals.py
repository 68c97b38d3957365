"""Finds the sets of features that are worth dropping, by trying many of them on rough models."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

T = TypeVar("T")
Dropped = frozenset[str]

_MOST_TRIALS = 1_500
# Trials are spread evenly over the logarithm of this plus their loss of AUC. So most lie at the
# small losses that a lender might accept.
_SMALL_LOSS = 0.003
_LARGEST_LOSS = 0.1


@dataclass(frozen=True)
class TradeOff:
    """How well a model ranks, and how evenly it approves."""

    auc: float
    ratio: float


def frontier(points: Mapping[T, TradeOff]) -> list[T]:
    """The points that no other beats on both measures, from the highest AUC down."""
    found: list[T] = []
    for key in sorted(points, key=lambda key: (-points[key].auc, -points[key].ratio)):
        if not found or points[key].ratio > points[found[-1]].ratio:
            found.append(key)
    return found


def explore(
    measure: Callable[[Dropped], TradeOff], moves: Sequence[Dropped], everything: Collection[str]
) -> dict[Dropped, TradeOff]:
    """Measure many sets of dropped features, and return them all.

    Each of the `moves` drops one feature with those derived from it. The strongest proxies of the
    groups come first. Dropping one proxy often changes nothing, because another takes its place.
    So the search starts from the first move, the first two, the first three and so on. Then it
    adds and takes back one move at a time, from each set on the frontier.
    """
    tried: dict[Dropped, TradeOff] = {}

    def attempt(dropped: Dropped) -> None:
        leaves_some = not dropped.issuperset(everything)
        if dropped not in tried and leaves_some and len(tried) < _MOST_TRIALS:
            tried[dropped] = measure(dropped)

    for count in range(len(moves) + 1):
        attempt(Dropped().union(*moves[:count]))
    expanded: set[Dropped] = set()
    while waiting := [own for own in frontier(tried) if own not in expanded]:
        # The widest step in the frontier is where a better set is most likely to be missing.
        start = max(waiting, key=lambda own: _distance(own, expanded, tried))
        expanded.add(start)
        for move in moves:
            rest = Dropped().union(*(own for own in moves if own <= start and not own >= move))
            attempt(rest if move <= start and not rest >= move else start | move)
    return tried


def _distance(
    own: Dropped, others: Collection[Dropped], tried: Mapping[Dropped, TradeOff]
) -> float:
    """How far a set's loss of AUC is from the nearest of the others'."""
    place = _place(own, tried)
    return min((abs(place - _place(other, tried)) for other in others), default=-place)


def _place(own: Dropped, tried: Mapping[Dropped, TradeOff]) -> float:
    loss = tried[Dropped()].auc - tried[own].auc
    return float(np.log(_SMALL_LOSS + np.clip(loss, 0, _LARGEST_LOSS)))


def shortlist(tried: Mapping[Dropped, TradeOff], count: int, max_auc_loss: float) -> list[Dropped]:
    """Up to `count` sets from the frontier that raise the ratio, with losses that are spread out.

    The first is the most even one within `max_auc_loss`.
    """
    start = tried[Dropped()]
    better = [own for own in frontier(tried) if tried[own].ratio > start.ratio]
    picked = [own for own in better if start.auc - tried[own].auc <= max_auc_loss][-1:]
    while len(picked) < count and (rest := [own for own in better if own not in picked]):
        picked.append(max(rest, key=lambda own: _distance(own, picked, tried)))
    return picked[:count]
