"""The search for less discriminatory alternatives, and `loe alternatives`."""

import json

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import demographic_parity_ratio
from sklearn.metrics import roc_auc_score

from benchmarks.alternatives import search, synthetic_book
from loe_serve import ScoreLoEClassifier, load
from loe_serve.evaluation.alternatives.parity import GroupPair, Parity, approval_chances
from loe_serve.evaluation.alternatives.proposals import TradeOff, explore, frontier
from loe_serve.evaluation.alternatives.reweighing import weight_factors
from loe_serve.evaluation.membership import membership
from tests.commands import loe

POLICY = """
bad_label = "bad"
approve_up_to = 0.2
decline_from = 0.5
[derived]
stretch = "debt - income"
local_debt = "debt + district"
[features.stretch]
risk = "rises"
[features.debt]
reason = "Debt is high"
[features.district]
max = 20
[[knock_outs]]
when = [{ feature = "income", at_most = -2.5 }]
reason = "Income is too low"
"""


def pair_of(is_b):
    return [GroupPair("group", "b", "a", is_b, ~is_b)]


def train(folder, *flags, name="model.loe"):
    loe("train", folder / "book.csv", "--target", "outcome", "--out", folder / name, *flags)
    return folder / name


def run(model, *flags, data="book.csv", expect=0):
    return loe("alternatives", model, model.parent / data, *flags, expect=expect)


def held_out(model, book):
    table = {
        name: own.to_numpy(float if own.dtype.kind in "if" else object)
        for name, own in book.items()
    }
    found = membership(model, table)
    assert found.is_exact
    return found.held_out


@pytest.fixture(scope="module")
def book():
    return synthetic_book(6000, 0, has_proxy=True)


