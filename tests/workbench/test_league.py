import json
import time

import numpy as np
import pytest
from playwright.sync_api import expect

from loe_serve import LoEClassifier, LoERegressor
from loe_serve.workbench import refit
from tests.operations.test_revise import QUICK, with_setting
from tests.workbench.support import MARKUP, Files

PATIENCE_MS = 120_000


@pytest.fixture
def league_files(loan_book, tmp_path):
    """Writes a league of three experts and its data. `recorded` replaces settings in its file."""

    def write(estimator=None, target="outcome", book=loan_book[:600], **recorded):
        estimator = estimator or LoEClassifier(max_depth=1, **QUICK)
        model = estimator.fit(book.drop(columns=target), book[target]).model_
        for name, value in recorded.items():
            model = with_setting(model, name, json.dumps(value))
        model.save(tmp_path / "league.loe")
        book.to_csv(tmp_path / "book.csv", index=False)
        return Files(tmp_path / "league.loe", tmp_path / "book.csv")

    return write


def column(page, table, position):
    return page.locator(f"{table} tbody tr > :nth-child({position})").all_inner_texts()


def counts(texts):
    return [int(text.replace(",", "")) for text in texts]


def refitted(bench, added=0, **changes):
    """Ask for a refit in the browser, with changes such as freeze=1, and wait for its end."""
    for change, expert in changes.items():
        bench.page.get_by_label(f"Change to expert {expert}").select_option(change)
    bench.page.get_by_label("New experts").select_option(str(added))
    bench.press("Refit the league")
    expect(bench.page.locator("#refit-ending")).to_contain_text("Done", timeout=PATIENCE_MS)
    return bench.settle()


def page_after_refit(bench):
    while "data-refresh" not in bench.request("GET", "/league/progress").text:
        time.sleep(0.02)
    return bench.request("GET", "/league").text


def test_the_saved_league_answers_as_the_page_showed(start, league_files):
    bench = start(league_files())
    original, frame = bench.draft.original, bench.frame
    bench.goto("/league")
    page = refitted(bench, added=1, remove=0, freeze=1, deepen=2)
    saved = bench.save()

    nearest = np.array([saved.decide(row).source for row in frame.to_dict("records")])
    is_right, is_bad = saved.predict(frame) == frame["outcome"], frame["outcome"] == "default"
    territories = [nearest == index for index in range(len(saved.league.experts))]
    assert counts(column(page, "#experts", 2)) == [own.sum() for own in territories]
    assert page.locator("#experts .rate b").all_inner_texts() == [
        f"{is_bad[own].mean():.1%}" for own in territories
    ]
    assert column(page, "#experts", 5) == [f"{is_right[own].mean():.1%}" for own in territories]
    assert bench.figure("approval-rate") == f"{(saved.predict(frame) == 'repaid').mean():.1%}"

    assert saved.league.experts[0].tree == original.league.experts[1].tree
    assert saved.league.experts[0].anchor == original.league.experts[1].anchor
    assert saved.league.experts[1].tree.depth == 2
    (edit,) = saved.edits
    asked = ("removed expert 0", "froze expert 1", "deepened expert 2", "added 1 expert")
    assert edit.changes[:4] == asked
    assert page.get_by_label("Change to expert 0").input_value() == "freeze"
    assert page.get_by_label("Change to expert 1").input_value() == "refit"

    page.get_by_role("link", name="Expert 1").press("Enter")
    expect(page.locator("#expert h2")).to_have_text("How expert 1 answers")
    assert sum(counts(column(page, "#expert", 3))) == territories[1].sum()

    bench.press("Undo")
    assert counts(column(page, "#experts", 2)) == [own.rows for own in original.league.experts]
    assert not page.locator("#refit-ending").inner_text()


