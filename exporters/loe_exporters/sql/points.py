"""The steps that route a row to its card and add up its points."""

from collections.abc import Sequence

from loe_exporters.sql.features import FeatureColumns
from loe_exporters.sql.layout import When, case, chain
from loe_serve.model.scorecard.cards import Characteristic
from loe_serve.model.scorecard.predictor import ScorecardPredictor


class CardColumns:
    """Adds a step for the routing, one for each card's points, and one for the score."""

    def __init__(self, predictor: ScorecardPredictor, features: FeatureColumns) -> None:
        self.features, self.cards = features, predictor.cards
        steps = features.steps
        self._card = self._add_routing() if self.cards[1:] else None
        self.points: list[dict[str, str]] = []
        """For each card, the column of each characteristic's points. It is NULL on other cards."""
        for at, card in enumerate(self.cards):
            route = predictor.scorecard.route_text(at, predictor.features)
            step = steps.step(f"card_{at + 1}", f"The points of {self._title(at)}, for {route}.")
            self.points.append({})
            for own in card.characteristics:
                prefix = f"card {at + 1}: " if self._card else ""
                earned = [str(one.points) for one in own.bins]
                self.points[at][own.feature] = step.add(
                    steps.name(f"{prefix}{own.feature} points"),
                    self.by_bin(at, own, [*earned, str(own.unseen_points)], with_notes=True),
                )
        totals = [
            chain("+", [str(card.base_points), *columns.values()])
            for card, columns in zip(self.cards, self.points, strict=True)
        ]
        step = steps.step("scores", "The base points, plus those of each characteristic.")
        self.score = step.add(steps.name("score"), self.by_card(totals))

    def by_card(self, values: Sequence[str]) -> str:
        """An expression that gives the value for the row's card. `values` has one for each."""
        if not self._card:
            return values[0]
        return case((When(str(at + 1), own) for at, own in enumerate(values)), subject=self._card)

    def by_bin(
        self, card: int, own: Characteristic, values: Sequence[str], with_notes: bool = False
    ) -> str:
        """An expression that gives the value for the row's bin, and NULL on other cards.

        `values` has one for each bin, and a last one for a value that is in none.
        """
        features = self.features
        branches = [When(f"{self._card} <> {card + 1}", "NULL")] if self._card else []
        for number, (one, value) in enumerate(zip(own.bins, values, strict=False), start=1):
            note = f"Bin {number}: {features.words([one.clause])}" if with_notes else ""
            branches.append(When(features.holds(one.clause), value, note))
        return case(branches, values[-1] + ("  -- In no bin." if with_notes else ""))

    def _add_routing(self) -> str:
        features, last = self.features, len(self.cards)
        routes = [
            When(features.all_hold(card.clauses), str(at + 1), f"For {self._title(at)}.")
            for at, card in enumerate(self.cards[:-1])
        ]
        step = features.steps.step("routing", "The first card whose conditions all hold.")
        return step.add(features.steps.name("card"), case(routes, str(last)))

    def _title(self, position: int) -> str:
        card = self.cards[position]
        return f"card {position + 1} ({', '.join(filter(None, (card.id, card.name)))})"