@pytest.fixture(scope="module")
def folder(book, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alternatives")
    book.to_csv(folder / "book.csv", index=False)
    (folder / "policy.toml").write_text(POLICY)
    return folder


@pytest.fixture(scope="module")
def card(folder):
    flags = ["--kind", "scorecard", "--bad-label", "bad", "--prohibit", "group"]
    return train(folder, *flags, "--approve-up-to", 0.2, "--decline-from", 0.5, name="card.loe")


def test_ties_share_the_last_places_and_barred_rows_get_none():
    risks = np.array([0.1, 0.2, 0.2, 0.3, np.inf])
    weights = np.array([2.0, 1, 3, 2, 2])
    assert approval_chances(risks, weights, 0.3).tolist() == [1, 0.25, 0.25, 0, 0]
    assert approval_chances(risks, weights, 0.9).tolist() == [1, 1, 1, 1, 0]


def test_the_weighted_ratio_is_fairlearns_whichever_group_is_ahead():
    rng = np.random.default_rng(0)
    is_b, weights = rng.random(500) < 0.4, rng.uniform(0.5, 3, 500)
    for lead in (-0.2, 0.2):
        approved = rng.random(500) < 0.5 + lead * is_b
        expected = demographic_parity_ratio(
            approved, approved, sensitive_features=is_b, sample_weight=weights
        )
        assert Parity(approved * 1.0, weights, pair_of(is_b)).lowest.ratio == pytest.approx(
            expected
        )


def test_the_paired_interval_misses_no_change_about_one_time_in_twenty():
    rng, weights, misses = np.random.default_rng(0), np.ones(2000), 0
    for _ in range(400):
        is_b = rng.random(2000) < 0.4
        scores = rng.normal(size=2000) + 0.5 * is_b + rng.normal(0, 0.4, (2, 2000))
        first, second = (
            Parity(approval_chances(own, weights, 0.6), weights, pair_of(is_b)) for own in scores
        )
        gain = first.gain_over(second)
        misses += not gain.low <= 0 <= gain.high
    assert 8 <= misses <= 32


def test_reweighing_at_strength_one_evens_out_the_bad_rates(book):
    is_b, is_bad = (book["group"] == "b").to_numpy(), (book["outcome"] == "bad").to_numpy()
    weights = np.random.default_rng(0).uniform(1, 2, len(book))
    altered = weights * weight_factors(pair_of(is_b), is_bad, weights, 1)
    for rows in (is_b, ~is_b):
        rate = np.average(is_bad[rows], weights=altered[rows])
        assert rate == pytest.approx(np.average(is_bad, weights=weights))


def test_screening_finds_two_proxies_that_stand_in_for_each_other():
    def measure(dropped):
        return TradeOff(0.8 - 0.01 * len(dropped), 0.9 if dropped >= {"b", "c"} else 0.5)

    tried = explore(measure, [frozenset(name) for name in "abcd"], set("abcd"))
    assert frontier(tried) == [frozenset(), frozenset("bc")]


def test_a_clean_book_gets_no_alternative():
    book = synthetic_book(4000, 1, has_proxy=False)
    found = search(ScoreLoEClassifier, book.iloc[:, :-1], book["outcome"], "group", "bad", 0.6)
    assert found.alternatives[1:]
    assert found.chosen == 0


@pytest.mark.parametrize("kind", ["scorecard", "rules"])
def test_the_written_model_keeps_the_policy_and_gives_the_figures_shown(kind, book, folder):
    """The given model reads the group, and has a hold-out, formulas and a knock-out."""
    given = train(folder, "--kind", kind, "--config", folder / "policy.toml", "--hold-out", 0.3)
    out = folder / "written.loe"
    flags = ["--group", "GROUP", "--candidates", 1, "--out", out, "--choose", 1, "--json"]
    form = json.loads(run(given, *flags).out)
    shown, model, parent = form["alternatives"][1], load(out), load(given)
    assert (shown["digest"], shown["reweighing"]) == (model.digest, 1)
    assert "group" not in model.by_name
    assert "group" in model.policy.prohibited
    assert model.policy.knock_outs == parent.policy.knock_outs
    assert model.policy.of("debt").reason == "Debt is high"
    assert model.edits[-1].parent_digest == parent.digest
    assert model.by_name["stretch"].direction == 1
    assert form["reports_on_hold_out"]
    assert not form["given_saw_reporting_rows"]

    rows = book[held_out(parent, book)]
    assert form["reporting_rows"] == len(rows) == 1800
    is_bad, approved = rows["outcome"] == "bad", model.predict_action(rows) == "APPROVE"
    pds = model.decide_table(model.read(rows)).risks
    ratio = demographic_parity_ratio(is_bad, approved, sensitive_features=rows["group"])
    assert shown["reporting"]["auc"] == pytest.approx(roc_auc_score(is_bad, pds))
    assert shown["reporting"]["own_approval_rate"] == pytest.approx(approved.mean())
    assert shown["reporting"]["own_impact_ratio"] == pytest.approx(ratio)
    assert pds.mean() == pytest.approx(is_bad.mean(), abs=0.02)
    # The model's counts are of the true weights, so later commands ask for no --weight.
    assert model.target.totals.weights == model.target.totals.rows
    loe("edit", out, folder / "book.csv", "--out", folder / "edited.loe")


def test_a_planted_proxy_is_dropped_unless_it_is_retained(card, folder):
    out, flags = (
        folder / "dropped.loe",
        ["--group", "group", "--no-reweigh", "--max-auc-loss", 0.02],
    )
    printed = run(card, *flags, "--out", out).out
    assert "It was trained without district." in printed
    assert "The reporting rows confirm" in printed
    assert "has seen these rows" in printed
    assert {feature.name for feature in load(out).features} == {"debt", "income"}
    out.unlink()
    refused = run(card, *flags, "--retain", "district", "--out", out, expect=1)
    assert "no alternative qualifies" in refused.err
    assert not out.exists()


def test_dropping_an_input_drops_its_formulas_and_its_valid_range(folder):
    given = train(folder, "--kind", "scorecard", "--config", folder / "policy.toml")
    flags = ["--group", "group", "--no-reweigh", "--candidates", 1, "--choose", 1]
    run(given, *flags, "--out", folder / "plain.loe")
    model = load(folder / "plain.loe")
    assert {"district", "local_debt"} <= set(model.policy.prohibited)
    assert [own.name for own in model.policy.features] == ["debt"]


def test_the_reporting_rows_and_the_order_of_rows_play_no_part_in_the_choice(book, card, folder):
    flags = ["--group", "group", "--candidates", 3, "--json"]
    first = json.loads(run(card, *flags, "--out", folder / "first.loe", "--choose", 0).out)
    reported = held_out(load(folder / "first.loe"), book)
    swapped = book["group"].where(~reported, book["group"].map({"a": "b", "b": "a"}))
    book.assign(group=swapped).iloc[::-1].to_csv(folder / "swapped.csv", index=False)
    second = json.loads(run(card, *flags, data="swapped.csv").out)
    assert second["chosen"] == first["chosen"]
    for one, other in zip(first["alternatives"], second["alternatives"], strict=True):
        assert one["choosing"]["impact_ratio"] == pytest.approx(other["choosing"]["impact_ratio"])
        assert one["reporting"]["ratios"] != other["reporting"]["ratios"]


def test_weights_statuses_bands_and_small_groups(book, tmp_path):
    rng = np.random.default_rng(0)
    bad, good = rng.choice(["late", "lost"], len(book)), rng.choice(["paid", "open"], len(book))
    book.assign(
        outcome=np.where(book["outcome"] == "bad", bad, good),
        age=rng.integers(20, 70, len(book)),
        weight=rng.integers(1, 4, len(book)),
        group=book["group"].where(book.index % 200 > 0, "rare"),
    ).to_csv(tmp_path / "book.csv", index=False)
    flags = ["--bad-label", "late", "--bad-label", "lost", "--unresolved", "open"]
    model = train(tmp_path, "--kind", "scorecard", *flags, "--weight", "weight")
    flags = ["--group", "group", "--group", "age", "--bands", "age=40", "--candidates", 2]
    assert "give the share as --approval-rate" in run(model, *flags, expect=1).err
    flags += ["--approval-rate", 0.5]
    assert "name their column with --weight" in run(model, *flags, expect=1).err
    result = run(model, *flags, "--weight", "weight", "--out", tmp_path / "m.loe", "--choose", 1)
    assert "leaves out these groups of 'group'" in result.err
    assert "the model reads the group column 'group'" in result.err
    assert "age, under 40 against 40 and over" in result.out
    written, rows = load(tmp_path / "m.loe"), pd.read_csv(tmp_path / "book.csv")
    assert not written.by_name.keys() & {"group", "age"}
    assert set(written.predict_action(rows)) == {"APPROVE", "DECLINE"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "name at least one column"),
        ("--group outcome", "is the outcome"),
        ("--group nowhere", "nowhere"),
        ("--group group --approval-rate 60", "between 0 and 1"),
        ("--group group --max-auc-loss nan", "from 0 to 0.5"),
        ("--group group --retain dept", "not a feature"),
        ("--group debt --retain debt", "must not enter a decision"),
        ("--group group --choose 1", "needs --out"),
        ("--group debt --group income --group district", "no feature is left"),
    ],
)
def test_a_mistake_is_refused_in_one_line(card, flags, message):
    line = run(card, *flags.split(), expect=1).err.splitlines()[-1]
    assert line.startswith("error: ")
    assert message in line


def test_a_league_and_a_knock_out_on_the_group_are_refused(folder):
    league = train(folder, "--kind", "tree-league", "--experts", 1)
    assert "a league has no cut-offs" in run(league, "--group", "group", expect=1).err
    given = train(folder, "--kind", "scorecard", "--config", folder / "policy.toml")
    assert "must not enter a decision" in run(given, "--group", "income", expect=1).err
    too_many = run(given, "--group", "group", "--approval-rate", 0.999, expect=1)
    assert "knock-outs and referrals let at most" in too_many.err
