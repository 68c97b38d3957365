"""The journal loses no edit, and saving overwrites no file."""

import os
import signal
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pandas as pd
import pytest

from loe_serve import load
from loe_serve.errors import DataError
from loe_serve.lending.policy.cut_offs import CutOffs
from loe_serve.lending.policy.editing import PolicyEdit
from loe_serve.lending.review.rule_set.changes import PinRule, UnpinRule
from loe_serve.workbench.draft import ModelDraft
from loe_serve.workbench.journal import Journal, Step
from tests import routes
from tests.commands import loe

NOBODY = 65534
# Adds one step, and dies while a second is partly on disk.
KILLED_WHILE_WRITING = """
import os, signal, sys
from pathlib import Path
from loe_serve import load
from loe_serve.workbench.journal import Journal, Step

journal, model = Journal(Path(sys.argv[1]), "model", "rows"), load(sys.argv[2])
journal.append(Step(("kept",), (), model))
Journal._write_place = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
journal.append(Step(("more than SQLite holds in memory" * 200_000,), (), model))
"""


@pytest.fixture
def files(trained, tmp_path):
    return trained("scorecard").copied_to(tmp_path)


@pytest.fixture
def draft(files):
    with ModelDraft.open(files.model, files.data) as opened:
        approve_up_to(opened, 0.05)
        yield opened


def approve_up_to(draft, rate):
    return draft.edit(policy=PolicyEdit(approve_up_to=rate))


def reopened(draft, **settings):
    draft.close()
    return ModelDraft.open(draft.model_path, draft.data_path, **settings)


@contextmanager
def without_root():
    """Root may write to a read-only folder, so act as an ordinary user."""
    user = os.geteuid()
    os.seteuid(user or NOBODY)
    try:
        yield
    finally:
        os.seteuid(user)


def test_a_restart_keeps_the_steps_the_undone_ones_and_what_was_saved(draft):
    draft.save(draft.suggested_path, "Tester", "")
    approve_up_to(draft, 0.07)
    assert draft.has_unsaved_changes
    draft.undo()
    before = draft.steps, draft.undone, draft.revision, draft.figures()
    with reopened(draft) as again:
        assert (again.steps, again.undone, again.revision, again.figures()) == before
        assert not again.has_unsaved_changes
        assert again.redo().model.policy.approve_up_to == 0.07


def test_a_kill_in_the_middle_of_a_write_keeps_the_earlier_steps(files, tmp_path):
    path = tmp_path / "killed.draft"
    run = subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING, path, files.model])
    assert run.returncode == -signal.SIGKILL
    assert path.stat().st_size > 1_000_000
    with closing(Journal(path, "model", "rows")) as journal:
        assert journal.steps == (Step(("kept",), (), load(files.model)),)
        assert journal.place.done == 1


def test_a_second_workbench_on_one_draft_is_refused(draft, files, tmp_path):
    with pytest.raises(DataError, match="another workbench is using"):
        ModelDraft.open(files.model, files.data)
    with ModelDraft.open(files.model, files.data, journal=tmp_path / "own.draft") as other:
        assert not other.steps
    approve_up_to(draft, 0.07)
    with reopened(draft) as again:
        assert len(again.steps) == 2


def test_a_draft_without_edits_leaves_no_file_and_closing_it_again_harms_no_other(files, tmp_path):
    with ModelDraft.open(files.model, files.data) as unused:
        pass
    assert list(tmp_path.iterdir()) == [files.model]
    with reopened(unused) as second:
        unused.close()
        assert second.journal_path.exists()


def test_edits_of_a_model_that_was_replaced_are_refused_and_kept(draft, files):
    content = files.model.read_bytes()
    draft.current.save(files.model)
    with pytest.raises(DataError, match=f"another model.*{draft.original.digest[:12]}.*--draft"):
        reopened(draft)
    files.model.write_bytes(content)
    with reopened(draft) as again:
        assert again.steps == draft.steps


def test_edits_that_were_counted_on_other_rows_are_refused_and_kept(draft, files, tmp_path):
    draft.close()
    pd.read_csv(files.data)[:-50].to_csv(tmp_path / "fewer.csv", index=False)
    with pytest.raises(DataError, match=r"counted on other rows.*--draft"):
        ModelDraft.open(files.model, tmp_path / "fewer.csv")
    with reopened(draft) as again:
        assert again.steps == draft.steps


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-5000])


