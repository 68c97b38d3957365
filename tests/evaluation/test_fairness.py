import json

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from loe_serve import LoEClassifier, RuleLoEClassifier, RuleLoERegressor, ScoreLoEClassifier
from loe_serve.evaluation.fairness.concerns import concerns
from loe_serve.evaluation.fairness.splitting import GroupSpec
from loe_serve.operations.fairness import fairness_of_file
from loe_serve.report.fairness_json import fairness_json
from loe_serve.tables.options import ReadOptions
from tests.commands import loe
from tests.report.support import HOSTILE, make_report

INPUTS = ["district", "debt", "age"]
POLICY = {"bad_label": "bad", "approve_up_to": 0.2, "decline_from": 0.3}
SEX = GroupSpec("sex")


@pytest.fixture(scope="module")
def book():
    """Loans in which `district` is a proxy for `sex`, and `coin` has no bearing on anything."""
    rng, rows = np.random.default_rng(0), 3000
    sex = rng.choice(["f", "m"], rows, p=[0.35, 0.65])
    east = rng.random(rows) < np.where(sex == "f", 0.8, 0.2)
    debt, age = rng.normal(size=rows).round(2), rng.integers(18, 80, rows)
    bad = rng.random(rows) < expit(-2.2 + 1.5 * east + debt + (age < 30))
    return pd.DataFrame(
        {
            "district": np.where(east, "east", "west"),
            "debt": debt,
            "age": age,
            "sex": sex,
            "coin": rng.choice(["heads", "tails"], rows),
            "w": rng.uniform(0.5, 3, rows),
            "outcome": np.where(bad, "bad", "good"),
        }
    )


@pytest.fixture(scope="module", params=[RuleLoEClassifier, ScoreLoEClassifier])
def model(request, book):
    return request.param(policy=POLICY, random_state=0).fit(book[INPUTS], book["outcome"]).model_


@pytest.fixture
def assess(tmp_path):
    def run(model, frame, *specs, **options):
        frame.to_csv(tmp_path / "d.csv", index=False)
        return fairness_of_file(model, tmp_path / "d.csv", ReadOptions(), specs, **options)

    return run


@pytest.fixture
def check(model, tmp_path):
    def run(frame, flags, expect):
        model.save(tmp_path / "m.loe")
        frame.to_csv(tmp_path / "d.csv", index=False)
        files = (tmp_path / "m.loe", tmp_path / "d.csv")
        allowed = (f"--allow={kind}" for kind in ("wording", "gap", "direction"))
        return loe("check", *files, *allowed, *flags.split(), expect=expect)

    return run


def test_rates_agree_with_fairlearn(model, book, assess):
    (found,) = fairness_json(assess(model, book, SEX, weight="w"))
    bad, refused = book["outcome"] == "bad", model.predict_action(book) != "APPROVE"
    named = {
        "refused": metrics.selection_rate,
        "goods_not_approved": metrics.false_positive_rate,
        "bads_approved": metrics.false_negative_rate,
    }
    expected = metrics.MetricFrame(
        metrics=named,
        y_true=bad,
        y_pred=refused,
        sensitive_features=book["sex"],
        sample_params={name: {"sample_weight": book["w"]} for name in named},
    ).by_group
    risks = np.array([model.decide(row).pd for row in book[INPUTS].to_dict("records")])
    for group in found["groups"]:
        own, rows = expected.loc[group["value"]], book["sex"] == group["value"]
        assert group["approval_rate"] == pytest.approx(1 - own["refused"])
        for name in ("goods_not_approved", "bads_approved"):
            assert group["outcomes"][name]["value"] == pytest.approx(own[name])
        auc = roc_auc_score(bad[rows], risks[rows], sample_weight=book["w"][rows])
        assert group["outcomes"]["gini"]["value"] == pytest.approx(2 * auc - 1)
    ratio = metrics.demographic_parity_ratio(
        bad, ~refused, sensitive_features=book["sex"], sample_weight=book["w"]
    )
    assert found["reference"] == "m"
    assert [group["impact_ratio"] for group in found["groups"]] == pytest.approx([1, ratio])


def test_a_planted_proxy_is_named_and_accounts_for_the_gap(model, book, assess):
    sex, coin = assess(model, book, SEX, GroupSpec("coin"), weight="w")
    men, women = sex.groups
    gap = women.impact.approval_rate.value - men.impact.approval_rate.value
    assert sum(driver.gap for driver in women.drivers) == pytest.approx(gap, abs=1e-4)
    assert women.drivers[0].feature == women.proxies.features[0].feature == "district"
    assert women.drivers[0].gap == pytest.approx(gap, abs=0.04)
    assert [concern.kind for concern in concerns(sex)] == ["approval-gap", "proxy"]
    assert concerns(coin, 0.8) == ()


def test_applicants_with_no_outcome_count_in_approval_rates_only(model, book, assess):
    declined = model.predict_action(book) == "DECLINE"
    booked = book.assign(outcome=book["outcome"].mask(declined))
    frames = (book, booked, book.drop(columns="outcome"))
    whole, part, none = (assess(model, frame, SEX, explain=False)[0] for frame in frames)
    assert whole.groups[1].impact == part.groups[1].impact == none.groups[1].impact
    assert part.rows_without_outcome == declined.sum() > 0
    assert sum(group.outcomes.rows for group in part.groups) == (~declined).sum()
    assert none.groups[1].outcomes is None


