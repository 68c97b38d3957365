"""The part of an evaluation that describes a scorecard."""

from dataclasses import dataclass

import numpy as np

from loe_serve.evaluation.cards import CardEvaluation, evaluate_card
from loe_serve.evaluation.cut_offs import CutOff, try_cut_off
from loe_serve.evaluation.estimates import Estimate, from_tally
from loe_serve.evaluation.scored import ScoredSample, SegmentSummary
from loe_serve.evaluation.stability import psi
from loe_serve.lending.review.checks import check
from loe_serve.lending.review.findings import Finding
from loe_serve.model.policy import Action, Policy
from loe_serve.model.scorecard.predictor import ScorecardPredictor
from loe_serve.model.scorecard.scale import Scale
from loe_serve.model.values import Flags, Indices

_MOST_INTERVALS = 30
_CUT_OFF_STEPS = 20


@dataclass(frozen=True)
class ScoreGroup:
    """The rows of the data in one score band or one grade."""

    name: str
    summary: SegmentSummary
    mean_pd: float | None
    """None if the group has no rows."""

    @property
    def is_miscalibrated(self) -> bool:
        """Whether the mean PD lies outside the interval of the observed bad rate."""
        observed, pd = self.summary.observed, self.mean_pd
        return (
            observed is not None and pd is not None and observed.differs_from(Estimate(pd, pd, pd))
        )


@dataclass(frozen=True)
class BandEvaluation:
    """One of the model's score bands, in training and in the data."""

    training_rows: int
    training_observed: Estimate | None
    data: ScoreGroup


@dataclass(frozen=True)
class ScoreInterval:
    """One bar of the score distribution. It includes both of its ends."""

    from_score: int
    to_score: int
    rows: int
    share_of_goods: float
    share_of_bads: float
    """Both shares are by weight. A class that the data lacks has 0 in every interval."""


@dataclass(frozen=True)
class ScorecardEvaluation:
    """A scorecard on labelled rows."""

    scale: Scale
    cards: tuple[CardEvaluation, ...]
    distribution: tuple[ScoreInterval, ...]
    approve_from_score: int | None
    """The lowest possible score that the policy's cut-offs approve, if they approve any."""
    decline_up_to_score: int | None
    """The highest possible score that the policy's cut-offs decline, if they decline any."""
    bands: tuple[BandEvaluation, ...]
    psi: float | None
    """The PSI of the score over the bands, from training to the data."""
    grades: tuple[ScoreGroup, ...]
    """From the best grade to the worst. It is empty if the policy names none."""
    cut_offs: dict[int, CutOff]
    """Who is approved at each of some cut-off scores, from the highest score to the lowest."""
    findings: tuple[Finding, ...]


def evaluate_scorecard(scored: ScoredSample, predictor: ScorecardPredictor) -> ScorecardEvaluation:
    """Evaluate each card, the scores and the possible cut-offs, and check the scorecard."""
    model, scores = scored.model, scored.decisions.scores
    assert scores is not None
    approve_from = min(_scores_with(Action.APPROVE, predictor, model.policy), default=None)
    decline_up_to = max(_scores_with(Action.DECLINE, predictor, model.policy), default=None)
    bands = _bands(scored, predictor)
    return ScorecardEvaluation(
        scale=predictor.scale,
        cards=tuple(evaluate_card(scored, predictor, at) for at in range(len(predictor.cards))),
        distribution=_distribution(scored, scores),
        approve_from_score=approve_from,
        decline_up_to_score=decline_up_to,
        bands=bands,
        psi=psi([band.training_rows for band in bands], [band.data.summary.rows for band in bands]),
        grades=_grades(scored, scores),
        cut_offs=_cut_offs(scored, scores, predictor.scale, approve_from),
        findings=tuple(check(model)),
    )


def _scores_with(action: Action, predictor: ScorecardPredictor, policy: Policy | None) -> list[int]:
    """The possible scores to which the policy's cut-offs give this action."""
    pds = zip(predictor.scores, predictor.pd_by_score.tolist(), strict=True)
    return [score for score, pd in pds if policy and policy.action_at(pd) is action]


def _group(scored: ScoredSample, name: str, rows: Flags) -> ScoreGroup:
    return ScoreGroup(name, scored.summarise(rows), scored.mean_risk(rows))


def _bands(scored: ScoredSample, predictor: ScorecardPredictor) -> tuple[BandEvaluation, ...]:
    assert scored.bad_class is not None
    positions = scored.decisions.segments
    named = zip(predictor.scorecard.bands, predictor.segments, strict=True)
    return tuple(
        BandEvaluation(
            training_rows=band.counts.total_rows,
            training_observed=from_tally(band.counts, scored.bad_class),
            data=_group(scored, segment.name, positions == at),
        )
        for at, (band, segment) in enumerate(named)
    )


def _grades(scored: ScoredSample, scores: Indices) -> tuple[ScoreGroup, ...]:
    policy = scored.model.policy
    if policy is None:
        return ()
    distinct, groups = np.unique(scores).tolist(), []
    for grade in policy.grades:
        own = [score for score in distinct if policy.grade_at(score) == grade.name]
        groups.append(_group(scored, grade.name, np.isin(scores, own)))
    return tuple(groups)


def _distribution(scored: ScoredSample, scores: Indices) -> tuple[ScoreInterval, ...]:
    """Count the goods and the bads in intervals that each span the same number of scores."""
    width = int(np.ptp(scores)) // _MOST_INTERVALS + 1
    lowest = int(scores.min())
    positions = (scores - lowest) // width
    is_bad = scored.sample.y == scored.bad_class

    def shares(rows: Flags) -> list[float]:
        weights = np.bincount(positions, scored.sample.weights * rows)
        return [float(weight) for weight in weights / (weights.sum() or 1)]

    counted = zip(np.bincount(positions).tolist(), shares(~is_bad), shares(is_bad), strict=True)
    return tuple(
        ScoreInterval(lowest + at * width, lowest + (at + 1) * width - 1, *figures)
        for at, figures in enumerate(counted)
    )


def _cut_offs(
    scored: ScoredSample, scores: Indices, scale: Scale, current: int | None
) -> dict[int, CutOff]:
    """Try the policy's own approval cut-off, and a score at every 5% of the rows' weight."""
    shares = np.arange(_CUT_OFF_STEPS) / _CUT_OFF_STEPS
    steps = np.quantile(scores, shares, weights=scored.sample.weights, method="inverted_cdf")
    tried = {int(score) for score in steps} | (set() if current is None else {current})
    risks = scored.decisions.risks
    return {
        score: try_cut_off(scored, risks, scale.pd(score)) for score in sorted(tried, reverse=True)
    }
