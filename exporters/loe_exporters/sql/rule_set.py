"""A ranked rule set as SQL expressions."""

import math
from collections.abc import Sequence
from typing import Any

from sqlglot import exp

from loe_exporters.sql.expressions import double, if_else, look_up
from loe_exporters.sql.features import FeatureColumns
from loe_exporters.sql.policy import RiskSql
from loe_exporters.sql.predictor import PredictorSql
from loe_serve.model.clauses import Clause
from loe_serve.model.rule_set.predictor import RuleSetPredictor
from loe_serve.model.rule_set.resolution import Resolver


def rule_set_sql(predictor: RuleSetPredictor, features: FeatureColumns) -> PredictorSql:
    """Write the expressions that find the rule that fires, and look up what it predicts."""
    rules, target, text = predictor.rules, predictor.target, features.dialect.text
    position = exp.column("fired") % len(rules)
    partial = exp.column("fired") >= len(rules)

    if target.classes:
        labels = [text(rule.prediction_text(target)) for rule in rules]
        results = {"prediction": look_up(labels, position)}
        probability = look_up([double(max(rule.output)) for rule in rules], position)
    else:
        results = {
            name: look_up([double(rule.output[index]) for rule in rules], position)
            for index, name in enumerate(target.prediction_names)
        }
        probability = None
    results["rule_id"] = look_up([text(rule.id) for rule in rules], position)
    results["match"] = if_else(partial, text("partial"), text("full"))
    no_pd = exp.cast(exp.null(), "double")
    pds = [no_pd if risk is None else double(risk) for risk in predictor.risks]
    fixed = {at: rule.action for at, rule in enumerate(rules) if rule.action}

    return PredictorSql(
        working_columns={"fired": _fired_rule(predictor.resolver, features)},
        results=results,
        probability=probability,
        risk=RiskSql(
            predictor.risks, lambda texts: look_up([*map(text, texts)], position), partial, fixed
        ),
        last_results={} if target.bad_class is None else {"pd": look_up(pds, position)},
    )


def _fired_rule(resolver: Resolver, features: FeatureColumns) -> Any:
    """The position of the rule that fires. For a partial match, the number of rules is added."""
    fired, count = exp.case(), resolver.contenders
    for position, clauses in enumerate(resolver.rules):
        fired = fired.when(features.all_hold(clauses), exp.convert(position))
    # The remainder is count - 1 - position, so this gives the number of rules plus the position.
    remainder = _closest_rule_key(resolver.rules[:count], features) % count
    return fired.else_(exp.convert(len(resolver.rules) + count - 1) - remainder)


def _closest_rule_key(rules: Sequence[Sequence[Clause]], features: FeatureColumns) -> Any:
    """A whole number that identifies the rule with the highest share of clauses that hold.

    SQL has GREATEST, but nothing that says which of its arguments was the greatest. So each rule
    gets a key that holds both its share and its position:

        key = count * (denominator * share) + (count - 1 - position)

    Here count is the number of rules, and denominator * share is a whole number for every rule. The
    greatest key has the highest share, and on a tie it belongs to the earlier rule.
    """
    count, denominator = len(rules), math.lcm(*map(len, rules))
    keys = []
    for position, clauses in enumerate(rules):
        key: Any = exp.cast(exp.convert(count - 1 - position), "bigint")
        per_clause = count * denominator // len(clauses)
        for clause in clauses:
            gain = if_else(features.holds(clause), exp.convert(per_clause), exp.convert(0))
            key = exp.Add(this=key, expression=gain)
        keys.append(key)
    # Spark's GREATEST needs two arguments, so the 0 is for a model that has only one rule.
    return exp.Anonymous(this="GREATEST", expressions=[*keys, exp.convert(0)])
