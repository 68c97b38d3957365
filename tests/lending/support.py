"""Random rule sets with random policies, and a lender's model that is small enough to read."""

from dataclasses import replace

import numpy as np
import pandas as pd
from hypothesis import strategies as st

from loe_serve.lending.policy.applying import declared_feature, declared_target, with_policy
from loe_serve.lending.policy.config import read_config
from loe_serve.model.clauses import Clause
from loe_serve.model.columns import Columns
from loe_serve.model.model import Model
from loe_serve.model.policy import Action, FeaturePolicy, KnockOut, Policy
from loe_serve.model.predictor import ModelKind
from loe_serve.model.rule_set.counting import RuleDraft, count_rules
from tests import strategies
from tests.samples import sample_of

# The values that training "saw" in the random models. Nothing was seen in (0.1, 1].
MARKS = (-8.0, -1.0, 0.05, 2.0, 3.0, 2e7)


@st.composite
def models_with_policy(draw):
    model = draw(strategies.models)
    features = tuple(
        replace(
            feature,
            direction=draw(st.sampled_from([0, 0, 1, -1])),
            profile=replace(feature.profile, marks=MARKS, rows_at_most=(1, 3, 4, 8, 9, 10)),
        )
        if feature.is_number
        else feature
        for feature in model.features
    )
    forms = draw(st.lists(st.sampled_from(strategies.FEATURES), max_size=1))
    knock_outs = tuple(
        KnockOut(
            (Clause.from_json(draw(strategies.clauses(f)), model.by_name[f["name"]]),), "K", "out"
        )
        for f in forms
    )
    doubts = st.sampled_from([Action.REFER, Action.DECLINE, None])
    own = tuple(
        FeaturePolicy(
            f.name,
            minimum=draw(st.sampled_from([None, None, -1.0])) if f.name == "x" else None,
            changeable=draw(st.booleans()),
        )
        for f in features
    )
    policy = Policy(
        draw(st.sampled_from([0.3, 0.5])), 0.7, draw(doubts), draw(doubts), 4, knock_outs, own
    )
    return replace(
        model, features=features, target=replace(model.target, bad_class=0), policy=policy
    )


def lender(**settings):
    """A four-rule model, with `settings` as further keys of its policy file.

    It approves an income above 3000 with a debt of at most 40 and the purpose "a" or "b". Its other
    three rules decline.
    """
    grid = pd.MultiIndex.from_product(
        [
            [1000.0, 2000, 3000, 3500, 6000, -9, np.nan],
            [10, 40, 45, 70],
            [17, 18, 50],
            list("abcde"),
        ],
        names=["income", "debt", "age", "loan_purpose"],
    ).to_frame(index=False)
    good = (grid["income"] > 3000) & (grid["debt"] <= 40) & grid["loan_purpose"].isin(["a", "b"])
    config = read_config({"bad_label": "bad", "approve_up_to": 0.1, "decline_from": 0.3} | settings)
    sample = sample_of(grid, np.where(good, "good", "bad"), {"income": [-9]})
    features = [declared_feature(feature, config) for feature in sample.features]
    columns = Columns(features, [sample.columns[f.name] for f in features], len(sample))
    sample = replace(sample, columns=columns, target=declared_target(sample.target, config))

    def rule(label, **tests):
        forms = [{"feature": name, **form} for name, form in tests.items()]
        return RuleDraft(
            tuple(Clause.from_json(f, columns.features[f["feature"]]) for f in forms), label
        )

    drafts = [
        rule(0, income={"range": {"at_most": 3000}, "values": [-9], "missing": True}),
        rule(0, debt={"range": {"above": 40}}),
        rule(0, loan_purpose={"values": list("cde")}),
        rule(
            1,
            income={"range": {"above": 3000}},
            debt={"range": {"at_most": 40}},
            loan_purpose={"values": list("ab")},
        ),
    ]
    model = Model(tuple(features), sample.target, ModelKind.RULE_SET, count_rules(drafts, sample))
    return with_policy(model, config, sample)


GOOD = {"income": 6000, "debt": 10, "age": 50, "loan_purpose": "a"}
UNDER_AGE = {"when": [{"feature": "age", "below": 18}], "reason_code": "K1", "reason": "Under age"}