def running(statement):
    def run(path):
        with closing(sqlite3.connect(path)) as database:
            database.executescript(statement)

    return run


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (cut_short, "is damaged"),
        (running("UPDATE steps SET model = substr(model, 1, 200)"), "is damaged"),
        (running("UPDATE steps SET texts = '['"), "is damaged"),
        (running("DELETE FROM steps"), "is damaged"),
        (running("DELETE FROM place"), "is damaged"),
        (running("DELETE FROM origin"), "is damaged"),
        (running("PRAGMA user_version = 2"), "from a newer release"),
        (running("PRAGMA application_id = 0"), "is not a workbench's draft"),
        (lambda path: path.write_text("some notes\n" * 50), "is not a workbench's draft"),
    ],
)
def test_a_file_that_cannot_be_taken_up_is_refused_and_left_alone(draft, damage, message):
    draft.close()
    damage(draft.journal_path)
    content = draft.journal_path.read_bytes()
    with pytest.raises(DataError, match=f"{message}.*--draft"):
        reopened(draft)
    assert draft.journal_path.read_bytes() == content


def test_a_read_only_folder_is_refused_before_any_edit(files):
    with tempfile.TemporaryDirectory() as name:
        folder, step = Path(name), Step(("a step",), (), load(files.model))
        with closing(Journal(folder / "earlier.draft", "model", "rows")) as journal:
            journal.append(step)
        journal.path.chmod(0o666)
        folder.chmod(0o555)
        for path in (journal.path, folder / "new.draft"):
            with without_root(), pytest.raises(DataError, match="a writable file with --draft"):
                Journal(path, "model", "rows")


def test_an_edit_that_cannot_be_kept_is_not_made(draft):
    draft._journal._database.execute("PRAGMA max_page_count = 1")
    with pytest.raises(DataError, match="disk is full.*nothing was changed"):  # noqa: RUF043
        approve_up_to(draft, 0.07)
    assert draft.current.policy.approve_up_to == 0.05
    with reopened(draft) as again:
        assert again.steps == draft.steps


def test_saving_overwrites_nothing(draft, files, tmp_path):
    (tmp_path / "link.loe").symlink_to(files.model)
    (tmp_path / "loans-v2.loe").symlink_to(tmp_path / "absent.loe")
    (tmp_path / "folder").mkdir()
    before, content = sorted(tmp_path.iterdir()), files.model.read_bytes()
    for path in before:
        with pytest.raises(DataError, match="already exists"):
            draft.save(path, "Tester", "")
    for name in ("absent/new.loe", "loans.loe/new.loe", "x" * 300, "a\0b"):
        with pytest.raises(DataError, match="cannot"):
            draft.save(tmp_path / name, "Tester", "")
    assert (sorted(tmp_path.iterdir()), files.model.read_bytes()) == (before, content)
    assert draft.has_unsaved_changes
    assert draft.suggested_path.name == "loans-v3.loe"


def test_a_saved_model_records_the_steps_in_force_and_is_served(draft, files):
    approve_up_to(draft, 0.06)
    approve_up_to(draft, 0.07)
    draft.undo()
    draft.save(path := draft.suggested_path, "A. Tester", "Tighter")
    (record,) = load(path).edits
    assert (record.author, record.note) == ("A. Tester", "Tighter")
    assert record.parent_digest == load(files.model).digest
    assert record.changes == (
        "approve_up_to: 0.12 -> 0.05",
        "approve_up_to: 0.05 -> 0.06",
        "counted on 900 rows",
    )
    row = pd.read_csv(files.data).dropna().drop(columns=["outcome", "sex"]).iloc[0].to_dict()
    answer, expected = routes.served(path, row), draft.current.decide(row)
    assert answer.score == expected.score
    assert answer.model_digest == load(path).digest


def test_the_history_claims_no_count_that_was_not_made(draft):
    draft.undo()
    original = draft.original
    draft.move_cut_offs(CutOffs(0.05, 0.25))
    (record,) = draft.save(draft.suggested_path, "Tester", "").edits
    assert record.changes == ("approve_up_to: 0.12 -> 0.05",)
    assert record.data_fingerprint == original.training.data_fingerprint


def test_a_saved_model_has_the_lowest_format_that_it_needs(tmp_path):
    low, high = ({"feature": "income", "range": {key: 5}} for key in ("at_most", "above"))
    path = routes.write_rules(tmp_path, range(10), [*"aaaaaabbbb"], ("a", low), ("b", high))
    rule = load(path).rules[0].id
    loe("edit", path, tmp_path / "data.csv", "--pin", rule, "--out", tmp_path / "pinned.loe")
    with ModelDraft.open(tmp_path / "pinned.loe", tmp_path / "data.csv") as draft:
        for change, version in ((UnpinRule(rule), 1), (PinRule(rule), 2)):
            draft.edit([change])
            draft.save(new := draft.suggested_path, "Tester", "")
            assert load(new).format_version == version
            assert load(new).edits[:-1] == draft.original.edits
