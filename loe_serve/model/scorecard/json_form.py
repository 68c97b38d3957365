"""A scorecard as plain data, for `loe show --json`."""

from dataclasses import asdict
from typing import Any

from loe_serve.model.scorecard.cards import Card, Characteristic, weight_of_evidence
from loe_serve.model.scorecard.predictor import ScorecardPredictor
from loe_serve.model.target import Tally, Target


def scorecard_json(predictor: ScorecardPredictor) -> dict[str, Any]:
    """The keys that only a scorecard has. docs/reference/model-format.md describes them."""
    scorecard, target = predictor.scorecard, predictor.target
    return {
        "scale": asdict(scorecard.scale),
        "cards": [
            {
                "id": card.id,
                "name": card.name,
                "text": scorecard.route_text(position, predictor.features),
                "clauses": [clause.to_json() for clause in card.clauses],
                "base_points": card.base_points,
                "coverage": predictor.coverage(card),
                **_counts_json(card.counts, target),
                "characteristics": [
                    _characteristic_json(own, card, predictor) for own in card.characteristics
                ],
            }
            for position, card in enumerate(scorecard.cards)
        ],
        "bands": [
            {"name": segment.name, "from_score": band.from_score}
            | _counts_json(band.counts, target)
            for band, segment in zip(scorecard.bands, predictor.segments, strict=True)
        ],
    }


def _characteristic_json(
    characteristic: Characteristic, card: Card, predictor: ScorecardPredictor
) -> dict[str, Any]:
    feature, target = predictor.features[characteristic.feature], predictor.target
    return {
        "feature": feature.name,
        "unseen_points": characteristic.unseen_points,
        "mean_points": characteristic.mean_points,
        "baseline_points": characteristic.baseline,
        "bins": [
            {
                **one.clause.to_json(),
                "points": one.points,
                "text": one.clause.text(feature),
                **_counts_json(one.counts, target),
                "woe": weight_of_evidence(one.counts, card.counts, target),
            }
            for one in characteristic.bins
        ],
    }


def _counts_json(counts: Tally, target: Target) -> dict[str, Any]:
    return {
        "rows": counts.total_rows,
        "bad_rate": target.bad_rate(counts),
        "counts": {"rows": list(counts.rows), "weights": list(counts.weights)},
    }
