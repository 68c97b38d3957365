"""A scorecard as it is stored and printed. model.proto defines each field."""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from loe_serve.model.cells import Cells
from loe_serve.model.clauses import Clause, all_seen, conjunction_text, identity
from loe_serve.model.features import Feature
from loe_serve.model.scorecard.scale import Scale
from loe_serve.model.target import Tally, Target

NO_ROWS = Tally((0, 0), (0.0, 0.0))


@dataclass(frozen=True)
class Bin:
    """One line of a card: some values of a feature, and the points that they earn."""

    clause: Clause
    points: int
    counts: Tally = NO_ROWS


@dataclass(frozen=True)
class Characteristic:
    """One feature on a card, cut into bins that do not overlap."""

    feature: str
    bins: tuple[Bin, ...]
    unseen_points: int = 0
    mean_points: float = 0.0
    cut_off_points: float | None = None

    @property
    def best_points(self) -> int:
        """The most points that any bin earns."""
        return max(one.points for one in self.bins)

    @property
    def baseline(self) -> float:
        """The points that an applicant's own are compared with, to find the reasons."""
        return self.mean_points if self.cut_off_points is None else self.cut_off_points


@dataclass(frozen=True)
class Card:
    """Base points and characteristics, for the applicants whom the routing `clauses` send here."""

    clauses: tuple[Clause, ...]
    base_points: int
    characteristics: tuple[Characteristic, ...]
    name: str = ""
    counts: Tally = NO_ROWS

    @property
    def id(self) -> str:
        """A short hash of the routing clauses. It stands where a rule set has its rule's ID."""
        said = json.dumps(identity(self.clauses))
        # The letter keeps spreadsheets from reading an ID such as 12e45678 as a number.
        return "c" + hashlib.sha256(said.encode()).hexdigest()[:9]

    @property
    def score_range(self) -> tuple[int, int]:
        """The lowest and the highest score that this card can give."""
        points = [
            [own.unseen_points, *(b.points for b in own.bins)] for own in self.characteristics
        ]
        return self.base_points + sum(map(min, points)), self.base_points + sum(map(max, points))


@dataclass(frozen=True)
class Band:
    """The scores from `from_score` up to the next band's. The lowest band has no lower end."""

    from_score: int | None
    counts: Tally


@dataclass(frozen=True)
class Scorecard:
    """Cards on one scale. An applicant is scored by the first card whose clauses all hold."""

    scale: Scale
    cards: tuple[Card, ...]
    bands: tuple[Band, ...] = ()

    def route_text(self, position: int, features: Mapping[str, Feature]) -> str:
        """Whom a card is for, in words."""
        if clauses := self.cards[position].clauses:
            return conjunction_text(clauses, features)
        return "everyone else" if position else "everyone"


def weight_of_evidence(part: Tally, whole: Tally, target: Target) -> float | None:
    """`ln(share of the goods / share of the bads)` of a part, by sample weight.

    It is positive where the risk is below that of the whole, and None if the part has no goods or
    no bads.
    """
    assert target.bad_class is not None
    bad, good = target.bad_class, 1 - target.bad_class
    if not all(part.weights):
        return None
    return math.log(
        (part.weights[good] / whole.weights[good]) / (part.weights[bad] / whole.weights[bad])
    )


def cells_to_cover(routes: Sequence[Sequence[Clause]], cells: Cells) -> set[int]:
    """The cells of one feature that the bins of a card must cover.

    `routes` holds the routing clauses of each card up to and including this one. The cells are
    those that training saw, less any that the routing plainly keeps away from the card. `cells`
    must be cut at the routes' thresholds.
    """
    *earlier, own = routes
    name = cells.feature.name
    needed = set(cells.holding(all_seen(cells.feature)))
    for clause in own:
        if clause.feature == name:
            needed &= set(cells.holding(clause))
    for route in earlier:
        # An earlier card takes these cells if the rest of its route holds whenever this one does.
        tests = [clause for clause in route if clause.feature == name]
        if tests and all(clause in own for clause in route if clause.feature != name):
            needed -= set(cells.holding(tests[0]))
    return needed