def test_a_refit_shows_its_rounds_survives_a_reload_and_can_be_cancelled(start, league_files):
    bench = start(league_files(n_rounds=1_000_000))
    page = bench.goto("/league")
    page.get_by_label("Change to expert 2").select_option("remove")
    page.get_by_role("button", name="Refit the league").press("Enter")
    try:
        bar = page.get_by_role("progressbar")
        expect(bar).not_to_have_attribute("value", "0", timeout=PATIENCE_MS)
        expect(bar).not_to_have_attribute("value", bar.get_attribute("value"), timeout=PATIENCE_MS)
        expect(page.get_by_role("button", name="Cancel")).to_be_focused()
        assert "already under way" in bench.post("/league/refit", change=["refit"] * 3, add=0).text
        bench.goto("/league")
        assert page.get_by_label("Change to expert 2").input_value() == "remove"
    finally:
        bench.press("Cancel")
    expect(page.locator("#refit-ending")).to_contain_text("cancelled", timeout=PATIENCE_MS)
    assert bench.draft.revision == 0
    assert "already ended" in bench.post("/league/cancel").text

    for expert in range(3):
        page.get_by_label(f"Change to expert {expert}").select_option("remove")
    bench.press("Refit the league")
    assert "at least one expert" in page.locator("#refit .refusal").inner_text()


def test_a_refit_is_discarded_if_the_model_changes_meanwhile(start, league_files):
    bench = start(league_files(n_rounds=1_000_000))
    bench.draft.adopt(with_setting(bench.draft.original, "step", "1"), ["changed the step"])
    assert bench.post("/league/refit", change=["refit"] * 3, add=0).status == 200
    bench.draft.undo()
    assert "The refit was discarded" in page_after_refit(bench)
    assert not bench.draft.steps
    assert bench.draft.can_redo


def test_a_fault_in_a_refit_ends_it_and_is_logged(start, league_files, monkeypatch, caplog):
    monkeypatch.setattr(refit, "revise_league", lambda *_: 1 / 0)
    bench = start(league_files())
    bench.post("/league/refit", change=["refit"] * 3, add=0)
    assert "failed unexpectedly" in page_after_refit(bench)
    assert "ZeroDivisionError" in caplog.text


def test_a_refit_leaves_out_the_held_out_rows(start):
    bench = start("league")
    hold_out = bench.draft.original.training.hold_out
    bench.post("/league/refit", change=["deepen", "refit"], add=0)
    assert "Held-out accuracy" in page_after_refit(bench)
    assert sum(own.rows for own in bench.draft.current.league.experts) == hold_out.training_rows
    assert bench.draft.current.training.hold_out == hold_out
    assert not bench.draft.steps[0].warnings


@pytest.mark.parametrize(
    ("estimator", "target", "heading"),
    [
        (LoEClassifier(expert="linear", **QUICK), "outcome", "Coefficient for repaid"),
        (LoEClassifier(expert="linear", **QUICK), "purpose", "Coefficient for car"),
        (LoEClassifier(**QUICK), "purpose", "Then purpose is"),
        (LoERegressor(expert="linear", **QUICK), "debt_ratio", "Coefficient for debt_ratio"),
        (LoERegressor(**QUICK), ["debt_ratio", "credit_score"], "Mean debt_ratio"),
    ],
)
def test_every_kind_of_league_is_shown_and_refitted(
    start, league_files, estimator, target, heading
):
    bench = start(league_files(estimator, target))
    text = bench.request("GET", "/league?expert=nobody").text
    assert heading in text
    assert ('value="deepen"' in text) == (estimator.expert == "tree")
    bench.post("/league/refit", change=["freeze", "remove", "remove"], add=0)
    assert "Done: removed expert 1" in page_after_refit(bench)
    assert len(bench.draft.current.league.experts) == 1
    assert bench.request("GET", "/applicant").text.count("answered, as the nearest") == 2


def test_an_impossible_refit_is_refused(start):
    bench = start("league")
    for changes, added, message in [
        (["refit"], 0, "a change for each expert"),
        (["refit", "melt"], 0, "a change for each expert"),
        (["refit", "refit"], 6, "from 0 to 5 experts"),
        (["refit", "refit"], "some", "must be a whole number"),
    ]:
        answer = bench.post("/league/refit", change=changes, add=added)
        assert answer.status == 422
        assert message in answer.text


def test_a_league_that_cannot_be_refitted_can_be_read(start, league_files, loan_book):
    book = loan_book[:600].rename(columns={"credit_score": MARKUP})
    estimator = LoEClassifier(expert="linear", **QUICK)
    page = start(league_files(estimator, book=book, performance="own")).goto("/league")
    assert "performance function of its own" in page.locator(".refit").inner_text()
    assert not page.locator("#page select, #page img").count()
    assert MARKUP in column(page, "#expert", 1)


def test_other_kinds_have_no_league_page(start):
    assert start("rules").request("GET", "/league").status == 404
