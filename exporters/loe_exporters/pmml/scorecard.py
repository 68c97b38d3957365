"""A card as a `Scorecard`, and routed cards as a `MiningModel` that selects the first that fits."""

import math
from collections.abc import Sequence
from xml.etree.ElementTree import Element

from loe_exporters.pmml.characteristics import CardCharacteristics
from loe_exporters.pmml.elements import apply, element, first_of, note, typed
from loe_exporters.pmml.features import FeatureFields
from loe_exporters.pmml.fields import Outputs
from loe_exporters.pmml.policy import add_action
from loe_exporters.pmml.reasons import add_reasons
from loe_serve.model.model import Model
from loe_serve.model.scorecard.cards import Card
from loe_serve.model.scorecard.predictor import ScorecardPredictor

_MOST_DOUBLINGS = 1_000
"""A double holds little more than 2 ** 1000, and some engines give no answer on an overflow."""


def scorecard_pmml(
    model: Model, predictor: ScorecardPredictor, features: FeatureFields
) -> tuple[Element, Element]:
    """The target's `DataField`, and the `Scorecard` or the `MiningModel`."""
    target = features.fields.new_name("total points")
    field = element("DataField", name=target, **typed("double"))
    cards = [_card(model, predictor, card, features, target) for card in predictor.cards]
    if not cards[1:]:
        return field, cards[0]
    segments = [
        element(
            "Segment",
            note(predictor.scorecard.route_text(position, model.by_name)),
            features.predicate(card.clauses),
            cards[position],
            id=card.id,
        )
        for position, card in enumerate(predictor.cards)
    ]
    return field, element(
        "MiningModel",
        features.mining_schema(target),
        element("Segmentation", *segments, multipleModelMethod="selectFirst"),
        modelName="routed cards",
        functionName="regression",
    )


def _card(
    model: Model, predictor: ScorecardPredictor, card: Card, features: FeatureFields, target: str
) -> Element:
    """One card. It has all the outputs itself, as some engines ignore those of a `MiningModel`."""
    outputs = Outputs(features.fields)
    characteristics = CardCharacteristics(model, card, features)
    score, action = _add_results(model, predictor, card, features, outputs)
    add_reasons(model, predictor, characteristics.labels, features, outputs, score, action)
    at_cut_off = any(own.cut_off_points is not None for own in card.characteristics)
    return element(
        "Scorecard",
        features.mining_schema(target),
        outputs.element,
        characteristics.element,
        modelName=card.name or card.id,
        functionName="regression",
        initialScore=card.base_points,
        useReasonCodes=bool(card.characteristics),
        reasonCodeAlgorithm="pointsBelow",
        baselineMethod="other" if at_cut_off else "mean",
    )


def _add_results(
    model: Model,
    predictor: ScorecardPredictor,
    card: Card,
    features: FeatureFields,
    outputs: Outputs,
) -> tuple[Element, Element | None]:
    """Add the columns of `loe predict`, and return references to the score and the action.

    The prediction, the action and the grade compare the score with whole numbers. So the rounding
    of the PD, which the engine computes, cannot change them.
    """
    target, policy, scores = predictor.target, model.policy, predictor.scores
    assert target.bad_class is not None
    score = outputs.predicted("score", "integer")

    def by_score(texts: Sequence[str]) -> Element:
        starts = [at for at in range(len(texts) - 1, 0, -1) if texts[at] != texts[at - 1]]
        cases = [(apply("greaterOrEqual", score, scores[at]), texts[at]) for at in starts]
        return first_of(cases, texts[0])

    pd = outputs.result("pd", "double", _pd(predictor, score))
    labels = [target.classes[label] for label in predictor.class_by_score]
    prediction = outputs.result("prediction", "string", by_score(labels))
    is_bad = apply("equal", prediction, target.classes[target.bad_class])
    outputs.result("probability", "double", apply("if", is_bad, pd, apply("-", 1.0, pd)))
    outputs.result("rule_id", "string", card.id)
    outputs.result("match", "string", "full")
    if policy is None:
        return score, None
    actions = by_score([policy.action_at(risk).value for risk in predictor.pd_by_score])
    action = add_action(model.policy_engine, features, outputs, actions)
    if policy.grades:
        outputs.result("grade", "string", by_score([policy.grade_at(own) or "" for own in scores]))
    return score, action


def _pd(predictor: ScorecardPredictor, score: Element) -> Element:
    """The PD of the row's score: `1 / (1 + base_odds * 2 ** ((score - base_score) / pdo))`."""
    scale, scores = predictor.scale, predictor.scores
    doublings = apply("/", apply("-", score, scale.base_score), scale.pdo)
    limit = math.floor(_MOST_DOUBLINGS - abs(math.log2(scale.base_odds)))
    if scores[-1] - scale.base_score > limit * scale.pdo:
        doublings = apply("min", doublings, limit)
    odds = apply("*", scale.base_odds, apply("pow", 2.0, doublings))
    return apply("/", 1.0, apply("+", 1.0, odds))
