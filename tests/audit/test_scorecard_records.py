import csv
import io
import json
from dataclasses import replace

import pytest

from loe_serve.audit.records import Event
from loe_serve.audit.replay import ScoringChange
from loe_serve.cli.audit.texts import verdict_lines
from loe_serve.v1.audit_pb2 import Outcome, RecordHeader
from loe_serve.v1.decision_pb2 import DecideResponse
from loe_serve.v1.model_pb2 import ACTION_REFER
from tests.audit.support import MARKUP, audit, decision, faults, listed, replayed, write


@pytest.fixture(scope="module")
def rows(loan_book):
    return loan_book.drop(columns="outcome").head(30).to_dict("records")


def logged(path, model, rows):
    return write(path, model, [decision(model, row) for row in rows])


def with_cards(model, change):
    cards = tuple(map(change, model.scorecard.cards))
    return replace(model, scorecard=replace(model.scorecard, cards=cards))


def against(path, other):
    """The totals that `replay --against` prints after the list of records."""
    other.save(path.parent / "other.loe")
    lines = audit(path, "replay", "--against", path.parent / "other.loe").splitlines()
    return [line for line in lines if not line.startswith("record ")]


def test_records_are_listed_exported_and_replayed(log, routed_scorecard_model, rows):
    model = routed_scorecard_model
    ids, decisions = logged(log, model, rows), [model.decide(row) for row in rows]
    differences, replay = replayed(log)
    assert (differences, replay.decisions, faults(log)) == ([], len(rows), [])
    for position, card in enumerate(model.scorecard.cards):
        own = [id_ for id_, one in zip(ids, decisions, strict=True) if one.source == position]
        assert listed(log, "--rule", card.id) == own != []
    first = decisions[0]
    said = f"{first.action}: score {first.score}, PD {first.pd:.2%}, grade {first.grade}"
    assert f"{said} by card c" in audit(log, "list").splitlines()[1]
    table = list(csv.reader(io.StringIO(audit(log, "export", "--format", "csv"))))
    assert table[0][26:30] == ["sequence", "score", "pd", "grade"]
    scored = [row[27:30] for row in table[1:]]
    assert [(int(score), float(pd), grade) for score, pd, grade in scored] == [
        (one.score, one.pd, one.grade) for one in decisions
    ]


def test_show_adds_up_the_points_and_marks_an_unseen_value(path, routed_scorecard_model, rows):
    model = with_cards(routed_scorecard_model, lambda card: replace(card, name=MARKUP))
    scored = model.scorecard.cards[-1].characteristics
    name = next(own.feature for own in scored if not model.by_name[own.feature].is_number)
    row = rows[0] | {"housing": "own"} | {name: MARKUP}
    (decision_id,) = logged(path, model, [row])
    text = audit(path, "show", decision_id)
    assert "\x1b" not in text
    assert text.count("was passed over") == 2
    assert f"{name} is in no bin" in text
    *parts, total = text.split("Points  Baseline  Bin\n")[1].split("Warning")[0].splitlines()
    score = model.decide(row).score
    assert sum(int(line.split()[0]) for line in parts) == int(total.split()[0]) == score
    shown = json.loads(audit(path, "show", decision_id, "--json"))
    lines = shown["trace"]["scorecard"]["characteristics"]
    assert (shown["score"], [line["feature"] for line in lines if "unseen" in line]) == (
        score,
        [name],
    )


def test_replay_finds_a_wrong_score(path, scorecard_model, rows):
    entry = decision(scorecard_model, rows[0])
    header = RecordHeader.FromString(entry.event.header_part)
    score = header.outcome.score
    header.outcome.score += 1
    write(path, scorecard_model, [entry._replace(event=Event.of(header))])
    recorded, again = audit(path, "replay", status=1).split("; replayed")
    assert f"score {score + 1}," in recorded
    assert f"score {score}," in again


def test_a_changed_score_is_told_apart_from_a_changed_action(path, scorecard_model, rows):
    model = scorecard_model
    logged(path, model, rows)
    assert against(path, model) == ["0 of 30 decisions would change; 0 refusals skipped"]
    harsher = with_cards(model, lambda card: replace(card, base_points=card.base_points - 25))
    actions = model.predict_action(rows) != harsher.predict_action(rows)
    changed = (actions | (model.predict(rows) != harsher.predict(rows))).sum()
    assert 0 < actions.sum() <= changed < 30
    lines = against(path, harsher)
    assert lines[0].startswith(f"{changed} of 30 decisions would change")
    only_label = changed - actions.sum()
    assert (
        f"Of these, {actions.sum()} would change action, and {only_label} only prediction" in lines
    )
    assert f"  {30 - changed}  another score" in lines


def test_kinds_are_compared_in_both_directions(path, scorecard_model, loan_model, rows):
    cards = replace(scorecard_model, policy=None)
    same = (cards.predict(rows) == loan_model.predict(rows)).sum()
    logged(path, loan_model, rows)
    logged(path, cards, rows)
    assert against(path, cards)[-1] == f"  {same}  a score, where the record has none"
    assert against(path, loan_model)[-1] == f"  {same}  no score, where the record has one"


@pytest.mark.parametrize(
    ("now", "changes"),
    [
        ({}, []),
        ({"rule_id": "c2"}, ["card"]),
        ({"score": 1, "pd": 0.4}, ["score"]),
        ({"pd": 0.4, "grade": "B"}, ["pd", "grade"]),
        ({"score": None, "pd": None}, ["loses_score"]),
    ],
)
def test_scoring_changes_even_at_a_score_of_zero(now, changes):
    was = {"rule_id": "c1", "score": 0, "pd": 0.5, "grade": "A"}
    assert ScoringChange.between(Outcome(**was), Outcome(**was | now)) == changes


def test_a_verdict_leads_with_action_score_and_pd():
    answer = DecideResponse(action=ACTION_REFER, score=540, pd=0.1379, grade="C")
    assert verdict_lines(answer) == ["REFER: score 540, PD 13.79%, grade C"]
    assert verdict_lines(DecideResponse(score=0, pd=0.5)) == ["score 0, PD 50.00%"]
