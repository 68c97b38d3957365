"""Several bad statuses and unresolved ones, from training to monitoring."""

import json
import tomllib

import numpy as np
import pandas as pd
import pytest

from loe_serve import LoEClassifier, ScoreLoEClassifier, load
from loe_serve.errors import DataError
from loe_serve.interpret import EnsembleSelector, interpret
from loe_serve.operations.diff import diff_files
from loe_serve.tables.options import ReadOptions
from tests.commands import loe
from tests.monitoring.support import monitored, outcomes_file, record

BAD = ["Charged Off", "Default", "Late"]
FLAGS = [*(part for name in BAD for part in ("--bad-label", name)), "--unresolved", "Current"]
CUT_OFFS = ["--approve-up-to", 0.1, "--decline-from", 0.4]
KINDS = {
    "rules": ["--no-refine", *CUT_OFFS],
    "scorecard": ["--experts", 1, *CUT_OFFS],
    "tree-league": [],
}


@pytest.fixture(scope="module")
def book():
    rng = np.random.default_rng(0)
    amount, income = rng.integers(1, 40, 900) * 1000, rng.integers(20, 90, 900) * 1000
    is_bad = rng.random(900) < np.where(amount / income > 0.45, 0.7, 0.04)
    status = np.where(is_bad, rng.choice(BAD, 900), "Fully Paid")
    status[rng.random(900) < 0.3] = "Current"
    return pd.DataFrame({"amount": amount, "income": income, "status": status})


@pytest.fixture(scope="module")
def data(book, tmp_path_factory):
    path = tmp_path_factory.mktemp("statuses") / "loans.csv"
    book.to_csv(path, index=False)
    return path


def train(data, out, *flags, expect=0):
    return loe("train", data, "--target", "status", "--out", out, *flags, expect=expect)


@pytest.fixture(scope="module")
def models(data):
    paths = {kind: data.with_name(f"{kind}.loe") for kind in KINDS}
    for kind, path in paths.items():
        train(data, path, "--kind", kind, *KINDS[kind], *FLAGS)
    return paths


def counts(model):
    return {status.name: status.rows for status in model.target.statuses}


@pytest.mark.parametrize("kind", KINDS)
def test_the_model_is_that_of_a_file_recoded_by_hand(book, models, tmp_path, kind):
    resolved = book[book.status != "Current"]
    recoded = resolved.assign(status=np.where(resolved.status.isin(BAD), "bad", "good"))
    recoded.to_csv(tmp_path / "d.csv", index=False)
    train(tmp_path / "d.csv", tmp_path / "m.loe", "--kind", kind, *KINDS[kind], "--bad-label=bad")
    model, by_hand = load(models[kind]), load(tmp_path / "m.loe")
    assert (model.predict_proba(book) == by_hand.predict_proba(book)).all()
    assert counts(model) == book.status.value_counts().to_dict()
    shown = loe("show", models[kind]).out
    assert f"Unresolved, and left out: Current ({counts(model)['Current']})" in shown
    assert "Bad: Charged Off (" in shown


@pytest.mark.parametrize("kind", ["rules", "scorecard"])
def test_later_commands_read_the_raw_file(book, data, models, tmp_path, kind):
    model, edited = models[kind], tmp_path / "e.loe"
    resolved = int((book.status != "Current").sum())
    (tmp_path / "m.json").write_text(loe("show", model, "--json").out)
    edit = loe("edit", model, data, "--rules", tmp_path / "m.json", "--out", edited)
    assert "are unresolved ('Current')" in edit.err
    assert load(edited).target == load(model).target
    assert "unresolved" in loe("report", model, data, "--out", tmp_path / "r.html").err
    reported = json.loads((tmp_path / "r.json").read_text())["model"]
    assert (reported["rows"], reported["unresolved_rows"]) == (resolved, len(book) - resolved)
    assert f"is unresolved: {len(book) - resolved}." in (tmp_path / "r.html").read_text()
    sets = diff_files(model, edited, data, ReadOptions()).swaps.sets
    assert sum(own.rows for own in sets) == len(book)
    assert sum(own.rows_with_outcome for own in sets) == resolved
    assert sum(own.bad_rows for own in sets) == book.status.isin(BAD).sum()


