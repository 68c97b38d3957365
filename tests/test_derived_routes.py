"""Derived features and forgiving matching, through each route and for each kind of model."""

import io
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from loe_serve import LoEClassifier, LoERegressor, load
from loe_serve.evaluation.feature_bins import FeatureBins
from loe_serve.interpret import EnsembleSelector
from loe_serve.lending.review.comparison import compare_models
from tests.commands import loe
from tests.monitoring.support import by_name, monitored, record
from tests.service.support import refusal, running

FORMULA = "amount / income"
APPLICANT = {"amount": 30_000, "income": 40_000, "housing": "rent", "age": 40}
CUT_OFFS = 'bad_label = "bad"\napprove_up_to = 0.2\ndecline_from = 0.4\n'
KINDS = ["rules", "scorecard", "tree-league"]
every_kind = pytest.mark.parametrize("kind", KINDS)
editable = pytest.mark.parametrize("kind", KINDS[:2])


def loans(rows=900):
    rng = np.random.default_rng(0)
    income = np.round(np.exp(rng.uniform(9.5, 12, rows)))
    amount = np.round(income * rng.uniform(0.05, 0.8, rows))
    housing = rng.choice(["own", "rent"], rows)
    risk = 0.03 + 0.6 * (amount / income > 0.5) + 0.25 * (housing == "rent")
    columns = {"amount": amount, "income": income, "housing": housing}
    columns |= {"age": rng.integers(20, 70, rows)}
    columns["income"][::45] = -9
    return pd.DataFrame(columns | {"y": np.where(rng.random(rows) < risk, "bad", "good")})


def policy(folder, derived=f'ratio = "{FORMULA}"', rest="", head=CUT_OFFS):
    path = folder / "policy.toml"
    path.write_text(f"{head}[derived]\n{derived}\n[features.income]\nspecial_values = [-9]\n{rest}")
    return path


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("derived") / "loans.csv"
    loans().to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def models(data):
    paths = {kind: data.with_name(f"{kind}.loe") for kind in KINDS}
    for kind, path in paths.items():
        config = policy(data.parent, head="" if kind == "tree-league" else CUT_OFFS)
        flags = ["--no-refine"] if kind == "rules" else []
        loe(
            "train",
            data,
            "--target",
            "y",
            "--kind",
            kind,
            "--config",
            config,
            "--out",
            path,
            *flags,
        )
        assert "ratio" in load(path).predictor.used_features
    return paths


def edited(source, data, folder, *flags, expect=0):
    """The result of `loe edit`, and the path that it writes."""
    path = folder / "new.loe"
    return loe("edit", source, data, "--out", path, *flags, expect=expect), path


@every_kind
def test_the_service_computes_traces_and_replays_a_ratio(kind, models, tmp_path):
    model, log = load(models[kind]), tmp_path / "audit.db"
    with running(model, log) as service:
        client = service.client
        answer = client.decide(APPLICANT)
        overruled = client.decide(APPLICANT | {"ratio": 0.01})
        special = client.decide(APPLICANT | {"income": -9})
        absent = refusal(client.decide, {"ratio": 0.75, "amount": 1, "housing": "own", "age": 30})
        described, stored = client.get_model(), service.records()

    (ratio,) = answer.trace.derived
    assert (ratio.feature, ratio.formula, ratio.observed.number_value) == ("ratio", FORMULA, 0.75)
    inputs = [(own.feature, own.observed.number_value, own.special) for own in ratio.inputs]
    assert inputs == [("amount", 30_000, False), ("income", 40_000, False)]
    assert answer.probabilities["bad"] == model.decide(APPLICANT).output[0]
    assert not answer.warnings
    assert (overruled.trace, overruled.probabilities) == (answer.trace, answer.probabilities)
    assert [warning.feature for warning in overruled.warnings] == ["ratio"]
    assert stored[1]["inputs"] == APPLICANT
    assert special.trace.derived[0].observed.HasField("null_value")
    assert [own.special for own in special.trace.derived[0].inputs] == [False, True]
    assert "'income'" in str(absent)

    assert [feature.name for feature in described.features] == list(APPLICANT)
    assert {"amount", "income"} <= set(described.required_features) <= set(APPLICANT)
    (derived,) = described.derived_features
    assert (derived.feature.name, derived.formula) == ("ratio", FORMULA)
    assert list(derived.inputs) == ["amount", "income"]

    shown = loe("audit", "show", overruled.decision_id, "--audit", log).out
    assert f"Derived ratio = {FORMULA} = 0.75\n  amount = 30000\n  income = 40000\n" in shown
    assert "the value that was sent is ignored" in shown
    loe("audit", "replay", "--audit", log)
    loe("audit", "replay", "--audit", log, "--against", models["scorecard"])


