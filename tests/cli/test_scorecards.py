"""`loe train --kind scorecard`, and `loe show` and `loe predict` on a scorecard."""

import io
import math
import re
from dataclasses import replace

import pandas as pd
import pytest

from loe_serve import ScoreLoEClassifier, load
from loe_serve.model.history import Edit
from tests import scorecards
from tests.commands import loe

SCORECARD = "--target outcome --kind scorecard --bad-label default"


@pytest.fixture(scope="module")
def loans(loan_book, tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "loans.csv"
    loan_book.head(600).to_csv(path, index=False)
    return path


def train(data, folder, flags, *more):
    """Train a scorecard. Return the model and what the command printed."""
    result = loe("train", data, *f"{SCORECARD} {flags}".split(), *more, "--out", folder / "m.loe")
    return load(folder / "m.loe"), result.out


def show(model, folder):
    model.save(folder / "shown.loe")
    return loe("show", folder / "shown.loe").out


def cells(text):
    """Each line of the text, split into the cells of a table."""
    return [re.split(r"\s{2,}", line.strip()) for line in text.splitlines()]


def test_the_flags_learn_what_the_same_parameters_learn(loans, tmp_path):
    model, printed = train(
        loans,
        tmp_path,
        "--max-features 4 --max-bins 14 --max-experts 2 --min-bin-share 0.08 --force job "
        "--cuts debt_ratio=30,43 --no-routing housing --pdo 40 --base-score 500 --base-odds 9 "
        "--falls-with credit_score --special-values months_since_delinquency=-7 "
        "--balanced --seed 3",
    )
    book = pd.read_csv(loans)
    estimator = ScoreLoEClassifier(
        max_features=4,
        max_bins=14,
        max_experts=2,
        min_bin_share=0.08,
        force=["job"],
        cuts={"debt_ratio": [30.0, 43.0]},
        no_routing=["housing"],
        pdo=40.0,
        base_score=500.0,
        base_odds=9.0,
        policy={"bad_label": "default", "features": {"credit_score": {"risk": "falls"}}},
        special_values={"months_since_delinquency": [-7.0]},
        categorical=["job", "housing", "purpose"],
        class_weight="balanced",
        random_state=3,
    )
    expected = estimator.fit(book.drop(columns="outcome"), book["outcome"]).model_
    assert (model.scorecard, model.training) == (expected.scorecard, expected.training)
    assert printed == loe("show", tmp_path / "m.loe").out
    assert "A score of 500 means odds of 9 good to 1 bad. Every 40 points" in printed


def test_a_flags_cut_off_replaces_the_files_in_the_other_form(loans, tmp_path):
    (policy := tmp_path / "p.toml").write_text("approve_up_to = 0.1\ndecline_from = 0.31415\n")
    model, printed = train(
        loans, tmp_path, "--experts 1 --approve-from-score 550", "--config", policy
    )
    assert (model.policy.approve_from_score, model.policy.decline_from) == (550, 0.31415)
    # On the default scale, 550 is a PD of 1 / (1 + 50 / 2 ** 2.5), and 509 is a PD of 31.9%.
    assert ["APPROVE", "550 and above", "up to 10.16%"] in cells(printed)
    assert ["REFER", "510 to 549", "in between"] in cells(printed)
    assert ["DECLINE", "509 and below", "from 31.415%"] in cells(printed)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--target outcome --kind scorecard", "--bad-label 'default' or 'repaid'"),
        ("--target purpose --kind scorecard", "'purpose' has 4 different values"),
        ("--target debt_ratio --kind scorecard", "a target of two classes"),
        (f"{SCORECARD} --max-rules 12", "--max-rules does not apply"),
        (f"{SCORECARD} --no-refine", "--no-refine does not apply"),
        (f"{SCORECARD} --depth 2", "--depth does not apply"),
        (f"{SCORECARD} --cuts 30,40", "--cuts takes a feature and numbers"),
        (f"{SCORECARD} --cuts debt_ratio=", "--cuts takes a feature and numbers"),
        (f"{SCORECARD} --cuts debt_ratio=nan", "--cuts takes a feature and numbers"),
        (f"{SCORECARD} --cuts monthly_income=1,500,3,000", "thousands marks"),
        (f"{SCORECARD} --cuts debt_ratio=30 --cuts debt_ratio=40", "twice"),
        (f"{SCORECARD} --cuts job=1", "takes no cuts"),
        (f"{SCORECARD} --force job --prohibit job", "'job' is prohibited"),
        (f"{SCORECARD} --force job --ignore job", "'job' is left out"),
        (f"{SCORECARD} --no-routing jbo", "'jbo'"),
        (f"{SCORECARD} --pdo 0", "pdo"),
        (f"{SCORECARD} --approve-up-to 0.1 --approve-from-score 550", "not both"),
        ("--target outcome --max-features 15", "--max-features needs --kind scorecard"),
        ("--target outcome --kind tree-league --base-score 0", "--base-score needs --kind"),
        ("--target outcome --decline-up-to-score 500", "need --kind scorecard"),
    ],
)
def test_a_mistake_gives_one_line(loans, tmp_path, flags, message):
    codes = "--special-values=-7"
    result = loe("train", loans, *flags.split(), codes, "--out", tmp_path / "m.loe", expect=1)
    (line,) = result.err.splitlines()
    assert message in line
    assert not list(tmp_path.iterdir())


def test_a_league_still_accepts_a_rule_sets_flags(loans, tmp_path):
    flags = "--target outcome --kind tree-league --experts 1 --max-rules 3 --no-refine"
    assert "A league" in loe("train", loans, *flags.split(), "--out", tmp_path / "m.loe").out


