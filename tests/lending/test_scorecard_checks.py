import json
import math
from dataclasses import replace
from itertools import product

import numpy as np
from hypothesis import given, settings

from loe_serve.lending.review.checks import check
from loe_serve.lending.review.findings import FindingKind
from loe_serve.model.clauses import Clause, Range, all_hold
from tests import strategies
from tests.commands import loe
from tests.lending.sample_cards import directed_scorecards, small_scorecard

ORDINARY = sorted([*strategies.BOUNDS, math.nextafter(strategies.BOUNDS[-1], math.inf)])
WORDED = {name: {"reason": "Why"} for name in ("income", "debt", "home")}


def of_kind(findings, kind):
    return [finding for finding in findings if finding.kind is FindingKind(kind)]


@settings(max_examples=100)
@given(directed_scorecards)
def test_findings_agree_with_a_look_at_every_cell(model):
    names = [feature.name for feature in model.required]
    axes = [[*(ORDINARY if f.is_number else ["new"]), None, *f.listed] for f in model.required]
    columns = model.read([dict(zip(names, values, strict=True)) for values in product(*axes)])
    decisions, findings = model.decide_table(columns), check(model)
    usual = all_hold(list(model.policy_engine.validity.values()), columns)
    usual &= ~np.any([columns.unseen(name) for name in names], axis=0)

    unreached = set(range(len(model.scorecard.cards))) - set(decisions.source[usual])
    assert [finding.card for finding in of_kind(findings, "unreachable")] == sorted(unreached)

    scores = decisions.scores[usual]
    ends = {"APPROVE": scores.max(), "DECLINE": scores.min()}
    actions = set(map(model.policy.action_at, decisions.risks[usual]))
    cut_offs = of_kind(findings, "cut-off")
    assert {f.action: f.nearest_score for f in cut_offs} == {
        action: score for action, score in ends.items() if action not in actions
    }
    assert all(model.decide(f.examples[0]).score == f.nearest_score for f in cut_offs)

    largest = {}
    grid = np.stack([np.where(usual, decisions.scores, np.nan), decisions.source], axis=1)
    grid = grid.reshape([*map(len, axes), 2])
    for axis, feature in enumerate(model.required):
        along = np.moveaxis(grid, axis, 0)[: len(ORDINARY)]
        steps = np.diff(along[..., 0], axis=0) * feature.direction
        for size, *cards in np.stack([steps, along[:-1, ..., 1], along[1:, ..., 1]], -1)[steps > 0]:
            key = feature.name, tuple(cards)
            largest[key] = max(size, largest.get(key, 0))
    breaches = of_kind(findings, "direction")
    assert {(f.feature, f.cards): (f.scores[1] - f.scores[0]) * f.direction for f in breaches} == (
        largest
    )
    for finding in breaches:
        low, high = map(model.decide, finding.examples)
        assert [name for name in names if low.row[name] != high.row[name]] == [finding.feature]
        assert finding.values == (low.row[finding.feature], high.row[finding.feature])
        assert (finding.scores, finding.cards) == (
            (low.score, high.score),
            (low.source, high.source),
        )
        assert not any(own.unseen or own.invalid for own in (low, high))


def test_a_sound_scorecard_has_no_findings_once_it_has_wording():
    assert [finding.feature for finding in check(small_scorecard())] == ["income", "debt", "home"]
    assert check(small_scorecard(features=WORDED)) == []
    assert check(replace(small_scorecard(), policy=None)) == []


def test_each_finding_says_what_is_wrong():
    def texts(route=None, features=WORDED, **settings):
        return [
            f.text for f in check(small_scorecard(route, features=WORDED | features, **settings))
        ]

    rich = Clause("income", Range(above=5000.0))
    assert texts(features={"debt": {"reason": "Why", "risk": "falls"}})[0] == (
        "risk should fall with debt, but from 40 to 45 the score falls from 490 to 470 on card 1"
    )
    assert texts(rich, {"income": {"reason": "Why", "risk": "falls"}}) == [
        "risk should fall with income, but from 5000 to 6000 the score falls from 570 to 540 "
        "as the applicant moves from card 2 to card 1"
    ]
    assert texts(approve_from_score=600) == [
        "no score is approved: the highest is 570, with a PD of 0.0535, "
        "and the policy approves up to a PD of 0.0196"
    ]
    (text,) = texts(rich, {"income": {"reason": "Why", "max": 5000}})
    assert text.startswith("card 1 (income > 5000) scores nobody")


def test_a_search_that_is_cut_short_says_so(monkeypatch):
    monkeypatch.setattr("loe_serve.lending.reasons.boxes.MAX_STEPS", 0)
    texts = [finding.text for finding in check(small_scorecard(features=WORDED))]
    assert "the search for unreachable cards reached its bound" in texts
    assert "too intricate for recourse" in texts[-1]


def test_the_command_fails_on_a_cut_off_unless_it_is_allowed(tmp_path):
    small_scorecard(features=WORDED, decline_up_to_score=400).save(path := tmp_path / "m.loe")
    (finding,) = json.loads(loe("check", path, "--json", expect=1).out)
    assert finding["kind"] == "cut-off"
    assert finding["text"].startswith("no score is declined: the lowest is 470")
    assert "OK: 1 found, 0 blocking" in loe("check", path, "--allow", "cut-off").out
