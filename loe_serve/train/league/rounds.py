"""The training loop of a league (algorithm 1): assign rows, fit experts and move anchors."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from loe_serve.errors import DataError
from loe_serve.model.league.league import Expert
from loe_serve.model.sample import Sample
from loe_serve.model.values import Floats, Indices
from loe_serve.train.design import Design
from loe_serve.train.league.importance import LeagueImportance, most_important
from loe_serve.train.league.learners import LearningData, fit_expert
from loe_serve.train.league.territories import AnchorSpace

Performance = Callable[..., Floats]


@dataclass(frozen=True)
class ExpertSlot:
    """One expert's place in a league: what to fit there and, once it is fitted, the result."""

    template: object
    """The unfitted scikit-learn estimator."""
    features: frozenset[str] | None = None
    """The features that the expert may use, or None for all."""
    frozen: bool = False
    """Whether the expert keeps its present anchor and model."""
    fitted: Expert | None = None
    importances: Floats | None = field(default=None, compare=False)

    @property
    def max_depth(self) -> int | None:
        """The limit on the expert's depth, if it is a tree that has one."""
        return getattr(self.template, "max_depth", None)


@dataclass(frozen=True)
class LeagueSettings:
    """How to train a league. The parameters of `LoEClassifier` explain the fields."""

    rounds: int = 20
    step: float = 2.0
    step_decay: str | float = "linear"
    metric: str = "l1"
    init: str = "k-means++"
    performance: Performance | None = None
    keep_features: int | None = None
    """If set, each round projects onto this many of the most important features."""
    projection: frozenset[str] | None = None
    """The features that count in the distance, or None for all."""
    importance: LeagueImportance = field(default_factory=LeagueImportance)
    surrogate: str = "one-vs-rest"
    surrogate_depth: int = 2

    def step_at(self, number: int) -> float:
        """The step size in round t, counted from 0.

        It is `step * (1 - t / rounds)` with linear decay, and otherwise `step * step_decay ** t`.
        """
        if isinstance(self.step_decay, str):
            return self.step * (1 - number / self.rounds)
        return self.step * self.step_decay**number


@dataclass(frozen=True)
class Round:
    """The league as it stood in one round, with its mean performance on the rows."""

    slots: tuple[ExpertSlot, ...]
    """The slots whose territory has rows, each with its fitted expert."""
    projection: frozenset[str] | None
    importances: Floats | None
    training_score: float
    validation_score: float | None

    @property
    def score(self) -> float:
        """The validation score if rows were held out, and otherwise the training score."""
        return self.training_score if self.validation_score is None else self.validation_score

    @property
    def experts(self) -> list[Expert]:
        return [slot.fitted for slot in self.slots if slot.fitted]

    @property
    def anchors(self) -> Floats:
        return np.array([expert.anchor for expert in self.experts])


def train_rounds(
    design: Design,
    slots: Sequence[ExpertSlot],
    settings: LeagueSettings,
    held_out: Indices,
    seed: int,
) -> Iterator[Round]:
    """Train a league, and yield it as it stands in each round.

    A round assigns each row to its nearest anchor, fits each expert on its own rows, and then moves
    each anchor toward the rows on which its expert performs well. The `held_out` rows only score
    the round. A slot that has been fitted before starts from its present anchor.
    """
    rng = np.random.default_rng(seed)
    data = LearningData.of(design)
    rows = np.setdiff1d(np.arange(len(data.y)), held_out)
    space = AnchorSpace(design, settings.metric, settings.projection)
    anchors = space.first_anchors(len(slots), rows, data.weights, seed)
    if settings.init == "target":
        anchors = _target_band_centres(data, rows, anchors)
    for index, slot in enumerate(slots):
        if slot.fitted:
            anchors[index] = slot.fitted.anchor
    movable = np.array([not slot.frozen for slot in slots])
    projection, importances = settings.projection, None
    # To keep the most important features, an extra round -1 first measures them. It is not yielded.
    for number in range(-1 if settings.keep_features else 0, settings.rounds):
        nearest = space.assign(anchors, movable, rows, rng)
        filled = fit_experts(slots, anchors, data, nearest, rows, seed)
        performances = np.array([_performance(slot, design, settings) for slot in filled])
        if settings.keep_features:
            total = settings.importance.total(
                design, nearest, expert_importances(filled, design), rng
            )
            importances = settings.importance.smoothed(importances, total)
        if number >= 0:
            served = performances[nearest, np.arange(len(nearest))]
            training, validation = (
                float(np.average(served[part], weights=data.weights[part])) if len(part) else None
                for part in (rows, held_out)
            )
            taken = tuple(slot for slot in filled if slot.fitted)
            yield Round(taken, projection, importances, training or 0.0, validation)
            shift = _anchor_shifts(anchors, performances, data, rows)
            anchors[np.ix_(movable, space.active)] += (
                settings.step_at(number) * shift[np.ix_(movable, space.active)]
            )
        if settings.keep_features and importances is not None:
            projection = most_important(design, importances, settings.keep_features)
            if projection != space.projection:
                space = AnchorSpace(design, settings.metric, projection)