def test_written_rules_are_counted_on_raw_statuses(book, data, models, tmp_path):
    rules, config, out = tmp_path / "rules.json", tmp_path / "p.toml", tmp_path / "m.loe"
    config.write_text(f'bad_label = {json.dumps(BAD)}\nunresolved = ["Current"]')

    def counted(label, expect=0):
        rule = {"when": [{"feature": "amount", "above": 30_000}], "label": label}
        features = [{"name": "amount", "kind": "number"}]
        form = {"features": features, "rules": [rule, {"when": []}], "target": ["status"]}
        rules.write_text(json.dumps(form))
        return loe("edit", rules, data, "--config", config, "--out", out, expect=expect)

    assert "has the label 'Current', but" in counted("Current", expect=1).err
    counted("bad")
    first = load(out)
    assert first.target == load(models["rules"]).target
    large = book[(book.amount > 30_000) & (book.status != "Current")]
    assert first.rules[0].decided.rows[0] == large.status.isin(BAD).sum()
    counted("charged off")
    assert load(out).rules == first.rules

    rules.write_text(loe("show", out, "--json").out)
    loe("edit", rules, data, "--out", out)
    assert (load(out).target, load(out).rules) == (first.target, first.rules)


def test_interpret_reads_the_raw_file(book, data, models):
    left_out = f"{(book.status == 'Current').sum()} of 900 rows"
    assert left_out in loe("interpret", models["rules"], data).err


@pytest.mark.parametrize("kind", KINDS)
def test_interpret_takes_statuses_in_python(book, models, kind):
    model, X = load(models[kind]), book.drop(columns="status")
    classes, resolved = np.where(book.status.isin(BAD), "bad", "good"), book.status != "Current"
    raw = interpret(model, X, book.status, explainers=["permutation"])
    assert raw == interpret(model, X, classes, explainers=["permutation"], sample_weight=resolved)
    with pytest.raises(DataError, match="y has missing values"):
        interpret(model, X, book.status.where(resolved))


def test_the_selector_takes_statuses(book):
    league = LoEClassifier(policy={"bad_label": BAD, "unresolved": "Current"}, random_state=0)
    selector = EnsembleSelector(estimator=league, n_features=2, explainers=["permutation"])
    selector.fit(book.drop(columns="status").assign(branch=book.index % 3), book.status)
    assert list(selector.get_feature_names_out()) == ["amount", "income"]


def test_monitoring_reads_raw_statuses(models, tmp_path):
    log, model = tmp_path / "audit.db", load(models["rules"])
    a, b, c, d = record(log, model, [({"amount": 1000.0, "income": 80000.0}, 4)])
    rows = [(a, "LATE"), (a, "Default"), (b, "Fully Paid"), (c, "Current"), (d, "good")]
    report = monitored(log, "--outcomes", outcomes_file(tmp_path, rows, "decision_id,status"))
    expected = {"used": 3, "repeated": 1, "blank": 0, "unmatched": 0, "unresolved": 1}
    assert report["outcomes"] == expected
    segments = report["models"][0]["performance"]["rules"]
    assert [own["observed"] for own in segments if own["outcomes"]] == [pytest.approx(1 / 3)]
    path = outcomes_file(tmp_path, [(a, "Sold")], "decision_id,status")
    assert "status 'Sold'" in loe("monitor", "--audit", log, "--outcomes", path, expect=1).err


def test_an_unknown_status_is_refused_until_an_edit_declares_it(book, models, tmp_path):
    later, model, edited = tmp_path / "later.csv", models["scorecard"], tmp_path / "e.loe"
    book.replace({"status": {"Current": "Issued"}}).to_csv(later, index=False)
    refusal = loe("report", model, later, "--out", tmp_path / "r.html", expect=1)
    assert "status 'Issued', which the model does not know" in refusal.err
    (tmp_path / "p.toml").write_text(f"bad_label = {BAD}\nunresolved = ['Current', 'Issued']")
    loe("edit", model, later, "--config", tmp_path / "p.toml", "--out", edited)
    assert counts(load(edited))["Issued"] == (book.status == "Current").sum()
    assert "unresolved statuses" in loe("diff", model, edited).out
    narrowed = loe("edit", model, later, "--bad-label", "Late", "--out", edited, expect=1)
    assert "'Charged Off', 'Default' as bad too" in narrowed.err


