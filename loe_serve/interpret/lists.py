"""Interpretation lists, which name every feature once, best first: combining and comparing."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import combinations
from statistics import fmean

from scipy.stats import kendalltau

from loe_serve.errors import DataError

Lists = Mapping[str, Sequence[str]] | Iterable[Sequence[str]]


def ranked(scores: Mapping[str, float]) -> list[str]:
    """The names by falling score, and by name where scores tie."""
    return sorted(scores, key=lambda name: (-scores[name], name))


def points(lists: Lists) -> dict[str, int]:
    """Each feature's total: of n features, a list gives its first n points and its last 1."""
    totals: Counter[str] = Counter()
    for names in _checked(lists):
        totals.update({name: len(names) - place for place, name in enumerate(names)})
    return {name: totals[name] for name in ranked(totals)}


def combine(lists: Lists) -> list[str]:
    """One list from several, by their points. Ties go by name."""
    return list(points(lists))


def l_score(names: Sequence[str], reference: Sequence[str]) -> float:
    """The share of places at which a list and the reference hold the same feature."""
    _checked({"the reference": reference, "the list": names})
    return fmean(ours == theirs for ours, theirs in zip(names, reference, strict=True))


def kendall_tau(names: Sequence[str], reference: Sequence[str]) -> float:
    """1 for the reference's order and -1 for its reverse. Near misses count, unlike `l_score`."""
    _checked({"the reference": reference, "the list": names})
    if list(names) == list(reference):
        return 1.0
    places = {name: place for place, name in enumerate(reference)}
    return float(kendalltau([places[name] for name in names], range(len(names))).statistic)


def disagreement(lists: Lists) -> float:
    """The share of feature pairs that two lists order differently, averaged over pairs of lists."""
    shares = [(1 - kendall_tau(*pair)) / 2 for pair in combinations(_checked(lists), 2)]
    return fmean(shares) if shares else 0.0


def check_permutation(label: str, names: Sequence[str], features: Collection[str]) -> None:
    if isinstance(names, str):
        raise DataError(f"{label} must be a list of names, got the text {names!r}")
    counts, known = Counter(names), set(features)
    faults = [
        *(f"repeats {name!r}" for name, count in counts.items() if count > 1),
        *(f"adds {name!r}" for name in counts if name not in known),
        *(f"lacks {name!r}" for name in sorted(known - counts.keys())),
    ]
    if faults:
        found = " and ".join(faults[:3])
        raise DataError(f"{label} is not a permutation of the features: it {found}")


def _checked(lists: Lists) -> list[Sequence[str]]:
    if not isinstance(lists, Mapping):
        lists = {f"list {number}": names for number, names in enumerate(lists, 1)}
    if not any(map(len, lists.values())):
        raise DataError("there must be at least one list, of at least one feature")
    # The set that most lists hold stands for the features, so that the odd list gets the blame.
    features = Counter(map(frozenset, lists.values())).most_common(1)[0][0]
    for label, names in lists.items():
        check_permutation(label, names, features)
    return list(lists.values())
