from collections import Counter
from dataclasses import replace

from google.protobuf.struct_pb2 import Struct
from hypothesis import given
from hypothesis import strategies as st

from loe_serve.audit.records import value_json
from loe_serve.model.messages import from_message
from loe_serve.model.scorecard.cards import Scorecard
from loe_serve.service.processes.prometheus import exposing
from loe_serve.service.runtime.answers import ServedModel
from loe_serve.service.runtime.kinds import scorecard as scorecard_answers
from loe_serve.service.runtime.settings import Settings
from loe_serve.v1.audit_pb2 import RecordHeader
from loe_serve.v1.decision_pb2 import MATCH_FULL, REASON_BASIS_POINTS
from loe_serve.v1.model_pb2 import ACTION_APPROVE, MODEL_KIND_RULE_SET, MODEL_KIND_SCORECARD, Action
from tests import scorecards, strategies
from tests.service.support import free_port, running, scrape


def applicants(book, count):
    return book.drop(columns="outcome").head(count).to_dict("records")


def answered(served, row):
    inputs = Struct()
    inputs.update(row)
    return served.answer(inputs, "", trace=True)


def traced(clauses):
    return [(c.feature, value_json(c.observed), c.held) for c in clauses]


@given(
    scorecards.with_policies | scorecards.without_policies,
    st.lists(strategies.rows, min_size=8, max_size=8),
)
def test_the_trace_is_the_printed_card_applied_to_the_row(model, rows):
    served, cards = ServedModel("m", model), model.scorecard.cards
    for row in rows:

        def holds(clause, row=row):
            return clause.holds(model.by_name[clause.feature], row[clause.feature])

        answer = answered(served, row)
        response, trace = answer.response, answer.response.trace
        at = next(at for at, card in enumerate(cards) if all(map(holds, card.clauses)))
        card = cards[at]
        assert (response.rule.id, response.rule.rank) == (card.id, at + 1)
        assert traced(trace.clauses) == [(c.feature, row[c.feature], True) for c in card.clauses]
        assert [(other.id, traced(other.failed)) for other in trace.passed_over] == [
            (other.id, [(c.feature, row[c.feature], False) for c in other.clauses if not holds(c)])
            for other in cards[:at]
        ]
        lines = trace.scorecard.characteristics
        for own, line in zip(card.characteristics, lines, strict=True):
            assert (line.feature, value_json(line.observed)) == (own.feature, row[own.feature])
            assert line.observed.WhichOneof("kind")
            assert line.baseline_points == own.baseline
            found = next((one for one in own.bins if holds(one.clause)), None)
            assert line.unseen == (found is None) != line.HasField("bin_index")
            if found:
                assert own.bins[line.bin_index] == found
                text = found.clause.text(model.by_name[own.feature])
                assert (line.bin, line.points) == (text, found.points)
            else:
                assert (line.bin, line.points) == ("", own.unseen_points)
        assert trace.scorecard.base_points + sum(line.points for line in lines) == response.score
        assert response.pd == response.probabilities["bad"]
        assert response.pd == model.scorecard.scale.pd(response.score)
        outcome = RecordHeader.FromString(answer.event.header_part).outcome
        for field in ("score", "pd", "grade", "action", "prediction", "match"):
            assert getattr(outcome, field) == getattr(response, field)


def test_every_method_gives_the_models_answer(routed_scorecard_model, loan_book, tmp_path):
    model, rows = routed_scorecard_model, applicants(loan_book, 40)
    with running(model, tmp_path / "audit.db") as service:
        single = [service.client.decide(row, request_id=f"r{n}") for n, row in enumerate(rows)]
        others = service.client.decide_batch(rows), list(service.client.decide_stream(rows))
        assert service.client.decide(rows[0], request_id="r0") == single[0]
        assert len(service.records()) == 3 * len(rows)
    assert {answer.rule.name for answer in single} == {"stretched renters", "other renters", ""}
    assert any(answer.reasons for answer in single)
    for row, answer, *same in zip(rows, single, *others, strict=True):
        decision = model.decide(row)
        card = model.scorecard.cards[decision.source]
        assert (answer.score, answer.pd, answer.grade) == (
            decision.score,
            decision.pd,
            decision.grade,
        )
        assert (Action.Name(answer.action), answer.match) == (
            f"ACTION_{decision.action}",
            MATCH_FULL,
        )
        assert answer.rule.bad_rate == model.target.bad_rate(card.counts)
        assert answer.rule.coverage == card.counts.total_rows / len(loan_book)
        assert bool(answer.reasons) == (answer.action != ACTION_APPROVE)
        assert answer.reason_basis == (REASON_BASIS_POINTS if answer.reasons else 0)
        for other in same:
            other.decision_id = answer.decision_id
            assert other == answer


