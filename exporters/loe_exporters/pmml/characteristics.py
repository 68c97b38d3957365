"""A card's characteristics and bins, with the reason codes by which an engine ranks them."""

from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple
from xml.etree.ElementTree import Element

from loe_exporters.pmml.elements import element, note
from loe_exporters.pmml.features import FeatureFields
from loe_exporters.pmml.fields import unused_name
from loe_serve.lending.reasons.scorecard.shortfalls import Shortfalls
from loe_serve.model.clauses import Clause
from loe_serve.model.model import Model
from loe_serve.model.policy import FeaturePolicy
from loe_serve.model.scorecard.cards import Card, Characteristic
from loe_serve.model.scorecard.scoring import NO_BIN

NO_REASON = "(no reason)"
"""Stands where there is no reason code. A bin that must never be given as a reason has it."""


class Blame(NamedTuple):
    """The feature behind a `reasonCode` on a card, and the policy's code for it."""

    feature: str
    code: str


def special_codes(policy: FeaturePolicy) -> dict[float, str]:
    """The reason code of each special value that does not take its feature's usual one."""
    own = {one.code: one.reason_code for one in policy.meanings if one.text and one.reason_code}
    return own | dict.fromkeys(policy.favourable, NO_REASON)


class CardCharacteristics:
    """The `Characteristics` element of one card.

    An engine adds up the shortfalls of characteristics that share a reason code, and the service
    does not. So a shared code is numbered from its second use, and `labels` leads back to it.
    """

    def __init__(self, model: Model, card: Card, features: FeatureFields) -> None:
        self._model, self._card, self._features = model, card, features
        self._label_of: dict[Blame, str] = {}
        written = [self._characteristic(own) for own in card.characteristics]
        # A card needs a characteristic, even if it has only base points.
        nothing = element("Attribute", element("True"), partialScore=0)
        self.element = element("Characteristics", *written or [element("Characteristic", nothing)])
        self.labels = {label: blame for blame, label in self._label_of.items()}
        """What each `reasonCode` on the card stands for."""

    def _characteristic(self, own: Characteristic) -> Element:
        name, feature = own.feature, self._model.by_name[own.feature]
        policy = self._model.policy.of(name) if self._model.policy else FeaturePolicy(name)
        usual, special = self._label(name, policy.reason_code or name), special_codes(policy)
        alone = replace(self._card, characteristics=(own,))
        shortfalls = Shortfalls(alone, attrgetter("baseline"), [name] if feature.direction else [])

        def attribute(clause: Clause | None, position: int, code: str | None = None) -> Element:
            points = own.bins[position].points if clause else own.unseen_points
            if points < own.baseline and not shortfalls.of([position]):
                code = NO_REASON
            return element(
                "Attribute",
                note(clause.text(feature) if clause else "any other value"),
                self._features.predicate([clause] if clause else []),
                partialScore=points,
                reasonCode=code and self._label(name, code),
            )

        attributes = []
        for position, one in enumerate(own.bins):
            apart = [value for value in one.clause.codes if value in special]
            rest = replace(one.clause, codes=tuple(c for c in one.clause.codes if c not in apart))
            attributes += [] if rest.is_empty else [attribute(rest, position)]
            attributes += [attribute(Clause(name, codes=(c,)), position, special[c]) for c in apart]
        return element(
            "Characteristic",
            *attributes,
            attribute(None, NO_BIN),
            name=name,
            reasonCode=usual,
            baselineScore=self._baseline(own),
        )

    def _label(self, feature: str, code: str) -> str:
        if code == NO_REASON:
            return code
        label = unused_name(code, [NO_REASON, *self._label_of.values()])
        return self._label_of.setdefault(Blame(feature, code), label)

    def _baseline(self, own: Characteristic) -> float:
        """The baseline, less a few billionths of a point.

        Engines differ on ties and on a shortfall of zero. With these amounts, a tie goes to the
        first name and zero is no shortfall, as in the service, which rounds to six places.
        """
        place = sum(other.feature <= own.feature for other in self._card.characteristics)
        return round(round(own.baseline, 6) - place * 1e-9, 9)
