"""Reasons, recourse and checks with derived features, against brute force on small models."""

import itertools
import json
import random
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from loe_serve import Advisor, Model, ModelError
from loe_serve.cli.main import app
from loe_serve.lending.policy.applying import declared_feature, declared_target, with_policy
from loe_serve.lending.policy.config import read_config
from loe_serve.lending.reasons.boxes import search_checkpoint
from loe_serve.lending.reasons.derived import search
from loe_serve.lending.review.checks import check
from loe_serve.lending.review.slopes import slope
from loe_serve.model.clauses import Clause, Range
from loe_serve.model.columns import Columns
from loe_serve.model.deriving import derived_value
from loe_serve.model.policy import FeaturePolicy, Policy
from loe_serve.model.predictor import ModelKind
from loe_serve.model.rule_set.counting import RuleDraft, count_rules
from loe_serve.model.scorecard.cards import Bin, Card, Characteristic, Scorecard
from loe_serve.model.scorecard.counting import counted
from loe_serve.model.scorecard.scale import Scale
from loe_serve.train import dataset
from tests.formulas import BY_NAME, parsed, random_formula
from tests.service.support import running

VALUES = {"amount": [1.0, 2, 3, 5, 8], "income": [1.0, 2, 4, 6], "debt": [0.0, 1, 2, 3]}
GRID = pd.DataFrame(itertools.product(*VALUES.values()), columns=list(VALUES))
FORMULAS = {"ratio": "amount / income", "spare": "income - amount / 2"}
CUTS = {"amount": [2, 4], "income": [1, 3], "debt": [0, 2], "ratio": [0.6, 1, 2], "spare": [0, 2]}
CUT_OFFS = {"bad_label": "bad", "approve_up_to": 0.1, "decline_from": 0.3}


def low(name, bound):
    return Clause(name, Range(None, bound))


def high(name, bound):
    return Clause(name, Range(bound, None))


def built(parts, frame=GRID, **settings):
    """A rule set from pairs of clauses and whether they approve, or a scorecard from cards."""
    config = read_config(CUT_OFFS | {"derived": FORMULAS} | settings)
    read = dataset.read_features({n: np.asarray(frame[n]) for n in frame}, {}, (), config)
    labels, ones = np.array(["bad", "good"]), np.ones(len(frame))
    is_good = np.arange(len(frame)) % 2
    if not isinstance(parts[0], Card):
        for clauses, approves in reversed(parts):
            is_good[np.all([ones, *(c.mask(read) for c in clauses)], axis=0)] = approves
    sample = dataset.class_sample(read, labels, is_good, ones, "outcome", None)
    features = tuple(declared_feature(feature, config) for feature in sample.features)
    columns = Columns(features, [read[f.name] for f in features], len(frame))
    sample = replace(sample, columns=columns, target=declared_target(sample.target, config))
    if isinstance(parts[0], Card):
        cards = counted(Scorecard(Scale(), tuple(parts)), sample, calibrate=False)
        model = Model(features, sample.target, ModelKind.SCORECARD, scorecard=cards)
    else:
        rules = count_rules([RuleDraft(tuple(c), int(good)) for c, good in parts], sample)
        model = Model(features, sample.target, ModelKind.RULE_SET, rules)
    model = with_policy(model, config, sample)
    evidence = tuple(replace(own, trend=0) for own in model.policy.evidence)
    return replace(model, policy=replace(model.policy, evidence=evidence))


def characteristic(name, cuts, points):
    spans = itertools.pairwise([None, *cuts, None])
    bins = (Bin(Clause(name, Range(*span)), own) for span, own in zip(spans, points, strict=True))
    return Characteristic(name, tuple(bins))


def random_model(seed, directed):
    rng = random.Random(seed)
    while True:
        with suppress(ModelError):  # a rule may match no row
            return drawn_model(rng, seed % 2, directed)


