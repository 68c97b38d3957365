"""The draft's edits and figures, against what the commands give for the same files."""

import json
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pytest

from loe_serve import load
from loe_serve.errors import DataError
from loe_serve.evaluation.fairness.splitting import GroupSpec
from loe_serve.lending.policy.config import KnockOutConfig
from loe_serve.lending.policy.cut_offs import CutOffs
from loe_serve.lending.policy.editing import PolicyEdit
from loe_serve.lending.review.policy_edits import AddKnockOut, RewordFeature
from loe_serve.lending.review.thresholds import RoundThresholds
from loe_serve.operations.applicants import BookSettings
from loe_serve.operations.diff import count_swaps
from loe_serve.operations.edit import edit_file
from loe_serve.tables.options import ReadOptions
from loe_serve.train.league.revision import Revision
from loe_serve.workbench.draft import ModelDraft, StaleRevisionError
from loe_serve.workbench.refit import Refitter
from tests.commands import loe
from tests.workbench.support import Files

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

PROFIT = BookSettings(gain="0.01*credit_score", loss="30")
PROFIT_FLAGS = ("--gain", "0.01*credit_score", "--loss", "30")
CUT_OFFS = PolicyEdit(bad_label="default", approve_up_to=0.08, decline_from=0.3)
KNOCK_OUT = AddKnockOut(
    KnockOutConfig(when=[{"feature": "purpose", "one_of": ["car", "boat"]}], reason="No vehicles")
)


@pytest.fixture
def opened(trained, tmp_path):
    """Opens a draft of a model in MODELS, on its training file or on a frame of other rows."""
    drafts = []

    def open_draft(model, rows=None, **settings):
        files = trained(model).copied_to(tmp_path) if isinstance(model, str) else model
        if rows is not None:
            files = replace(files, data=tmp_path / "other.csv")
            rows.to_csv(files.data, index=False)
        drafts.append(ModelDraft.open(files.model, files.data, **settings))
        return drafts[-1]

    yield open_draft
    for draft in drafts:
        draft.close()


@pytest.fixture
def rows(trained):
    return pd.read_csv(trained("rules").data)


def saved(draft):
    draft.save(path := draft.suggested_path, "Tester", "A test")
    return path


def report(model, data, *flags):
    loe("report", model, data, "--out", model.with_name("report.html"), *flags)
    return json.loads(model.with_name("report.json").read_text())


def strategy(model, data, *flags):
    return json.loads(loe("strategy", model, data, "--json", *flags).out)["current"]


def assert_equals_strategy(results, point):
    for name in ("approval_rate", "referral_rate", "decline_rate", "profit"):
        assert getattr(results, name) == pytest.approx(point[name]), name
    assert asdict(results.bad_rate) == pytest.approx(point["bad_rate"])


def assert_edits_as_the_command_does(draft, changes, policy=None, **settings):
    draft.edit(changes, policy)
    files = draft.model_path, changes, draft.data_path, ReadOptions()
    expected = edit_file(*files, policy=policy, author="Tester", note="A test", **settings)
    assert load(saved(draft)).digest == expected.model.digest


@pytest.mark.parametrize("model", ["rules", "scorecard", "plain rules", "derived rules"])
def test_a_saved_edit_is_the_file_that_loe_edit_writes(opened, model):
    assert_edits_as_the_command_does(opened(model), [KNOCK_OUT], CUT_OFFS)


@pytest.mark.parametrize("model", ["multi-class", "regression"])
def test_a_model_that_approves_nobody_is_counted_as_loe_edit_does(opened, rows, model):
    assert_edits_as_the_command_does(opened(model, pd.concat([rows, rows])), [])


@pytest.mark.parametrize("model", ["rules", "scorecard"])
def test_the_figures_are_those_of_report_strategy_and_diff(opened, model):
    draft = opened(model, book=PROFIT, groups=[GroupSpec("sex"), GroupSpec("job")])
    draft.edit([KNOCK_OUT], CUT_OFFS)
    draft.edit([RewordFeature("debt_ratio", "Too much debt")])
    figures, data, new = draft.figures(), draft.data_path, saved(draft)
    for side, path in (("original", draft.model_path), ("current", new)):
        held_out, everyone = getattr(figures.held_out, side), getattr(figures.everyone, side)
        assert_equals_strategy(held_out, strategy(path, data, *PROFIT_FLAGS, "--held-out"))
        assert_equals_strategy(everyone, strategy(path, data, *PROFIT_FLAGS))
    reported = report(new, data, "--group", "sex", "--group", "job")
    assert figures.main.rows == reported["model"]["rows"] == 300
    assert figures.main.current.gini.value == pytest.approx(reported["performance"]["gini"])
    for ours, theirs in zip(figures.everyone.current.impacts, reported["fairness"], strict=True):
        for group, expected in zip(ours.groups, theirs["groups"], strict=True):
            assert (group.value, group.rows) == (expected["value"], expected["rows"])
            assert group.approval_rate == pytest.approx(expected["approval_rate"])
            assert group.impact_ratio.value == pytest.approx(expected["impact_ratio"])
    swaps = count_swaps(draft.original, load(new), data, ReadOptions())
    assert swaps.moved_rows
    assert draft.diff().swaps == replace(swaps, unseen_rows={})


