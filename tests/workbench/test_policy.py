"""The Policy page. What it shows must be what the saved model then does."""

import json
import re
from html import unescape

import numpy as np
import pandas as pd
import pytest

from loe_serve.operations.applicants import BookSettings
from tests.workbench.support import MARKUP, Files

BOTH_KINDS = pytest.mark.parametrize("kind", ["rules", "scorecard"])
FIGURES = {"Approved": "APPROVE", "Referred": "REFER", "Declined": "DECLINE"}


def shown_figures(page):
    cells = page.locator("[data-figure]").all()
    return {cell.get_attribute("data-figure"): cell.inner_text() for cell in cells}


def actions_of(model, frame):
    return model.actions(model.read({name: column(frame[name]) for name in frame}))


def column(series):
    if series.dtype.kind in "if":
        return series.to_numpy(float)
    return np.where(series.isna(), None, series.to_numpy(object))


def assert_true_of(figures, model, frame):
    """Compare the page's figures with a count of the model's own actions."""
    actions = actions_of(model, frame)
    bad = (frame["outcome"] == "default").to_numpy()[actions == "APPROVE"]
    counted = {name: 100 * (actions == action).mean() for name, action in FIGURES.items()}
    counted["Bad rate"] = 100 * bad.mean() if len(bad) else None
    if "Profit" in figures:
        counted["Profit"] = (~bad).sum() - 4 * bad.sum()
    shown = {name: number(text) for name, text in figures.items()}
    assert shown == pytest.approx(counted, abs=0.0501)


def number(text):
    if text == "\N{EN DASH}":
        return None
    return float(text.replace("\N{MINUS SIGN}", "-").replace(",", "").removesuffix("%"))


def stops_of(bench, path="/policy?among=all"):
    """Each handle's stops, without a browser."""
    listed = re.findall("data-stops='(.*?)'", bench.request("GET", path).text)
    return [json.loads(unescape(text)) for text in listed]


@pytest.fixture
def priced(start):
    return lambda kind: start(kind, book=BookSettings(gain="1", loss="4"))


@BOTH_KINDS
def test_a_cut_off_moved_by_keys_does_what_the_curve_showed(priced, kind):
    bench = priced(kind)
    page = bench.goto("/policy?among=all")
    before = shown_figures(page)
    assert_true_of(before, bench.draft.original, bench.frame)
    handle = page.get_by_role("slider", name="Approval cut-off")
    handle.press("End")
    handle.press("Escape")
    assert shown_figures(page) == before
    handle.press("Home" if handle.get_attribute("aria-valuenow") != "0" else "End")
    previewed = shown_figures(page)
    assert previewed != before
    assert not bench.draft.can_undo
    handle.press("Enter")
    assert shown_figures(bench.settle()) == previewed
    assert page.evaluate("document.activeElement.id") == "approve-handle"
    assert_true_of(previewed, bench.save(), bench.frame)


def test_a_dragged_cut_off_gives_the_figures_of_the_strip_and_can_be_undone(start):
    bench = start("scorecard")
    page = bench.goto("/policy")
    before, field = shown_figures(page), page.get_by_label("Decline up to score")
    score = field.input_value()
    knob = page.locator("#decline-handle text")
    knob.click()
    bench.settle()
    assert not bench.draft.can_undo
    page.mouse.down()
    page.mouse.move(page.locator(".curve").bounding_box()["x"] + 150, 400, steps=3)
    page.mouse.up()
    after = shown_figures(bench.settle())
    assert after != before
    for name, in_strip in (("Approved", "approval-rate"), ("Bad rate", "bad-rate")):
        assert number(after[name]) == pytest.approx(number(bench.figure(in_strip)), abs=0.11)
    assert bench.draft.current.policy.decline_up_to_score == int(field.input_value())
    page.get_by_role("slider", name="Decline cut-off").press("End")
    bench.press("Undo")
    assert (shown_figures(page), field.input_value()) == (before, score)


