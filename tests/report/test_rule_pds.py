"""Wherever there is a bad label, the output leads with the action and the PD, and measures it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from loe_serve.interpret import interpret
from loe_serve.model.rule_set.rules import Basis
from tests.commands import loe
from tests.committee import APPROVED, CASES, committee_model
from tests.monitoring.support import outcomes_file, record, report_of
from tests.report.support import make_report, opened


@pytest.fixture(scope="module")
def book():
    rng = np.random.default_rng(0)
    chosen = [CASES[at] for at in rng.integers(len(CASES), size=400)]
    frame = pd.DataFrame([row for row, _, _ in chosen])
    frame["expected_action"] = [action for _, action, _ in chosen]
    frame["expected_pd"] = [risk for _, _, risk in chosen]
    outcomes = np.where(rng.random(len(frame)) < frame["expected_pd"], "bad", "good")
    return frame.assign(**{committee_model().target.names[0]: outcomes})


def test_show_leads_with_the_action_and_the_pd(tmp_path):
    model = committee_model()
    model.save(tmp_path / "m.loe")
    out = " ".join(loe("show", tmp_path / "m.loe").out.split())
    for text in (
        "If Action PD Bad rate Precision Coverage",
        f"{model.rules[-1].id} otherwise APPROVE 5.0% 0.0%",
        "REFER 40.0% 100.0%",
        "pinned fixed",
        "Referral R1: refer, instead of approving, if income > 5000",
        "Order of loan_purpose: a, b, c, d, e",
        "if sent: age",
    ):
        assert text in out


def test_an_estimate_is_not_called_a_minority(tmp_path):
    model = committee_model()
    rules = tuple(replace(r, pd=None, action=None, basis=Basis.ESTIMATE) for r in model.rules)
    target = replace(model.target, bad_class=None)
    replace(model, rules=rules, policy=None, target=target).save(tmp_path / "m.loe")
    out = loe("show", tmp_path / "m.loe").out
    assert "estimated probability" in out
    assert "*" not in out


def test_the_report_measures_the_pd(book, tmp_path):
    model = committee_model()
    figures = make_report(model, book, tmp_path)
    bad, pds = book[model.target.names[0]] == "bad", book["expected_pd"]
    assert figures["performance"]["auc"] == pytest.approx(roc_auc_score(bad, pds))
    assert [p["predicted"] for p in figures["calibration"]] == pytest.approx([0.05, 0.2, 0.4, 0.6])
    approved = {point["approve_up_to"]: point["rows"] for point in figures["cut_offs"]}
    assert approved[0.05] == (book["expected_action"] == "APPROVE").sum()
    assert approved[0.4] == approved[0.2] > approved[0.05], "a fixed action ignores the cut-off"
    rules = {rule["pd"]: rule for rule in figures["rules"]}
    assert (rules[0.4]["action"], rules[0.4]["pinned"]) == ("REFER", True)
    assert rules[0.05]["otherwise"]
    assert rules[0.05]["data"]["matched"] == rules[0.05]["data"]["decided"] == (pds == 0.05).sum()
    with opened(tmp_path / "r.html", images=2) as page:
        leads = page.locator("#rules b").all_inner_texts()
        assert {"DECLINE, PD 60.0%", "APPROVE, PD 5.0%"} <= set(leads)
        assert page.locator("#rules .condition td").last.inner_text() == "Otherwise"


def test_monitoring_expects_the_pd(tmp_path):
    model, log = committee_model(), tmp_path / "audit.db"
    ids = record(log, model, [(APPROVED, 200)])
    path = outcomes_file(tmp_path, zip(ids, ["bad"] * 12 + ["good"] * 188, strict=True))
    checks = {one.name: one for one in report_of(log, path).models[0].performance.rules}
    otherwise = checks[model.rules[-1].id]
    # Against its training rate of 0, the same outcomes would be a breach.
    assert (otherwise.expected, otherwise.observed, otherwise.status) == (0.05, 0.06, "ok")


def test_interpretation_follows_the_pd(book):
    model = committee_model()
    for feature in ("income", "debt"):
        # Every rule keeps its probabilities, but only one has a PD that stands out.
        pds = [0.9 if r.clauses and r.clauses[0].feature == feature else 0.1 for r in model.rules]
        rules = tuple(replace(rule, pd=own) for rule, own in zip(model.rules, pds, strict=True))
        X = book[list(model.by_name)]
        assert interpret(replace(model, rules=rules), X, explainers=["pdp"]).ranking[0] == feature
