"""A small rule set with everything that a credit committee can add to one."""

from dataclasses import replace

from loe_serve.model.clauses import Clause, Range
from loe_serve.model.policy import Action, FeaturePolicy, Referral
from loe_serve.model.rule_set.rules import Basis, rule_id
from tests.lending.support import lender


def committee_model():
    """The `lender`, whose rules for income, debt and purpose get PDs of 0.6, 0.4 and 0.2.

    The debt rule is pinned, with the fixed action REFER. The approving rule becomes "otherwise",
    with a PD of 0.05. An income above 5000 is referred. No rule uses age, which is valid up to 100.
    """
    model = lender()
    tests = {rule.clauses[0].feature: rule for rule in model.rules if len(rule.clauses) == 1}
    (good,) = (rule for rule in model.rules if len(rule.clauses) > 1)
    changes = {
        "income": {"pd": 0.6},
        "debt": {"pd": 0.4, "pinned": True, "action": Action.REFER},
        "loan_purpose": {"pd": 0.2},
    }
    rules = [replace(rule, **changes[name]) for name, rule in tests.items()]
    own_id = rule_id((), good.label, model.target)
    rules.append(replace(good, id=own_id, clauses=(), pd=0.05, basis=Basis.ESTIMATE))
    policy = replace(
        model.policy,
        referrals=(Referral((Clause("income", Range(above=5000.0)),), "R1", "High income"),),
        features=(FeaturePolicy("age", maximum=100.0),),
        checks_all_ranges=True,
    )
    features = tuple(replace(f, order=f.categories) for f in model.features)
    return replace(model, features=features, rules=tuple(rules), policy=policy)


APPROVED = {"income": 3500, "debt": 10, "age": 50, "loan_purpose": "a"}
CASES = [
    (APPROVED, "APPROVE", 0.05),
    (APPROVED | {"age": None}, "APPROVE", 0.05),
    (APPROVED | {"age": 101}, "REFER", 0.05),
    (APPROVED | {"income": 6000}, "REFER", 0.05),
    (APPROVED | {"debt": 70}, "REFER", 0.4),
    (APPROVED | {"income": 1000}, "DECLINE", 0.6),
    (APPROVED | {"loan_purpose": "c"}, "REFER", 0.2),
]
"""Applicants, each with the action and the PD that the model must give."""
