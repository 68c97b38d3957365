import io
import json
import tomllib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from loe_serve import LoEClassifier, load
from loe_serve.lending.policy.facts import PolicyChange
from loe_serve.operations.diff import diff_files
from loe_serve.tables.options import ReadOptions
from tests.commands import loe
from tests.lending.support import GOOD, lender

CUTS = ["--bad-label", "default", "--approve-up-to", "0.1", "--decline-from", "0.3"]


@pytest.fixture(scope="module")
def files(loan_book, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lending")
    data, model = folder / "loans.csv", folder / "m.loe"
    loan_book[:1200].to_csv(data, index=False)
    flags = ["--prohibit", "job", "--falls-with", "credit_score", "--max-rules", "6", *CUTS]
    loe("train", data, "--target", "outcome", "--out", model, *flags)
    return model, data


@pytest.fixture
def edit(files, tmp_path):
    def edit(*arguments, source=files[0], expect=0):
        result = loe(
            "edit", source, files[1], "--out", tmp_path / "new.loe", *arguments, expect=expect
        )
        assert (tmp_path / "new.loe").exists() == (expect == 0)
        return result.err if expect else load(tmp_path / "new.loe")

    return edit


def test_flags_make_a_policy(files):
    model = load(files[0])
    assert (model.policy.prohibited, model.by_name["credit_score"].direction) == (("job",), -1)
    scored = pd.read_csv(io.StringIO(loe("predict", *files, "--reasons").out))
    assert scored["action"].tolist() == model.predict_action(pd.read_csv(files[1])).tolist()
    assert (scored["reasons"].isna() == (scored["action"] == "APPROVE")).all()


def test_check_blocks_a_release_unless_told_not_to(files):
    assert "wording: credit_score is used" in loe("check", files[0], expect=1).out
    findings = json.loads(
        loe("check", files[0], "--allow", "wording", "--allow", "gap", "--json").out
    )
    assert all(finding["examples"] for finding in findings)


def test_init_points_out_codes_and_ids_and_its_file_trains(loan_book, tmp_path):
    book = loan_book[:300].rename(columns={"job": 'job "title"\\'})
    book.insert(0, "loan_id", range(1000, 1300))
    book.to_csv(tmp_path / "d.csv", index=False)
    said = loe("init", tmp_path / "d.csv", "--out", tmp_path / "loe.toml").err
    assert "loan_id" in said
    assert "months_since_delinquency: likely special codes -7" in said
    form = tomllib.loads((tmp_path / "loe.toml").read_text())
    assert (form["bad_label"], list(form["features"])) == ("default", list(book.columns[1:-1]))
    flags = ["--config", tmp_path / "loe.toml", "--ignore", "housing", "--out", tmp_path / "m.loe"]
    loe("train", tmp_path / "d.csv", "--target", "outcome", *flags)
    assert load(tmp_path / "m.loe").by_name["months_since_delinquency"].special_values == (-7,)
    assert "exists" in loe("init", tmp_path / "d.csv", "--out", tmp_path / "loe.toml", expect=1).err


def test_an_edit_recounts_and_records_its_lineage(files, edit, tmp_path):
    parent = load(files[0])
    child = edit("--remove-rule", parent.rules[0].id, "--author", "risk-team", "--note", "too lax")
    (record,) = child.edits
    assert (record.parent_digest, record.author, record.note) == (
        parent.digest,
        "risk-team",
        "too lax",
    )
    assert [rule.id for rule in child.rules] == [rule.id for rule in parent.rules[1:]]
    assert child.rules[0].decided == child.rules[0].matched
    (tmp_path / "new.loe").rename(tmp_path / "child.loe")
    grandchild = edit("--approve-up-to", "0.05", source=tmp_path / "child.loe")
    assert [e.parent_digest for e in grandchild.edits] == [parent.digest, child.digest]
    assert "approve_up_to: 0.1 -> 0.05" in grandchild.edits[1].changes


def score_bounds(model):
    return {
        t
        for r in model.rules
        for c in r.clauses
        if c.feature == "credit_score"
        for t in c.thresholds
    }


def test_thresholds_can_be_moved_and_rounded(files, edit):
    before = score_bounds(load(files[0]))
    assert score_bounds(edit("--round-to", "credit_score=10")) == {
        (t + 5) // 10 * 10 for t in before
    }
    old = max(before)
    moved = edit("--threshold", f"credit_score:{old:g}={old + 0.5}")
    assert score_bounds(moved) == before - {old} | {old + 0.5}
    assert "edited" in {clause.origin for rule in moved.rules for clause in rule.clauses}


HIGH_SCORE = {"label": "repaid", "clauses": [{"feature": "credit_score", "range": {"above": 800}}]}


def with_clause(**clause):
    return json.dumps(HIGH_SCORE | {"clauses": [*HIGH_SCORE["clauses"], clause]})


def test_two_clauses_on_a_feature_are_one_range(edit):
    model = edit("--add-rule", with_clause(feature="credit_score", range={"at_most": 840}))
    assert "800 < credit_score <= 840" in map(model.rule_text, model.rules)


def test_an_added_rule_takes_its_rank_from_the_data(edit, loan_book):
    model = edit("--add-rule", json.dumps(HIGH_SCORE))
    (added,) = (rule for rule in model.rules if model.rule_text(rule) == "credit_score > 800")
    outcomes = loan_book[:1200].query("credit_score > 800")["outcome"]
    assert added.precision == pytest.approx(np.mean(outcomes == "repaid"))
    assert model.rules.index(added) == sum(r.precision > added.precision for r in model.rules)


def test_the_json_of_show_can_be_edited_by_hand(files, edit, tmp_path):
    parent, form = load(files[0]), json.loads(loe("show", files[0], "--json").out)
    (tmp_path / "r.json").write_text(json.dumps(form))
    for old, new in zip(parent.rules, edit("--rules", tmp_path / "r.json").rules, strict=True):
        assert (new.clauses, new.matched, new.decided) == (old.clauses, old.matched, old.decided)
        assert new.pd == pytest.approx(old.pd, abs=0.05)  # every edit estimates it again
    form["rules"][0] = HIGH_SCORE
    (tmp_path / "r.json").write_text(json.dumps(form))
    model = edit("--rules", tmp_path / "r.json")
    kept = map(parent.rule_text, parent.rules[1:])
    assert set(map(model.rule_text, model.rules)) == {*kept, "credit_score > 800"}


def test_an_edit_of_a_rules_text_alone_is_pointed_out(files, tmp_path):
    form = json.loads(loe("show", files[0], "--json").out)
    form["rules"][0]["text"] = "credit_score > 1"
    (tmp_path / "r.json").write_text(json.dumps(form))
    said = loe("edit", *files, "--rules", tmp_path / "r.json", "--out", tmp_path / "n.loe").err
    assert said.count("changes nothing") == 1


def test_first_cut_offs_keep_the_bad_label_and_the_directions(files, edit, tmp_path):
    replace(load(files[0]), policy=None).save(tmp_path / "bare.loe")
    (tmp_path / "bare.json").write_text(loe("show", tmp_path / "bare.loe", "--json").out)
    for source in ("bare.loe", "bare.json"):
        model = edit(*CUTS[2:], source=tmp_path / source)
        assert (model.policy.approve_up_to, model.by_name["credit_score"].direction) == (0.1, -1)


def test_a_policy_may_describe_a_column_left_out_but_not_misspell_one(edit, tmp_path):
    policy = tmp_path / "p.toml"
    policy.write_text("features.purpos.prohibited = true")
    assert "names 'purpos'" in edit("--config", policy, *CUTS, expect=1)
    policy.write_text(
        'features.job.reason = "Job"\n'
        'features.debt_ratio = { min = 0, special_values = { "-1" = "No debt" } }'
    )
    changes = edit("--config", policy, *CUTS).edits[0].changes
    assert {"debt_ratio: min: none -> 0", "debt_ratio: wording of -1: none -> No debt"} < {*changes}


def test_a_lender_can_bring_existing_rules(loan_book, edit, tmp_path):
    rules = [
        {"label": "repaid", "clauses": [{"feature": "housing", "values": [kind]}]}
        for kind in ("rent", "own")
    ]
    form = {"features": [{"name": "housing", "kind": "category"}], "rules": rules}
    (tmp_path / "r.json").write_text(json.dumps(form))
    model = edit("--target", "outcome", *CUTS, source=tmp_path / "r.json")
    owners = loan_book[:1200].query("housing == 'own'")["outcome"]
    assert model.rule_text(model.rules[0]) == "housing is own"
    assert model.target.bad_rate(model.rules[0].decided) == pytest.approx(
        np.mean(owners == "default")
    )


def test_a_policy_file_replaces_the_policy(edit, tmp_path):
    (tmp_path / "p.toml").write_text(
        'knock_outs = [{ when = [{ feature = "debt_ratio", above = 60 }], reason = "Debt" }]'
    )
    model = edit("--config", tmp_path / "p.toml", *CUTS)
    assert model.policy.tested == ("debt_ratio",)
    assert model.policy.prohibited == ()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--remove-rule", "r0"], "no rule r0"),
        (["--threshold", "credit_score:1=2"], "no rule has the threshold 1"),
        (["--threshold", "credit_score"], "FEATURE:OLD=NEW"),
        (["--round-to", "housing=1"], "no rule has a threshold on 'housing'"),
        (["--add-rule", "{"], "--add-rule"),
        (
            ["--add-rule", json.dumps(HIGH_SCORE | {"label": "default", "pin": 1})],
            "majority of neither",
        ),
        (["--add-rule", json.dumps(HIGH_SCORE).replace("800", "900")], "matches no row"),
        (["--add-rule", json.dumps(HIGH_SCORE).replace("credit_score", "job")], "'job'"),
        (["--approve-up-to", "0.9"], "approve_up_to is above decline_from"),
        (["--approve-up-to", "10"], "less than or equal to 1"),
        (["--add-rule", json.dumps(HIGH_SCORE).replace("800", '8, "above": 9')], "'above' twice"),
        (["--add-rule", json.dumps(HIGH_SCORE).replace("800", '8, "at_most": 7')], "for no value"),
        (["--add-rule", with_clause(feature="housing", values=["Own"])], "its categories"),
        (["--add-rule", with_clause(feature="debt_ratio", values=[30])], "use a range"),
        (["--add-rule", with_clause(feature="credit_score", range={"at_most": 5})], "never all"),
    ],
)
def test_an_invalid_edit_writes_nothing(edit, arguments, message):
    assert message in edit(*arguments, expect=1)


