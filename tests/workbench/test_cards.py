"""The Cards page, on a scorecard whose bins and points are known."""

import html
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from loe_serve import load
from loe_serve.model.clauses import Clause, Range
from loe_serve.model.scorecard.cards import Card
from loe_serve.operations.applicants import BookSettings
from tests.commands import loe
from tests.lending.scorecard_support import (
    AWKWARD,
    HOME,
    INCOME,
    applicants,
    known_scorecard,
    points,
)
from tests.workbench.support import MARKUP, Files

TABLE = applicants(3000)
YOUNG = Card((Clause("age", Range(None, 30)),), 0, (INCOME, HOME), name=MARKUP)
LOW, MIDDLE, HIGH = "income <= 2040 or is missing", "2040 < income <= 4000", "income > 4000"


@pytest.fixture
def open_cards(start, tmp_path):
    """Starts a workbench on these cards and one for everyone else. DATA is `frame`, if given."""

    def open_with(*cards, frame=None, **opening):
        files = Files(tmp_path / "card.loe", tmp_path / "loans.csv")
        known_scorecard(TABLE, *cards).save(files.model)
        (pd.DataFrame(TABLE) if frame is None else frame).to_csv(files.data, index=False)
        return start(files, **opening)

    return open_with


@pytest.fixture
def bench(open_cards):
    return open_cards(YOUNG)


def link(page, name):
    """The link of this name. A characteristic's link also reads out its information value."""
    return page.get_by_role("link", name=re.compile(rf"^{re.escape(name)}( IV [\d.]+)?$"))


def follow(bench, name):
    link(bench.page, name).click()
    return bench.settle()


def shown_bins(bench):
    """The rows, the bad rate and the points in each line of the table, by the bin's text."""
    lines = (
        bench.settle()
        .locator("#bins tbody tr")
        .evaluate_all(
            """rows => rows.map(row => [row.cells[0].innerText.trim(), row.cells[1].innerText,
            row.querySelector(".rate b").innerText, row.cells[5].querySelector("input")?.value])"""
        )
    )
    return {text: (rows, rate, own and int(own)) for text, rows, rate, own in lines}


def shown_points(bench):
    return {text: line[2] for text, line in shown_bins(bench).items()}


def rows_and_rate(rows):
    return f"{len(rows):,}", f"{(rows['outcome'] == 'bad').mean():.1%}"


def drag(bench, slider, share):
    """Drag a histogram's line to this share of its width."""
    bench.page.locator(slider).scroll_into_view_if_needed()
    box, mouse = bench.page.locator(slider).bounding_box(), bench.page.mouse
    mouse.move(box["x"] + box["width"] / 2, box["y"] + 40)
    mouse.down()
    mouse.move(box["x"] + box["width"] * share, box["y"] + 40, steps=3)
    mouse.up()
    bench.settle()


def page_text(bench, query=""):
    answer = bench.request("GET", f"/cards?{query}")
    assert answer.status == 200
    return html.unescape(answer.text)


def test_each_card_shows_its_route_its_plots_and_the_figures_of_its_own_rows(bench):
    page, frame = bench.goto("/"), bench.frame
    young, older = frame[frame["age"] <= 30], frame[frame["age"] > 30]
    assert page.locator(".card-route .chip").all_inner_texts() == ["age <= 30"]
    assert page.locator("#card-rows").inner_text() == f"{len(young):,}"
    assert page.locator("#card-tab-1").text_content() == f"Card 1: {MARKUP}"
    assert shown_bins(bench)[LOW] == (*rows_and_rate(young[~(young["income"] > 2040)]), 0)

    follow(bench, "Card 2")
    assert shown_bins(bench)[HIGH] == (*rows_and_rate(older[older["income"] > 4000]), 50)
    plot = link(page, "income")
    bars = plot.locator("rect.points").evaluate_all("all => all.map(r => r.height.baseVal.value)")
    assert np.array(bars) / max(bars) == pytest.approx([0, 0.4, 1], abs=0.01)
    dots = plot.locator("circle").evaluate_all("all => all.map(dot => dot.cy.baseVal.value)")
    assert dots[0] < dots[1] < dots[2], "a riskier bin's dot is higher"
    assert page.evaluate("(main => main.scrollWidth <= main.clientWidth)(window.page)")


