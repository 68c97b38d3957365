"""The scikit-learn estimators that learn a ranked rule set."""

from dataclasses import dataclass

from loe_serve.train.base import Classifier, Regressor
from loe_serve.train.rules.base import RuleEstimator


@dataclass(eq=False, repr=False, kw_only=True)
class RuleLoEClassifier(RuleEstimator, Classifier):
    """A classifier that is a small set of ranked rules, learned from a League of Experts.

    A rule is a label and a few clauses, each on one feature. Rules are ranked by precision, and the
    first whose clauses all hold gives the answer. A last "otherwise" rule takes the remaining rows.
    A row that no rule matches, because it has a value that training never saw, is answered by the
    rule with the largest share of true clauses.

    Training extracts rules from a league, and then searches for a better set by simulated
    annealing. The first fit on a machine compiles the search, which takes about a minute.

    Parameters
    ----------
    max_rules : int, default=12
        The largest number of rules.
    max_clauses : int, default=4
        The largest number of clauses in a rule.
    min_rows : int, optional
        The fewest training rows that each rule must decide, whatever their weights. The default is
        one row in 40, but at least 1 and at most 20. With `refine=False` it is 1.
    refine : bool, default=True
        Whether to run the search. If False, the rules are the league's own, as in the paper.
    monotone : mapping of str to int, optional
        1 if the risk must never fall as a numeric feature rises, and -1 if it must never rise. The
        risk is the rate of the policy's bad label or, without one, of the second of two classes. It
        needs `refine=True`.
    league : LoEClassifier or FrozenEstimator, optional
        The league that the rules start from, by default three trees of depth 2. Its experts must be
        trees, and its seed and its parameters for reading data are ignored. To use a league that
        was fitted on the same data as it is, wrap it in `sklearn.frozen.FrozenEstimator`.
    min_precision : float, default=0.0
        With `refine=False`, drop rules whose label is right for a smaller share of their matches.
    min_coverage : float, default=0.0
        With `refine=False`, drop rules that match a smaller share of the training rows.
    prune_routing : bool, default=True
        With `refine=False`, drop each clause that came from the route to an expert if the rule is
        as precise without it.
    special_values : list of float, or mapping of str to list of float, optional
        Codes that are not quantities, such as -9 for "no bureau record". Each is treated as a value
        of its own, outside every range. Give one list for all numeric columns, or lists by column.
    categorical : list of str, optional
        Columns to read as categories, even if they hold numbers.
    class_weight : mapping of label to float, or "balanced", optional
        A factor on the weight of each class's rows. "balanced" gives all classes the same total.
    policy : str, path or mapping, optional
        A lending policy: the path of its TOML file, or its keys as a mapping. It can name the bad
        label, cut-offs, knock-outs, reasons, directions of risk and prohibited columns.
    n_jobs : int or None, default=-1
        The number of threads for the search; -1 uses all cores. It does not change the model.
    random_state : int or numpy.random.RandomState, optional
        The seed. The same data, parameters and seed give the same model. Without one, a seed is
        drawn. The model records it either way.

    Attributes
    ----------
    model_ : Model
        The trained model, which `save` writes.
    rules_ : tuple of Rule
        The rules, in firing order.
    classes_ : ndarray of shape (classes,)
        The labels, sorted.
    n_features_in_ : int
        The number of training columns.
    feature_names_in_ : ndarray of str
        Their names. It exists only if the training table had names.

    Examples
    --------
    >>> import pandas as pd
    >>> from loe_serve import RuleLoEClassifier
    >>> X = pd.DataFrame({"income": range(10, 110, 10)})
    >>> y = ["default"] * 4 + ["repaid"] * 6
    >>> estimator = RuleLoEClassifier(random_state=0).fit(X, y)
    >>> [estimator.model_.rule_text(rule) for rule in estimator.rules_]
    ['income <= 40', 'otherwise']
    >>> estimator.predict(pd.DataFrame({"income": [25, 75]})).tolist()
    ['default', 'repaid']
    """


@dataclass(eq=False, repr=False, kw_only=True)
class RuleLoERegressor(RuleEstimator, Regressor):
    """A regressor that is a small set of ranked rules, learned from a League of Experts.

    A rule is a few clauses, each on one feature, and predicts the mean target of the training rows
    that it decides. There can be several targets. Rules are ranked by the variance of the rows that
    they match, lowest first, and the first whose clauses all hold gives the answer. A last
    "otherwise" rule takes the remaining rows. A row that no rule matches, because it has a value
    that training never saw, is answered by the rule with the largest share of true clauses.

    Training extracts rules from a league, and then searches for a better set by simulated
    annealing. The first fit on a machine compiles the search, which takes about a minute.

    Parameters
    ----------
    max_rules : int, default=12
        The largest number of rules.
    max_clauses : int, default=4
        The largest number of clauses in a rule.
    min_rows : int, optional
        The fewest training rows that each rule must decide, whatever their weights. The default is
        one row in 40, but at least 1 and at most 20. With `refine=False` it is 1.
    refine : bool, default=True
        Whether to run the search. If False, the rules are the league's own, as in the paper.
    monotone : mapping of str to int, optional
        1 if the prediction must never fall as a numeric feature rises, and -1 if it must never
        rise. It needs `refine=True` and a single target.
    league : LoERegressor or FrozenEstimator, optional
        The league that the rules start from, by default three trees of depth 2. Its experts must be
        trees, and its seed and its parameters for reading data are ignored. To use a league that
        was fitted on the same data as it is, wrap it in `sklearn.frozen.FrozenEstimator`.
    min_precision : float, default=0.0
        It has no effect on a regression, and must be 0 unless `refine=False`.
    min_coverage : float, default=0.0
        With `refine=False`, drop rules that match a smaller share of the training rows.
    prune_routing : bool, default=True
        With `refine=False`, drop each clause that came from the route to an expert if the rule is
        as accurate without it.
    special_values : list of float, or mapping of str to list of float, optional
        Codes that are not quantities, such as -9 for "no bureau record". Each is treated as a value
        of its own, outside every range. Give one list for all numeric columns, or lists by column.
    categorical : list of str, optional
        Columns to read as categories, even if they hold numbers.
    policy : str, path or mapping, optional
        A lending policy without cut-offs: the path of its TOML file, or its keys as a mapping. It
        gives special values, directions of risk and prohibited columns.
    n_jobs : int or None, default=-1
        The number of threads for the search; -1 uses all cores. It does not change the model.
    random_state : int or numpy.random.RandomState, optional
        The seed. The same data, parameters and seed give the same model. Without one, a seed is
        drawn. The model records it either way.

    Attributes
    ----------
    model_ : Model
        The trained model, which `save` writes.
    rules_ : tuple of Rule
        The rules, in firing order.
    n_features_in_ : int
        The number of training columns.
    feature_names_in_ : ndarray of str
        Their names. It exists only if the training table had names.

    Examples
    --------
    >>> import pandas as pd
    >>> from loe_serve import RuleLoERegressor
    >>> X = pd.DataFrame({"housing": ["own", "rent"] * 20})
    >>> y = [100, 400] * 20
    >>> estimator = RuleLoERegressor(random_state=0).fit(X, y)
    >>> [estimator.model_.rule_text(rule) for rule in estimator.rules_]
    ['housing is own', 'otherwise']
    >>> estimator.predict(pd.DataFrame({"housing": ["rent"]})).tolist()
    [400.0]
    """
