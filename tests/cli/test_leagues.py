"""Leagues and regressions, from `loe train` through the service to the audit log."""

import io
import json

import pandas as pd
import pytest

from loe_serve import load
from loe_serve.model.league.explanation import explain
from tests.commands import loe
from tests.service.support import running


@pytest.mark.parametrize("target", ["outcome", "credit_score"])
@pytest.mark.parametrize("kind", ["rules", "tree-league", "linear-league"])
def test_each_kind_of_model_is_served_and_audited(loan_book, tmp_path, kind, target):
    data, out, audit = tmp_path / "loans.csv", tmp_path / "m.loe", tmp_path / "audit.db"
    book = loan_book.head(500)
    book.to_csv(data, index=False)
    shown = loe("train", data, "--target", target, "--kind", kind, "--out", out).out
    assert ("Expert 2" in shown) == ("league" in json.loads(loe("show", out, "--json").out))
    model = load(out)
    rows = book.head(20).to_dict("records")
    with running(model, audit) as service:
        answers = [service.client.decide(row) for row in rows]

    served = [a.prediction if target == "outcome" else a.value for a in answers]
    scored = pd.read_csv(io.StringIO(loe("predict", out, data).out))
    assert served == model.predict(rows).tolist() == scored["prediction"][:20].tolist()
    assert "20 decisions replayed" in loe("audit", "replay", "--audit", audit).out
    record = loe("audit", "show", answers[0].decision_id, "--audit", audit).out
    if kind == "rules":
        assert answers[0].rule.id in record
        return
    for row, answer in zip(rows, answers, strict=True):
        why, trace = explain(model.predictor, model.decide(row)), answer.trace.league
        assert not answer.HasField("rule")
        assert (trace.expert, tuple(trace.distances)) == (why.expert, why.distances)
        assert [c.text for c in trace.expert_path] == [step.text for step in why.expert_path]
        assert [c.feature for c in trace.contributions] == [c.feature for c in why.contributions]
        assert trace.contributions if kind == "linear-league" else trace.expert_path
    assert f"Expert {answers[0].trace.league.expert} has the nearest anchor" in record
