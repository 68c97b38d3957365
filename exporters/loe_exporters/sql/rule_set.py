"""A ranked rule set as SQL."""

from collections.abc import Sequence

from loe_exporters.sql.features import FeatureColumns
from loe_exporters.sql.layout import When, case, chain, if_else, one_of
from loe_exporters.sql.policy import RiskSql
from loe_exporters.sql.predictor import PredictorSql
from loe_serve.model.rule_set.predictor import RuleSetPredictor


def rule_set_sql(predictor: RuleSetPredictor, features: FeatureColumns) -> PredictorSql:
    """Add the steps that find the rule that fires, and look up what it predicts."""
    rules, target, dialect = predictor.rules, predictor.target, features.dialect
    in_full = _add_first_rule(predictor, features)
    fired, partial = _add_fired_rule(in_full, predictor, features), f"{in_full} IS NULL"

    def by_rule(values: Sequence[str]) -> str:
        numbers: dict[str, list[str]] = {}
        for number, value in enumerate(values, start=1):
            numbers.setdefault(value, []).append(str(number))
        return case(When(one_of(fired, own), value) for value, own in numbers.items())

    if target.classes:
        results = {"prediction": by_rule([dialect.text(r.prediction_text(target)) for r in rules])}
        probability = by_rule([dialect.double(max(rule.output)) for rule in rules])
    else:
        results = {
            name: by_rule([dialect.double(rule.output[index]) for rule in rules])
            for index, name in enumerate(target.prediction_names)
        }
        probability = None
    results["rule_id"] = by_rule([dialect.text(rule.id) for rule in rules])
    results["match"] = if_else(partial, "'partial'", "'full'")
    no_pd = dialect.as_double("NULL")
    pds = [no_pd if risk is None else dialect.double(risk) for risk in predictor.risks]
    fixed = {at: rule.action for at, rule in enumerate(rules) if rule.action}
    return PredictorSql(
        results,
        probability,
        RiskSql(predictor.risks, by_rule, partial, fixed),
        {} if target.bad_class is None else {"pd": by_rule(pds)},
    )


def _add_first_rule(predictor: RuleSetPredictor, features: FeatureColumns) -> str:
    """Add the number of the first rule that holds in full, or NULL if none does."""
    branches = []
    for at, (rule, clauses) in enumerate(
        zip(predictor.rules, predictor.resolver.rules, strict=True)
    ):
        answer, risk = rule.prediction_text(predictor.target), predictor.risks[at]
        note = f"Rule {at + 1} ({rule.id}) predicts {answer}"
        note += "" if risk is None else f", PD {risk:.2%}"
        note += f", fixed action {rule.action}" if rule.action else ""
        note += ": otherwise, if training saw each value" if rule.is_otherwise else ""
        branches.append(When(features.all_hold(clauses), str(at + 1), note))
    step = features.steps.step("rules", "The first rule whose conditions all hold.")
    return step.add(features.steps.name("rule_in_full"), case(branches))


def _add_fired_rule(in_full: str, predictor: RuleSetPredictor, features: FeatureColumns) -> str:
    """Add the number of the rule that fires, which is the closest one if none holds in full."""
    steps, dialect, resolver = features.steps, features.dialect, predictor.resolver
    step = steps.step("shares", "If no rule holds in full: the share of each rule that holds.")
    shares = []
    for number, clauses in enumerate(resolver.rules[: resolver.contenders], start=1):
        held = chain("+", [if_else(features.holds(clause), "1", "0") for clause in clauses])
        # Division rounds correctly, so equal fractions such as 1/2 and 2/4 tie exactly.
        share = if_else(f"{in_full} IS NULL", f"({held}) / {dialect.double(len(clauses))}")
        shares.append(step.add(steps.name(f"share of rule {number}"), share))
    step = steps.step("best_share", "")
    best = step.add(steps.name("best_share"), dialect.extreme("GREATEST", shares))
    closest = [When(f"{share} = {best}", str(at + 1)) for at, share in enumerate(shares)]
    step = steps.step(
        "fired", "The rule that holds in full, or else the first with the best share."
    )
    return step.add(steps.name("rule"), case([When(f"{in_full} IS NOT NULL", in_full), *closest]))
