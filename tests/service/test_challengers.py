import pytest

from loe_serve import Application, Client, DataError
from loe_serve.audit.locations import open_store
from loe_serve.service.runtime.answers import ServedModel
from loe_serve.service.runtime.settings import read_settings
from tests.cases import model_from_case
from tests.commands import loe
from tests.service.support import (
    APPLICANT,
    clause,
    constant_model,
    eventually,
    refusal,
    rule,
    rule_set,
    running_from,
    small_model,
)


def bureau_model():
    """A model that needs an input which `small_model` does not know."""
    features = [{"name": "income", "kind": "number"}, {"name": "bureau", "kind": "number"}]
    low, high = clause("bureau", at_most=600), clause("bureau", above=600)
    return rule_set(features, rule("low", "bad", 90, low), rule("high", "good", 80, high))


def serve(folder, rival, **settings):
    small_model().save(folder / "loans.loe")
    rival.save(folder / "next.loe")
    return running_from(folder, folder / "audit.db", default_model="loans", **settings)


def decisions(folder):
    with open_store(folder / "audit.db") as store:
        return [record for record in store.records() if record.is_decision]


def test_a_shadow_is_recorded_on_every_route_and_changes_no_answer(tmp_path):
    applicant = APPLICANT | {"bureau": 550, "name": "unknown to both"}
    with serve(tmp_path, bureau_model()) as service:
        alone = service.client.decide(applicant)
    with serve(tmp_path, bureau_model(), shadow=["loans=next"]) as service:
        answer = service.client.decide(applicant, request_id="r")
        assert service.client.decide(applicant, request_id="r") == answer
        service.client.decide_batch([applicant])
        list(service.client.decide_stream([applicant]))
        metrics = service.server.runtime.samples()
    answer.decision_id = alone.decision_id
    assert answer == alone
    first, *shadowed = decisions(tmp_path)
    assert len(shadowed) == 3
    for record in shadowed:
        (shadow,) = record.payload.shadows
        assert (shadow.model_digest, shadow.outcome.prediction) == (bureau_model().digest, "bad")
        assert dict(shadow.inputs) == {"bureau": 550}
        assert record.payload.inputs == first.payload.inputs
    assert metrics["loe_shadows", "next", "decided"] == 3
    assert metrics["loe_decisions", "next"] == 0
    loe("audit", "verify", "--audit", tmp_path / "audit.db")
    loe("audit", "replay", "--audit", tmp_path / "audit.db")


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        ({}, "absent feature 'bureau'"),
        ({"bureau": "x"}, "a number"),
        ({"bureau": "x" * 50}, "limit"),
    ],
)
def test_a_shadow_that_cannot_decide_is_recorded_as_failed(tmp_path, extra, cause):
    with serve(tmp_path, bureau_model(), shadow=["loans=next"], max_text_characters=20) as service:
        assert service.client.decide(APPLICANT | extra).prediction == "good"
    (shadow,) = decisions(tmp_path)[0].payload.shadows
    assert cause in shadow.error
    assert not shadow.inputs


def test_a_shadows_own_inputs_are_stored_as_they_were_sent(tmp_path):
    sent = {"zero": 0, "bureau": -1.5, "blank": None, "jöb" * 50: "ü" * 200}
    features = [
        {"name": name, "kind": "number"} for name in ("zero", "bureau", "blank", "absent")
    ] + [{"name": "jöb" * 50, "kind": "category", "categories": ["clerk"]}]
    rival = rule_set(features, rule("low", "bad", 90, clause("bureau", at_most=600)))
    with serve(tmp_path, rival, shadow=["loans=next"]) as service:
        service.client.decide(APPLICANT | sent)
    assert dict(decisions(tmp_path)[0].payload.shadows[0].inputs) == sent


def test_a_fault_in_a_shadow_does_not_reach_the_caller(tmp_path, monkeypatch):
    monkeypatch.setattr(ServedModel, "outcome", lambda *_: 1 / 0)
    with serve(tmp_path, constant_model("bad"), shadow=["loans=next"]) as service:
        assert service.client.decide(APPLICANT).prediction == "good"
    assert decisions(tmp_path)[0].payload.shadows[0].error == "internal error: ZeroDivisionError"


def test_a_shadow_reads_a_shared_input_in_its_own_way(tmp_path):
    features = [{"name": "debt", "kind": "category", "categories": ["10", "20"]}]
    ten, twenty = (clause("debt", values=[text]) for text in ("10", "20"))
    rival = rule_set(features, rule("twenty", "good", 90, twenty), rule("ten", "bad", 80, ten))
    with serve(tmp_path, rival, shadow=["loans=next"]) as service:
        service.client.decide(APPLICANT)
    assert decisions(tmp_path)[0].payload.shadows[0].outcome.prediction == "bad"


def test_a_shadow_and_its_inputs_are_erased_with_the_decision(tmp_path):
    features = [{"name": "job", "kind": "category", "categories": ["clerk"]}]
    rival = rule_set(features, rule("any", "bad", 90, clause("job", values=["clerk"])))
    with serve(tmp_path, rival, shadow=["loans=next"]) as service:
        service.client.decide(APPLICANT | {"job": "falconer"}, subject_ref="c-1")

    def stored():
        return b"".join(file.read_bytes() for file in tmp_path.glob("audit.db*"))

    assert b"falconer" in stored()
    loe("audit", "erase", "--subject", "c-1", "--audit", tmp_path / "audit.db")
    assert b"falconer" not in stored()


