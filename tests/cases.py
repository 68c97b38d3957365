"""Builds models from rule sets written as in the resolution cases."""

from loe_serve.model.clauses import Clause
from loe_serve.model.features import Feature, Kind, Profile
from loe_serve.model.model import Model
from loe_serve.model.predictor import ModelKind
from loe_serve.model.rule_set.counting import smoothed
from loe_serve.model.rule_set.rules import Basis, Rule, quality, rank_key, rule_id
from loe_serve.model.target import LabelType, Tally, Target


def feature_from_case(form):
    """Training saw every listed value, and a missing one unless `never_missing` is set."""
    codes = tuple(sorted(map(float, form.get("special_values", ()))))
    categories = tuple(sorted(form.get("categories", ())))
    marks = (0.0, 100.0) if form["kind"] == "number" else ()
    missing = 0 if form.get("never_missing") else 1
    seen = Profile(missing, (1,) * len(codes + categories), marks, (1, 2)[: len(marks)])
    return Feature(form["name"], Kind(form["kind"]), codes, categories, seen)


def model_from_case(case):
    """The model, and each rule's real ID by the ID that the case gives it."""
    features = {form["name"]: feature_from_case(form) for form in case["features"]}
    classes = tuple(sorted(case.get("classes") or {rule["label"] for rule in case["rules"]}))
    rows = (case["training_rows"] // len(classes),) * len(classes)
    totals = Tally(rows, tuple(map(float, rows)))
    target = Target(("outcome",), totals, classes, LabelType.TEXT, (1.0,) * len(classes))
    rules, ids = [], {}
    for form in case["rules"]:
        label = classes.index(form["label"])
        counts = [0] * len(classes)
        counts[label - 1] = form["matched"] - form["correct"]
        counts[label] = form["correct"]
        matched = Tally(tuple(counts), tuple(map(float, counts)))
        clauses = tuple(Clause.from_json(c, features[c["feature"]]) for c in form["clauses"])
        precision, coverage = quality(matched, label, target)
        output = smoothed(target.learning_weights(matched), matched.total_rows)
        ids[form["id"]] = rule_id(clauses, label, target)
        rules.append(
            Rule(
                ids[form["id"]],
                clauses,
                label,
                output,
                Basis.DECIDED,
                matched,
                matched,
                precision,
                None,
                coverage,
            )
        )
    rules.sort(key=lambda rule: rank_key(rule.matched, rule.label, target))
    return Model(tuple(features.values()), target, ModelKind.RULE_SET, tuple(rules)), ids
