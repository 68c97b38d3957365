from dataclasses import replace

import pytest

from loe_serve import load
from loe_serve.workbench.sentences import difference
from tests.commands import loe
from tests.workbench.support import MARKUP, tighten


@pytest.mark.parametrize("model", ["rules", "scorecard"])
def test_edits_outlive_a_restart_and_the_saved_file_decides_as_the_strip_showed(start, model):
    bench = start(model)
    original = bench.files.model.read_bytes()
    tighten(bench)
    tighten(bench, 0.2)
    page = bench.goto("/history")
    loose = bench.figure("approval-rate")
    page.keyboard.press("Control+z")
    tight = bench.figure("approval-rate")
    assert tight != loose
    assert page.get_by_role("status").inner_text() == "Undone: PD to approve up to: 0.0001 -> 0.2."
    bench.stop()

    bench = start(bench.files)
    page = bench.goto("/history")
    assert bench.figure("approval-rate") == tight
    assert "0.12 -> 0.0001" in page.locator(".steps li:not(.undone)").inner_text()
    assert "0.0001 -> 0.2" in page.locator(".steps li.undone").inner_text()
    page.keyboard.press("Control+Shift+z")
    assert bench.figure("approval-rate") == loose
    assert page.locator("#save-state").inner_text() == "2 edits, not saved"

    saved = bench.save(author="A. Tester", note="Approve more")
    held_out = bench.frame[bench.draft.portfolio.held_out.rows]
    assert f"{(saved.predict_action(held_out) == 'APPROVE').mean():.1%}" == loose
    moved = saved.predict_action(held_out) != load(bench.files.model).predict_action(held_out)
    assert bench.figure("swaps") == str(moved.sum())
    assert (saved.edits[-1].author, saved.edits[-1].note) == ("A. Tester", "Approve more")
    assert saved.digest in page.locator("#notices").inner_text()
    assert page.locator("#save-state").inner_text() == "Saved"
    assert bench.files.model.read_bytes() == original


def test_saving_by_keyboard_shows_the_diff_and_a_refusal_keeps_what_was_typed(start):
    bench = start()
    original = bench.files.model.read_bytes()
    tighten(bench)
    page = bench.goto("/impact")
    page.keyboard.press("Control+s")
    shown = bench.settle().locator("#save-dialog .differences li > :last-child").all_inner_texts()
    page.keyboard.type(MARKUP)
    page.keyboard.press("Enter")
    assert bench.refusal() == "Note must be filled in."
    for text in (MARKUP, bench.files.model.name):
        page.keyboard.press("Tab")
        page.keyboard.type(text)
    page.keyboard.press("Enter")
    assert "loans.loe" in bench.settle().locator("#save-form .refusal").inner_text()
    assert bench.files.model.read_bytes() == original
    page.keyboard.press("Control+a")
    page.keyboard.type("new.loe")
    page.keyboard.press("Enter")
    assert not bench.settle().locator("#save-dialog").is_visible()

    saved = bench.files.model.with_name("new.loe")
    printed = loe("diff", bench.files.model, saved).out.splitlines()
    models = load(bench.files.model), load(saved)
    assert shown == [difference(line.removeprefix("~ "), *models) for line in printed]
    again = start(replace(bench.files, model=saved))
    assert again.goto("/history").locator(".facts").inner_text().count(MARKUP) == 2


def test_a_tab_that_shows_an_older_model_cannot_change_the_newer_one(start):
    bench = start()
    tighten(bench)
    page = bench.goto("/history")
    tighten(bench, 0.2)
    bench.press("Undo")
    assert "another tab" in bench.refusal()
    assert len(bench.draft.steps) == page.locator(".steps li").count() == 2
    page.get_by_role("button", name="Undo").dblclick()
    assert (bench.refusal(), bench.draft.steps) == ("", ())


def test_a_file_that_cannot_be_written_is_refused_and_no_edit_is_lost(start):
    bench = start()
    tighten(bench)
    for name in ("", ".", "new/", "no/folder.loe", "a\0b", "x" * 300, "loans.loe.draft"):
        assert bench.post("/history/save", author="A", note="B", path=name).status == 422, name
    assert bench.draft.has_unsaved_changes


def test_a_typed_path_may_start_at_home_and_leave_out_the_ending(start, tmp_path, monkeypatch):
    bench = start()
    tighten(bench)
    monkeypatch.setenv("HOME", str(tmp_path))
    answer = bench.post("/history/save", author="A", note="B", path="~/stricter")
    assert f"Saved {tmp_path / 'stricter.loe'}, " in answer.text
    assert load(tmp_path / "stricter.loe").edits[-1].note == "B"