@pytest.mark.parametrize("model", ["league", "multi-class", "regression"])
def test_other_models_have_the_figures_of_the_report(opened, model):
    draft = opened(model)
    results = draft.figures().main.current
    expected = report(draft.model_path, draft.data_path)["performance"]
    assert results.mae == pytest.approx(expected.get("mae"))
    assert results.accuracy == pytest.approx(expected.get("accuracy", {}).get("value"))
    if model == "league":  # The others have no bad class to rank by.
        assert results.gini.value == pytest.approx(expected["gini"])


def test_a_swap_sets_rows_are_those_whose_action_changes(opened, rows):
    draft = opened("rules")
    draft.edit([KNOCK_OUT])
    before, after = (model.predict_action(rows) for model in (draft.original, draft.current))
    expected = (before == "APPROVE") & (after == "DECLINE")
    assert expected.any()
    assert draft.swap_rows("APPROVE", "DECLINE").tolist() == expected.tolist()
    assert not draft.swap_rows("APPROVE", "no such answer").any()


@pytest.mark.parametrize(("model", "label"), [("plain rules", "repaid"), ("multi-class", "car")])
def test_bad_rates_follow_a_bad_label_that_an_edit_names(opened, model, label):
    draft = opened(model)
    draft.edit(policy=PolicyEdit(bad_label=label, approve_up_to=0.9, decline_from=0.95))
    assert_equals_strategy(draft.figures().main.current, strategy(saved(draft), draft.data_path))
    outcomes = pd.read_csv(draft.data_path)[draft.original.target.names[0]]
    assert draft.portfolio.book.bad.tolist() == (outcomes == label).tolist()


def test_weights_dates_and_unknown_outcomes_are_counted_as_the_commands_do(opened, rows, tmp_path):
    rng = np.random.default_rng(0)
    rows["weight"] = rng.integers(0, 4, len(rows))
    rows["day"] = rng.choice(["2024-01-05", "2024-03-05", "2024-09-05"], len(rows))
    rows["outcome"] = rows["outcome"].mask(rows.index % 10 == 0).mask(rows.index % 10 == 1, "open")
    files = Files(tmp_path / "m.loe", tmp_path / "book.csv")
    rows.to_csv(files.data, index=False)
    loe(
        *("train", files.data, "--target", "outcome", "--out", files.model, "--weight", "weight"),
        *("--bad-label", "default", "--unresolved", "open", "--kind", "scorecard"),
        *("--date", "day", "--hold-out-from", "2024-07-01", "--experts", "1"),
    )
    with pytest.raises(DataError, match="name their column with --weight"):
        opened(files)
    draft = opened(files, book=replace(PROFIT, weight="weight"))
    changes = [RoundThresholds("credit_score", 25)]
    assert_edits_as_the_command_does(draft, changes, CUT_OFFS, weight_column="weight")
    flags = (*PROFIT_FLAGS, "--weight", "weight", "--held-out")
    assert_equals_strategy(draft.figures().main.current, strategy(saved(draft), files.data, *flags))


@pytest.mark.parametrize("model", ["rules", "scorecard"])
def test_edits_count_on_the_training_rows_alone(opened, model):
    draft = opened(model)
    draft.edit([RewordFeature("job", "Occupation")])
    draft.edit(policy=CUT_OFFS)
    assert draft.notices == ()
    assert len(draft.sample) == draft.current.target.totals.total_rows == 900
    assert draft.current.edits[-1].data_fingerprint == draft.original.training.data_fingerprint
    assert draft.current.training.hold_out == draft.original.training.hold_out


