import html

import numpy as np
import pytest
from playwright.sync_api import expect

from loe_serve import Advisor, RuleLoEClassifier
from loe_serve.lending.policy.editing import PolicyEdit
from loe_serve.model.values import pd_text
from loe_serve.workbench.applicant_address import applicant_address
from tests.workbench.support import MARKUP, Files


def answer(page, name, panel="after"):
    return page.locator(f"#{panel} [data-answer={name}]").inner_text()


def follow(bench, name):
    bench.page.get_by_role("link", name=name, exact=True).click()
    return bench.settle()


def words(bench, path):
    reply = bench.request("GET", path)
    assert reply.status == 200
    return " ".join(html.unescape(reply.text).split())


@pytest.mark.parametrize("kind", ["rules", "scorecard"])
def test_a_swap_set_shows_what_the_original_and_the_saved_file_decide(start, kind):
    bench = start(kind)
    original, frame = bench.draft.original, bench.frame
    bench.draft.edit(policy=PolicyEdit(approve_up_to=0.05))
    page = bench.goto("/applicant?old=APPROVE&new=REFER")
    saved = bench.save()
    was, now = original.predict_action(frame), saved.predict_action(frame)
    moved = np.flatnonzero((was == "APPROVE") & (now == "REFER"))

    for place, position in enumerate(moved[:2], start=1):
        if place > 1:
            follow(bench, "Next")
        assert f"Number {place} of the {len(moved):,}" in page.locator("#swap-set").inner_text()
        assert page.locator("#whose").inner_text().startswith(f"Row {position + 1} of")
        decision = saved.decide(frame.iloc[position].to_dict())
        assert (answer(page, "action", "before"), answer(page, "action")) == ("Approve", "Refer")
        assert answer(page, "pd") == pd_text(decision.pd)
        reasons = page.locator("#after [data-part=reasons] li > span").all_inner_texts()
        assert reasons == [own.text for own in Advisor(saved).reasons(decision).reasons] != []
        if kind == "scorecard":
            points = page.locator("#after [data-points]").all_inner_texts()
            assert sum(map(int, points)) == int(answer(page, "score")) == decision.score
        else:
            assert decision.rule.id in page.locator("#after [data-part=working]").inner_text()

    held_out = bench.draft.portfolio.held_out.rows[moved].sum()
    assert f"{held_out} held-out who" in words(
        bench, "/applicant?old=APPROVE&new=REFER&among=held_out"
    )
    bench.press("Undo")
    assert "not among the 0" in page.locator("#swap-set").inner_text()
    assert not page.locator("#before").count()


def test_recourse_can_be_tried_and_the_applicant_is_remembered(start):
    bench = start("scorecard")
    model, advisor = bench.draft.original, Advisor(bench.draft.original)
    rows = bench.frame.to_dict("records")
    number, option = next(
        (number, options[0])
        for number, row in enumerate(rows, start=1)
        if (options := advisor.recourse(model.decide(row)).options)
    )
    page = bench.goto("/applicant")
    page.get_by_label("Row", exact=True).fill(str(number))
    bench.press("Show")
    action = answer(page, "action")
    assert action != "Approve"

    follow(bench, "Try option 1")
    assert (answer(page, "action"), answer(page, "score")) == ("Approve", str(option.score))
    assert (
        f"In the data: {rows[number - 1]['debt_ratio']:g}" in page.locator(".inputs").inner_text()
    )
    bench.goto("/history")
    bench.goto("/applicant")
    assert answer(page, "score") == str(option.score)
    follow(bench, "Back to the data")
    assert answer(page, "action") == action


def test_an_applicant_is_typed_in_and_a_wrong_value_is_named(start):
    bench = start("scorecard")
    model, page = bench.draft.original, bench.goto("/applicant")
    blank = {feature.name: None for feature in model.required}
    follow(bench, "New applicant")
    assert answer(page, "score") == str(model.decide(blank).score)
    assert "was never missing in training" in page.locator("#after").inner_text()

    score = page.get_by_label("credit_score", exact=True)
    page.get_by_label("debt_ratio", exact=True).fill("50")
    score.fill("high")
    score.press("Enter")
    assert "credit_score must be a number" in bench.refusal()
    assert score.input_value() == "high"
    assert not page.locator("#after").count()

    score.fill("1,200")
    score.press("Enter")
    assert not bench.refusal()
    expect(score).to_be_focused()
    typed = blank | {"debt_ratio": 50, "credit_score": 1200}
    assert answer(page, "score") == str(model.decide(typed).score)
    assert "credit_score is outside its valid range" in page.locator("#after").inner_text()


def test_an_example_opens_with_its_text_unchanged(start, loan_book, tmp_path):
    frame = loan_book[:200][["housing"]].rename(columns={"housing": "row"})
    frame["row"] = frame["row"].replace("own", MARKUP)
    labels = frame["row"].map({MARKUP: "<b>yes", "rent": "no"}).rename("y")
    RuleLoEClassifier(random_state=0).fit(frame, labels).model_.save(tmp_path / "m.loe")
    frame.assign(y=labels).to_csv(tmp_path / "d.csv", index=False)
    bench = start(Files(tmp_path / "m.loe", tmp_path / "d.csv"))

    page = bench.goto(applicant_address({"row": MARKUP}))
    bench.press("Decide")
    assert page.get_by_label("row", exact=True).input_value() == MARKUP
    assert answer(page, "label") == "<b>yes"
    assert not page.locator("#page img").count()

    bench.goto(applicant_address({"row": "a boat"}))
    assert page.get_by_label("row", exact=True).input_value() == "a boat"
    assert "No rule holds in full" in page.locator("#after").inner_text()


@pytest.mark.parametrize(
    "kind", ["league", "plain rules", "plain scorecard", "multi-class", "regression"]
)
def test_a_model_without_a_policy_gives_its_prediction(start, kind):
    bench = start(kind)
    (predicted,) = bench.draft.original.predict(bench.frame[6:7])
    shown = f'"value">{predicted:.4g}<' if kind == "regression" else f'"label">{predicted}<'
    text = words(bench, "/applicant?row=7")
    assert f"data-answer={shown}" in text
    assert "Reasons" not in text


def test_a_row_that_does_not_exist_is_refused(start):
    bench = start("rules")
    assert "the rows are 1 to 1,200" in words(bench, "/applicant?row=0")
    assert "no row 1,201" in words(bench, "/applicant?row=1201")
    assert "a whole number" in words(bench, "/applicant?row=1.5")


def test_a_knock_out_on_a_derived_feature_is_explained(start):
    bench = start("derived rules")
    policy = {
        "bad_label": "default",
        "approve_up_to": 0.12,
        "decline_from": 0.25,
        "derived": {"monthly_debt": "monthly_income * debt_ratio / 100"},
        "knock_outs": [{"when": [{"feature": "monthly_debt", "above": 2000}], "reason": MARKUP}],
    }
    bench.draft.edit(policy=PolicyEdit(policy))
    address = "/applicant?row=1&typed=1&v.debt_ratio=50&v.monthly_income="
    before, after = words(bench, address + "5000").split("After the edits", 1)
    assert "A knock-out holds: monthly_debt > 2000" in after
    assert "knock-out" not in before
    assert "<dt>monthly_debt</dt><dd>2500</dd>" in after
    assert MARKUP in after
    assert MARKUP not in bench.request("GET", address + "5000").text
    assert "monthly_debt is missing, so a knock-out cannot be checked" in words(bench, address)