def test_class_weights_move_the_label_and_not_the_pd(scorecard_model, loan_book):
    target = scorecard_model.target
    weights = tuple(1e6 if at == target.bad_class else 1.0 for at in range(2))
    weighted = replace(scorecard_model, target=replace(target, class_weights=weights))
    row = max(applicants(loan_book, 20), key=lambda row: scorecard_model.decide(row).score)
    plain, moved = (
        answered(ServedModel("m", m), row).response for m in (scorecard_model, weighted)
    )
    assert (moved.prediction, moved.pd) == ("default", plain.pd)
    assert plain.prediction != "default"


def test_recourse_gives_the_score_that_the_changes_reach(scorecard_model, loan_book, tmp_path):
    with running(scorecard_model, tmp_path / "audit.db") as service:
        found = [
            (row, option)
            for row in applicants(loan_book, 30)
            for option in service.client.find_recourse(row).options
        ]
        assert found
        for row, option in found:
            changes = {change.feature: value_json(change.needed) for change in option.changes}
            after = service.client.decide(row | changes)
            assert after.action == ACTION_APPROVE
            assert (option.score, option.pd) == (after.score, after.pd)
            assert option.rule_id == after.rule.id


def test_get_model_gives_the_kind_and_the_cards(routed_scorecard_model, service):
    model = routed_scorecard_model
    description = ServedModel("m", model).description
    assert description.kind == MODEL_KIND_SCORECARD
    assert from_message(description.scorecard, Scorecard) == model.scorecard
    assert [c.id for c in description.scorecard.cards] == [c.id for c in model.scorecard.cards]
    rule_set = service.client.get_model()
    assert (rule_set.kind, rule_set.HasField("scorecard")) == (MODEL_KIND_RULE_SET, False)


def test_a_rule_set_gives_no_score(service):
    answer = service.client.decide({"income": 5000, "debt": 10, "housing": "own"})
    assert not {"score", "pd", "grade"} & {field.name for field, _ in answer.ListFields()}
    assert not answer.trace.HasField("scorecard")


def test_metrics_count_by_card_band_and_grade(routed_scorecard_model, loan_book, tmp_path):
    model, rows, port = routed_scorecard_model, applicants(loan_book, 100), free_port()
    with running(model, tmp_path / "audit.db") as service:
        answers = service.client.decide_batch(rows)
        with exposing(Settings(models="m", audit="a"), port, service.server.runtime.samples):
            samples = scrape(port)

    def counts(name, label):
        return {key[label]: n for key, n in samples.items() if key[0] == f"loe_{name}_total"}

    bands = model.decide_table(model.read(rows)).segments
    assert counts("score_bands", 1) == Counter(model.predictor.segments[at].name for at in bands)
    assert counts("grades", 1) == Counter(answer.grade for answer in answers)
    assert counts("rules_fired", 3) == Counter(answer.rule.id for answer in answers)
    assert counts("actions", 1) == Counter(action.lower() for action in model.predict_action(rows))


def test_the_cache_of_summaries_is_bounded(scorecard_model, loan_book, monkeypatch):
    monkeypatch.setattr(scorecard_answers, "_CACHED_SUMMARIES", 3)
    served, rows = ServedModel("m", scorecard_model), applicants(loan_book, 30)
    scores = [answered(served, row).response.score for row in rows]
    assert scores == scorecard_model.predict_score(rows).tolist()
    assert len(served._builder._summaries) <= 3 < len(set(scores))