@pytest.mark.parametrize("kind", ["rules", "scorecard", "derived rules"])
def test_the_stops_of_both_handles_give_their_figures(priced, kind):
    bench = priced(kind)
    bench.post("/policy/add", kind="knock-out", reason="Low", conditions=below("credit_score", 560))
    frame, handles = bench.frame, stops_of(bench)
    assert len(handles) == 2
    for stops in handles:
        for stop in stops[:: max(len(stops) // 4, 1)]:
            answer = bench.post(
                "/policy/cut-offs", **dict(zip(("approve", "decline"), stop["fields"], strict=True))
            )
            assert answer.status == 200 or "there already" in answer.text
            assert_true_of(stop["figures"], bench.draft.current, frame)


def test_a_cut_off_that_is_stated_as_a_pd_stays_so_while_the_other_moves(start):
    bench = start("scorecard")
    page = bench.request("GET", "/policy").text
    approve, decline = (
        int(re.search(f'name="{n}" value="(\\d+)', page)[1]) for n in ("approve", "decline")
    )
    scale = bench.draft.original.scorecard.scale
    assert scale.pd(approve) <= 0.12 < scale.pd(approve - 1)
    assert scale.pd(decline) >= 0.25 > scale.pd(decline + 1)
    bench.post("/policy/cut-offs", approve=approve + 5, decline=decline)
    policy = bench.draft.current.policy
    assert (policy.approve_from_score, policy.decline_up_to_score) == (approve + 5, None)
    assert policy.decline_from == 0.25


def test_the_curve_counts_by_weight_and_leaves_out_unknown_outcomes(start, trained, tmp_path):
    files = trained("plain scorecard").copied_to(tmp_path)
    frame = pd.read_csv(files.data)
    frame["weight"] = frame.index % 3
    frame.loc[::5, "outcome"] = None
    frame.to_csv(tmp_path / "weighted.csv", index=False)
    bench = start(Files(files.model, tmp_path / "weighted.csv"), book=BookSettings(weight="weight"))
    (stops,) = stops_of(bench)
    stop = stops[len(stops) // 2]
    bench.post("/policy/cut-offs", approve=stop["fields"][0], decline=stop["fields"][1])
    approved = frame["weight"] * (actions_of(bench.draft.current, frame) == "APPROVE")
    bad_rate = (
        approved[frame["outcome"] == "default"].sum() / approved[frame["outcome"].notna()].sum()
    )
    shown = [number(stop["figures"][name]) / 100 for name in ("Approved", "Bad rate")]
    assert shown == pytest.approx([approved.sum() / frame["weight"].sum(), bad_rate], abs=0.000501)


def test_a_typed_percentage_is_stored_as_its_decimal(start):
    bench = start("rules")
    bench.post("/policy/cut-offs", approve="12.3%", decline=" 57.7 ")
    policy = bench.draft.current.policy
    assert (policy.approve_up_to, policy.decline_from) == (0.123, 0.577)


def test_targets_choose_the_cut_offs(priced):
    bench = priced("scorecard")

    def figures_at(goal, target=""):
        assert bench.post("/policy/aim", goal=goal, target=target).status == 200
        return bench.draft.figures().main.current

    profits = [stop["figures"]["Profit"] for stop in stops_of(bench, "/policy")[0]]
    assert figures_at("approval-rate", 20).approval_rate == pytest.approx(0.2, abs=0.1)
    assert figures_at("profit").profit >= max(map(number, profits))
    assert figures_at("approval-rate", 100).bad_rate.value > 0.1
    assert figures_at("bad-rate", 10).bad_rate.value <= 0.1


def below(feature, limit, **more):
    line = {"feature": feature, "numbers": "bounded", "high_test": "below", "high": str(limit)}
    return json.dumps([line | more])


@pytest.mark.parametrize(
    ("kind", "overlay", "action"),
    [("rules", "knock-out", "DECLINE"), ("scorecard", "referral", "REFER")],
)
def test_an_overlay_is_added_reworded_and_removed(start, kind, overlay, action):
    bench = start(kind)
    page, frame = bench.goto("/policy?among=all"), bench.frame
    bench.press(f"Add a {overlay}…")
    dialog = page.locator("dialog[open]")
    dialog.get_by_label("Characteristic").select_option("debt_ratio")
    dialog.get_by_label("Test", exact=True).select_option(label="is below")
    dialog.get_by_label("Limit", exact=True).fill("20")
    bench.press(f"Add the {overlay}")
    assert "reason must be filled in" in dialog.get_by_role("alert").inner_text()
    dialog.get_by_label("Reason given").fill("Too little debt")
    bench.press(f"Add the {overlay}")
    listed = page.locator(f"#{overlay}s li")
    listed.get_by_role("button", name="Reword").click()
    dialog.get_by_label("Reason given").fill(MARKUP)
    bench.press("Use this wording", dialog)

    saved, text = bench.save(), listed.inner_text()
    was, now = actions_of(bench.draft.original, frame), actions_of(saved, frame)
    assert set(now[was != now]) == {action}
    assert f"Rows that meet it: {(frame['debt_ratio'] < 20).sum():,}," in text
    assert f"Actions that it changes: {(was != now).sum():,}." in text
    assert MARKUP in text
    assert [own.reason for own in (*saved.policy.knock_outs, *saved.policy.referrals)] == [MARKUP]
    listed.get_by_role("button", name="Remove").click()
    assert bench.settle().locator(f"#{overlay}s li").count() == 0
    assert (actions_of(bench.draft.current, frame) == was).all()


def test_a_knock_out_says_how_many_it_refers_for_a_missing_value(start):
    bench = start("scorecard")
    bench.post("/policy/add", kind="knock-out", reason="x", conditions=below("monthly_income", 900))
    frame = bench.frame
    changed = actions_of(bench.draft.original, frame) != actions_of(bench.draft.current, frame)
    missing = (changed & frame["monthly_income"].isna()).sum()
    expected = f"changes: {changed.sum()}, of which {missing} for a missing value"
    assert expected in bench.request("GET", "/policy?among=all").text


def test_a_features_reasons_are_reworded(start):
    bench, name = start("scorecard"), "months_since_delinquency"
    bench.post("/policy/add", kind="referral", reason="Recent", conditions=below(name, 3))
    page = bench.goto("/policy")
    bench.press(f"Reword {name}")
    dialog = page.locator("dialog[open]")
    assert dialog.get_by_label("Reason if it is -7").input_value() == "No delinquency on record"
    dialog.get_by_label("Reason", exact=True).fill(MARKUP)
    dialog.get_by_label("Reason if it is missing").fill("No bureau file")
    dialog.get_by_label("Code if it is -7").fill("D7")
    bench.press("Use this wording", dialog)
    row = page.get_by_role("row").filter(has=page.get_by_role("rowheader", name=name))
    assert MARKUP in row.inner_text()
    own = bench.save().policy.of(name)
    assert (own.reason, own.reason_if_missing) == (MARKUP, "No bureau file")
    assert [(m.text, m.reason_code) for m in own.meanings] == [("No delinquency on record", "D7")]


def test_a_model_without_a_bad_label_gets_one_and_then_a_policy(start):
    bench = start("plain rules")
    page = bench.goto("/policy")
    bench.press("Name it as bad")
    assert "Choose the outcome" in bench.refusal()
    page.get_by_label("Bad value of outcome").select_option("default")
    bench.press("Name it as bad")
    proposed = shown_figures(page)
    bench.press("Set the cut-offs")
    assert page.get_by_role("button", name="Add a knock-out…").is_visible()
    assert_true_of(proposed, bench.save(), bench.frame)


@pytest.mark.parametrize("kind", ["plain scorecard", "multi-class"])
def test_other_models_without_a_policy_get_one(start, kind):
    bench = start(kind)
    if not bench.draft.original.gives_pd:
        bench.post("/policy/bad-label", label=bench.draft.original.target.classes[1])
    ((*_, stop),) = stops_of(bench)
    bench.post("/policy/cut-offs", approve=stop["fields"][0], decline=stop["fields"][1])
    approved = actions_of(bench.draft.current, bench.frame) == "APPROVE"
    assert 100 * approved.mean() == pytest.approx(number(stop["figures"]["Approved"]), abs=0.0501)


def test_the_page_still_opens_when_a_knock_out_leaves_no_curve(start):
    bench = start("rules")
    bench.post("/policy/add", kind="knock-out", reason="All", conditions=below("credit_score", 999))
    assert "There is no curve" in bench.request("GET", "/policy").text


@pytest.mark.parametrize("kind", ["league", "regression"])
def test_a_model_that_can_have_no_policy_has_no_page(start, kind):
    assert start(kind).request("GET", "/policy").status == 404


REFUSALS = {
    "rules": [
        ("cut-offs", {"approve": 30, "decline": 20}, "cross"),
        ("cut-offs", {"approve": 10, "decline": 101}, "from 0% to 100%"),
        ("cut-offs", {"approve": "nan", "decline": 20}, "must be a number"),
        ("cut-offs", {"approve": 12, "decline": 25}, "there already"),
        ("aim", {"goal": "profit"}, "--gain"),
        ("aim", {"goal": "bad-rate"}, "the target must be"),
        ("remove", {"kind": "referral", "position": 0}, "no referral number 1"),
        ("remove", {"kind": "rule", "position": 0}, "knock-out or a referral"),
        ("reword-feature", {"feature": "nothing"}, "not among the features"),
        (
            "add",
            {
                "kind": "knock-out",
                "reason": "x",
                "conditions": below("debt_ratio", 1, missing=True),
            },
            "cannot test for missing",
        ),
    ],
    "scorecard": [
        ("cut-offs", {"approve": 500, "decline": 500}, "cross"),
        ("cut-offs", {"approve": 500.5, "decline": 400}, "whole number"),
        ("cut-offs", {"approve": 1e30, "decline": 400}, "a score must be from"),
    ],
}


@BOTH_KINDS
def test_a_refused_edit_names_its_cause_and_changes_nothing(start, kind):
    bench = start(kind)
    for name, fields, cause in REFUSALS[kind]:
        answer = bench.post(f"/policy/{name}", **fields)
        assert (answer.status, cause.lower() in answer.text.lower()) == (422, True), answer.text
    assert not bench.draft.can_undo
