import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from scipy.spatial.distance import cdist
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier

from loe_serve import DataError, LoEClassifier, LoERegressor, ModelError, load
from loe_serve.train.league.importance import LeagueImportance


@pytest.fixture(scope="module")
def cloud():
    """Two features that matter, in very different units, and four of noise."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(600, 6)), columns=list("abcdef"))
    y = np.where(frame["a"] + frame["b"] ** 2 > 0.8, "high", "low")
    return frame.assign(b=frame["b"] * 1000, c=frame["c"] + frame["d"]), y


def anchors(league):
    return np.array([expert.anchor for expert in league.model_.league.experts])


def test_rows_go_to_the_nearest_anchor_by_weighted_l1(cloud):
    frame, y = cloud
    league = LoEClassifier(random_state=0).fit(frame.assign(flat=3.0), y)
    expected = cdist(frame, anchors(league)[:, :6], "cityblock", w=1 / frame.std(ddof=0))
    assert np.array_equal(league.assign(frame.assign(flat=99.0)), expected.argmin(axis=1))
    assert league.explain(frame.iloc[0]).distances == pytest.approx(expected[0])


def test_mahalanobis_distance_is_scipys(cloud):
    frame, y = cloud
    league = LoEClassifier(metric="mahalanobis", random_state=0).fit(frame, y)
    expected = cdist(frame, anchors(league), "mahalanobis", VI=np.linalg.inv(frame.cov(ddof=0)))
    assert np.array_equal(league.assign(frame), expected.argmin(axis=1))
    assert league.explain(frame.iloc[0]).distances == pytest.approx(expected[0])


def test_special_codes_stay_out_of_the_distance():
    x = np.r_[np.arange(100.0), [-999] * 20]
    league = LoEClassifier(special_values=[-999], random_state=0).fit(x[:, None], x > 50)
    stored = league.model_.league
    assert stored.scales[0] == pytest.approx(1 / np.arange(100.0).std())
    assert (stored.terms[0].median, stored.terms[1].indicator.codes) == (49.5, (-999,))


def test_each_expert_is_the_tree_that_scikit_learn_fits_on_its_territory(cloud):
    frame, y = cloud
    league = LoEClassifier(random_state=1).fit(frame, y)
    nearest = league.assign(frame)
    for index in range(3):
        own = nearest == index
        tree = DecisionTreeClassifier(max_depth=2, random_state=0).fit(frame[own], y[own])
        assert np.allclose(league.predict_proba(frame[own]), tree.predict_proba(frame[own]))


@pytest.mark.parametrize(("decay", "second_step"), [("linear", 0.5 * 2 / 3), (0.1, 0.05)])
def test_anchors_move_by_equation_9(cloud, decay, second_step):
    frame, y = cloud
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y))
    merit = np.where(y == "high", 1.0, 0.25)
    league = LoEClassifier(
        performance=lambda truth, _: np.where(truth == "high", 1.0, 0.25),
        n_rounds=3,
        step=0.5,
        step_decay=decay,
        random_state=0,
    ).fit(frame, y, weights)
    for before, after, step in zip(
        league.history_, league.history_[1:], (0.5, second_step), strict=False
    ):
        gaps = frame.to_numpy()[:, None] - before.anchors
        pull = np.average(gaps * merit[:, None, None], axis=0, weights=weights)
        assert after.anchors == pytest.approx(before.anchors + step * pull)
    assert league.history_[0].training_score == pytest.approx(np.average(merit, weights=weights))


def test_the_best_round_of_all_restarts_is_kept(cloud):
    frame, y = cloud
    league = LoEClassifier(n_restarts=3, n_rounds=5, random_state=0).fit(frame, y)
    assert [(r.restart, r.round) for r in league.history_] == [
        (a, b) for a in range(3) for b in range(5)
    ]
    assert league.score(frame, y) == pytest.approx(max(r.training_score for r in league.history_))


def test_a_validation_share_chooses_the_round(cloud):
    frame, y = cloud
    league = LoEClassifier(validation_fraction=0.3, max_depth=6, random_state=0).fit(frame, y)
    best = max(league.history_, key=lambda record: record.validation_score)
    assert best is not max(league.history_, key=lambda record: record.training_score)
    assert np.array_equal(anchors(league), best.anchors)
    assert sum(expert.rows for expert in league.model_.league.experts) == len(y)


def test_the_regression_performance_does_not_depend_on_the_unit(cloud):
    frame = cloud[0]
    y = frame["a"] + np.abs(frame["c"])
    small, large = (LoERegressor(random_state=0).fit(frame, y * unit) for unit in (1, 1024))
    assert anchors(small) == pytest.approx(anchors(large))
    assert small.score(frame, y) > 0.7


@pytest.mark.parametrize("expert", ["tree", "linear"])
def test_several_outputs_survive_the_file(cloud, tmp_path, expert):
    frame = cloud[0]
    y = pd.DataFrame({"loss": frame["a"] * 2, "term": frame["a"] - 5})
    league = LoERegressor(expert=expert, random_state=0).fit(frame, y)
    league.save(tmp_path / "m.loe")
    loaded = load(tmp_path / "m.loe")
    assert loaded.target.names == ("loss", "term")
    assert np.array_equal(loaded.predict(frame), league.predict(frame))
    assert loaded.decide(frame.iloc[3].to_dict()).prediction == league.predict(frame)[3].tolist()
    assert league.score(frame, y) > 0.85


def test_one_linear_expert_is_scikit_learns_logistic_regression(cloud):
    frame, y = cloud
    y = np.where(frame["e"] > 1, "rare", y)
    league = LoEClassifier(n_experts=1, expert=LogisticRegression(tol=1e-10)).fit(frame, y)
    reference = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-10)).fit(frame, y)
    assert league.predict_proba(frame) == pytest.approx(reference.predict_proba(frame), abs=1e-6)


def test_any_estimator_can_be_an_expert_but_is_not_saved(cloud, tmp_path):
    frame, y = cloud
    experts = [make_pipeline(StandardScaler(), SVC()), GaussianNB(), "tree", "linear"]
    league = LoEClassifier(expert=experts, n_rounds=3, random_state=0).fit(
        frame, y, frame["a"].abs()
    )
    assert league.score(frame, y) > 0.75
    assert league.explain(frame.iloc[0]).prediction == league.predict(frame)[0]
    with pytest.raises(ModelError, match="ONNX"):
        league.save(tmp_path / "m.loe")
    two = frame[["a", "c"]]
    assert LoERegressor(expert=SVR(), n_rounds=2).fit(two, frame["a"]).score(two, frame["a"]) > 0.9


def test_feature_reduction_keeps_what_matters(cloud):
    frame, y = cloud
    league = LoEClassifier(projection=2, random_state=0).fit(frame, y)
    stored = league.model_.league
    assert league.projection_ == ["a", "b"]
    assert [stored.terms[term].feature for term in stored.active] == ["a", "b"]
    assert {c.feature for tree in stored.surrogates for c in tree.clauses} <= {"a", "b"}
    assert league.feature_importances_.sum() == pytest.approx(1)
    assert set(np.argsort(-league.feature_importances_)[:2]) == {0, 1}
    assert np.array_equal(league.assign(frame), league.assign(frame.assign(e=50.0)))


def test_importances_follow_equations_15_and_17(cloud):
    frame, y = cloud
    league = LoEClassifier(alpha=1.0, random_state=1).fit(frame, y)
    nearest, expected = league.assign(frame), np.zeros(6)
    for own in (nearest == index for index in range(3)):
        tree = DecisionTreeClassifier(max_depth=2, random_state=0).fit(frame[own], y[own])
        expected += own.mean() * tree.feature_importances_
    assert league.feature_importances_ == pytest.approx(expected / expected.sum())
    assert LeagueImportance().smoothed(np.array([1.0, 0]), np.array([0, 1.0])) == pytest.approx(
        [0.7, 0.3]
    )


@pytest.mark.parametrize("projection", [["a"], SelectKBest(k=1)])
def test_a_projection_can_be_given(cloud, projection):
    assert LoEClassifier(projection=projection, n_rounds=2).fit(*cloud).projection_ == ["a"]


def test_surrogate_quality_matches_scikit_learns_tree(cloud):
    frame, y = cloud
    league = LoEClassifier(
        surrogate="single", surrogate_depth=3, projection=["a", "b"], random_state=0
    )
    nearest = league.fit(frame, y).assign(frame)
    kept = frame[["a", "b"]]
    tree = DecisionTreeClassifier(max_depth=3).fit(kept, nearest)
    depths = tree.tree_.compute_node_depths() - 1
    quality = league.surrogate_quality(frame)
    assert quality.faithfulness == pytest.approx(tree.score(kept, nearest))
    assert quality.mean_path_length == pytest.approx(depths[tree.apply(kept)].mean())
    assert quality.mean_leaf_depth == pytest.approx(depths[tree.tree_.children_left < 0].mean())


def test_one_versus_rest_has_a_surrogate_for_each_expert(cloud):
    frame, y = cloud
    league = LoEClassifier(surrogate_depth=12, random_state=0).fit(frame, y)
    assert len(league.model_.league.surrogates) == 3
    assert league.surrogate_quality(frame).faithfulness > 0.99


def test_an_explanation_holds_for_its_row(cloud):
    frame, y = cloud
    league = LoEClassifier(surrogate_depth=1, n_rounds=1, random_state=0).fit(frame, y)
    explanations = [league.explain(row) for _, row in frame.head(60).iterrows()]
    for position, explanation in enumerate(explanations):
        assert explanation.expert == np.argmin(explanation.distances)
        assert explanation.routing_path
        for step in explanation.routing_path + explanation.expert_path:
            assert position in frame.query(step.text).index
            assert step.observed == frame[step.feature][position]
    assert {explanation.routing_agrees for explanation in explanations} == {True, False}


def test_contributions_add_up_to_the_log_odds(loan_book):
    frame, y = loan_book.drop(columns="outcome"), loan_book["outcome"]
    league = LoEClassifier(expert="linear", n_rounds=2, random_state=0).fit(frame, y)
    for (_, row), best in zip(
        frame.head(40).iterrows(), league.predict_proba(frame).max(axis=1), strict=False
    ):
        explanation = league.explain(row)
        total = explanation.baseline[0] + sum(c.amounts[0] for c in explanation.contributions)
        assert total == pytest.approx(np.log(best / (1 - best)))
        assert {c.feature for c in explanation.contributions} <= set(frame.columns)


def test_a_dask_cluster_trains_the_same_model(cloud):
    league = LoEClassifier(expert="linear", n_restarts=3, n_rounds=4, random_state=0)
    alone = league.fit(*cloud).model_.digest
    cluster = LocalCluster(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster), joblib.parallel_config(backend="dask"):
        assert league.set_params(n_jobs=2).fit(*cloud).model_.digest == alone
        assert cluster.scheduler.n_tasks >= 1


@pytest.mark.parametrize("metric", ["l1", "mahalanobis"])
@pytest.mark.parametrize("expert", ["tree", "linear"])
@pytest.mark.parametrize("projection", [None, 1])
@pytest.mark.parametrize(
    "columns",
    [
        {"x": [0, 1, 2, 3], "flat": [1] * 4, "blank": [np.nan] * 4},
        {"c": ["a", "a", "b", "b"]},
        {"flat": [1] * 4},
    ],
)
def test_degenerate_data_trains(tmp_path, metric, expert, projection, columns):
    frame, y = pd.DataFrame(columns), [0, 0, 1, 1]
    league = LoEClassifier(
        n_experts=9, n_rounds=3, metric=metric, expert=expert, projection=projection, random_state=0
    )
    league.fit(frame, y).save(tmp_path / "m.loe")
    model = load(tmp_path / "m.loe")
    assert all(expert.rows for expert in model.league.experts)
    assert model.predict(frame).tolist() == ([0] * 4 if list(columns) == ["flat"] else y)
    assert league.explain(frame.iloc[0]).prediction == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"metric": "cosine"}, "metric='cosine'"),
        ({"expert": SVR()}, "a classifier"),
        ({"expert": KNeighborsClassifier(), "class_weight": "balanced"}, "takes no sample"),
        ({"expert": KNeighborsClassifier(500)}, "KNeighborsClassifier failed on a territory"),
        ({"performance": lambda truth, guess: -np.ones(len(truth))}, r"in \[0, 1\]"),
        ({"projection": ["z"]}, "'z'"),
        ({"projection": 0}, "at least one"),
    ],
)
def test_bad_settings_name_their_cause(cloud, settings, message):
    with pytest.raises(DataError, match=message):
        LoEClassifier(**settings).fit(*cloud)
