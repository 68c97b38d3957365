"""Trains, edits and approves a recording's models, which between them use every part of the format.

No step may depend on which rules or bins training finds, because processors differ in that.
"""

import json

import numpy as np

from loe_serve import (
    LoEClassifier,
    LoERegressor,
    RuleLoEClassifier,
    RuleLoERegressor,
    ScoreLoEClassifier,
    load,
)
from tests.commands import loe

POLICY = {
    "bad_label": "default",
    "approve_up_to": 0.12,
    "decline_from": 0.25,
    "knock_outs": [
        {"when": [{"feature": "debt_ratio", "above": 65}], "reason_code": "K1", "reason": "Debt"}
    ],
    "features": {
        "credit_score": {"min": 300, "max": 850, "risk": "falls", "reason": "Score is too low"},
        "debt_ratio": {"changeable": True, "reason_code": "D1", "reason_if_missing": "No ratio"},
        "months_since_delinquency": {"special_values": {"-7": "No delinquency on record"}},
        "job": {"prohibited": True},
    },
}
DERIVED = {
    "spare_income": "monthly_income * (1 - debt_ratio / 100)",
    "rent_burden": "min(debt_ratio, 60) if housing == 'rent' else coalesce(debt_ratio, 0) / 2",
}
REFERRAL = {
    "when": [{"feature": "spare_income", "below": 2000}],
    "reason_code": "R1",
    "reason": "Little income is left after debts",
}
SCORECARD_POLICY = POLICY | {
    "derived": DERIVED,
    "referrals": [REFERRAL],
    "grades": {"A": 590, "B": 560, "C": 530, "D": 400},
    "reason_baseline": "cut-off",
    "segments": [{"name": "renters", "when": [{"feature": "housing", "one_of": ["rent"]}]}],
}
POLICY_FILE = """\
bad_label = ["Charged Off", "Late"]
unresolved = ["Current"]
approve_up_to = 0.12
decline_from = 0.25

[derived]
spare_income = "monthly_income * (1 - debt_ratio / 100)"

[[referrals]]
when = [{ feature = "spare_income", below = 2000 }]
reason = "Little income is left after debts"

[features.monthly_income]
changeable = true

[features.purpose]
order = ["home", "car", "education", "refinance"]

[features.months_since_delinquency.special_values]
"-7" = { reason = "Never delinquent", reason_code = "N1", favourable = true }
"""


def write_models(folder, book):
    """Write the models, and the data and the policy file that the commands read."""
    book.assign(status=_statuses(book)).to_csv(folder / "loans.csv", index=False)
    _fit_estimators(folder, book)
    _train_with_statuses_and_a_hold_out(folder)
    _edit(folder)


def write_approvals(folder, scratch):
    """Approve every model with one key. The private key stays in `scratch`."""
    (folder / "approvers").mkdir()
    key = scratch / "risk.key"
    loe("audit", "keygen", "--key", key, "--public-key", folder / "approvers" / "risk.pub")
    for model in sorted(folder.glob("*.loe")):
        loe("approve", model, "--key", key, "--by", "risk", "--note", "First release")


def _statuses(book):
    """The outcomes as a lender's statuses: two that are bad, one good and one unresolved."""
    is_tenth = book.index % 10 == 0
    bad, other = np.where(is_tenth, "Late", "Charged Off"), np.where(is_tenth, "Current", "Paid")
    return np.where(book["outcome"] == "default", bad, other)


def _fit_estimators(folder, book):
    bad, amounts = book["outcome"] == "default", book[["credit_score", "debt_ratio"]]
    scorecard = ScoreLoEClassifier(
        policy=SCORECARD_POLICY, force=["spare_income", "rent_burden"], cuts={"credit_score": [650]}
    )
    kinds = {
        "lending": (RuleLoEClassifier(max_rules=6, policy=POLICY), book["outcome"]),
        "scorecard": (scorecard, book["outcome"]),
        "published": (RuleLoEClassifier(refine=False, class_weight="balanced"), bad),
        "regression": (RuleLoERegressor(max_rules=6), amounts),
        "tree-league": (LoEClassifier(surrogate="single", projection=3), book["purpose"]),
        "linear-league": (LoEClassifier(expert="linear"), bad.astype(int)),
        "regression-league": (LoERegressor(expert=["tree", "linear"]), book["debt_ratio"]),
    }
    for name, (estimator, y) in kinds.items():
        frame = book.drop(columns=y.columns if y.ndim == 2 else y.name)
        estimator.set_params(random_state=0).fit(frame, y).save(folder / f"{name}.loe")


def _train_with_statuses_and_a_hold_out(folder):
    (folder / "policy.toml").write_text(POLICY_FILE)
    data = folder / "loans.csv", "--target", "status", "--ignore", "outcome", "--hold-out", 0.3
    options = "--config", folder / "policy.toml", "--max-rules", 6
    loe("train", *data, *options, "--out", folder / "statuses.loe")


def _edit(folder):
    def edit(source, result, *changes):
        files = folder / f"{source}.loe", folder / "loans.csv", "--out", folder / f"{result}.loe"
        loe("edit", *files, *changes, "--author", "risk-team", "--note", "Committee's changes")

    first = load(folder / "lending.loe").rules[0]
    referral = {"when": [{"feature": "purpose", "one_of": ["education"]}], "reason": "Student loan"}
    edit(
        "lending",
        "edited",
        *("--pin", first.id, "--pin-clause", f"{first.id}:{first.clauses[0].feature}"),
        *("--fix-action", f"{first.id}=refer", "--refer-if", json.dumps(referral)),
    )
    edit(
        "scorecard",
        "edited-scorecard",
        *("--split-bin", "credit_score:700", "--approve-from-score", 560),
        *("--decline-up-to-score", 520),
    )
