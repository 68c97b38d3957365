"""The scikit-learn estimators that learn a League of Experts."""

from dataclasses import dataclass
from typing import Literal

from loe_serve.train.base import Classifier, Regressor
from loe_serve.train.league.base import LeagueEstimator


@dataclass(eq=False, repr=False, kw_only=True)
class LoEClassifier(LeagueEstimator, Classifier):
    """A League of Experts: a few simple classifiers, each of which answers its own region.

    Each expert has an anchor, and answers the rows that are nearer to it than to any other anchor.
    Each round of training fits every expert on its rows, and then moves every anchor toward the
    rows on which its expert performs well::

        anchor += step * weighted mean over all rows of (performance * (row - anchor))

    The best round is kept.

    Parameters
    ----------
    n_experts : int, default=3
        The number of experts. Any that end with no rows are dropped.
    max_depth : int, default=2
        The depth of "tree" experts.
    expert : "tree", "linear", a scikit-learn classifier or a list of these, default="tree"
        The model of each expert. "linear" is `LogisticRegression(C=0.1)`.
        A list has one entry for each expert, and overrides `n_experts`. The league can be saved
        only if each expert is a decision tree or a `LogisticRegression`.
    metric : "l1" or "mahalanobis", default="l1"
        The distance to the anchors. "l1" is `sum(|row - anchor| / standard deviation)`.
        "mahalanobis" also allows for the correlation between features.
    init : "k-means++" or "target", default="k-means++"
        Where the anchors start. "target" sorts the rows by the target, and puts each anchor at the
        mean of an equal band of them. Restarts after the first always use "k-means++".
    performance : callable, optional
        `performance(y_true, y_pred)` gives a value from 0 to 1 for each row. The default is
        1 for a correct label and 0 for a wrong one.
    n_rounds : int, default=20
        The number of rounds in each run.
    step : float, default=2.0
        The step size in the first round, from 0 to 10.
    step_decay : "linear" or float, default="linear"
        How the step shrinks. In round t it is `step * (1 - t / n_rounds)` or, given a number from 0
        to 1, `step * step_decay ** t`.
    n_restarts : int, default=1
        The number of runs from different starting anchors. The best round of all runs is kept.
    validation_fraction : float, default=0.0
        The share of rows that is held out to choose the best round. That round's experts are then
        refitted on all rows.
    projection : int, list of str or scikit-learn feature selector, optional
        The features that the distance and the surrogates use, by default all. A number keeps that
        many of the most important, chosen again in each round. Experts still see every feature.
    importance_trees : int, default=20
        The number of extra trees that imitate the assignment of rows to experts, in order to
        measure which features matter to it. The paper uses 1000.
    importance_depth : int or None, default=6
        The depth of those trees. None sets no limit, as in the paper.
    importance_rows : int or None, default=1000
        The most rows that those trees are fitted on. None uses all, as in the paper.
    alpha : float, default=0.5
        A feature's importance is `alpha * (to the experts) + (1 - alpha) * (to the assignment)`.
    beta : float, default=0.3
        When `projection` is a number, importances are averaged over the rounds as
        `beta * (this round's) + (1 - beta) * (the previous average)`.
    surrogate : "one-vs-rest" or "single", default="one-vs-rest"
        The trees that describe which rows go to which expert: one for each expert, or one for all.
        They explain the assignment, but the distances decide it.
    surrogate_depth : int, default=2
        The depth of the surrogate trees.
    special_values : list of float, or mapping of str to list of float, optional
        Codes that are not quantities, such as -9 for "no bureau record". Each is treated as a value
        of its own, outside every range. Give one list for all numeric columns, or lists by column.
    categorical : list of str, optional
        Columns to read as categories, even if they hold numbers.
    class_weight : mapping of label to float, or "balanced", optional
        A factor on the weight of each class's rows. "balanced" gives all classes the same total.
    policy : str, path or mapping, optional
        A lending policy without cut-offs or directions of risk: the path of its TOML file, or its
        keys as a mapping. It gives special values and prohibited columns.
    n_jobs : int, optional
        The number of joblib workers that run the restarts: by default 1, and -1 uses all cores. It
        does not change the model.
    random_state : int or numpy.random.RandomState, optional
        The seed. The same data, parameters and seed give the same model. Without one, a seed is
        drawn. The model records it either way.

    Attributes
    ----------
    model_ : Model
        The trained model, which `save` writes.
    feature_importances_ : ndarray of shape (features,)
        The importance of each training column, as shares that add up to 1.
    projection_ : list of str
        The features that the distance and the surrogates use.
    history_ : list of RoundRecord
        The `restart`, `round`, `anchors`, `training_score` and `validation_score` of every round.
    classes_ : ndarray of shape (classes,)
        The labels, sorted.
    n_features_in_ : int
        The number of training columns.
    feature_names_in_ : ndarray of str
        Their names. It exists only if the training table had names.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from loe_serve import LoEClassifier
    >>> X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    >>> league = LoEClassifier(n_experts=2, n_rounds=5, random_state=0).fit(X, y)
    >>> league.score(X, y) > 0.9
    True
    >>> sorted(set(league.assign(X).tolist()))
    [0, 1]
    """