def drawn_model(rng, is_scorecard, directed):
    def clause(name):
        return rng.choice([low, high])(name, rng.choice(CUTS[name]))

    def card(route):
        names = {"ratio", *rng.sample(list(CUTS), 2)}
        own = (
            characteristic(n, CUTS[n], [rng.randrange(0, 40, 10) for _ in [0, *CUTS[n]]])
            for n in sorted(names)
        )
        return Card(route, 510, tuple(own))

    if is_scorecard:
        parts = [card((clause(rng.choice(list(CUTS))),)), card(())]
    else:
        parts = [([clause("ratio"), clause("debt")], True)]
        parts += [([*map(clause, rng.sample(list(CUTS), 2))], n % 2) for n in range(3)]
        parts += [([], False)] * rng.randint(0, 1)
    features = {name: {"changeable": rng.random() < 0.8} for name in VALUES}
    features |= {"ratio": {}, "spare": rng.choice([{}, {"min": -2}])}
    for name in directed:
        features[name] |= rng.choice([{}, {"risk": "rises"}, {"risk": "falls"}])
    overlay = [{"when": [{"feature": "ratio", "above": 3}], "reason": "Too much"}]
    overlays = {key: overlay for key in ("knock_outs", "referrals") if rng.random() < 0.3}
    return built(parts, features=features, **overlays)


@pytest.mark.parametrize("seed", range(24))
def test_recourse_finds_exactly_the_minimal_sets_of_inputs(seed):
    model = random_model(seed, VALUES)
    advisor, approved = Advisor(model), GRID[model.predict_action(GRID) == "APPROVE"]
    for row in GRID.sample(10, random_state=seed).to_dict("records"):
        fixes = set()
        for other in approved.to_dict("records"):
            names = frozenset(name for name in row if other[name] != row[name])
            if all(
                model.policy.of(n).changeable
                and (other[n] - row[n]) * model.by_name[n].direction <= 0
                for n in names
            ):
                fixes.add(names)
        minimal = {fix for fix in fixes if fix and not any(other < fix for other in fixes)}
        found = advisor.recourse(model.decide(row), 10)
        assert {frozenset(option.changes) for option in found.options} == minimal
        assert not found.cut_short
        for option in found.options:
            after = row | option.changes
            assert model.decide(after).action == "APPROVE"
            for name, value in option.changes.items():
                nearer = [v for v in VALUES[name] if (v - row[name]) * (value - v) > 0]
                assert all(model.decide(after | {name: v}).action != "APPROVE" for v in nearer)


@pytest.mark.parametrize("seed", range(24))
def test_findings_are_shown_by_real_inputs_and_no_breach_goes_unreported(seed):
    model = random_model(seed, CUTS)
    findings = check(model)
    for finding in findings:
        assert all(row.keys() <= VALUES.keys() for row in finding.examples)
        decisions = [model.decide(row) for row in finding.examples]
        if finding.kind in ("gap", "direction"):
            assert finding.confirmed == bool(decisions) == ("unconfirmed" not in finding.text)
        if finding.kind == "gap":
            assert all(decision.partial for decision in decisions)
        if finding.kind == "direction" and decisions:
            before, after = decisions
            assert (before.row[finding.feature], after.row[finding.feature]) == finding.values
            assert finding.values[0] < finding.values[1]
            assert (after.pd - before.pd) * finding.direction < 0
            assert sum(before.row.get(n) != after.row.get(n) for n in VALUES) == 1
    breached = {finding.feature for finding in findings if finding.kind == "direction"}
    decisions = [model.decide(row) for row in GRID.to_dict("records")]
    pds = [np.nan if d.partial or d.invalid or d.pd is None else d.pd for d in decisions]
    cube = np.reshape(pds, [*map(len, VALUES.values())])
    for axis, name in enumerate(VALUES):
        if (np.diff(cube, axis=axis) * model.by_name[name].direction < 0).any():
            assert name in breached


@pytest.fixture(scope="module")
def book():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(1000, 90_000, (600, 3)) * 1.0, columns=list(VALUES))
    frame.loc[:20, "income"] = np.nan
    return frame


RATIO_RULES = [([low("ratio", 0.4321)], True), ([], False)]
APPLICANT = {"amount": 30_000, "income": 50_000}