def test_diff_shows_who_moves_and_their_bad_rate(files, edit, tmp_path):
    old, book = load(files[0]), pd.read_csv(files[1])
    new = edit("--approve-up-to", "0.25", "--add-rule", json.dumps(HIGH_SCORE))
    result = diff_files(files[0], tmp_path / "new.loe", files[1], ReadOptions())
    was, now = old.predict_action(book), new.predict_action(book)
    assert (result.swaps.moved_rows, result.swaps.total_rows) == ((was != now).sum(), len(book))
    for swap in result.swaps.sets:
        outcomes = book["outcome"][(was == swap.old) & (now == swap.new)]
        assert (swap.rows, swap.bad_rate) == (len(outcomes), np.mean(outcomes == "default"))
    (added,) = {rule.id for rule in new.rules} - {rule.id for rule in old.rules}
    assert [rule.rule_id for rule in result.rules if rule.old is None] == [added]
    assert result.policy == (PolicyChange("approve_up_to", "0.1", "0.25"),)

    text = loe("diff", files[0], tmp_path / "new.loe", files[1]).out
    assert f"+ {added} credit_score > 800" in text
    assert "approve_up_to: 0.1 -> 0.25" in text
    assert f"{result.swaps.moved_rows:,} of 1,200 rows move" in text
    assert all(f"{swap.bad_rate:.1%}" in text for swap in result.swaps.sets)


