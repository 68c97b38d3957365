"""The scorecard as a scikit-learn estimator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from loe_serve.errors import DataError
from loe_serve.lending.policy.applying import with_policy
from loe_serve.lending.policy.config import PolicyConfig, read_config
from loe_serve.lending.policy.starter import label_that_says_bad
from loe_serve.model.clauses import all_hold
from loe_serve.model.history import Training
from loe_serve.model.model import Model
from loe_serve.model.predictor import ModelKind
from loe_serve.model.sample import Sample
from loe_serve.model.scorecard.scale import Scale
from loe_serve.model.scorecard.validation import MAX_BINS, MAX_CARDS
from loe_serve.model.statuses import DeclaredStatuses
from loe_serve.model.values import Indices
from loe_serve.train.base import Classifier, Count
from loe_serve.train.dataset import check_names, with_directions
from loe_serve.train.scorecard.learner import CardSettings, learn_scorecard
from loe_serve.train.scorecard.routing import Route

_Finite = Annotated[float, Field(allow_inf_nan=False)]


@dataclass(eq=False, repr=False, kw_only=True)
class ScoreLoEClassifier(Classifier):
    """A points scorecard for two classes: a League of Experts whose experts are cards.

    A card gives whole points for the bin that each of an applicant's values falls in. Their sum is
    the score, and the score gives the probability of default (PD). Short routing rules send each
    applicant to one card. One card is a normal result, because a split is kept only if it helps on
    held-out rows.

    Parameters
    ----------
    max_features : int, default=15
        The most features in the whole model, including those that routing tests.
    max_bins : int, default=65
        The most lines on one card.
    max_experts : int, default=3
        The most cards.
    min_bin_share : float, default=0.01
        The smallest share of a card's rows that a bin may hold. A bin also needs 20 rows.
    bad_label : label or list of labels, optional
        The outcome that the PD is of. By default it is the policy's. Without that it is a label
        such as "bad" or "default" if there is one, and otherwise the second class. With a list, or
        a target of more than two labels, all others are good and the classes are "bad" and "good".
    monotone : mapping of feature to 1 or -1, optional
        1 if the risk must not fall as the feature rises, and -1 if it must not rise. Any other
        number moves one way too, or turns once if cross-validation supports that. The search for
        routes leaves out features with a direction, so that it holds across cards.
    force : list of str, optional
        Features that must be on every card.
    cuts : mapping of feature to list of float, optional
        Fixed thresholds. Each is the top of a bin, and a feature with cuts is forced in.
    no_routing : list of str, optional
        Features that may earn points, but must not choose the card.
    segments : list of mapping, optional
        Your own cards, which replace the search for routes. Each has a "name" and a "when" list of
        conditions, as in the policy file. A last card for everyone else is added.
    pdo : float, default=20
        The points that double the odds of a good outcome.
    base_score : float, default=600
        The score at which the odds are `base_odds`.
    base_odds : float, default=50
        The good outcomes to one bad outcome at `base_score`.
    special_values : list of float, or mapping of column to list of float, optional
        Codes that are not quantities, such as -7 for "no record". They stay out of every range.
    categorical : list of str, optional
        Columns to read as categories, whatever their type.
    class_weight : "balanced" or mapping of label to float, optional
        Weights that move the label of `predict`. They never move the points or the PD.
    policy : path or mapping, optional
        A lending policy: the path of its TOML file, or the same keys as a mapping.
    n_jobs : int, optional
        Accepted for a common interface. A scorecard trains on one core.
    random_state : int, optional
        The seed, which the model records. The same data and seed give the same model.

    Attributes
    ----------
    model_ : Model
        The fitted model. Its `scorecard` holds the scale and the cards.
    classes_ : ndarray of shape (2,)
        The labels, in the order of the columns of `predict_proba`.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from loe_serve import ScoreLoEClassifier
    >>> X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    >>> estimator = ScoreLoEClassifier(max_features=4, bad_label=0, random_state=0).fit(X, y)
    >>> len(estimator.model_.required)
    4
    >>> scores = estimator.predict_score(X)
    >>> bool(scores[y == 0].mean() < scores[y == 1].mean())
    True
    """

    max_features: Count = 15
    max_bins: Annotated[int, Field(ge=2, lt=2**31)] = 65
    max_experts: Annotated[int, Field(ge=1, le=MAX_CARDS)] = 3
    min_bin_share: Annotated[float, Field(ge=0, le=0.5)] = 0.01
    bad_label: str | float | bool | Sequence[str | float | bool] | None = None
    monotone: Mapping[str, Literal[-1, 0, 1]] | None = None
    force: Sequence[str] | None = None
    cuts: Mapping[str, Sequence[_Finite]] | None = None
    no_routing: Sequence[str] | None = None
    segments: Sequence[Mapping[str, Any]] | None = None
    pdo: Annotated[float, Field(ge=1, le=500)] = 20
    base_score: Annotated[float, Field(ge=-100_000, le=100_000)] = 600
    base_odds: Annotated[float, Field(ge=1e-6, le=1e6)] = 50

    def predict_score(self, X: Any) -> Indices:
        """Give each row's points. A higher score means a lower risk.

        Parameters
        ----------
        X : DataFrame, mapping of columns, or 2-D array of shape (rows, features)
            The applicants, as for `predict`.

        Returns
        -------
        ndarray of shape (rows,)
            Whole numbers.
        """
        table = self._prediction_table(X)
        return self.model_.predict_score(table)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _read_policy(self) -> PolicyConfig:
        """The policy, with the `bad_label` and `segments` parameters written into it."""
        given: dict[str, Any] = {}
        if self.bad_label is not None:
            given["bad_label"] = np.ravel(np.array(self.bad_label, dtype=object)).tolist()
        if self.segments is not None:
            given["segments"] = list(self.segments)
        return read_config({} if self.policy is None else self.policy, given)

    def _declared_statuses(self) -> DeclaredStatuses:
        return self._config.statuses(needs_two_classes=True)

    def _learn(self, sample: Sample, seed: int, training: Training) -> Model:
        target = sample.target
        if len(target.classes) != 2:
            # The first sentence is the one that scikit-learn's tools look for.
            raise DataError(
                "Only binary classification is supported. A scorecard needs two classes, and "
                f"{target.names[0]!r} has {len(target.classes)}"
            )
        if target.bad_class is None:
            bad = label_that_says_bad(target.classes) or target.classes[1]
            sample = replace(sample, target=replace(target, bad_class=target.classes.index(bad)))
        sample = with_directions(sample, self.monotone or {})
        scorecard = learn_scorecard(sample, self._settings(sample), seed)
        model = Model(
            tuple(sample.features),
            sample.target,
            ModelKind.SCORECARD,
            training=training,
            scorecard=scorecard,
        )
        model = with_policy(model, self._config, sample)
        model.validate()
        return model

    def _settings(self, sample: Sample) -> CardSettings:
        """Combine the parameters with the policy's keys, and check them against the features."""
        features, described = sample.columns.features, self._config.features
        cuts = {name: own.cuts for name, own in described.items() if own.cuts is not None}
        cuts |= {name: [float(cut) for cut in own] for name, own in (self.cuts or {}).items()}
        forced = {*_listed(self.force), *(name for name, own in described.items() if own.force)}
        barred = {
            *_listed(self.no_routing),
            *(n for n, own in described.items() if not own.routing),
        }
        check_names(cuts, features, "cuts")
        check_names(sorted(forced), features, "force")
        check_names(_listed(self.no_routing), features, "no_routing")
        for name, own in cuts.items():
            if not features[name].profile.marks:
                raise DataError(f"{name!r} holds no ordinary numbers, so it takes no cuts")
            if not 0 < len(own) < MAX_BINS // 2:
                raise DataError(f"{name!r} needs 1 to {MAX_BINS // 2 - 1} cuts, not {len(own)}")
        segments = self._segments(sample)
        routed = {clause.feature for _, route in segments for clause in route}
        if clash := routed & barred:
            raise DataError(f"a segment tests {min(clash)!r}, which is barred from routing")
        if len(needed := forced | cuts.keys() | routed) > self.max_features:
            raise DataError(
                f"the forced features and the segments need {len(needed)} features, "
                f"but max_features is {self.max_features}"
            )
        # At a card's border the score can jump either way, which a declared direction forbids.
        barred |= {feature.name for feature in sample.features if feature.direction}
        scale = Scale(float(self.pdo), float(self.base_score), float(self.base_odds))
        limits = (self.max_features, self.max_bins, self.max_experts, self.min_bin_share)
        return CardSettings(*limits, scale, forced | cuts.keys(), cuts, barred, segments)

    def _segments(self, sample: Sample) -> list[tuple[str, Route]]:
        """The lender's own cards, each of which must get both good and bad rows."""
        features = sample.columns.features
        segments = [(own.name, own.clauses(features)) for own in self._config.segments]
        if segments and segments[-1][1]:
            segments.append(("", ()))
        if len(segments) > self.max_experts:
            raise DataError(
                f"the segments make {len(segments)} cards, with the one for everyone else, "
                f"but max_experts is {self.max_experts}"
            )
        free = np.ones(len(sample), dtype=bool)
        for name, route in segments:
            who = f"the segment {name!r}" if name else "the card for everyone else"
            for clause in route:
                if unknown := set(clause.categories) - features[clause.feature].seen_listed:
                    raise DataError(
                        f"{who} lists {min(unknown)!r} for {clause.feature!r}, "
                        "which the data never has"
                    )
            rows = free & all_hold(route, sample.columns)
            free &= ~rows
            if not all(counts := sample.tally(rows).rows):
                bads = counts[sample.target.bad_class or 0]
                raise DataError(
                    f"{who} needs both good and bad rows, but {bads} of its {sum(counts)} are bad"
                )
        return segments


def _listed(names: Sequence[str] | None) -> list[str]:
    return [] if names is None else list(names)