def test_held_out_rows_alone_can_be_seen_but_not_edited_on(opened, rows):
    with opened("rules") as whole:
        held_out, expected = whole.portfolio.held_out.rows, whole.figures().held_out.current
    draft = opened("rules", rows[held_out])
    assert draft.figures().main.current.gini.value == pytest.approx(expected.gini.value)
    assert "open it with its whole training file" in draft.notices[0]
    with pytest.raises(DataError, match="these rows were held out"):
        draft.edit([KNOCK_OUT])
    with pytest.raises(DataError, match="these rows were held out"):
        draft.move_cut_offs(CutOffs(0.05, 0.25))
    assert draft.current is draft.original


def test_a_league_is_not_refitted_on_held_out_rows(opened, rows):
    with opened("league") as whole:
        held_out = whole.portfolio.held_out.rows
    with pytest.raises(DataError, match="open it with its whole training file"):
        Refitter().start(opened("league", rows[held_out]), Revision(add=1))


def test_changed_rows_unknown_outcomes_and_unseen_values_are_announced(opened, rows):
    rows.loc[:99, "outcome"] = None
    rows.loc[100:119, "credit_score"] = None
    unknown, unseen, changed = opened("scorecard", rows).notices
    assert unknown.startswith("100 of 1,200 rows have no outcome")
    assert "credit_score" in unseen
    assert "may not be just the 300 that were" in changed


def test_the_first_count_on_other_rows_is_announced(opened, rows):
    draft = opened("derived rules", pd.concat([rows, rows]))
    assert "figures may be too good" in draft.notices[0]
    assert "the rules were counted on other rows" in draft.notices[1]
    assert draft.edit([KNOCK_OUT]).texts[-1] == "counted on 2,400 rows"
    assert "counted on 2,400 rows" not in draft.edit(policy=CUT_OFFS).texts


def test_undo_and_redo_restore_the_model_and_its_figures(opened):
    draft = opened("rules")
    states = [(draft.current, draft.figures())]
    for changes, policy in (([KNOCK_OUT], None), ([], CUT_OFFS)):
        draft.edit(changes, policy)
        states.append((draft.current, draft.figures()))
    for move, position in ((draft.undo, 1), (draft.undo, 0), (draft.redo, 1)):
        move()
        assert (draft.current, draft.figures()) == states[position]
    draft.edit([RewordFeature("job", "Occupation")])
    with pytest.raises(DataError, match="nothing to redo"):
        draft.redo()
    assert (len(draft.steps), draft.revision) == (2, 6)


@pytest.mark.parametrize("model", ["rules", "scorecard"])
def test_a_refused_edit_leaves_the_draft_as_it_was(opened, model):
    draft = opened(model)
    with pytest.raises(DataError, match="would change nothing"):
        draft.edit(policy=PolicyEdit(approve_up_to=draft.original.policy.approve_up_to))
    with pytest.raises(DataError, match="nonesuch"):
        draft.edit([KNOCK_OUT, RewordFeature("nonesuch", "Text")])
    with pytest.raises(DataError, match="nothing to undo"):
        draft.undo()
    assert (draft.current, draft.revision) == (draft.original, 0)
    draft.edit([KNOCK_OUT])
    with pytest.raises(StaleRevisionError), draft.at_revision(0):
        pass


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (lambda rows: rows.drop(columns="debt_ratio"), {}, "debt_ratio"),
        (lambda rows: rows.drop(columns="outcome"), {}, "outcome"),
        (lambda rows: rows.assign(outcome=None), {}, "no row of .* has an outcome"),
        (lambda rows: rows.assign(outcome="late"), {}, "the label 'late'"),
        (lambda rows: rows[:0], {}, "no (data )?row"),
        (lambda rows: rows, {"groups": [GroupSpec("age")]}, "no column 'age', which --group"),
        (lambda rows: rows, {"book": replace(PROFIT, gain="monthly_income")}, "gain is missing"),
    ],
)
def test_data_that_will_not_do_is_refused_and_leaves_no_file(
    opened, rows, tmp_path, change, settings, message
):
    with pytest.raises(DataError, match=message):
        opened("rules", change(rows), **settings)
    assert not list(tmp_path.glob("*.draft*"))


def test_a_regressions_targets_beyond_the_limit_are_refused(opened, rows):
    with pytest.raises(DataError, match="use a larger unit"):
        opened("regression", rows.assign(credit_score=1e300))


def test_the_outcome_may_have_another_name(opened, rows):
    draft = opened("rules", rows.rename(columns={"outcome": "status"}), target_column="status")
    draft.edit([KNOCK_OUT])
    assert draft.figures().held_out.rows == 300
    assert draft.current.target == draft.original.target
