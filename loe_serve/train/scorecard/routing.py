"""Looks for a group of applicants who need a card of their own.

A split is judged by how much better the outcomes fit when each side may weight the present card's
characteristics in its own way. That needs only a few sums for each prebin, so every candidate rule
can be tried.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from loe_serve.model.clauses import Clause, all_hold
from loe_serve.model.sample import Sample
from loe_serve.model.values import Floats
from loe_serve.train.additive.prebins import Prebins
from loe_serve.train.additive.table import BinnedTable

Route = tuple[Clause, ...]

_FOLDS = 5
_RIDGE = 10.0
_MOST_ROWS = 40_000
_MOST_CHARACTERISTICS = 15
_MOST_LISTED_IN_A_ROUTE = 4
_FEWEST_OF_A_CLASS = 60
# A further card is a further page to review, so its gain must be both certain and sizeable.
_LEAST_DEVIATIONS = 2.0
_LEAST_SHARE_OF_DEVIANCE = 0.002


@dataclass(frozen=True)
class Split:
    """A rule that parts one card's applicants in two, and the held-out deviance that this saves."""

    route: Route
    gain: float


@dataclass(frozen=True)
class Candidates:
    """The splits to try: the `proposals`, and each one-clause rule on the `features`."""

    features: Collection[int]
    proposals: Sequence[Route]
    fewest_rows: float
    """On each side."""


def may_split(table: BinnedTable) -> bool:
    """Whether there are enough goods and bads for two cards."""
    bads = table.is_bad.sum()
    return bool(min(bads, len(table) - bads) >= 2 * _FEWEST_OF_A_CLASS)


def best_split(
    sample: Sample,
    table: BinnedTable,
    effects: Floats,
    candidates: Candidates,
    rng: np.random.Generator,
) -> Split | None:
    """The best way to split one card's rows, or None if validation shows no clear gain.

    `sample` and `table` hold the card's rows, and `effects` are the card's. The whole choice is
    cross-validated: the candidate that is best on four folds is scored on the fifth.
    """
    share_used = min(1.0, _MOST_ROWS / len(table))
    if share_used < 1:
        rows = np.sort(rng.permutation(len(table))[:_MOST_ROWS])
        sample, table = sample.take(rows), table.take(rows)
    groups = _row_groups(sample, table, candidates.proposals)
    routes, members = _large_enough(table, groups, candidates, share_used)
    if not routes:
        return None
    log_odds, terms = table.log_odds(effects), _characteristic_effects(table, effects)
    order = rng.permutation(len(table))
    folds = [np.sort(order[fold::_FOLDS]) for fold in range(_FOLDS)]
    by_fold = [_moments(groups[:, at], table.take(at), log_odds[at], terms[at]) for at in folds]
    whole, gains = np.sum(by_fold, axis=0), np.empty(len(table))
    for rows, own in zip(folds, by_fold, strict=True):
        best, term_weights = _best_candidate(whole - own, members)
        inside, outside, unsplit = log_odds[rows] + term_weights @ terms[rows].T
        split = np.where((members[[best]] @ groups[:, rows]).toarray()[0], inside, outside)
        is_bad = table.is_bad[rows]
        gains[rows] = table.weights[rows] * (_deviance(is_bad, unsplit) - _deviance(is_bad, split))
    needed = max(
        _LEAST_DEVIATIONS * gains.std() * np.sqrt(len(gains)),
        _LEAST_SHARE_OF_DEVIANCE * table.weights @ _deviance(table.is_bad, log_odds),
    )
    if gains.sum() <= needed:
        return None
    return Split(routes[_best_candidate(whole, members)[0]], float(gains.sum() / share_used))


def _row_groups(sample: Sample, table: BinnedTable, proposals: Sequence[Route]) -> csr_array:
    """A matrix (groups, rows) of who is in each group: everyone, each prebin and each proposal."""
    rows = np.arange(len(table))
    groups = [np.zeros(len(table), dtype=np.intp), *(table.codes + table.starts[:-1]).T]
    places = [rows] * len(groups)
    for position, route in enumerate(proposals):
        places.append(rows[all_hold(route, sample.columns)])
        groups.append(np.full(len(places[-1]), table.width + position))
    where = np.concatenate(groups), np.concatenate(places)
    return csr_array((np.ones(len(where[0])), where), (table.width + len(proposals), len(table)))


