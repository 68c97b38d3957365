"""`loe diff` lists something whenever two models can treat an applicant differently."""

from dataclasses import fields, is_dataclass, replace
from enum import Enum
from functools import cache

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loe_serve import LoEClassifier, LoeError, RuleLoERegressor
from loe_serve.lending.review.comparison import compare_models
from loe_serve.model.history import Edit
from loe_serve.model.policy import Action
from tests import strategies
from tests.commands import loe
from tests.lending.support import UNDER_AGE, lender, models_with_policy
from tests.scorecards import random_scorecard


def nudged(value):
    """Copies of a value, each with one number, flag, text or choice changed, however deep."""
    if is_dataclass(value):
        for field in fields(value):
            if field.name not in ("training", "edits", "origin"):
                for new in nudged(getattr(value, field.name)):
                    yield replace(value, **{field.name: new})
    elif isinstance(value, tuple):
        for at, item in enumerate(value):
            yield from ((*value[:at], new, *value[at + 1 :]) for new in nudged(item))
    elif isinstance(value, Enum):
        yield next(other for other in type(value) if other is not value)
    elif isinstance(value, bool):
        yield not value
    elif isinstance(value, int):
        yield value - 1 if value else 1
    elif isinstance(value, float):
        yield value * (1 + 1e-12) or 1e-12
    elif isinstance(value, str):
        yield value + "x"


def is_valid(model):
    try:
        model.validate()
    except LoeError:
        return False
    return True


@cache
def example(kind):
    frame = pd.DataFrame({"x": range(60), "c": list("abc") * 20})
    if kind == "league":
        league = LoEClassifier(n_experts=2, n_rounds=1, random_state=0)
        return league.fit(frame, frame.x % 20 > 9).model_
    if kind == "regression":
        regressor = RuleLoERegressor(refine=False, random_state=0)
        return regressor.fit(frame, frame.x // 30 * 1.0).model_
    if kind == "scorecard":
        return random_scorecard(3)
    model = lender(knock_outs=[UNDER_AGE], referrals=[UNDER_AGE], features={"age": {"min": 1}})
    first = replace(model.rules[0], pd=0.9, pinned=True, action=Action.REFER)
    return replace(model, rules=(first, *model.rules[1:]))


@pytest.mark.parametrize("kind", ["rule set", "regression", "scorecard", "league"])
def test_no_stored_value_can_change_unreported(kind):
    model = example(kind)
    others = [other for other in nudged(model) if other != model and is_valid(other)]
    assert len(others) > 30
    for other in others:
        assert compare_models(model, other).differs
    edited = replace(model, edits=(Edit("", "someone", "", (), ""),))
    assert not compare_models(model, edited).differs


@settings(max_examples=60, deadline=None)
@given(models_with_policy(), st.data(), st.lists(strategies.rows, min_size=5, max_size=5))
def test_another_answer_is_explained_in_a_lenders_words(model, data, rows):
    def answers(own):
        return [(d.action, d.pd, d.output, d.unseen) for d in map(own.decide, rows)]

    at = data.draw(st.integers(0, len(model.rules) - 1))
    rule = model.rules[at]
    changed = [replace(rule, pd=rule.risk(model.target) or 0.5), replace(rule, pd=0.5)]
    changed += [replace(rule, action=action) for action in Action]
    changed += [replace(rule, output=output) for output in nudged(rule.output)]
    others = [
        replace(model, rules=(*model.rules[:at], new, *model.rules[at + 1 :])) for new in changed
    ]
    others.append(replace(model, rules=tuple(replace(r, pinned=True) for r in model.rules[::-1])))
    for at, feature in enumerate(model.features):
        lost = replace(feature, profile=replace(feature.profile, missing_rows=0))
        features = (*model.features[:at], lost, *model.features[at + 1 :])
        others.append(replace(model, features=features))
    for other in others:
        if answers(other) != answers(model):
            result = compare_models(model, other)
            assert result.rules or result.seen_values


def test_the_command_prints_a_pd_that_moves_too_little_to_round_differently(tmp_path):
    model, paths = example("rule set"), (tmp_path / "a.loe", tmp_path / "b.loe")
    model.save(paths[0])
    replace(model, rules=(replace(model.rules[0], pd=0.9001), *model.rules[1:])).save(paths[1])
    said = loe("diff", *paths).out
    assert "rank 1 (pinned), REFER (fixed), PD 90.0%, predicts " in said
    assert "; PD 0.9 -> 0.9001" in said
    replace(model, target=replace(model.target, names=("other",))).save(paths[1])
    assert "~ stored value target.names" in loe("diff", *paths).out
