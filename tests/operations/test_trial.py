import numpy as np
from hypothesis import given

from loe_serve.model.clauses import conjunction_text
from loe_serve.model.policy import Action
from loe_serve.operations.applicants import BookSettings
from loe_serve.operations.portfolio import read_portfolio
from loe_serve.operations.trial import Trials, data_row
from loe_serve.tables.options import ReadOptions
from tests import scorecards, strategies


@given(scorecards.with_policies, strategies.rows)
def test_a_cards_working_accounts_for_its_score_and_action(model, row):
    trial = Trials(model).run(row)
    decision, working = trial.decision, trial.working
    assert working.base_points + sum(line.points for line in working.lines) == decision.score
    assert all(clause.held for clause in working.clauses)
    assert [bool(own.failed) for own in working.passed_over] == [True] * decision.source
    assert (trial.cut_off_action is Action.APPROVE) == (decision.score >= working.approval_score)
    if decision.action is not trial.cut_off_action:
        assert trial.knock_outs or trial.unchecked or decision.invalid or decision.unseen


def test_a_rules_working_shows_why_it_fired_and_no_earlier_one(loan_model, loan_book):
    trials, rows = Trials(loan_model), loan_book[:200].to_dict("records")
    found = [trials.run(row) for row in [*rows, dict.fromkeys(rows[0])]]
    assert {trial.decision.partial for trial in found} == {True, False}
    for trial in found:
        decision, working = trial.decision, trial.working
        assert all(clause.held for clause in working.clauses) != decision.partial
        assert len(working.passed_over) == decision.source
        for rule, earlier in zip(loan_model.rules, working.passed_over, strict=False):
            assert earlier.failed
            for clause in earlier.failed:
                assert clause.text in conjunction_text(rule.clauses, loan_model.by_name)
                assert clause.observed == decision.row[clause.feature]


def test_a_data_row_has_its_values_and_any_outcome(loan_model, loan_book, tmp_path):
    book = loan_book[:20].copy()
    book.loc[1, ["job", "monthly_income", "outcome"]] = [None, np.nan, None]
    book.to_csv(path := tmp_path / "book.csv", index=False)
    portfolio = read_portfolio(loan_model, path, ReadOptions(), BookSettings())
    first, second = (data_row(portfolio, loan_model, position) for position in (0, 1))
    assert first.values == loan_model.inputs.read_row(book.iloc[0].to_dict())
    assert first.outcome == (book["outcome"][0],)
    assert (second.values["job"], second.values["monthly_income"]) == (None, None)
    assert second.outcome == ()