def test_the_saved_file_scores_and_decides_as_the_page_showed(bench):
    page = bench.goto("/cards?card=2")
    approved_at_first = bench.figure("approval-rate")
    follow(bench, f"Split {HIGH}")
    drag(bench, "#cut-slider", 0.25)
    assert not bench.draft.steps, "a drag only places the cut"
    cut = float(page.locator("#cut-value").input_value())
    assert 4200 < cut < 4800
    bench.press("Split")
    page.get_by_label(LOW, exact=True).check()
    page.get_by_label(MIDDLE, exact=True).check()
    bench.press("Merge the ticked bins")
    page.get_by_label(f"Points of income > {cut:g}").fill("75")
    page.get_by_label(f"Points of 4000 < income <= {cut:g}").fill("-10")
    bench.press("Set the points")
    assert page.locator(".was").all_inner_texts() == ["new"] * 3
    income = shown_points(bench)
    assert list(income) == [
        "income <= 4000 or is missing",
        f"4000 < income <= {cut:g}",
        f"income > {cut:g}",
    ]
    assert list(income.values())[1:] == [-10, 75]

    follow(bench, "home: kind")
    page.get_by_role("link", name=re.compile("Split .*rent")).click()
    page.locator("#split").get_by_label(AWKWARD).check()
    bench.press("Move to a new bin")
    page.get_by_label("Points of home: kind is rent").fill("12")
    bench.press("Set the points")
    assert sorted(shown_points(bench).values()) == [0, 12, 30]
    base = int(page.locator("#base-points").inner_text())

    follow(bench, f"Card 1: {MARKUP}")
    follow(bench, "Move age from 30…")
    drag(bench, "#route-slider", 0.4)
    age = float(page.locator(".card-route .chip").inner_text().removeprefix("age <= "))
    assert 35 < age < 42
    approved = bench.figure("approval-rate")

    saved, frame = bench.save(), bench.frame
    older = frame[frame["age"] > age]
    by_income = np.array(list(income.values()))[
        np.searchsorted([4000, cut], older["income"].fillna(0))
    ]
    by_home = older["home: kind"].map({AWKWARD: 0, "rent": 12, "own": 30, "missing": 30})
    decided = decisions(bench, "saved.loe")
    assert decided["score"][older.index].tolist() == (base + by_income + by_home).tolist()
    assert f"{(decided['action'] == 'APPROVE').mean():.1%}" == approved != approved_at_first
    assert points(saved, "income", card=0) == {LOW: 0, MIDDLE: 20, HIGH: 50}


def decisions(bench, name):
    out = bench.files.model.with_name("decisions.csv")
    loe("predict", bench.files.model.with_name(name), bench.files.data, "--out", out)
    return pd.read_csv(out)


def test_bins_are_split_moved_merged_and_scored_by_keyboard_alone(bench):
    page = bench.goto("/cards?card=2&feature=home: kind")

    def tab_to(target, key="Tab"):
        for _ in range(60):
            if target.evaluate("element => element === document.activeElement"):
                return
            page.keyboard.press(key)
        pytest.fail("Tab does not reach it")

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)
            bench.settle()

    tab_to(link(page, "income"))
    press("Enter", "Space")
    assert page.get_by_label(LOW, exact=True).is_checked()
    tab_to(page.get_by_role("link", name=f"Split {HIGH}"))
    press("Enter", "ArrowRight")
    cut = page.locator("#cut-value").input_value()
    press("Enter")
    assert list(shown_points(bench))[-1] == f"income > {cut}"
    assert not page.get_by_label(LOW, exact=True).is_checked()
    assert page.locator(":focus").get_attribute("aria-label").endswith(f"income <= {cut}")
    assert page.locator("#boundary-value").input_value() == cut
    tab_to(page.get_by_label(f"Points of income > {cut}"))
    page.keyboard.type("64")
    press("Enter")

    tab_to(page.get_by_role("link", name="2040", exact=True))
    press("Enter")
    press("ArrowLeft", "ArrowLeft")
    moved, below = page.locator("#boundary-value").input_value(), page.locator("[data-below]")
    promised = below.inner_text()
    press("Enter")
    rows = bench.frame.query(f"age > 30 and income <= {moved}")
    assert float(moved) < 2040
    assert promised.endswith("{} rows, bad rate {}".format(*rows_and_rate(rows)))

    for text in (f"{moved} < income <= 4000", f"income <= {moved} or is missing"):
        tab_to(page.get_by_label(text, exact=True), "Shift+Tab")
        press("Space")
    press("Enter")
    assert list(shown_points(bench).values())[1:] == [50, 64]
    assert shown_points(bench) == points(bench.draft.current, "income")


