"""Measures Ensemble Interpretation on the wine data, for docs/benchmarks/paper.md.

Run it with `python -m benchmarks.interpretation [stability|selection]`.
"""

from collections import defaultdict
from itertools import combinations

import numpy as np
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_selection import f_classif
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from benchmarks.protocol import print_table, run_parts
from loe_serve.interpret import EnsembleSelector, interpret, kendall_tau, l_score

X, y = load_wine(return_X_y=True, as_frame=True)
# The paper's reference list. It names the columns by letter, with A for the first.
REFERENCE = [X.columns[ord(letter) - ord("A")] for letter in "MAJBKECGDFILH"]
EXPLAINED_ROWS = (0, 30, 60, 100, 130, 160)
REPEATS = 5
FEATURES_KEPT = (3, 5, 8)
LEARNERS = {
    "Logistic": make_pipeline(StandardScaler(), LogisticRegression()),
    "Naive Bayes": GaussianNB(),
    "Tree": DecisionTreeClassifier(random_state=0),
    "Forest": RandomForestClassifier(30, random_state=0),
    "Boosting": GradientBoostingClassifier(n_estimators=15, learning_rate=0.3, random_state=0),
}


def agreement(pairs: list[tuple[list[str], list[str]]]) -> list[str]:
    """The mean L-score and the mean Kendall's tau of pairs of lists, as table cells."""
    return [f"{np.mean([score(*pair) for pair in pairs]):.2f}" for score in (l_score, kendall_tau)]


def stability() -> None:
    """Print how much LIME's list changes with the seed, for one run and for 11 combined."""
    forest = RandomForestClassifier(50, random_state=0).fit(X, y)
    by_kind = defaultdict(list)
    for row in EXPLAINED_ROWS:
        found = [
            interpret(forest, X, explainers=["lime"], row=row, n_runs=11, random_state=seed)
            for seed in range(REPEATS)
        ]
        by_kind["One run"].append([run for each in found for run in each.runs["lime"]])
        by_kind["11 runs combined"].append([each.ranking for each in found])
    print_table(
        "LIME for one row",
        ["List", "L-score, seeds", "Tau, seeds", "L-score, reference", "Tau, reference"],
        (
            [
                kind,
                *agreement([pair for lists in by_row for pair in combinations(lists, 2)]),
                *agreement([(names, REFERENCE) for lists in by_row for names in lists]),
            ]
            for kind, by_row in by_kind.items()
        ),
    )


def selection() -> None:
    """Print five learners' accuracy on the features that each method of selection keeps."""
    accuracies = defaultdict(list)
    for train, test in RepeatedStratifiedKFold(n_splits=5, n_repeats=2, random_state=0).split(X, y):
        known, labels = X.iloc[train], y.iloc[train]
        selector = EnsembleSelector(LEARNERS["Forest"]).fit(known, labels)
        rankings = {
            "ensemble": selector.interpretation_.ranking,
            "correlation": X.columns[np.argsort(-known.corrwith(labels).abs().to_numpy())],
            # Correlation treats the three class numbers as amounts. The F statistic does not.
            "F statistic": X.columns[np.argsort(-f_classif(known, labels)[0])],
        }
        choices = {
            f"{n} by {way}": names[:n] for n in FEATURES_KEPT for way, names in rankings.items()
        }
        for choice, names in (choices | {"All 13": X.columns}).items():
            kept = X.loc[:, X.columns.isin(names)].to_numpy()
            models = (clone(learner).fit(kept[train], labels) for learner in LEARNERS.values())
            accuracies[choice].append([100 * m.score(kept[test], y.iloc[test]) for m in models])
    rows = []
    for choice, folds in accuracies.items():
        means = np.mean(folds, axis=1)
        by_learner = (f"{mean:.1f}" for mean in np.mean(folds, axis=0))
        rows.append([choice, *by_learner, f"{means.mean():.1f} ± {means.std(ddof=1):.1f}"])
    print_table("Accuracy after selection, %", ["Features", *LEARNERS, "Mean ± SD"], rows)


if __name__ == "__main__":
    with threadpool_limits(1):
        run_parts([stability, selection])