@every_kind
def test_a_retry_in_another_spelling_is_the_same_request(kind, models, tmp_path):
    with running(load(models[kind]), tmp_path / "audit.db") as service:

        def decide(housing, request_id):
            return service.client.decide(APPLICANT | {"housing": housing}, request_id=request_id)

        assert decide("rent", "known") == decide(" RENT ", "known")
        assert decide("barge", "unknown") == decide("BARGE ", "unknown")
        assert refusal(decide, "own", "known").status == "ALREADY_EXISTS"
        assert refusal(decide, "van", "unknown").status == "ALREADY_EXISTS"


@every_kind
def test_monitoring_finds_inputs_that_drift_under_a_stable_ratio(kind, models, tmp_path):
    live = loans().drop(columns="y").head(400)
    live.loc[live.income > 0, ["amount", "income"]] *= 4
    live["housing"] = live.housing.str.upper()
    record(tmp_path / "a.db", load(models[kind]), [(row, 1) for row in live.to_dict("records")])
    checks = by_name(monitored(tmp_path / "a.db", expect=1)["models"][0]["features"])
    statuses = [checks[name]["status"] for name in ("ratio", "housing", "amount", "income")]
    assert statuses == ["ok", "ok", "breach", "breach"]


def test_the_bins_of_a_ratio_have_short_and_distinct_names(models):
    ratio = load(models["rules"]).by_name["ratio"]
    assert re.fullmatch(r"<= 0\.\d{1,4}", FeatureBins(ratio).names[1])
    marks = tuple(1 + mark / 1e6 for mark in ratio.profile.marks)
    names = FeatureBins(replace(ratio, profile=replace(ratio.profile, marks=marks))).names
    assert len(set(names)) == len(names) == 11


@every_kind
def test_commands_need_only_the_inputs(kind, models, data, tmp_path):
    path, stale = models[kind], tmp_path / "stale.csv"
    loans().assign(ratio=0).to_csv(stale, index=False)
    scored = loe("predict", path, data).out
    assert scored == loe("predict", path, stale).out
    assert list(pd.read_csv(io.StringIO(scored)).prediction) == list(load(path).predict(loans()))

    assert f"Derived: ratio = {FORMULA}" in loe("show", path).out
    shown = json.loads(loe("show", path, "--json").out)
    assert by_name(shown["features"])["ratio"]["formula"] == FORMULA
    assert "ratio" not in shown["required_features"]

    ranked = loe("interpret", path, data, "--explainer", "permutation", "--json")
    assert json.loads(ranked.out)["ranking"][0] == "ratio"

    loe("report", path, data, "--out", tmp_path / "r.html")
    report = json.loads((tmp_path / "r.json").read_text())
    assert report["model"]["is_training_data"]
    assert report["performance"]["auc"] > 0.8
    assert FORMULA in (tmp_path / "r.html").read_text()


