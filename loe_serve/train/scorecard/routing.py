"""Looks for a group of applicants who need a card of their own."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from loe_serve.model.clauses import Clause, all_hold
from loe_serve.model.sample import Sample
from loe_serve.model.values import Floats
from loe_serve.train.scorecard.table import BinnedTable

R = dict(ridge=10.0, gain=0.002, z=2.0, league=True, log=False)
Route = tuple[Clause, ...]

MAX_ROUTE_CLAUSES = 2
_FOLDS = 5
_MOST_ROWS = 40_000
_MOST_CHARACTERISTICS = 15
_MOST_ROUTED_CATEGORIES = 4
_SMALLEST_SHARE = 0.08
_FEWEST_OF_A_CLASS = 60


@dataclass(frozen=True)
class Split:
    """A rule that parts one card's applicants in two, and the held-out deviance that this saves."""

    route: Route
    gain: float


def may_split(table: BinnedTable) -> bool:
    """Whether there are enough goods and bads for two cards."""
    bads = table.is_bad.sum()
    return bool(min(bads, len(table) - bads) >= 2 * _FEWEST_OF_A_CLASS)


def best_split(
    sample: Sample,
    table: BinnedTable,
    effects: Floats,
    routable: Collection[int],
    proposals: Sequence[Route],
    all_rows: int,
    rng: np.random.Generator,
) -> Split | None:
    """The best way to split one card's rows, or None if validation shows no clear gain.

    `sample` and `table` hold the card's rows, and `effects` are the card's. A split is judged by
    how much better the outcomes fit when each side may weight the card's characteristics in its
    own way. The candidates are the `proposals` and every one-clause rule on a `routable` feature.

    The whole choice is cross-validated: the best candidate on four folds is scored on the fifth.
    """
    smallest_share = _SMALLEST_SHARE * all_rows / len(table)
    if len(table) > _MOST_ROWS:
        rows = np.sort(rng.permutation(len(table))[:_MOST_ROWS])
        sample, table = sample.take(rows), table.take(rows)
    routes, members = _candidates(sample, table, effects, routable, proposals)
    groups = _row_groups(sample, table, proposals)
    inside = members @ (groups @ np.column_stack([1 - table.is_bad, table.is_bad]))
    outside = np.array([len(table) - table.is_bad.sum(), table.is_bad.sum()]) - inside
    is_large = np.ones(len(routes), dtype=bool)
    for side in (inside, outside):
        is_large &= side.min(axis=1) >= _FEWEST_OF_A_CLASS
        is_large &= side.sum(axis=1) >= smallest_share * len(table)
    if not is_large.any():
        return None
    routes, members = [routes[at] for at in np.flatnonzero(is_large)], members[is_large]
    log_odds, terms = table.log_odds(effects), _characteristic_effects(table, effects)
    folds = rng.permutation(len(table)) % _FOLDS
    by_fold = [
        _moments(
            groups[:, folds == fold],
            table.take(folds == fold),
            log_odds[folds == fold],
            terms[folds == fold],
        )
        for fold in range(_FOLDS)
    ]
    whole, gains = sum(by_fold), np.empty(len(table))
    for fold, own in enumerate(by_fold):
        best, shifts = _best_candidate(whole - own, members)
        rows = np.flatnonzero(folds == fold)
        is_inside = (members[[best]] @ groups[:, rows]).toarray()[0] > 0
        split = np.where(is_inside, terms[rows] @ shifts[0], terms[rows] @ shifts[1])
        losses = [
            _deviance(table.is_bad[rows], log_odds[rows] + shift)
            for shift in (terms[rows] @ shifts[2], split)
        ]
        gains[rows] = table.weights[rows] * (losses[0] - losses[1])
    deviance = table.weights @ _deviance(table.is_bad, log_odds)
    is_clear = gains.sum() > R["z"] * gains.std() * np.sqrt(len(gains))
    route = routes[_best_candidate(whole, members)[0]]
    if R["log"]:
        print(
            "   split",
            [c.text(sample.columns.features[c.feature]) for c in route],
            round(gains.sum(), 1),
            round(gains.sum() / deviance, 4),
            round(gains.sum() / gains.std() / np.sqrt(len(gains)), 1),
            route in proposals,
        )
    if not is_clear or gains.sum() < R["gain"] * deviance:
        return None
    return Split(route, float(gains.mean() * smallest_share**-1))


