"""The manifest that goes with the graphs of single experts, and says how to choose among them."""

from typing import Any

from loe_serve.model.json_form import feature_json
from loe_serve.model.league.encoding import Term
from loe_serve.model.league.league import League
from loe_serve.model.model import Model


def manifest_json(model: Model, league: League, digest: str) -> dict[str, Any]:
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
            {"file": f"expert_{index}.onnx", "anchor": list(expert.anchor), "rows": expert.rows}
            for index, expert in enumerate(league.experts)
        ],
    }


def _term_json(term: Term) -> dict[str, Any]:
    if term.indicator:
        return {"feature": term.feature, "indicator": term.indicator.to_json()}
    return {"feature": term.feature, "median": term.median}