@every_kind
def test_matching_and_units_are_differences(kind, models):
    model = load(models[kind])
    changes = {"housing": {"forgiving": False}, "amount": {"unit": "$"}}
    features = tuple(replace(own, **changes.get(own.name, {})) for own in model.features)
    result = compare_models(model, replace(model, features=features))
    assert [one.text for one in result.scorecard or result.general] == [
        "+ added unit of amount ($)",
        "~ matching of housing: forgiving -> exact",
    ]


@editable
def test_a_threshold_on_a_ratio_can_be_moved(kind, models, data, tmp_path):
    def cuts(path):
        return {cut for c in load(path).clauses if c.feature == "ratio" for cut in c.thresholds}

    old = max(cuts(models[kind]))
    _, path = edited(models[kind], data, tmp_path, "--threshold", f"ratio:{old}={old + 0.001}")
    assert cuts(path) == cuts(models[kind]) - {old} | {old + 0.001}


@editable
def test_an_edit_can_add_a_derived_feature_and_use_it(kind, models, data, tmp_path):
    config = policy(tmp_path, f'ratio = "{FORMULA}"\nper_year = "100 * ratio / age"')
    when = [{"feature": "per_year", "above": 2.5}]
    use = ["--add-rule", json.dumps({"when": when, "label": "bad"})]
    use = ["--add-characteristic", "per_year:1,2.5"] if kind == "scorecard" else use
    referral = json.dumps({"when": when, "reason": "Large for your age"})
    result, path = edited(
        models[kind], data, tmp_path, "--config", config, *use, "--refer-if", referral
    )
    assert "per_year: formula: none -> 100 * (amount / income) / age" in result.out
    model = load(path)
    assert "per_year" in model.predictor.used_features
    assert model.decide(APPLICANT).row["per_year"] == 1.875
    assert bool(model.league) == (kind == "rules")


@editable
def test_a_changed_formula_is_recounted_and_reported(kind, models, data, tmp_path):
    config = policy(tmp_path, 'ratio = "1.1 * amount / income"')
    result, path = edited(models[kind], data, tmp_path, "--config", config)
    line = f"ratio: formula: {FORMULA} -> 1.1 * amount / income"
    assert line in result.out
    assert "keep their thresholds" in result.err
    old, new = (load(own).by_name["ratio"].profile.marks[-1] for own in (models[kind], path))
    assert new == pytest.approx(1.1 * old)
    assert load(path).league is None
    compared = loe("diff", models[kind], path, data).out
    assert line in compared
    assert "\n0 of" not in compared


@editable
def test_a_ratio_in_use_is_neither_dropped_nor_prohibited(kind, models, data, tmp_path):
    result, path = edited(models[kind], data, tmp_path, "--config", policy(tmp_path, ""), expect=1)
    assert f"which the new policy lacks; keep its formula ({FORMULA})" in result.err
    config = policy(tmp_path, rest="[features.amount]\nprohibited = true")
    result, path = edited(models[kind], data, tmp_path, "--config", config, expect=1)
    assert "use the prohibited" in result.err
    assert not path.exists()


def written_rules(folder):
    features = [
        {"name": "ratio", "kind": "number", "formula": FORMULA},
        {"name": "per_year", "kind": "number", "formula": "ratio / age"},
        {"name": "amount", "kind": "number", "unit": "$", "decimal_mark": "."},
        {"name": "income", "kind": "number", "special_values": [-9]},
        {"name": "age", "kind": "number"},
        {"name": "housing", "kind": "category", "forgiving": True},
    ]
    rules = [{"when": [{"feature": "ratio", "above": 0.5}], "label": "bad"}, {"when": []}]
    path = folder / "rules.json"
    path.write_text(json.dumps({"features": features, "rules": rules, "target": ["y"]}))
    return path


def test_written_rules_keep_formulas_matching_and_units(data, tmp_path):
    _, path = edited(written_rules(tmp_path), data, tmp_path)
    first = load(path)
    assert first.by_name["amount"].unit == "$"
    assert first.decide(APPLICANT | {"housing": "RENT"}).row["housing"] == "rent"
    assert first.decide(APPLICANT).prediction == "bad"
    (tmp_path / "shown.json").write_text(loe("show", path, "--json").out)
    _, path = edited(tmp_path / "shown.json", data, tmp_path)
    assert load(path).features == first.features