def test_statuses_and_a_group_read_through_a_derived_feature(book, assess):
    statuses = np.where(book["outcome"] == "bad", np.resize(["lost", "late"], len(book)), "paid")
    frame = book.assign(outcome=np.where(book.index < 100, "open", statuses))
    policy = POLICY | {"bad_label": ["lost", "late"], "unresolved": ["open"]}
    policy["derived"] = {"burden": "debt / age"}
    policy["knock_outs"] = [
        {"when": [{"feature": "burden", "above": 0.05}], "reason_code": "K", "reason": "Burden"}
    ]
    model = ScoreLoEClassifier(policy=policy).fit(frame[INPUTS], frame["outcome"]).model_
    specs = (GroupSpec("AGE", (30,)), GroupSpec("burden", (0,)))
    age, burden = assess(model, frame, *specs, explain=False)
    assert "burden" in age.read_through
    assert burden.groups[0].rows == (book["debt"] < 0).sum()
    young = book[100:].query("age < 30")
    assert age.groups[0].outcomes.bad_rate.value == pytest.approx((young.outcome == "bad").mean())
    assert age.rows_without_outcome == 100


def test_a_league_and_a_regression_give_what_they_can(book, assess):
    few = book[:600]
    league = LoEClassifier(random_state=0).fit(few[INPUTS], few["outcome"]).model_
    (found,) = assess(league, few, SEX)
    assert found.approval_basis == "prediction"
    approved = league.predict(few[few["sex"] == "f"]) == "good"
    assert found.groups[1].impact.approval_rate.value == pytest.approx(approved.mean())
    loss = (few["debt"] + 3 * (few["district"] == "east")).rename("loss")
    regression = RuleLoERegressor(random_state=0).fit(few[INPUTS], loss).model_
    women = assess(regression, few, SEX)[0].groups[1]
    means = pd.Series(regression.predict(few)).groupby(few["sex"]).mean()
    assert (women.impact, women.drivers[0].feature) == (None, "district")
    assert women.score_difference.value == pytest.approx(means["f"] - means["m"])


def test_the_report_warns_of_a_group_that_is_read_and_escapes_names(model, book, tmp_path):
    frame = book[:400].assign(sex=book["sex"].replace({"f": HOSTILE}))
    flags = ("--group", "sex", "--group", "debt", "--bands", "debt=0")
    sex, debt = make_report(model, frame, tmp_path, *flags)["fairness"]
    page = (tmp_path / "r.html").read_text()
    assert (sex["groups"][1]["value"], debt["read_through"]) == (HOSTILE, ["debt"])
    assert "Warning: the model reads debt" in page
    assert "<script>" not in page


def test_check_fails_on_the_lenders_ratio_only(check, book):
    assert "impact ratio 0." in check(book, "--group sex", 0).out
    check(book, "--group sex --min-impact-ratio 0.2", 0)
    failed = check(book, "--group coin --group sex --min-impact-ratio 0.8 --json", 1)
    (breach,) = (each for each in json.loads(failed.out) if each["kind"] == "impact-ratio")
    assert (breach["column"], breach["group"], breach["impact_ratio"] < 0.8) == ("sex", "f", True)


def test_check_notices_when_the_largest_group_is_the_less_approved(check, book):
    mostly_women = pd.concat([book[book["sex"] == "f"], book[book["sex"] == "m"][:300]])
    assert "of 'f' are approved" in check(mostly_women, "--group sex --min-impact-ratio 0.8", 1).out
    check(mostly_women, "--group sex --reference sex=F --min-impact-ratio 0.8", 0)


def test_a_few_rows_or_missing_values_do_not_fail_the_check(check, model, book):
    declined = book.index[model.predict_action(book) == "DECLINE"]
    frame = book.copy()
    frame.loc[declined[:2], "coin"], frame.loc[declined[2:60], "coin"] = "edge", None
    assert "few rows" in check(frame, "--group coin --min-impact-ratio 0.8", 0).out
    frame.loc[declined[:20], "coin"] = "edge"
    check(frame, "--group coin --min-impact-ratio 0.8", 1)


def test_check_fails_on_a_group_that_the_model_reads(check, book):
    assert "group-read: the model reads debt" in check(book, "--group debt --bands debt=0", 1).out
    check(book, "--group debt --bands debt=0 --allow group-read", 0)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--min-impact-ratio 0.8", "both DATA and --group"),
        ("--group sex --min-impact-ratio 80", "at most 1"),
        ("--group sex --bands age=30", "must start with a --group column"),
        ("--group age --bands age=62,25", "rising numbers"),
        ("--group outcome", "is the outcome"),
        ("--group race", "--group 'race' is not a column"),
        ("--group age --bands age=200 --min-impact-ratio 0.8", "two groups"),
    ],
)
def test_check_refuses_flags_that_it_cannot_follow(check, book, flags, message):
    assert message in check(book[:50], flags, 1).err
