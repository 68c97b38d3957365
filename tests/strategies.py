"""Random rule sets and rows on a small grid, so that boundaries and ties are common."""

import math

from hypothesis import strategies as st

from tests.cases import model_from_case

BOUNDS = [-7.5, 0.0, 0.1, 1.0, 16777216.0]
CODES = [-9.0, -7.0]
CATEGORIES = ["a", "b", "c"]
FEATURES = [
    {"name": "x", "kind": "number", "special_values": []},
    {"name": "y", "kind": "number", "special_values": CODES},
    {"name": "z", "kind": "number", "special_values": [], "never_missing": True},
    {"name": "c", "kind": "category", "categories": CATEGORIES},
]
NUMBERS = [
    *CODES,
    *(v for b in BOUNDS for v in (math.nextafter(b, -math.inf), b, math.nextafter(b, math.inf))),
]


@st.composite
def clauses(draw, feature):
    listed = feature.get("categories") or feature.get("special_values")
    values = draw(st.lists(st.sampled_from(listed), unique=True)) if listed else []
    span = None
    if feature["kind"] == "number" and draw(st.integers(0, 5)):
        edges = [None, *BOUNDS, None]
        low = draw(st.integers(0, len(edges) - 2))
        span = {"above": edges[low], "at_most": edges[draw(st.integers(low + 1, len(edges) - 1))]}
    missing = draw(st.booleans()) or not (span or values)
    return {"feature": feature["name"], "range": span, "values": values, "missing": missing}


@st.composite
def rule_cases(draw, max_rules=6):
    rules = {}
    for number in range(draw(st.integers(1, max_rules))):
        names = draw(st.lists(st.integers(0, len(FEATURES) - 1), min_size=1, unique=True))
        own = [draw(clauses(FEATURES[index])) for index in sorted(names)]
        matched = draw(st.sampled_from([100, 200]))
        rules[repr([{**clause, "values": sorted(clause["values"])} for clause in own])] = {
            "id": str(number),
            "label": draw(st.sampled_from(["bad", "good"])),
            "matched": matched,
            "correct": matched * draw(st.sampled_from([60, 80, 95])) // 100,
            "clauses": own,
        }
    return {
        "features": FEATURES,
        "classes": ["bad", "good"],
        "training_rows": 1000,
        "rules": list(rules.values()),
    }


models = rule_cases().map(lambda case: model_from_case(case)[0])
numbers = st.sampled_from([None, *NUMBERS])
rows = st.fixed_dictionaries(
    {"x": numbers, "y": numbers, "z": numbers, "c": st.sampled_from([None, "new", *CATEGORIES])}
)