def _large_enough(
    table: BinnedTable, groups: csr_array, candidates: Candidates, share_used: float
) -> tuple[list[Route], csr_array]:
    """The rules that leave enough rows on both sides, and a matrix of the groups in each."""
    by_class = groups @ np.column_stack([1 - table.is_bad, table.is_bad])
    bad_rates = (by_class[:, 1] + 0.5) / (by_class.sum(axis=1) + 1)
    offered: list[tuple[Route, list[int]]] = []
    for feature in candidates.features:
        prebins, span = table.prebins[feature], table.spans[feature]
        for own in _short_clauses(prebins, bad_rates[span]):
            offered.append(((prebins.clause(own),), [span.start + prebin for prebin in own]))
    offered += [(route, [table.width + at]) for at, route in enumerate(candidates.proposals)]
    routes, members = [], []
    for route, taken in offered:
        inside = by_class[taken].sum(axis=0)
        sides = np.array([inside, by_class[0] - inside])
        has_rows = sides.sum(axis=1).min() >= candidates.fewest_rows * share_used
        if has_rows and sides.min() >= _FEWEST_OF_A_CLASS:
            routes.append(route)
            members.append(np.bincount(taken, minlength=len(by_class)))
    return routes, csr_array(np.reshape(members, (len(routes), len(by_class))))


def _short_clauses(prebins: Prebins, bad_rates: Floats) -> Iterator[list[int]]:
    """The sets of a feature's prebins that read as a short clause.

    They are the ranges on one side of a cut, one listed value, or the few best or worst of those.
    """
    ranges = prebins.ranges
    for cut in range(1, ranges):
        yield list(range(cut))
        if len(prebins) > ranges:  # otherwise this is the same split as the one above
            yield list(range(cut, ranges))
    listed = [at for at in range(ranges, len(prebins)) if len(prebins.members[at]) == 1]
    yield from ([prebin] for prebin in listed)
    listed.sort(key=lambda prebin: bad_rates[prebin])
    for count in range(2, min(len(listed), _MOST_LISTED_IN_A_ROUTE) + 1):
        yield listed[:count]
        yield listed[-count:]


def _characteristic_effects(table: BinnedTable, effects: Floats) -> Floats:
    """The *terms*: a column of ones, and each row's effect from the strongest characteristics."""
    used = [at for at, span in enumerate(table.spans) if np.ptp(effects[span]) > 1e-6]
    columns = [effects[table.spans[at]].take(table.codes[:, at]) for at in used]
    columns = sorted((own - own.mean() for own in columns), key=lambda own: -own.std())
    return np.column_stack([np.ones(len(table)), *columns[:_MOST_CHARACTERISTICS]])


def _moments(groups: csr_array, table: BinnedTable, log_odds: Floats, terms: Floats) -> Floats:
    """For each group, the log loss's curvature in the terms, with its gradient as a last row."""
    risk = expit(log_odds)
    left = np.column_stack([terms * (risk * (1 - risk))[:, None], table.is_bad - risk])
    products = np.einsum("ra,rb->rab", left * table.weights[:, None], terms)
    return np.asarray(groups @ products.reshape(len(terms), -1)).reshape(-1, *products.shape[1:])


def _best_candidate(moments: Floats, members: csr_array) -> tuple[int, Floats]:
    """The candidate that fits best, and the terms' weights inside it, outside it and unsplit."""
    inside = (members @ moments.reshape(len(moments), -1)).reshape(-1, *moments.shape[1:])
    sides = np.array([inside, moments[0] - inside])
    steps = _newton_step(sides)
    best = int(np.argmax(np.round((steps * sides[..., -1, :]).sum(axis=(0, 2)), 6)))
    return best, np.array([*steps[:, best], _newton_step(moments[0])])


def _newton_step(moments: Floats) -> Floats:
    curvature = moments[..., :-1, :] + _RIDGE * np.eye(moments.shape[-1])
    return np.asarray(np.linalg.solve(curvature, moments[..., -1, :, None])[..., 0])


def _deviance(is_bad: Floats, log_odds: Floats) -> Floats:
    return np.asarray(2 * (np.logaddexp(0, log_odds) - is_bad * log_odds))
