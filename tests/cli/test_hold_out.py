"""Holding rows out of training, recognising them later, and keeping them out of edits."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp
from sklearn.metrics import r2_score, roc_auc_score

from loe_serve import load
from loe_serve.cli.demo.loan_book import synthetic_loan_book
from loe_serve.errors import ModelError
from loe_serve.evaluation.membership import membership
from loe_serve.model.row_keys import RowSketch, draws, row_keys
from loe_serve.operations.reading import read_labelled
from loe_serve.tables.options import ReadOptions
from tests.commands import loe

LENDING = ("--bad-label", "default", "--approve-up-to", 0.1, "--decline-from", 0.3)
KINDS = {
    "rules": ("--no-refine", "--min-rows", 40, *LENDING),
    "scorecard": ("--kind", "scorecard", "--max-experts", 1, *LENDING),
    "league": ("--kind", "tree-league"),
}
RANDOM = ("--hold-out", 0.25)
BY_DATE = ("--date", "opened", "--hold-out-from", "2024-01")


def book(seed=0, rows=1200):
    days = np.random.default_rng(seed).integers(0, 1000, rows)
    opened = (pd.Timestamp("2022-01-01") + pd.to_timedelta(days, "D")).strftime("%d/%m/%Y")
    return synthetic_loan_book(rows, seed).assign(opened=opened)


def is_late(frame):
    return frame["opened"].str.endswith("2024").to_numpy()


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command in an empty folder, where any frame among its words becomes a file."""
    monkeypatch.chdir(tmp_path)

    def run(*words, expect=0):
        for word in words:
            if isinstance(word, pd.DataFrame):
                word.to_csv("data.csv", index=False)
        return loe(
            *("data.csv" if isinstance(w, pd.DataFrame) else w for w in words), expect=expect
        )

    return run


@pytest.fixture
def train(run):
    def train(frame, *flags, target="outcome"):
        printed = run("train", frame, "--target", target, "--out", "m.loe", *flags)
        return load("m.loe"), printed

    return train


def sides(model, frame, weight=None, name="copy.csv"):
    writers = {"csv": frame.to_csv, "parquet": frame.to_parquet, "xlsx": frame.to_excel}
    writers[name.split(".")[1]](name, index=False)
    hold_out = model.training.hold_out
    table, weights = read_labelled(
        model.required, model.target, name, ReadOptions(), weight, hold_out=hold_out
    )
    return membership(model, table, weights)


def printed_pair(text, measure):
    line = next(line for line in text.splitlines() if line.startswith(f"{measure} "))
    return [float(cell.split()[0]) for cell in line.split("  ")[1:] if cell.strip()]


