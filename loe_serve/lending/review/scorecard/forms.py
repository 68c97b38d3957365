"""Reads cards that a person wrote, in the JSON form that `loe show --json` prints.

Only the keys declared here are read. Others, such as a bin's counts, are worked out from the data.
"""

import warnings
from collections.abc import Mapping
from itertools import combinations
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from loe_serve.errors import DataError
from loe_serve.lending.policy.conditions import Number
from loe_serve.lending.policy.config import Score
from loe_serve.lending.review.forms import WHEN_OR_CLAUSES, ClauseForm, ConditionsForm
from loe_serve.model.clauses import Clause, merge
from loe_serve.model.features import Feature
from loe_serve.model.scorecard.cards import Bin, Card, Characteristic
from loe_serve.model.scorecard.validation import MAX_BINS, MAX_CARDS


def _without_point(value: Any) -> Any:
    """Read 12.0 as 12, because many programs write every number in JSON with a point."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


Points = Annotated[Score, BeforeValidator(_without_point)]


class BinForm(ClauseForm):
    """A clause with its points."""

    model_config = ConfigDict(extra="ignore")
    points: Points
    text: str = ""
    """It has no effect. It is read to warn a person who edited it instead of the clause."""


class CharacteristicForm(BaseModel):
    """A feature's bins. Without `unseen_points`, an unseen value earns the average."""

    feature: str
    bins: Annotated[list[BinForm], Field(min_length=1, max_length=MAX_BINS)]
    unseen_points: Points | None = None

    def characteristic(self, features: Mapping[str, Feature]) -> Characteristic:
        """Convert the form to an uncounted characteristic. Refuse bins that overlap."""
        bins = tuple(Bin(form.checked_clause(features, "a bin"), form.points) for form in self.bins)
        if strays := {one.clause.feature for one in bins} - {self.feature}:
            raise DataError(f"the characteristic {self.feature!r} has a bin of {min(strays)!r}")
        for first, second in combinations((one.clause for one in bins), 2):
            if not first.intersect(second).is_empty:
                texts = [clause.text(features[self.feature]) for clause in (first, second)]
                raise DataError(f"the bins {texts[0]!r} and {texts[1]!r} overlap")
        return Characteristic(self.feature, bins, self.unseen_points or 0)


class CardForm(ConditionsForm):
    """A card. The last one has no clauses."""

    name: str = ""
    clauses: list[ClauseForm] = Field(default_factory=list, validation_alias=WHEN_OR_CLAUSES)
    base_points: Points
    characteristics: list[CharacteristicForm]

    def card(self, features: Mapping[str, Feature]) -> Card:
        """Convert the form to an uncounted card. Clauses on one feature are merged into one."""
        clauses = merge(form.checked_clause(features, "a route") for form in self.clauses)
        if empty := [clause.feature for clause in clauses if clause.is_empty]:
            raise DataError(f"a route's clauses on {empty[0]!r} never all hold")
        names = [form.feature for form in self.characteristics]
        if twice := [name for name in names if names.count(name) > 1]:
            raise DataError(f"a card has the characteristic {twice[0]!r} twice")
        characteristics = tuple(form.characteristic(features) for form in self.characteristics)
        return Card(clauses, self.base_points, characteristics, self.name)


class ScaleForm(BaseModel):
    """The scale that turns a score into a PD."""

    model_config = ConfigDict(extra="forbid")
    pdo: Annotated[Number, Field(ge=1, le=500)]
    base_score: Annotated[Number, Field(ge=-100_000, le=100_000)]
    base_odds: Annotated[Number, Field(ge=1e-6, le=1e6)]


class ScorecardForm(BaseModel):
    """A file of cards that replace those of an existing scorecard."""

    cards: Annotated[list[CardForm], Field(min_length=1, max_length=MAX_CARDS)]
    scale: ScaleForm | None = None

    def read_cards(self, features: Mapping[str, Feature]) -> list[Card]:
        """Convert the forms to uncounted cards."""
        if self.cards[-1].clauses or not all(form.clauses for form in self.cards[:-1]):
            raise DataError("each card needs clauses except the last, which takes everyone else")
        return [form.card(features) for form in self.cards]

    def warn_of_edited_texts(
        self, texts: Mapping[Clause, str], features: Mapping[str, Feature]
    ) -> None:
        """Warn of a bin whose text was edited while its clause, a key of `texts`, was not."""
        for own in (own for card in self.cards for own in card.characteristics):
            for form in own.bins:
                if form.text and form.text != texts.get(form.checked_clause(features), form.text):
                    text = f"only clauses are read, so the text {form.text!r} changes nothing"
                    warnings.warn(text, stacklevel=2)