def test_replay_checks_a_shadow_and_can_use_its_inputs(tmp_path, monkeypatch):
    with serve(tmp_path, bureau_model(), shadow=["loans=next"]) as service:
        decision_id = service.client.decide(APPLICANT | {"bureau": 550}).decision_id
    replay = ("audit", "replay", "--audit", tmp_path / "audit.db")
    assert decision_id in loe(*replay, "--against", tmp_path / "next.loe").out
    true_outcome = ServedModel.outcome

    def changed(served, decision):
        outcome = true_outcome(served, decision)
        outcome.prediction = "good"
        return outcome

    monkeypatch.setattr(ServedModel, "outcome", changed)
    assert "the shadow 'next'" in loe(*replay, expect=1).out


def test_a_shadow_follows_its_file(tmp_path):
    settings = {"shadow": ["loans=next"], "reload_seconds": 0.01}
    with serve(tmp_path, bureau_model(), **settings) as service:
        for is_stopped, change in (
            (1, (tmp_path / "next.loe").unlink),
            (0, lambda: constant_model("bad").save(tmp_path / "next.loe")),
        ):
            change()
            key = "loe_trial_stopped", "loans", "next", "shadow"
            eventually(lambda: service.server.runtime.samples()[key] == is_stopped)  # noqa: B023
            service.client.decide(APPLICANT)
    digests = [[one.model_digest for one in own.payload.shadows] for own in decisions(tmp_path)]
    assert digests == [[], [constant_model("bad").digest]]


def challenged_subjects(folder, share):
    subjects = [f"c-{number}" for number in range(1000)]
    with serve(folder, constant_model("bad"), challenger=[f"loans=next:{share}"]) as service:
        answers = service.client.decide_batch(
            Application(APPLICANT, subject_ref=one) for one in subjects
        )
    return {one for one, answer in zip(subjects, answers, strict=True) if answer.model == "next"}


def test_subjects_keep_their_arm_across_restarts_and_as_the_share_grows(tmp_path):
    tenth = challenged_subjects(tmp_path, 0.1)
    assert 70 < len(tenth) < 130
    assert tenth == challenged_subjects(tmp_path, 0.1)
    assert tenth < challenged_subjects(tmp_path, 0.5)
    assert not challenged_subjects(tmp_path, 0)
    arms = {(own.header.model, own.header.outcome.arm) for own in decisions(tmp_path)}
    assert arms == {("loans", "champion"), ("next", "challenger")}


def test_who_answers_when_the_challenger_cannot_or_may_not(tmp_path):
    full = APPLICANT | {"bureau": 550}
    both = {"challenger": ["loans=next:1"], "shadow": ["loans=next"]}
    with serve(tmp_path, bureau_model(), **both) as service:
        decide = service.client.decide
        decide(full, subject_ref="c")
        decide(APPLICANT, subject_ref="c")
        decide(full)
        with Client(service.address, model=small_model().digest) as pinned:
            pinned.decide(full, subject_ref="c")
        assert refusal(decide, {}, subject_ref="c").status == "INVALID_ARGUMENT"
    assert [
        (own.header.model, own.header.outcome.arm, len(own.payload.shadows))
        for own in decisions(tmp_path)
    ] == [
        ("next", "challenger", 0),
        ("loans", "fallback", 1),
        ("loans", "unassigned", 1),
        ("loans", "", 1),
    ]
    loe("audit", "replay", "--audit", tmp_path / "audit.db")


def test_a_retry_keeps_its_arm_after_the_split_has_ended(tmp_path):
    def decide(service):
        with Client(service.address, model="loans") as client:
            return client.decide(APPLICANT, subject_ref="c", request_id="r")

    with serve(tmp_path, constant_model("bad"), challenger=["loans=next:1"]) as service:
        first = decide(service)
    with serve(tmp_path, bureau_model()) as service:
        assert decide(service) == first
    assert (first.model, len(decisions(tmp_path))) == ("next", 1)


def test_a_challenger_with_other_labels_gets_no_traffic(tmp_path):
    case = {"training_rows": 1000, "classes": ["no", "yes"]}
    case["features"] = [{"name": "income", "kind": "number"}]
    rival, _ = model_from_case(case | {"rules": [rule("any", "no", 90, clause("income", above=0))]})
    with serve(tmp_path, rival, challenger=["loans=next:1"]) as service:
        assert service.client.decide(APPLICANT, subject_ref="c").model == "loans"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"shadow": ["next"]}, "CHAMPION=SHADOW"),
        ({"shadow": ["a=a"]}, "against itself"),
        ({"shadow": ["a=b", "a=b"]}, "twice"),
        ({"challenger": ["a=b"]}, "from 0 to 1"),
        ({"challenger": ["a=b:10"]}, "from 0 to 1"),
        ({"challenger": ["a=b:nan"]}, "from 0 to 1"),
        ({"challenger": ["a=b:0.1", "a=c:0.1"]}, "only one challenger"),
    ],
)
def test_a_bad_pairing_is_refused(flags, cause):
    with pytest.raises(DataError, match=cause):
        read_settings({"models": "m", "audit": "a"} | flags)


def test_pairings_come_from_the_environment_unless_a_flag_is_given(monkeypatch):
    monkeypatch.setenv("LOE_SHADOW", "a=b, a=c")
    settings = read_settings({"models": "m", "audit": "a", "shadow": (), "challenger": ["a=d:.5"]})
    assert settings.pairings == [("a", "b", None), ("a", "c", None), ("a", "d", 0.5)]