def test_recourse_names_a_round_amount_and_the_reason_names_the_ratio(book, tmp_path):
    features = {"amount": {"changeable": True}, "ratio": {"reason": "The loan is too large"}}
    built(RATIO_RULES, book, features=features).save(tmp_path / "m.loe")
    command = ["recourse", str(tmp_path / "m.loe"), json.dumps(APPLICANT)]
    text = CliRunner().invoke(app, command).output
    assert "Reason 1: The loan is too large [ratio]" in text
    assert "Approved with amount from 30000 to 21600\n" in text
    assert "other options may exist" in text
    assert json.loads(CliRunner().invoke(app, [*command, "--json"]).output)["approximate"]


def test_the_service_gives_recourse_in_inputs_and_says_that_it_is_approximate(book, tmp_path):
    model = built(RATIO_RULES, book, features={"amount": {"changeable": True}})
    with running(model, tmp_path / "a.db") as service:
        found = service.client.find_recourse(APPLICANT)
    ((change,),) = (option.changes for option in found.options)
    assert (change.feature, change.needed.number_value) == ("amount", 21_600)
    assert (found.approximate, found.cut_short) == (True, False)


def test_a_missing_ratio_is_blamed_on_its_input(book):
    model = built(RATIO_RULES, book)
    for income, text in ((None, "income is missing"), (0, "ratio cannot be computed")):
        decision = model.decide(APPLICANT | {"income": income})
        assert [reason.text for reason in Advisor(model).reasons(decision).reasons] == [text]
        assert not Advisor(model).recourse(decision).approximate


def test_no_advice_worsens_a_ratio_with_a_declared_direction(book):
    rules = [([high("ratio", 2)], True), ([], False)]
    for ratio, count in (({}, 1), ({"risk": "rises"}, 0)):
        model = built(rules, book, features={"income": {"changeable": True}, "ratio": ratio})
        assert len(Advisor(model).recourse(model.decide(APPLICANT)).options) == count


def test_the_search_can_be_abandoned_and_says_when_it_is_cut_short(book, monkeypatch):
    model = built(RATIO_RULES, book, features={name: {"changeable": True} for name in VALUES})
    advisor, decision = Advisor(model), model.decide(APPLICANT)
    token = search_checkpoint.set(lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        advisor.recourse(decision)
    search_checkpoint.reset(token)
    monkeypatch.setattr(search, "MAX_GRIDS", 1)
    found = advisor.recourse(decision)
    assert found.cut_short
    assert [option.changes for option in found.options] == [{"amount": 21_600}]


def test_what_no_inputs_can_show_is_unconfirmed_or_unproven():
    impossible = [low("amount", 2), high("income", 3), high("ratio", 1)]
    rest = [([high("amount", 2)], False), ([low("income", 3)], True), ([low("ratio", 1)], True)]
    (gap,) = (finding for finding in check(built(rest)) if finding.kind == "gap")
    assert (gap.examples, gap.to_json()["confirmed"]) == ((), False)
    model = built([*rest, ([], False)])
    first = replace(model.rules[-1], clauses=tuple(impossible))
    model = replace(model, rules=(first, *model.rules))
    (unproven,) = (finding for finding in check(model) if finding.kind == "unproven")
    assert unproven.text.startswith(f"rule {model.rules[0].id} may be unreachable")


@pytest.mark.parametrize(("least", "kinds"), [(1, []), (-1, ["unproven"])])
def test_a_direction_is_proved_through_a_ratio_of_positive_inputs(least, kinds):
    features = {
        "amount": {"min": 0},
        "income": {"risk": "falls", "min": least},
        "ratio": {"risk": "rises", "reason": "Too much"},
    }
    assert [finding.kind for finding in check(built(RATIO_RULES, features=features))] == kinds


def test_a_proved_slope_holds():
    rng, proved = random.Random(0), 0
    policy = Policy(0.1, 0.3, features=(FeaturePolicy("a", 0.5), FeaturePolicy("d", 0.0)))
    for _ in range(400):
        tree = parsed(random_formula(rng, 2))
        if sign := slope(tree, "a", policy):
            proved += 1
            for _ in range(20):
                row = {"b c": rng.uniform(-9, 9), "d": rng.uniform(0, 9), "home": "own"}
                ends = sorted(rng.uniform(0.5, 20) for _ in range(2))
                first, second = (derived_value(tree, BY_NAME, row | {"a": a}) for a in ends)
                assert first == second or (second - first) * sign > 0, tree.text
    assert proved > 30