def test_a_refusal_stands_beside_its_form_and_keeps_what_was_typed(bench):
    page = bench.goto("/cards")
    page.get_by_label(f"Points of {LOW}").fill("5")
    page.get_by_label(f"Points of {HIGH}").fill("many")
    bench.press("Set the points")
    assert "points of bin 3" in page.locator("#points-form .refusal").inner_text()
    assert page.get_by_label(f"Points of {LOW}").input_value() == "5"
    assert not bench.draft.steps
    follow(bench, "Card 2")
    assert shown_points(bench)[LOW] == 0


def test_a_characteristic_is_added_refitted_and_removed_as_loe_edit_does(bench, tmp_path):
    page = bench.goto("/cards?card=2")
    bench.press("Add a characteristic…")
    page.get_by_label("Cuts").fill("40, 55")
    bench.press("Add")
    assert list(shown_points(bench)) == ["age <= 40", "40 < age <= 55", "age > 55"]
    follow(bench, "home: kind")
    bench.press("Remove home: kind")
    page.get_by_label("Round thresholds").fill("500")
    bench.press("Round")
    bench.press("Refit or recalibrate…")
    bench.press("Refit")

    model = bench.files.model
    for step, flags in enumerate(
        [
            ("--add-characteristic", "age:40,55"),
            ("--remove-characteristic", "home: kind"),
            ("--round-to", "income=500"),
            ("--refit",),
        ]
    ):
        out = tmp_path / f"step-{step}.loe"
        loe("edit", model, bench.files.data, "--card", "2", *flags, "--out", out)
        model = out
    assert shown_points(bench) == points(load(model), "income")
    assert bench.save().scorecard == load(model).scorecard


def test_a_finding_appears_beside_the_characteristic_that_breaks_its_direction(start):
    bench = start("scorecard")
    page = bench.goto("/cards?card=2&feature=credit_score")
    page.locator("#points-0").fill("900")
    bench.press("Set the points")
    assert "Risk should fall with credit_score" in page.locator(".bins .findings").inner_text()
    assert page.locator("#bins .was").inner_text().startswith("was ")


def test_a_refit_keeps_the_points_of_ticked_characteristics(bench):
    bench.post("/cards/points", card=2, feature="income", **{"points-2": 150})
    bench.post("/cards/points", card=2, feature="home: kind", **{"points-1": 150})
    assert bench.post("/cards/refit", card=2, keep="income").status == 200
    assert points(bench.draft.current, "income") == {LOW: 0, MIDDLE: 20, HIGH: 150}
    assert max(points(bench.draft.current, "home: kind").values()) < 100


def test_recalibrating_moves_only_the_base_points_of_its_card(bench):
    before = bench.draft.current.scorecard.cards
    raised = {f"points-{at}": one.points + 40 for at, one in enumerate(INCOME.bins)}
    bench.post("/cards/points", card=1, feature="income", **raised)
    bench.post("/cards/recalibrate", card=1)
    first, last = bench.draft.current.scorecard.cards
    assert (first.base_points, last) == (before[0].base_points - 40, before[1])
    assert f"was {before[0].base_points}" in page_text(bench)


@pytest.mark.parametrize(("ticks", "second"), [({"everywhere": "on"}, 35), ({}, 30)])
def test_a_threshold_that_two_routes_share_moves_in_both_if_asked(open_cards, ticks, second):
    route = (Clause("age", Range(None, 30)), Clause("income", Range(None, 3000)))
    bench = open_cards(replace(YOUNG, clauses=route, name=""), YOUNG)
    text = page_text(bench, "route=0")
    assert "Move it on card 2 too" in text
    reaching = bench.frame.query("income <= 3000 and age > 30")
    assert f"Above 30: {len(reaching):,} rows" in text
    bench.post("/cards/threshold", card=1, feature="age", old=30, new=35, **ticks)
    cards = bench.draft.current.scorecard.cards
    assert [card.clauses[0].thresholds for card in cards[:2]] == [[35], [second]]