def fit_experts(
    slots: Sequence[ExpertSlot],
    anchors: Floats,
    data: LearningData,
    nearest: Indices,
    rows: Indices,
    seed: int,
) -> list[ExpertSlot]:
    """Fit each slot's expert on those of `rows` that are nearest to it, or empty it if none are."""
    filled = []
    for index, slot in enumerate(slots):
        own = rows[nearest[rows] == index]
        if slot.frozen and slot.fitted:
            filled.append(replace(slot, fitted=replace(slot.fitted, rows=len(own))))
        elif len(own):
            terms = data.design.terms_of(slot.features)
            expert, importances = fit_expert(slot.template, data, own, terms, seed)
            expert = replace(expert, anchor=tuple(anchors[index].tolist()))
            filled.append(replace(slot, fitted=expert, importances=importances))
        else:
            filled.append(replace(slot, fitted=None, importances=None))
    return filled


def expert_importances(slots: Sequence[ExpertSlot], design: Design) -> Floats:
    """Each expert's feature importances, of shape (experts, features). An empty slot has zeros."""
    none = np.zeros(len(design.sample.features))
    return np.array([none if slot.importances is None else slot.importances for slot in slots])


def _target_band_centres(data: LearningData, rows: Indices, anchors: Floats) -> Floats:
    """Put each anchor at the mean of one of several equal bands of rows, sorted by first target."""
    ordered = rows[np.argsort(data.y.reshape(len(data.y), -1)[rows, 0], kind="stable")]
    for anchor, band in zip(anchors, np.array_split(ordered, len(anchors)), strict=True):
        if len(band):
            anchor[:] = np.average(data.design.encoded[band], axis=0, weights=data.weights[band])
    return anchors


def _anchor_shifts(
    anchors: Floats, performances: Floats, data: LearningData, rows: Indices
) -> Floats:
    """How far each anchor moves for a step size of 1 (equation 9, with sample weights).

        shift[k] = sum(w[i] * p[k, i] * (x[i] - anchor[k])) / sum(w[i])

    The sums run over all training rows i, and not only over the expert's territory. `x` is the
    encoded row, `w` is its weight, and `p[k, i]` is the performance of expert k on it.
    """
    shares = np.zeros(len(data.y))
    shares[rows] = data.weights[rows] / data.weights[rows].sum()
    pulls = performances * shares
    drawn = np.einsum("er,rt->et", pulls, data.design.encoded)
    return np.asarray(drawn - pulls.sum(axis=1, keepdims=True) * anchors)


def _performance(slot: ExpertSlot, design: Design, settings: LeagueSettings) -> Floats:
    """How well one expert answers each row, from 0 to 1.

    By default this is 1 for a correct label and 0 for a wrong one. In a regression it is
    `exp(-(prediction - y) ** 2 / variance(y))`, with the exponent averaged over the targets.
    """
    sample = design.sample
    if slot.fitted is None:
        return np.zeros(len(sample))
    outputs = slot.fitted.outputs(sample.columns, design.encoded, sample.target.width)
    if settings.performance:
        return _users_performance(settings.performance, sample, outputs)
    if sample.target.classes:
        return np.asarray(outputs.argmax(axis=1) == sample.y, dtype=float)
    # The paper uses minus the squared error. That is never positive, so it would push each anchor
    # away from the rows, and by an amount that depends on the target's unit.
    variances = np.array([variance or 1.0 for variance in sample.target.totals.variances])
    return np.asarray(np.exp(-((outputs - sample.y) ** 2 / variances).mean(axis=1)))


def _users_performance(performance: Performance, sample: Sample, outputs: Floats) -> Floats:
    """Call the user's `performance` function with their own labels, and check its result."""
    target = sample.target
    truth = target.labels[sample.y] if target.classes else target.predictions(sample.y)
    values = np.asarray(performance(truth, target.predictions(outputs)), dtype=float)
    if values.shape != (len(sample),) or not ((values >= 0) & (values <= 1)).all():
        raise DataError("performance(y_true, y_pred) must return one value in [0, 1] for each row")
    return values
