"""The attributes of results that a release's manual lists. Programs read them, so they stay."""

from pathlib import Path

import pytest

from loe_serve import Advisor, LoEClassifier, RuleLoEClassifier, ServiceError, load
from loe_serve.client.columns import ColumnDecisions
from loe_serve.interpret import interpret
from loe_serve.v1.decision_pb2 import DecideColumnsResponse

RELEASE = Path(__file__).parent / "0.1.0"

ATTRIBUTES = {
    "Model": "rules features required target digest",
    "Decision": "prediction output rule partial action unseen",
    "Rule": "id clauses label output basis matched decided precision squared_error coverage expert",
    "Clause": "feature range codes categories missing origin",
    "Range": "above at_most",
    "Tally": "rows weights means variances",
    "Feature": "name kind special_values categories profile direction",
    "Target": "names classes label_type class_weights totals bad_class",
    "Reasons": "reasons basis",
    "Reason": "code text features",
    "Recourse": "options cut_short",
    "RecourseOption": "changes rule_id",
    "Explanation": "distances expert routing_path routing_agrees expert_path baseline "
    "contributions",
    "Step": "feature text observed",
    "Contribution": "feature observed amounts",
    "SurrogateQuality": "faithfulness mean_path_length mean_leaf_depth",
    "Round": "restart round anchors training_score validation_score",
    "Interpretation": "ranking points lists disagreement skipped",
    "LoEClassifier": "model_ classes_ feature_importances_ projection_ history_",
    "RuleLoEClassifier": "model_ classes_ rules_",
    "ServiceError": "status message record_id",
}
ADDED_IN_0_2 = {
    "Model": "kind scorecard",
    "Decision": "score pd grade",
    "Rule": "pd pinned pinned_clauses action risk is_otherwise",
    "Recourse": "approximate",
    "RecourseOption": "score pd",
    "Scorecard": "scale cards bands",
    "Scale": "pdo base_score base_odds",
    "Card": "id name clauses base_points characteristics counts",
    "Characteristic": "feature bins unseen_points mean_points",
    "Bin": "clause points counts",
    "ColumnDecisions": "as_columns",
}


@pytest.fixture(scope="module")
def declined(loan_book):
    """A model, and an applicant whom its knock-out declines but who has recourse."""
    model = load(RELEASE / "lending.loe")
    approved = loan_book[model.predict_action(loan_book) == "APPROVE"]
    return model, model.decide(approved.iloc[0].to_dict() | {"debt_ratio": 70})


@pytest.fixture(scope="module")
def results(declined, loan_book, scorecard_model):
    model, decision = declined
    X, y = loan_book.drop(columns="outcome").head(300), loan_book["outcome"].head(300)
    league = LoEClassifier(expert="linear", n_rounds=2, random_state=0).fit(X, y)
    explanation = league.explain(X.iloc[0])
    reasons, recourse = Advisor(model).reasons(decision), Advisor(model).recourse(decision)
    clause = next(c for rule in model.rules for c in rule.clauses if c.range)
    card = scorecard_model.scorecard.cards[0]
    return {
        "Model": model,
        "Decision": decision,
        "Rule": decision.rule,
        "Clause": clause,
        "Range": clause.range,
        "Tally": decision.rule.decided,
        "Feature": model.features[0],
        "Target": model.target,
        "Reasons": reasons,
        "Reason": reasons.reasons[0],
        "Recourse": recourse,
        "RecourseOption": recourse.options[0],
        "Explanation": explanation,
        "Step": explanation.routing_path[0],
        "Contribution": explanation.contributions[0],
        "SurrogateQuality": league.surrogate_quality(X),
        "Round": league.history_[0],
        "Interpretation": interpret(model, X, y, explainers=["permutation"]),
        "LoEClassifier": league,
        "RuleLoEClassifier": RuleLoEClassifier(refine=False, random_state=0).fit(X, y),
        "ServiceError": ServiceError("NOT_FOUND", "no such model"),
        "Scorecard": scorecard_model.scorecard,
        "Scale": scorecard_model.scorecard.scale,
        "Card": card,
        "Characteristic": card.characteristics[0],
        "Bin": card.characteristics[0].bins[0],
        "ColumnDecisions": ColumnDecisions(DecideColumnsResponse()),
    }


@pytest.mark.parametrize("name", ATTRIBUTES | ADDED_IN_0_2)
def test_a_result_keeps_its_attributes(results, name):
    promised = f"{ATTRIBUTES.get(name, '')} {ADDED_IN_0_2.get(name, '')}".split()
    assert [own for own in promised if not hasattr(results[name], own)] == []


def test_results_that_were_tuples_still_unpack(results):
    reasons, basis = results["Reasons"]
    assert (basis, tuple(reasons[0])) == ("fixes", ("K1", "Debt", ("debt_ratio",)))


def test_an_action_still_equals_its_name(results):
    assert results["Decision"].action == "DECLINE"