@pytest.mark.parametrize("flags", [RANDOM, BY_DATE], ids=["random", "date"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_model_is_the_one_that_the_training_rows_alone_give(train, run, kind, flags):
    loans = book()
    model, printed = train(loans, *KINDS[kind], *flags)
    assert f"Held out: {model.training.hold_out.text}" in run("show", "m.loe").out
    found = sides(model, loans)
    assert found.is_exact
    assert (found.training == ~found.held_out).all()
    if flags == BY_DATE:
        assert (found.held_out == is_late(loans)).all()
    else:
        shares = pd.Series(found.held_out).groupby(loans["outcome"]).mean()
        assert shares.tolist() == pytest.approx([0.25, 0.25], abs=0.004)
    alone, _ = train(loans[found.training], *KINDS[kind])
    assert replace(model, training=replace(model.training, hold_out=None)).digest == alone.digest
    assert model.format_version == alone.format_version

    parts = [loans[found.training], loans[found.held_out]]
    if model.gives_pd:
        risks = [model.decide_table(model.read(part)).risks for part in parts]
    else:
        risks = [model.predict_proba(part)[:, 0] for part in parts]
    pairs = [((p["outcome"] == "default").to_numpy(), r) for p, r in zip(parts, risks, strict=True)]
    ginis = [2 * roc_auc_score(bad, risk) - 1 for bad, risk in pairs]
    gaps = [ks_2samp(risk[bad], risk[~bad]).statistic for bad, risk in pairs]
    assert printed_pair(printed.out, "Gini") == pytest.approx(ginis, abs=6e-4)
    assert printed_pair(printed.out, "KS") == pytest.approx(gaps, abs=6e-4)


def test_a_weighted_regression_is_split_and_measured(train):
    loans = book().assign(w=np.arange(1200) % 4)
    model, printed = train(loans, *KINDS["league"], *RANDOM, "--weight", "w", target="debt_ratio")
    loans = loans[loans["w"] > 0]
    found = sides(model, loans, "w")
    assert (found.is_exact, found.held_out.sum()) == (True, 225)
    tested = loans[found.held_out]
    expected = r2_score(tested["debt_ratio"], model.predict(tested), sample_weight=tested["w"])
    assert printed_pair(printed.out, "R²")[1] == pytest.approx(expected, abs=6e-4)


def test_statuses_formulas_units_and_undated_rows(train, run, tmp_path):
    loans = book()
    loans.loc[:99, "outcome"] = ["late", "current"] * 50
    loans.loc[200:209, "opened"] = ""
    loans["debt_ratio"] = loans["debt_ratio"].astype(str) + "%"
    (tmp_path / "p.toml").write_text('[derived]\nstrain = "debt_ratio / monthly_income"\n')
    statuses = ("--bad-label", "late", "--unresolved", "current", "--config", "p.toml")
    model, printed = train(loans, *KINDS["scorecard"], *statuses, *BY_DATE)
    assert "10 of 1,150 rows have no 'opened'" in printed.err
    usable = ((loans["outcome"] != "current") & (loans["opened"] != "")).to_numpy()
    found = sides(model, loans)
    assert found.is_exact
    assert (found.training == usable & ~is_late(loans)).all()
    assert (found.held_out == usable & is_late(loans)).all()
    counts = loans[found.training]["outcome"].value_counts().to_dict() | {"current": 50}
    assert {status.name: status.rows for status in model.target.statuses} == counts
    shown = json.loads(run("show", "m.loe", "--json").out)["hold_out"]
    assert (shown["first_date"], shown["rows"]) == ("2024-01-01", found.held_out.sum())
    run("edit", "m.loe", loans, "--out", "e.loe")
    assert load("e.loe").target.totals == model.target.totals


def test_screening_and_categories_do_not_see_held_out_rows(train):
    loans = book()
    loans.loc[is_late(loans), "job"] = "courier"
    loans.loc[is_late(loans), "debt_ratio"] = 9999
    assert "9999" in train(loans, *KINDS["rules"])[1].err
    model, printed = train(loans, *KINDS["rules"], *BY_DATE)
    assert "9999" not in printed.err
    assert "courier" not in model.by_name["job"].categories


def test_a_date_written_as_a_number_is_no_feature(train):
    loans = book().assign(opened=lambda frame: frame["opened"].str[-4:])
    assert "opened" not in train(loans, *KINDS["league"], *BY_DATE)[0].by_name


@pytest.mark.parametrize("flags", [RANDOM, BY_DATE], ids=["random", "date"])
def test_copies_parts_and_grown_files_are_recognised(train, flags):
    loans = book()
    model, _ = train(loans, *KINDS["rules"], *flags)
    held = pd.Series(sides(model, loans).held_out)
    shuffled = loans.sample(frac=1, random_state=0).iloc[:, ::-1]
    shuffled["opened"] = pd.to_datetime(shuffled["opened"], dayfirst=True)
    for name in ("copy.csv", "copy.parquet" if flags == RANDOM else "copy.xlsx"):
        found = sides(model, shuffled, name=name)
        assert found.is_exact
        assert (found.held_out == held[shuffled.index]).all()
    assert sides(model, loans[held].drop(columns="opened")).held_out.all()
    assert sides(model, loans[~held].drop(columns="opened")).training.all()

    part = loans.sample(60, random_state=0)
    found = sides(model, part)
    assert (found.is_exact, found.known_share) == (False, 1)
    assert (found.training == ~held[part.index]).all()

    found = sides(model, pd.concat([loans, book(1)]))
    assert found.known_share == pytest.approx(0.5, abs=0.05)
    assert (found.training[:1200] == ~held).all()
    found = sides(model, book(2))
    assert found.unseen.all()
    assert not found.held_out.any()


def test_identical_applicants_fall_on_both_sides_and_new_ones_raise_no_alarm(train):
    coarse = ["housing", "purpose", "outcome"]
    loans = book()[coarse]
    model, _ = train(loans, *KINDS["league"], *RANDOM)
    found = sides(model, loans.iloc[::-1])
    assert (found.is_exact, found.held_out.sum()) == (True, 300)
    assert len(loans.iloc[::-1][found.training].drop_duplicates()) == len(loans.drop_duplicates())
    assert sides(model, book(1)[coarse]).unseen.all()


def test_a_model_without_a_hold_out_knows_its_rows_in_another_order(train):
    loans = book()
    model, _ = train(loans, *KINDS["rules"])
    assert sides(model, loans.iloc[::-1]).training.all()
    assert sides(model, loans.assign(credit_score=book(1)["credit_score"])).unseen.all()


def test_the_sketch_is_small_and_matches_many_strangers():
    keys = row_keys({"x": np.arange(200_000.0)}, np.zeros(200_000))
    assert len(RowSketch.of(keys).bits) < 4300
    sketch = RowSketch.of(keys[:10_000])
    assert sketch.may_hold(keys[10_000:]).mean() == pytest.approx(0.39, abs=0.02)
    assert not any(sketch.overlap(part) for part in np.split(keys[10_000:], 950))


def test_keys_and_draws_never_change_because_model_files_depend_on_them():
    columns = {"a": np.array([1.5, np.nan]), "b": np.array(["Own home", None], dtype=object)}
    keys = row_keys(columns, np.array(["bad", "good"], dtype=object))
    assert keys.tolist() == [3567664145916984151, 11267672095221584593]
    assert draws(keys, np.ones(2), 7).tolist() == [0.7206646167330159, 0.28843633848597616]


@pytest.mark.parametrize("flags", [RANDOM, BY_DATE], ids=["random", "date"])
@pytest.mark.parametrize("kind", ["rules", "scorecard"])
def test_an_edit_leaves_held_out_rows_out_unless_told(train, run, kind, flags):
    loans = book()
    model, _ = train(loans, *KINDS[kind], *flags)
    edit = ("edit", "m.loe", "--out", "e.loe")
    assert "were held out from training and are left out" in run(*edit, loans).err
    assert load("e.loe").target.totals == model.target.totals
    assert load("e.loe").training == model.training

    held = loans[sides(model, loans).held_out]
    assert "--count-held-out" in run(*edit, held, expect=1).err
    others = loans.drop(held.index).assign(credit_score=lambda frame: frame["credit_score"] - 0.01)
    assert f"counted on {len(others)} rows\n" in run(*edit, others).out
    assert "1,200 rows, and gave up the hold-out" in run(*edit, loans, "--count-held-out").out
    assert load("e.loe").training.hold_out is None
    if flags == BY_DATE:
        undated = loans.drop(columns="opened")
        assert "without the column 'opened'" in run(*edit, undated, expect=1).err


def test_the_split_is_still_found_after_an_edit_prohibits_a_column(train, run, tmp_path):
    loans = book().assign(branch="north")
    model, _ = train(loans, *KINDS["rules"], *RANDOM)
    (tmp_path / "p.toml").write_text("[features.branch]\nprohibited = true\n")
    run("edit", "m.loe", loans, "--config", "p.toml", *LENDING, "--out", "e.loe")
    assert "branch" not in load("e.loe").by_name
    assert (sides(load("e.loe"), loans).held_out == sides(model, loans).held_out).all()


def test_rules_in_json_do_not_lose_the_hold_out(train, run, tmp_path):
    model, _ = train(book(), "--no-refine", *RANDOM)
    (tmp_path / "m.json").write_text(run("show", "m.loe", "--json").out)
    assert "has a hold-out" in run("edit", "m.json", "data.csv", "--out", "e.loe", expect=1).err
    run("edit", "m.loe", "data.csv", "--rules", "m.json", "--out", "e.loe")
    assert load("e.loe").target.totals == model.target.totals


@pytest.mark.parametrize(
    ("flags", "told"),
    [
        (("--hold-out", 30), "between 0 and 1"),
        (("--hold-out", "nan"), "between 0 and 1"),
        (("--hold-out", 1e-9), "no row at all"),
        ((*RANDOM, *BY_DATE), "not both"),
        (BY_DATE[:2], "needs --hold-out-from"),
        (BY_DATE[2:], "need --date"),
        ((*BY_DATE[:3], "01/02/2024"), "takes a date such as"),
        ((*BY_DATE[:3], "2030"), "no row to test on"),
        ((*BY_DATE[:3], "2010"), "no row to train on"),
        ((*BY_DATE, "--keep", "opened"), "is the --date"),
        ((*BY_DATE, "--date-format", "%m/%d/%Y"), "is not a date like"),
        (("--date", "job", *BY_DATE[2:]), "cannot be read as a date"),
        (("--date", "open", *BY_DATE[2:]), "did you mean 'opened'"),
    ],
)
def test_a_mistaken_hold_out_is_refused(run, flags, told):
    assert told in run("train", book(), "--target", "outcome", "--out", "m", *flags, expect=1).err


def test_a_malformed_record_is_refused(train):
    model, _ = train(book(), *KINDS["league"], *BY_DATE)
    record = model.training.hold_out
    for change in ({"first_date": "soon"}, {"sketch": RowSketch(b"", 1, 0.4)}, {"rows": 0}):
        training = replace(model.training, hold_out=replace(record, **change))
        with pytest.raises(ModelError, match="hold-out"):
            replace(model, training=training).to_bytes()