def test_the_frontier_gives_auc_and_gini_by_size(loans):
    printed = loe("train", loans, *SCORECARD.split(), "--experts", 1, "--frontier").out
    _, heading, _, *rows = cells(printed.strip())
    assert heading == ["--max-features", "Features", "Bins", "Cards", "AUC", "Gini"]
    assert [row[0] for row in rows] == ["3", "5", "7"]
    for *_, auc, gini in rows:
        assert 0.2 < float(gini) == pytest.approx(2 * float(auc) - 1, abs=0.002)


def test_show_gives_each_bins_weighted_figures_and_keeps_names_as_text(tmp_path):
    name = "[red]a=b\x1b[/red]"
    groups = [(10, 30, 10), (20, 10, 30), (30, 0, 40), (-7, 20, 20), (None, 36, 4)]
    rows = [(x, "default", 1) for x, bads, _ in groups for _ in range(bads)]
    rows += [(x, "repaid", 3) for x, _, goods in groups for _ in range(goods)]
    pd.DataFrame(rows, columns=[name, "outcome", "w"]).to_csv(tmp_path / "d.csv", index=False)
    flags = "--weight w --special-values=-7 --experts 1"
    model, printed = train(tmp_path / "d.csv", tmp_path, flags, "--cuts", f"{name}=10,20")
    (own,) = model.scorecard.cards[0].characteristics
    assert f"[red]a=b\\x1b[/red] (unseen: {own.unseen_points})" in printed
    assert "use the sample weights" in printed
    labels = ["x <= 10", "10 < x <= 20", "x > 20", "code -7", "missing"]
    for label, (x, bads, goods) in zip(labels, groups, strict=True):
        weight = bads + 3 * goods
        assert [
            label,
            str(model.decide({name: x}).score - model.scorecard.cards[0].base_points),
            "40",
            f"{weight / (96 + 312):.1%}",
            f"{bads / weight:.1%}",
            f"{math.log(3 * goods / 312 / (bads / 96)):+.2f}" if bads else "none",
        ] in cells(printed)


def test_show_gives_every_card_and_the_policy(routed_scorecard_model, tmp_path):
    edit = Edit("0" * 64, "risk-team", "Round the cuts", ("a change",), "")
    model = replace(routed_scorecard_model, edits=(edit,))
    heading, *texts = re.split(r"(?m)^Card \d ", printed := show(model, tmp_path))
    assert model.digest in heading
    for card, text in zip(model.scorecard.cards, texts, strict=True):
        assert text.startswith(f"({card.id})")
        assert f"Base points: {card.base_points}\n" in text
        points = [int(row[1]) for row in cells(text) if len(row) == 6 and row[1] != "Points"]
        assert points == [one.points for own in card.characteristics for one in own.bins]
    assert '"other renters": housing is rent\n' in texts[1]
    assert "everyone else\n" in texts[2]
    assert "code -7 (No delinquency on record)" in printed
    assert ["B", "560 to 589", "2.84% to 7.41%"] in cells(printed)
    assert ["D", "529 and below"] in [row[:2] for row in cells(printed)]
    assert "Knock-out K1: decline if debt_ratio > 65" in printed
    assert "by risk-team: Round the cuts" in printed


@pytest.mark.parametrize(
    ("approve_up_to", "decline_from", "scores"),
    [
        (0.0, 1.0, ["no score", "every score", "no score"]),
        (0.12, 0.12, ["545 and above", "no score", "544 and below"]),
    ],
)
def test_show_says_when_an_action_has_no_score(
    scorecard_model, tmp_path, approve_up_to, decline_from, scores
):
    policy = replace(scorecard_model.policy, approve_up_to=approve_up_to, decline_from=decline_from)
    rows = cells(show(replace(scorecard_model, policy=policy), tmp_path))
    assert [row[1] for row in rows if row[0] in ("APPROVE", "REFER", "DECLINE")] == scores


@pytest.mark.parametrize("seed", range(10))
def test_show_has_a_line_for_every_bin_of_any_scorecard(seed, tmp_path):
    model = scorecards.random_scorecard(seed, with_actions=bool(seed % 2))
    rows = [row for row in cells(show(model, tmp_path)) if len(row) == 6 and row[1] != "Points"]
    bins = [b for card in model.scorecard.cards for own in card.characteristics for b in own.bins]
    assert [(row[1], row[2]) for row in rows] == [
        (str(one.points), str(one.counts.total_rows)) for one in bins
    ]


def test_predict_gives_the_score_pd_grade_and_reasons(routed_scorecard_model, loan_book, tmp_path):
    model, book = routed_scorecard_model, loan_book.head(100).copy()
    book.loc[0, "housing"] = "boat"
    model.save(tmp_path / "m.loe")
    book.to_csv(tmp_path / "d.csv", index=False)
    result = loe("predict", tmp_path / "m.loe", tmp_path / "d.csv", "--reasons")
    scored = pd.read_csv(io.StringIO(result.out), converters={"pd": float})
    assert ",".join(scored) == "prediction,rule_id,match,action,probability,reasons,score,pd,grade"
    decisions = [model.decide(row) for row in book.to_dict("records")]
    assert scored[["score", "pd", "grade", "rule_id"]].to_numpy().tolist() == [
        [d.score, d.pd, d.grade, model.scorecard.cards[d.source].id] for d in decisions
    ]
    declined = scored["reasons"][scored["action"] == "DECLINE"]
    assert declined.notna().all()
    assert declined.str.contains("Score is too low").any()
    assert "housing has a value that training never saw in 1 of the rows" in result.err
