"""The manifest that goes with the graphs of single experts, and says how to choose among them."""

from dataclasses import asdict
from typing import Any

from loe_serve.model.json_form import feature_json
from loe_serve.model.league.encoding import Term
from loe_serve.model.league.league import League
from loe_serve.model.model import Model
from loe_serve.model.scorecard.cards import Scorecard


def league_manifest(model: Model, league: League, digest: str) -> dict[str, Any]:
    """Describe the league's encoding and distance, and give each expert's file name and anchor."""
    return {
        "digest": digest,
        "features": [feature_json(feature) for feature in model.features],
        "classes": list(model.target.classes),
        "terms": [_term_json(term) for term in league.terms],
        "metric": "mahalanobis" if league.whitening else "l1",
        "scales": list(league.scales),
        "whitening": [list(axis.values) for axis in league.whitening],
        "experts": [
            {"file": _file_name(index), "anchor": list(expert.anchor), "rows": expert.rows}
            for index, expert in enumerate(league.experts)
        ],
    }


def scorecard_manifest(model: Model, scorecard: Scorecard) -> dict[str, Any]:
    """Give the scale, and each card's file name and routing rule, in the order of the routing."""
    target = model.target
    assert target.bad_class is not None
    return {
        "digest": model.digest,
        "kind": model.kind.value,
        "features": [feature_json(feature) for feature in model.features],
        "classes": list(target.classes),
        "bad_label": target.classes[target.bad_class],
        "scale": asdict(scorecard.scale),
        "experts": [
            {
                "file": _file_name(position),
                "id": card.id,
                "name": card.name,
                "text": scorecard.route_text(position, model.by_name),
                "clauses": [clause.to_json() for clause in card.clauses],
                "rows": card.counts.total_rows,
            }
            for position, card in enumerate(scorecard.cards)
        ],
    }


def _file_name(position: int) -> str:
    return f"expert_{position}.onnx"


def _term_json(term: Term) -> dict[str, Any]:
    if term.indicator:
        return {"feature": term.feature, "indicator": term.indicator.to_json()}
    return {"feature": term.feature, "median": term.median}