def test_a_threshold_written_as_below_stays_so(open_cards):
    bench = open_cards(replace(YOUNG, clauses=(Clause("age", Range(None, np.nextafter(30, 0))),)))
    old = re.search(
        r'id="route-form".*?name="old" value="(.*?)"', page_text(bench, "route=0"), re.S
    )
    bench.post("/cards/threshold", card=1, feature="age", old=old[1], new=25)
    assert "age < 25" in page_text(bench)


def test_bad_input_is_refused_with_its_cause_and_changes_nothing(bench):
    home = {"feature": "home: kind"}
    for action, fields, cause in [
        ("merge", {"bin": 1}, "two or more bins"),
        ("merge", {"bin": [0, 2]}, "neighbouring ranges"),
        ("merge", {"bin": [2, 7]}, "no bin 8"),
        ("points", {"points-1": 20}, "type new points"),
        ("points", {"points-1": 2.5}, "whole number"),
        ("points", {"points-1": 50_000}, "within 20,000 points"),
        ("points", {"points-1": 1e30}, "within 1,000,000"),
        ("points", {"card": 3}, "no card 3"),
        ("points", {"feature": "age"}, "no characteristic 'age'"),
        ("cut", {"bin": 1, "new": 5000}, "not inside the bin"),
        ("cut", {"bin": 1, "new": 4000}, "not inside the bin"),
        ("cut", {"bin": 1, "new": "nan"}, "must be a number"),
        ("separate", {"bin": 0, **home}, "choose the values"),
        ("separate", {"bin": 0, "value": [0, 1], **home}, "leave at least one"),
        ("threshold", {"old": 2040, "new": 4500}, "an empty range"),
        ("threshold", {"old": 2040, "new": 2040}, "both 2040"),
        ("threshold", {"feature": "age", "old": 30, "new": 5}, "no row of the data reaches card 1"),
        ("round", {"step": 0}, "above 0"),
        ("add", {}, "a characteristic already"),
        ("add", {"feature": "age", "cuts": "25 20"}, "must rise"),
        ("add", {"feature": "age", "cuts": "20 x"}, "must be a number"),
        ("add", {"feature": "age", "cuts": "100,250"}, "one number or several"),
        ("recalibrate", {}, "change nothing"),
    ]:
        answer = bench.post(f"/cards/{action}", **{"card": 1, "feature": "income", **fields})
        assert answer.status == 422, action
        assert cause.lower() in answer.text.lower()
    assert bench.draft.revision == 0


def test_missing_can_be_taken_out_of_a_range(bench):
    bench.post("/cards/separate", card=1, feature="income", bin=0, value=0)
    expected = {"income <= 2040": 0, MIDDLE: 20, HIGH: 50, "income is missing": 0}
    assert points(bench.draft.current, "income", card=0) == expected


def test_the_page_outlives_what_its_address_names(bench):
    assert "Who gets card 1" in page_text(bench, "card=9&feature=gone&split=x&route=-1&boundary=7")
    for feature in ("income", "home: kind"):
        assert bench.post("/cards/remove", card=1, feature=feature).status == 200
    assert "has no characteristics" in page_text(bench, "feature=income&split=0")
    assert bench.post("/cards/add", card=1, feature="income").status == 200


def test_other_data_is_counted_with_its_weights_and_its_new_values(open_cards):
    frame = pd.DataFrame(TABLE)[:1000].query("age > 30")
    frame = frame.assign(weight=np.where(frame["outcome"] == "bad", 1, 4))
    frame.loc[frame.index[:50], "home: kind"] = MARKUP
    bench = open_cards(YOUNG, frame=frame, book=BookSettings(weight="weight"))
    assert "cannot be cut" in page_text(bench, "card=1&split=1"), "no row reaches this card"
    bench.goto("/cards?card=2&feature=home: kind")
    rate = np.average(frame["outcome"][:50] == "bad", weights=frame["weight"][:50])
    assert shown_bins(bench)["any other value"][:2] == ("50", f"{rate:.1%}")


def test_a_scorecard_without_a_policy_has_the_page_and_a_rule_set_does_not(start):
    bench = start("plain scorecard")
    feature = bench.draft.current.scorecard.cards[0].characteristics[0].feature
    assert bench.post("/cards/points", card=1, feature=feature, **{"points-0": 321}).status == 200
    assert 'value="321"' in page_text(bench)
    assert start("plain rules").request("GET", "/cards").status == 404
