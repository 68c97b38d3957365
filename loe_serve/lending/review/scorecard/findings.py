"""The findings that only a scorecard can have. `card` fields count from 0, and texts from 1."""

from dataclasses import dataclass

from loe_serve.lending.review.findings import Finding, FindingKind
from loe_serve.model.policy import Action
from loe_serve.model.values import number_text


@dataclass(frozen=True)
class UnreachableCard(Finding):
    """A card scores no applicant whose values are valid, and of a kind that training saw."""

    kind = FindingKind.UNREACHABLE
    card: int
    route: str
    """Whom the card is for, in words."""

    @property
    def claim(self) -> str:
        return (
            f"card {self.card + 1} ({self.route}) scores nobody: its applicants go to earlier "
            "cards, or have values that are invalid or that training never saw"
        )


@dataclass(frozen=True)
class ScoreBreach(Finding):
    """Two applicants differ in one feature, and their scores go against its declared direction.

    Each pair, and `examples`, has the applicant with the lower value first.
    """

    kind = FindingKind.DIRECTION
    feature: str
    direction: int
    """1 if risk should rise with the feature, and -1 if it should fall."""
    values: tuple[float, float]
    scores: tuple[int, int]
    cards: tuple[int, int]
    """They differ if the breach is a jump at the border between two cards."""

    @property
    def claim(self) -> str:
        low, high = map(number_text, self.values)
        first, second = (card + 1 for card in self.cards)
        where = f"on card {first}"
        if first != second:
            where = f"as the applicant moves from card {first} to card {second}"
        should, does = ("rise", "rises") if self.direction > 0 else ("fall", "falls")
        return (
            f"risk should {should} with {self.feature}, but from {low} to {high} the score {does} "
            f"from {self.scores[0]} to {self.scores[1]} {where}"
        )


@dataclass(frozen=True)
class UnreachableCutOff(Finding):
    """No applicant's score reaches the cut-off for approval, or the one for decline."""

    kind = FindingKind.CUT_OFF
    action: Action
    cut_off_pd: float
    nearest_score: int
    """The highest possible score if the action is APPROVE, and otherwise the lowest."""
    nearest_pd: float
    is_bound: bool = False
    """Whether no inputs were found that give that score, so that it is only a bound."""

    @property
    def claim(self) -> str:
        outcome, end, rule = "declined", "lowest", "declines from"
        if self.action is Action.APPROVE:
            outcome, end, rule = "approved", "highest", "approves up to"
        bound = ("at most " if self.action is Action.APPROVE else "at least ") * self.is_bound
        return (
            f"no score is {outcome}: the {end} is {bound}{self.nearest_score}, with a PD of "
            f"{self.nearest_pd:.3g}, and the policy {rule} a PD of {self.cut_off_pd:.3g}"
        )


@dataclass(frozen=True)
class NoRecourse(Finding):
    """The applicants whom a score can approve cannot be listed within the limits."""

    kind = FindingKind.CUT_SHORT

    @property
    def claim(self) -> str:
        return "the routes and knock-outs are too intricate for recourse, so none will be offered"
