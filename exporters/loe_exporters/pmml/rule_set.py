"""A ranked rule set as a `TreeModel` that is one level deep.

An engine takes the first node whose predicate holds. Each rule has a node for a full match, in
rank order, and after all those another for a partial match. PMML's `RuleSetModel` has no fallback,
and engines give no probability or rule ID from it.
"""

from collections.abc import Callable, Sequence
from xml.etree.ElementTree import Element

from loe_exporters.pmml.elements import DataType, Scalar, apply, element, look_up, note, ref, typed
from loe_exporters.pmml.features import FeatureFields
from loe_exporters.pmml.fields import Outputs
from loe_exporters.pmml.policy import add_action
from loe_serve.model.model import Model
from loe_serve.model.rule_set.predictor import RuleSetPredictor
from loe_serve.model.rule_set.rules import Rule
from loe_serve.model.target import Target


def rule_set_pmml(
    model: Model, predictor: RuleSetPredictor, features: FeatureFields
) -> tuple[Element, Element]:
    """The target's `DataField`, and the `TreeModel`."""
    target, rules = predictor.target, predictor.rules
    contenders = rules[: predictor.resolver.contenders]
    nodes = [
        _node(rule.id, model.rule_text(rule), features.predicate(clauses), rule, target)
        for rule, clauses in zip(rules, predictor.conditions, strict=True)
    ]
    nodes += [
        _node(_partial_id(rule), f"no rule holds, and {rule.id} is closest", test, rule, target)
        for rule, test in zip(contenders, _closest_tests(contenders, features), strict=True)
    ]
    name = features.fields.new_name(target.names[0])
    classes = [element("Value", value=label) for label in target.classes]
    field = element("DataField", *classes, name=name, **typed("string" if classes else "double"))
    return field, element(
        "TreeModel",
        features.mining_schema(name),
        _outputs(model, predictor, features),
        element("Node", element("True"), *nodes, id="rules"),
        modelName="rule set",
        functionName="classification" if classes else "regression",
        missingValueStrategy="none",
        splitCharacteristic="multiSplit",
    )


def _partial_id(rule: Rule) -> str:
    return f"{rule.id} partial"


def _node(node_id: str, words: str, predicate: Element, rule: Rule, target: Target) -> Element:
    if not target.classes:
        return element("Node", note(words), predicate, id=node_id, score=rule.output[0])
    shares = [
        element("ScoreDistribution", value=label, recordCount=rows, probability=probability)
        for label, rows, probability in zip(
            target.classes, rule.decided.rows, rule.output, strict=True
        )
    ]
    label = rule.prediction_text(target)
    return element("Node", note(words), predicate, *shares, id=node_id, score=label)


def _closest_tests(rules: Sequence[Rule], features: FeatureFields) -> list[Element]:
    """For each rule, a predicate that no rule has a larger share of clauses that hold."""
    fields, shares = features.fields, []
    for rule in rules:
        held = [apply("if", features.holds(clause), 1.0, 0.0) for clause in rule.clauses]
        share = apply("/", apply("sum", *held, 0.0), len(held))
        shares.append(ref(fields.derive(f"{rule.id}: share of clauses that hold", "double", share)))
    # Some engines want at least two arguments for `sum` and `max`, hence the zeros.
    best = ref(fields.derive("largest share of clauses", "double", apply("max", *shares, 0.0)))
    gaps = [
        fields.derive(f"{rule.id}: short of the largest share", "double", apply("-", best, share))
        for rule, share in zip(rules, shares, strict=True)
    ]
    return [element("SimplePredicate", field=gap, operator="equal", value=0) for gap in gaps]


def _outputs(model: Model, predictor: RuleSetPredictor, features: FeatureFields) -> Element:
    target, rules, outputs = predictor.target, predictor.rules, Outputs(features.fields)
    first, *others = ["prediction"] if target.classes else target.prediction_names
    outputs.predicted(first, "string" if target.classes else "double")
    node = outputs.native("node", "entityId")
    partial_ids = [_partial_id(rule) for rule in rules if rule.clauses]

    def by_rule(value_of: Callable[[Rule], Scalar | None], data_type: DataType) -> Element:
        nodes = [*((rule.id, rule) for rule in rules), *zip(partial_ids, rules, strict=False)]
        table = {own: value for own, rule in nodes if (value := value_of(rule)) is not None}
        return look_up(node, table, data_type)

    def output_at(position: int) -> Element:
        return by_rule(lambda rule: rule.output[position], "double")

    for position, column in enumerate(others, start=1):
        outputs.result(column, "double", output_at(position))
    outputs.result("rule_id", "string", by_rule(lambda rule: rule.id, "string"))
    is_partial = apply("isIn", ref(node), *partial_ids)
    outputs.result("match", "string", apply("if", is_partial, "partial", "full"))
    if policy := model.policy:
        actions = by_rule(lambda own: policy.action_at(own.risk(target), own.action), "string")
        add_action(model.policy_engine, features, outputs, actions, is_partial)
    if target.classes:
        outputs.result("probability", "double", by_rule(lambda rule: max(rule.output), "double"))
    if model.gives_pd:
        outputs.result("pd", "double", by_rule(lambda rule: rule.risk(target), "double"))
    return outputs.element