def test_a_diff_counts_the_inputs_of_a_ratio_as_in_use(data, tmp_path):
    rules = written_rules(tmp_path)
    with_ratio = load(edited(rules, data, tmp_path)[1])
    form = json.loads(rules.read_text())
    form["rules"][0] = {"when": [{"feature": "amount", "at_most": 10_000}], "label": "good"}
    rules.write_text(json.dumps(form))
    without = load(edited(rules, data, tmp_path)[1])
    assert [one.text for one in compare_models(without, with_ratio).general] == [
        "+ added feature ratio (number)",
        "+ added feature income (number)",
    ]


def test_prohibiting_an_input_prohibits_what_is_derived_from_it(data, tmp_path):
    rules = written_rules(tmp_path)
    config = policy(tmp_path, "", "[features.age]\nprohibited = true")
    model = load(edited(rules, data, tmp_path, "--config", config)[1])
    assert model.policy.prohibited == ("age", "per_year")
    assert list(model.by_name) == ["amount", "income", "housing", "ratio"]

    config = policy(tmp_path, rest="[features.amount]\nprohibited = true")
    model.save(tmp_path / "old.loe")
    result, _ = edited(tmp_path / "old.loe", data, tmp_path, "--config", config, expect=1)
    assert "prohibited 'ratio', which is derived from 'amount'" in result.err


def test_a_released_model_keeps_exact_matching_when_it_gains_a_formula(tmp_path):
    source = Path(__file__).parent / "released/0.1.0/lending.loe"
    parent, rng = load(source), np.random.default_rng(0)
    rows = pd.DataFrame(
        {f.name: rng.choice([*f.profile.marks, *f.listed], 4000) for f in parent.features}
    )
    for feature in parent.features:
        if feature.profile.missing_rows:
            rows[feature.name] = rows[feature.name].mask(rng.random(len(rows)) < 0.2)
    rows.assign(**{parent.target.names[0]: parent.predict(rows)}).to_csv(
        tmp_path / "d.csv", index=False
    )
    number = next(feature.name for feature in parent.features if feature.is_number)
    (config := tmp_path / "policy.toml").write_text(f'[derived]\nhalf = "`{number}` / 2"')
    model = load(edited(source, tmp_path / "d.csv", tmp_path, "--config", config)[1])
    assert model.features[-1].name == "half"
    assert not any(feature.forgiving for feature in model.features)


@pytest.mark.parametrize("estimator", [LoEClassifier, LoERegressor])
def test_a_leagues_own_methods_take_only_the_inputs(estimator):
    X, y = loans().drop(columns="y"), (loans().y == "bad").astype(int)
    league = estimator(policy={"derived": {"ratio": FORMULA}}, n_rounds=2, random_state=0).fit(X, y)
    assert league.feature_importances_.sum() == pytest.approx(1)
    assert league.feature_importances_[:2].sum() > 0.4
    assert league.projection_ == [*X.columns, "ratio"]
    assert league.explain(list(X.iloc[1])).expert == league.assign(X)[1]
    assert league.surrogate_quality(X).faithfulness > 0.5
    revised = league.revise(X, y, allow={0: ["ratio"]}, n_rounds=1)
    assert list(revised.model_.by_name) == list(league.model_.by_name)
    assert len(revised.predict(X)) == len(X)


def test_the_selector_keeps_the_inputs_of_a_ratio():
    league = LoEClassifier(policy={"derived": {"ratio": FORMULA}}, n_rounds=2, random_state=0)
    selector = EnsembleSelector(estimator=league, n_features=2, explainers=["permutation"])
    selector.fit(loans().drop(columns="y"), loans().y)
    assert list(selector.get_feature_names_out()) == ["amount", "income"]