@dataclass(eq=False, repr=False, kw_only=True)
class LoERegressor(LeagueEstimator, Regressor):
    """A League of Experts for one numeric target or several: each regressor has its own region.

    Each expert has an anchor, and answers the rows that are nearer to it than to any other anchor.
    Each round of training fits every expert on its rows, and then moves every anchor toward the
    rows on which its expert performs well::

        anchor += step * weighted mean over all rows of (performance * (row - anchor))

    The best round is kept.

    Parameters
    ----------
    n_experts : int, default=3
        The number of experts. Any that end with no rows are dropped.
    max_depth : int, default=2
        The depth of "tree" experts.
    expert : "tree", "linear", a scikit-learn regressor or a list of these, default="tree"
        The model of each expert. "linear" is `Ridge()`.
        A list has one entry for each expert, and overrides `n_experts`. The league can be saved
        only if each expert is a decision tree, a `Ridge` or a `LinearRegression`.
    metric : "l1" or "mahalanobis", default="mahalanobis"
        The distance to the anchors. "l1" is `sum(|row - anchor| / standard deviation)`.
        "mahalanobis" also allows for the correlation between features.
    init : "k-means++" or "target", default="target"
        Where the anchors start. "target" sorts the rows by the target, and puts each anchor at the
        mean of an equal band of them. Restarts after the first always use "k-means++".
    performance : callable, optional
        `performance(y_true, y_pred)` gives a value from 0 to 1 for each row. The default is
        `exp(-(y_pred - y_true) ** 2 / variance(y_true))`, with the exponent averaged over targets.
    n_rounds : int, default=20
        The number of rounds in each run.
    step : float, default=2.0
        The step size in the first round, from 0 to 10.
    step_decay : "linear" or float, default="linear"
        How the step shrinks. In round t it is `step * (1 - t / n_rounds)` or, given a number from 0
        to 1, `step * step_decay ** t`.
    n_restarts : int, default=1
        The number of runs from different starting anchors. The best round of all runs is kept.
    validation_fraction : float, default=0.0
        The share of rows that is held out to choose the best round. That round's experts are then
        refitted on all rows.
    projection : int, list of str or scikit-learn feature selector, optional
        The features that the distance and the surrogates use, by default all. A number keeps that
        many of the most important, chosen again in each round. Experts still see every feature.
    importance_trees : int, default=20
        The number of extra trees that imitate the assignment of rows to experts, in order to
        measure which features matter to it. The paper uses 1000.
    importance_depth : int or None, default=6
        The depth of those trees. None sets no limit, as in the paper.
    importance_rows : int or None, default=1000
        The most rows that those trees are fitted on. None uses all, as in the paper.
    alpha : float, default=0.5
        A feature's importance is `alpha * (to the experts) + (1 - alpha) * (to the assignment)`.
    beta : float, default=0.3
        When `projection` is a number, importances are averaged over the rounds as
        `beta * (this round's) + (1 - beta) * (the previous average)`.
    surrogate : "one-vs-rest" or "single", default="one-vs-rest"
        The trees that describe which rows go to which expert: one for each expert, or one for all.
        They explain the assignment, but the distances decide it.
    surrogate_depth : int, default=2
        The depth of the surrogate trees.
    special_values : list of float, or mapping of str to list of float, optional
        Codes that are not quantities, such as -9 for "no bureau record". Each is treated as a value
        of its own, outside every range. Give one list for all numeric columns, or lists by column.
    categorical : list of str, optional
        Columns to read as categories, even if they hold numbers.
    policy : str, path or mapping, optional
        A lending policy without cut-offs or directions of risk: the path of its TOML file, or its
        keys as a mapping. It gives special values and prohibited columns.
    n_jobs : int, optional
        The number of joblib workers that run the restarts: by default 1, and -1 uses all cores. It
        does not change the model.
    random_state : int or numpy.random.RandomState, optional
        The seed. The same data, parameters and seed give the same model. Without one, a seed is
        drawn. The model records it either way.

    Attributes
    ----------
    model_ : Model
        The trained model, which `save` writes.
    feature_importances_ : ndarray of shape (features,)
        The importance of each training column, as shares that add up to 1.
    projection_ : list of str
        The features that the distance and the surrogates use.
    history_ : list of RoundRecord
        The `restart`, `round`, `anchors`, `training_score` and `validation_score` of every round.
    n_features_in_ : int
        The number of training columns.
    feature_names_in_ : ndarray of str
        Their names. It exists only if the training table had names.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from loe_serve import LoERegressor
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> league = LoERegressor(expert="linear", n_rounds=5, random_state=0).fit(X, y)
    >>> league.score(X, y) > 0.5
    True
    """

    # These two defaults line the territories up along the direction in which the target rises.
    metric: Literal["l1", "mahalanobis"] = "mahalanobis"
    init: Literal["k-means++", "target"] = "target"
