"""Combines and compares interpretation lists, which name each feature once, best first."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import combinations
from statistics import fmean

from scipy.stats import kendalltau

from loe_serve.errors import DataError

Lists = Mapping[str, Sequence[str]] | Iterable[Sequence[str]]


def ranked(scores: Mapping[str, float]) -> list[str]:
    """The names from the highest score to the lowest. Equal scores are ordered by name."""
    return sorted(scores, key=lambda name: (-scores[name], name))


def points(lists: Lists) -> dict[str, int]:
    """Add up the points that several lists give to each feature.

    Of n features, a list gives n points to its first and 1 point to its last (a Borda count)::

        points(feature) = sum over the lists of (n + 1 - the feature's place, counted from 1)

    Parameters
    ----------
    lists : iterable of lists of str, or mapping of labels to lists of str
        One or more lists of the same features, each with the most important first. An error names
        a list by its label, or else by its position.

    Returns
    -------
    dict of str to int
        Each feature's total, from the highest to the lowest. Equal totals are ordered by name.

    Raises
    ------
    DataError
        If there are no features, or a list repeats, adds or lacks one.
    """
    totals: Counter[str] = Counter()
    for names in _checked(lists):
        totals.update({name: len(names) - place for place, name in enumerate(names)})
    return {name: totals[name] for name in ranked(totals)}


def combine(lists: Lists) -> list[str]:
    """Combine several lists into one, ordered by the `points` that they give to each feature.

    Parameters
    ----------
    lists : iterable of lists of str, or mapping of labels to lists of str
        One or more lists of the same features, each with the most important first. An error names
        a list by its label, or else by its position.

    Returns
    -------
    list of str
        The features from the most points to the fewest. Equal totals are ordered by name.

    Raises
    ------
    DataError
        If there are no features, or a list repeats, adds or lacks one.
    """
    return list(points(lists))


def l_score(names: Sequence[str], reference: Sequence[str]) -> float:
    """Measure the share of places at which a list and a reference hold the same feature.

    For n features::

        L = (number of places i with names[i] == reference[i]) / n

    Only exact matches count, so a list that is shifted by one place scores 0. `kendall_tau` gives
    credit for near misses.

    Parameters
    ----------
    names : list of str
        The list to judge, with the most important feature first.
    reference : list of str
        The same features in the order to compare with.

    Returns
    -------
    float
        From 0, if no place matches, to 1 for the same list.

    Raises
    ------
    DataError
        If there are no features, or a list repeats, adds or lacks one.
    """
    _checked({"the reference": reference, "the list": names})
    return fmean(ours == theirs for ours, theirs in zip(names, reference, strict=True))


def kendall_tau(names: Sequence[str], reference: Sequence[str]) -> float:
    """Measure the rank correlation between a list and a reference, by Kendall's tau.

    Of the n (n - 1) / 2 pairs of features, let C be ordered alike in both lists and D differently::

        tau = (C - D) / (C + D)

    Parameters
    ----------
    names : list of str
        The list to judge, with the most important feature first.
    reference : list of str
        The same features in the order to compare with.

    Returns
    -------
    float
        From -1 for the reverse of the reference to 1 for the same list. A single feature gives 1.

    Raises
    ------
    DataError
        If there are no features, or a list repeats, adds or lacks one.
    """
    _checked({"the reference": reference, "the list": names})
    if list(names) == list(reference):
        return 1.0
    places = {name: place for place, name in enumerate(reference)}
    return float(kendalltau([places[name] for name in names], range(len(names))).statistic)


def disagreement(lists: Lists) -> float:
    """Measure how much several lists differ from each other.

    It is the share of feature pairs that two lists order differently, averaged over the lists::

        disagreement = mean over all pairs of lists (a, b) of (1 - kendall_tau(a, b)) / 2

    Parameters
    ----------
    lists : iterable of lists of str, or mapping of labels to lists of str
        One or more lists of the same features, each with the most important first. An error names
        a list by its label, or else by its position.

    Returns
    -------
    float
        0 for one list or for equal lists, about 0.5 for unrelated ones, and 1 for two opposites.

    Raises
    ------
    DataError
        If there are no features, or a list repeats, adds or lacks one.
    """
    shares = [(1 - kendall_tau(*pair)) / 2 for pair in combinations(_checked(lists), 2)]
    return fmean(shares) if shares else 0.0


def check_permutation(label: str, names: Sequence[str], features: Collection[str]) -> None:
    """Raise a DataError that starts with `label`, unless `names` holds each feature just once."""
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
    """Return the lists, after checking that they all hold the same features."""
    if not isinstance(lists, Mapping):
        lists = {f"list {number}": names for number, names in enumerate(lists, 1)}
    if not any(map(len, lists.values())):
        raise DataError("there must be at least one list, of at least one feature")
    # Compare with the features that most lists hold, so that an error names the odd one out.
    features = Counter(map(frozenset, lists.values())).most_common(1)[0][0]
    for label, names in lists.items():
        check_permutation(label, names, features)
    return list(lists.values())