@pytest.mark.parametrize("kind", ["rules", "scorecard"])
def test_one_bad_label_among_several_classes(data, tmp_path, kind):
    result = train(data, tmp_path / "m.loe", "--kind", kind, *KINDS[kind], "--bad-label", "Late")
    assert "count as good: 'Charged Off' (" in result.err
    assert len(load(tmp_path / "m.loe").target.classes) == (5 if kind == "rules" else 2)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--bad-label Late --bad-label Defualt", "a bad label is 'Defualt'"),
        ("--bad-label Late --unresolved Curent", "an unresolved status is 'Curent'"),
        ("--bad-label Late --unresolved late", "both bad and unresolved"),
        ("--unresolved Current", "need a bad label"),
        ("--bad-label Late --bad-label Default --task regression", "leave out --task"),
    ],
)
def test_mistakes(data, tmp_path, flags, message):
    assert message in train(data, tmp_path / "m.loe", *flags.split(), expect=1).err


def test_estimators_take_statuses(book):
    X, policy = book[["amount", "income"]], {"bad_label": BAD, "unresolved": "Current"}
    resolved = book[book.status != "Current"]
    truth = np.where(resolved.status.isin(BAD), "bad", "good")
    card = ScoreLoEClassifier(bad_label=BAD, max_experts=1, policy={"unresolved": ["Current"]})
    for estimator in (card, LoEClassifier(policy=policy)):
        estimator.set_params(random_state=0).fit(X, book.status)
        assert estimator.classes_.tolist() == ["bad", "good"]
        assert estimator.model_.target.totals.total_rows == len(resolved)
        assert estimator.score(X, book.status) == (estimator.predict(resolved) == truth).mean()
    numbered = ScoreLoEClassifier(bad_label=[1, 2.0], max_experts=1).fit(X, book.index % 3)
    assert numbered.model_.target.totals.rows == (600, 300)
    with pytest.raises(DataError, match="none is good"):
        ScoreLoEClassifier(bad_label=[0, 1, 2]).fit(X, book.index % 3)


def test_init_drafts_the_statuses(data, tmp_path):
    loe("init", data, "--out", tmp_path / "p.toml")
    draft = tomllib.loads((tmp_path / "p.toml").read_text())
    assert (draft["bad_label"], draft["unresolved"]) == (BAD, ["Current"])
    train(data, tmp_path / "m.loe", "--no-refine", "--config", tmp_path / "p.toml")
    assert load(tmp_path / "m.loe").target.classes == ("bad", "good")


@pytest.fixture
def with_ratio(data, tmp_path):
    """Trains a scorecard whose policy derives a ratio, with more flags."""
    config = tmp_path / "p.toml"
    config.write_text('[derived]\nratio = "amount / income"\n')
    shared = ["--config", config, "--kind", "scorecard", "--experts", 1, *FLAGS]
    return lambda *flags, expect=0: train(data, tmp_path / "m.loe", *shared, *flags, expect=expect)


def test_flags_name_derived_features(with_ratio, tmp_path):
    assert "ratio = amount / income" in with_ratio("--rises-with", "ratio").out
    assert load(tmp_path / "m.loe").by_name["ratio"].direction == 1
    result = with_ratio("--prohibit", "income", "--falls-with", "ratio")
    assert "--falls-with has no effect on 'ratio'" in result.err
    assert list(load(tmp_path / "m.loe").by_name) == ["amount"]
    with_ratio("--prohibit", "ratio", "--special-values=-7", "--frontier")
    assert list(load(tmp_path / "m.loe").by_name) == ["amount", "income"]
    assert "'ratio' is derived" in with_ratio("--special-values=ratio=-7", expect=1).err


def test_a_formula_whose_input_is_left_out(book, with_ratio, tmp_path):
    refusal = with_ratio("--ignore", "income", expect=1).err
    assert "the formula of 'ratio' reads 'income', which --ignore leaves out" in refusal
    book.assign(loan_id=book.index + 100_000).to_csv(tmp_path / "d.csv", index=False)
    (tmp_path / "id.toml").write_text('[derived]\nhalf = "loan_id / 2"\n')
    result = train(
        tmp_path / "d.csv", tmp_path / "m.loe", "--config", tmp_path / "id.toml", expect=1
    )
    assert "reads 'loan_id', which training left out; --keep 'loan_id'" in result.err