def test_diff_does_not_count_an_unknown_outcome_as_good(files, tmp_path):
    (tmp_path / "d.csv").write_text(files[1].read_text().replace("default", "charged off"))
    result = loe("diff", files[0], files[0], tmp_path / "d.csv", expect=1)
    assert (result.out, "the label 'charged off'" in result.err) == ("", True)


def test_leagues_can_be_compared_but_not_checked_edited_or_explained(loan_book, edit, tmp_path):
    frame, paths = loan_book[:200], [tmp_path / "a.loe", tmp_path / "b.loe"]
    for experts, path in enumerate(paths, start=1):
        league = LoEClassifier(n_experts=experts, n_rounds=1, random_state=0)
        league.fit(frame.drop(columns="outcome"), frame["outcome"]).save(path)
    assert loe("diff", *paths).out == "~ the league\n"
    assert "a league cannot be checked" in loe("check", paths[0], expect=1).err
    assert "a.loe is a league" in edit(source=paths[0], expect=1)
    assert "no lending policy" in loe("recourse", paths[0], "{}", expect=1).err


def test_recourse_warns_of_unseen_values_and_refuses_unclear_json(tmp_path):
    model, applicant = tmp_path / "m.loe", tmp_path / "a.json"
    lender(features={"debt": {"risk": "falls"}}).save(model)
    applicant.write_text(json.dumps(GOOD | {"debt": 45, "loan_purpose": "z"}), "utf-8-sig")
    result = loe("recourse", model, applicant)
    assert "'z', which training never saw" in result.err
    assert "No change would be approved" in result.out
    assert "'debt' twice" in loe("recourse", model, '{"debt": 1, "debt": 2}', expect=1).err
    assert "a JSON object" in loe("recourse", model, json.dumps([GOOD]), expect=1).err


def test_diff_and_interpret_point_out_values_that_training_never_saw(files, tmp_path):
    pd.read_csv(files[1])[:30].assign(credit_score=None).to_csv(tmp_path / "d.csv", index=False)
    for command in (["diff", files[0]], ["interpret", "--explainer", "league"]):
        said = loe(*command, files[0], tmp_path / "d.csv").err
        assert "credit_score has a value that training never saw in 30 of" in said


def test_a_policy_file_that_ends_the_actions_says_so(files, tmp_path):
    (tmp_path / "p.toml").touch()
    flags = ["--config", tmp_path / "p.toml", "--out", tmp_path / "n.loe"]
    assert "gives no actions" in loe("edit", *files, *flags).err