def _candidates(
    sample: Sample,
    table: BinnedTable,
    effects: Floats,
    routable: Collection[int],
    proposals: Sequence[Route],
) -> tuple[list[Route], csr_array]:
    """The candidate rules, and a matrix that says which of `_row_groups` each one takes."""
    routes: list[Route] = []
    taken: list[Sequence[int]] = []
    for feature in routable:
        span = table.spans[feature]
        for prebins in _prebin_sets(table, feature):
            routes.append((table.prebins[feature].clause(prebins),))
            taken.append([span.start + prebin for prebin in prebins])
    routes += proposals
    taken += [[table.width + position] for position in range(len(proposals))]
    members = np.zeros((len(routes), table.width + len(proposals)))
    for row, groups in zip(members, taken, strict=True):
        row[groups] = 1
    return routes, csr_array(members)


def _prebin_sets(table: BinnedTable, feature: int) -> Iterator[list[int]]:
    """The sets of a feature's prebins that make a short clause."""
    prebins = table.prebins[feature]
    ranges, listed = prebins.ranges, list(range(prebins.ranges, len(prebins)))
    for cut in range(1, ranges):
        yield list(range(cut))
        if listed:  # otherwise this is the same split as the one above
            yield list(range(cut, ranges))
    listed = [prebin for prebin in listed if len(prebins.members[prebin]) == 1]
    yield from ([prebin] for prebin in listed)
    span = table.spans[feature]
    rates = (
        (table.sums(table.is_bad)[span] + 1) / (table.sums(np.ones(len(table)))[span] + 2)
        if len(listed) > 1
        else []
    )
    listed.sort(key=lambda prebin: rates[prebin] if len(rates) else 0)
    for count in range(2, min(len(listed), _MOST_ROUTED_CATEGORIES) + 1):
        yield listed[:count]
        yield listed[-count:]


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


def _characteristic_effects(table: BinnedTable, effects: Floats) -> Floats:
    """A column of ones, and then each row's effect from each of the strongest characteristics."""
    used = [at for at, span in enumerate(table.spans) if np.ptp(effects[span]) > 1e-6]
    columns = [effects[table.spans[at]].take(table.codes[:, at]) for at in used]
    columns = sorted((own - own.mean() for own in columns), key=lambda own: -own.std())
    return np.column_stack([np.ones(len(table)), *columns[:_MOST_CHARACTERISTICS]])


def _moments(groups: csr_array, table: BinnedTable, log_odds: Floats, terms: Floats) -> Floats:
    """For each group, the curvature of the log loss in the terms, with its gradient as a last row."""
    risk = expit(log_odds)
    left = np.column_stack([terms * (risk * (1 - risk))[:, None], table.is_bad - risk])
    products = np.einsum("ra,rb->rab", left * table.weights[:, None], terms)
    return np.asarray(groups @ products.reshape(len(terms), -1)).reshape(-1, *products.shape[1:])


def _best_candidate(moments: Floats, members: csr_array) -> tuple[int, Floats]:
    """The candidate that fits best, and the terms' weights inside it, outside it and with no split."""
    inside = (members @ moments.reshape(len(moments), -1)).reshape(-1, *moments.shape[1:])
    sides = np.array([inside, moments[0] - inside])
    shifts, unsplit = _newton_step(sides), _newton_step(moments[0])
    best = int(np.argmax(np.round((shifts * sides[..., -1, :]).sum(axis=(0, 2)), 6)))
    return best, np.array([*shifts[:, best], unsplit])


def _newton_step(moments: Floats) -> Floats:
    curvature = moments[..., :-1, :] + R["ridge"] * np.eye(moments.shape[-1])
    return np.asarray(np.linalg.solve(curvature, moments[..., -1, :, None])[..., 0])


def _deviance(is_bad: Floats, log_odds: Floats) -> Floats:
    return np.asarray(2 * (np.logaddexp(0, log_odds) - is_bad * log_odds))
