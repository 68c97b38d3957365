"""What makes a scorecard valid."""

from collections.abc import Mapping, Sequence

from loe_serve.model.cells import Cells
from loe_serve.model.clauses import Clause
from loe_serve.model.features import Feature
from loe_serve.model.policy import Policy
from loe_serve.model.scorecard.cards import Characteristic, Scorecard, cells_to_cover
from loe_serve.model.scorecard.scale import Scale
from loe_serve.model.target import Target
from loe_serve.model.validation import ascending, check_clause, check_tally, finite, require

MAX_SCORE = 1_000_000
"""No score, and no bin's points, may be further from zero."""
MAX_SCORE_SPAN = 20_000
"""The most that the highest score may lie above the lowest. Each score's PD is kept in a table."""
MAX_CARDS = 32
MAX_BINS = 250
"""In one characteristic."""


def check_scorecard(scorecard: Scorecard, features: Mapping[str, Feature], target: Target) -> None:
    """Check the scale, the routing, every bin and the score bands."""
    scale, cards = scorecard.scale, scorecard.cards
    is_binary = len(target.classes) == 2 and target.bad_class is not None
    require(is_binary, "a scorecard needs two classes, of which one is bad")
    numbers = (scale.pdo, scale.base_score, scale.base_odds)
    require(finite(numbers) and scale.pdo > 0 and scale.base_odds > 0, "its scale is malformed")
    require(0 < len(cards) <= MAX_CARDS, f"a scorecard needs 1 to {MAX_CARDS} cards")
    require(len({card.id for card in cards}) == len(cards), "two cards have the same route")
    require(not cards[-1].clauses, "its last card must take everyone else")
    for position, card in enumerate(cards):
        where = f"card {position + 1}"
        routed = [clause.feature for clause in card.clauses]
        require(len(set(routed)) == len(routed), f"{where} is routed twice on one feature")
        for clause in card.clauses:
            check_clause(clause, features, where)
        scored = [own.feature for own in card.characteristics]
        require(len(set(scored)) == len(scored), f"{where} scores a feature twice")
        check_tally(card.counts, target, where)
        routes = [earlier.clauses for earlier in cards[: position + 1]]
        for own in card.characteristics:
            _check_characteristic(own, routes, features, target, where)
    ends = [end for card in cards for end in card.score_range]
    require(
        max(map(abs, ends)) <= MAX_SCORE and max(ends) - min(ends) <= MAX_SCORE_SPAN,
        f"its scores must lie within {MAX_SCORE_SPAN:,} points of each other, "
        f"and within {MAX_SCORE:,} of zero",
    )
    starts = [band.from_score for band in scorecard.bands]
    in_order = starts[:1] == [None] and None not in starts[1:] and ascending(starts[1:])
    require(in_order, "its score bands are out of order")
    for band in scorecard.bands:
        check_tally(band.counts, target, "a score band")


def check_score_policy(policy: Policy, scale: Scale) -> None:
    """Check the parts of a policy that speak of scores."""
    for score, pd in (
        (policy.approve_from_score, policy.approve_up_to),
        (policy.decline_up_to_score, policy.decline_from),
    ):
        require(score is None or scale.pd(score) == pd, "a cut-off's score and PD disagree")
    names = [grade.name for grade in policy.grades]
    require(
        all(names)
        and len(set(names)) == len(names)
        and ascending([-grade.from_score for grade in policy.grades]),
        "its grades need different names and descending scores",
    )


def _check_characteristic(
    characteristic: Characteristic,
    routes: Sequence[Sequence[Clause]],
    features: Mapping[str, Feature],
    target: Target,
    card: str,
) -> None:
    name, bins = characteristic.feature, characteristic.bins
    where = f"the characteristic {name!r} of {card}"
    require(0 < len(bins) <= MAX_BINS, f"{where} needs 1 to {MAX_BINS} bins")
    for one in bins:
        require(one.clause.feature == name, f"{where} has a bin of another feature")
        check_clause(one.clause, features, card)
        check_tally(one.counts, target, where)
    points = [characteristic.unseen_points, *(one.points for one in bins)]
    require(max(map(abs, points)) <= MAX_SCORE, f"{where} has points beyond {MAX_SCORE:,}")
    baselines = (characteristic.mean_points, characteristic.baseline)
    require(finite(baselines), f"{where} has a baseline that is not finite")
    clauses = [one.clause for one in bins]
    cells = Cells.cut_by(features[name], [*clauses, *(c for route in routes for c in route)])
    covered = [cell for clause in clauses for cell in cells.holding(clause)]
    require(len(set(covered)) == len(covered), f"{where} has bins that overlap")
    is_complete = cells_to_cover(routes, cells) <= set(covered)
    require(is_complete, f"{where} has no bin for some values that training saw")
