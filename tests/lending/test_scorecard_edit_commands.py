"""`loe edit` and `loe diff` on scorecards."""

import json

import pandas as pd
import pytest

from loe_serve import load
from tests.commands import loe
from tests.lending.scorecard_support import AWKWARD, applicants, known_scorecard, points


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("scorecard"), applicants(800)
    pd.DataFrame(table).to_csv(folder / "loans.csv", index=False)
    known_scorecard(table).save(folder / "m.loe")
    return folder / "m.loe", folder / "loans.csv"


@pytest.fixture(scope="module")
def rule_set(files):
    rules = [
        {"label": "bad", "clauses": [{"feature": "income", "range": {"at_most": 2000}}]},
        {"label": "good", "clauses": [{"feature": "age", "range": {"above": 40}}]},
    ]
    features = [{"name": name, "kind": "number"} for name in ("income", "age")]
    written, path = files[0].with_name("rules.json"), files[0].with_name("rules.loe")
    written.write_text(json.dumps({"features": features, "rules": rules, "target": ["outcome"]}))
    cuts = ["--bad-label", "bad", "--approve-up-to", "0.2", "--decline-from", "0.4"]
    loe("edit", written, files[1], "--out", path, *cuts)
    return path


@pytest.fixture
def edit(files, tmp_path):
    def edit(*arguments, source=files[0], expect=0):
        out = tmp_path / "new.loe"
        result = loe("edit", source, files[1], "--out", out, *arguments, expect=expect)
        assert out.exists() == (expect == 0)
        return result.err if expect else load(out)

    return edit


@pytest.fixture
def form(files):
    return json.loads(loe("show", files[0], "--json").out)


def saved(form, folder):
    (folder / "cards.json").write_text(json.dumps(form))
    return folder / "cards.json"


def test_flags_name_bins_by_their_values_however_these_are_spelt(files, edit):
    card = load(files[0]).scorecard.cards[0].id
    model = edit(
        *("--set-points", f'"home: kind":{json.dumps(AWKWARD)}=-5'),
        *("--merge-bins", '"home: kind":rent, "missing"'),
        *("--split-bin", '"home: kind":rent,"missing"'),
        *("--split-bin", f"{card}:income:missing"),
        *("--set-points", "income:missing=7"),
        *("--round-to", "income=100"),
        *("--add-characteristic", "age:30,40"),
        *("--card", "1", "--refit", "--approve-from-score", "550"),
    )
    home = {c.clause.categories: c.points for c in model.scorecard.cards[0].characteristics[1].bins}
    assert home.keys() == {(AWKWARD,), ("own",), ("missing", "rent")}
    assert (home[(AWKWARD,)], points(model, "income")["income is missing"]) == (-5, 7)
    assert "income <= 2000" in points(model, "income")
    assert "30 < age <= 40" in points(model, "age")
    assert model.policy.approve_from_score == 550


def test_the_json_of_show_reads_back_as_it_was(files, edit, form, tmp_path):
    model = edit("--rules", saved(form, tmp_path))
    assert model.scorecard == load(files[0]).scorecard
    assert model.edits[0].changes == ("counted on 800 rows",)
    assert "only in their history" in loe("diff", files[0], tmp_path / "new.loe").out


def test_the_json_of_show_can_be_edited_by_hand(edit, form, tmp_path):
    (card,) = form["cards"]
    young = {"name": "young", "clauses": [{"feature": "age", "range": {"at_most": 30}}]}
    form["cards"].insert(0, json.loads(json.dumps(card)) | young)
    card["characteristics"][0]["bins"][2]["points"] = 77.0
    form["scale"]["pdo"] = 40
    model = edit("--rules", saved(form, tmp_path), "--refit")
    assert [own.name for own in model.scorecard.cards] == ["young", ""]
    assert points(model, "income")["income > 4000"] == 77
    assert max(points(model, "home: kind").values()) > 40
    assert model.policy.approve_up_to == model.scorecard.scale.pd(540)


@pytest.mark.parametrize(
    ("middle_bin", "message"),
    [
        ({"range": {"above": 2040, "at_most": 3000}}, "no bin for 3000 < income <= 4000"),
        ({"range": {"above": 2040, "at_most": 5000}}, "overlap"),
        ({"points": 2.5}, "points: Input should be a valid integer"),
        ({"feature": "age"}, "has a bin of 'age'"),
    ],
)
def test_written_bins_must_fit_together(edit, form, tmp_path, middle_bin, message):
    form["cards"][0]["characteristics"][0]["bins"][1] |= middle_bin
    assert message in edit("--rules", saved(form, tmp_path), expect=1)


def test_an_edit_of_a_bins_text_alone_is_pointed_out(files, form, tmp_path):
    form["cards"][0]["characteristics"][0]["bins"][2]["text"] = "income > 4500"
    flags = ["--out", tmp_path / "new.loe", "--rules", saved(form, tmp_path)]
    assert "'income > 4500' changes nothing" in loe("edit", *files, *flags).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--remove-rule", "r123456789"], "is a scorecard, so it has no rules"),
        (["--set-points", "income:1=2.5"], "with whole points"),
        (["--merge-bins", "income:1"], "a value from each"),
        (["--split-bin", "income"], "takes FEATURE:VALUE"),
        (["--split-bin", "income:inf"], "finite number"),
        (["--split-bin", "income:3,000"], "no thousands marks"),
        (["--add-characteristic", "age:1,000"], "no thousands marks"),
        (["--refit", "--recalibrate"], "not both"),
        (["--card", "1"], "--card needs a change"),
        (["--approve-from-score", "500"], "the cut-offs cross"),
        (["--approve-from-score", "550", "--approve-up-to", "0.1"], "not both"),
    ],
)
def test_an_invalid_edit_writes_nothing(edit, arguments, message):
    assert message in edit(*arguments, expect=1)


def test_changes_for_the_other_kind_are_refused(edit, rule_set, form, tmp_path):
    cards = saved(form, tmp_path)
    for flags in (["--refit"], ["--split-bin", "age:3"], ["--rules", cards]):
        assert "is a rule set, so it has no cards" in edit(*flags, source=rule_set, expect=1)
    assert "only a scorecard" in edit("--approve-from-score", "5", source=rule_set, expect=1)
    assert "edited through its model" in edit(source=cards, expect=1)


def test_diff_shows_the_points_and_whose_score_changes(files, edit, tmp_path):
    edit("--set-points", "income:5000=60")
    rows = (pd.read_csv(files[1])["income"] > 4000).sum()
    out = loe("diff", files[0], tmp_path / "new.loe", files[1]).out
    assert "~ card 1: bin income > 4000: 50 -> 60 points" in out
    assert f"The score changes in {rows} of 800 rows, by +10 to +10 points" in out


def test_diff_compares_a_scorecard_with_a_rule_set_in_either_order(files, rule_set):
    table = pd.DataFrame(applicants(800))
    moved = (load(files[0]).predict_action(table) != load(rule_set).predict_action(table)).sum()
    there, back = (
        loe("diff", *pair, files[1]).out for pair in [(rule_set, files[0]), (files[0], rule_set)]
    )
    assert "kind of model: rule set -> scorecard" in there
    assert "approve_from_score: none -> 540" in there
    assert "- removed feature age" in there
    assert "+ added feature age" in back
    assert all(f"{moved} of 800 rows move" in out for out in (there, back))
