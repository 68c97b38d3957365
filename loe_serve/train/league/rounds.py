"""Algorithm 1: assign the rows, fit the experts, move the anchors, round after round."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from loe_serve.errors import DataError
from loe_serve.model.league.league import Expert
from loe_serve.model.sample import Sample
from loe_serve.model.values import Floats, Indices
from loe_serve.train.design import Design
from loe_serve.train.league.importance import Importance, most_important
from loe_serve.train.league.learners import Task, fit_expert
from loe_serve.train.league.territories import Space

Performance = Callable[..., Floats]


@dataclass(frozen=True)
class Seat:
    """One expert's place in the league: what to fit there, and on which features."""

    template: object
    features: frozenset[str] | None = None
    frozen: bool = False
    fitted: Expert | None = None
    importances: Floats | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Plan:
    rounds: int = 20
    step: float = 2.0
    step_decay: str | float = "linear"
    metric: str = "l1"
    init: str = "k-means++"
    performance: Performance | None = None
    keep_features: int | None = None
    projection: frozenset[str] | None = None
    importance: Importance = field(default_factory=Importance)
    surrogate: str = "one-vs-rest"
    surrogate_depth: int = 2

    def step_at(self, number: int) -> float:
        if isinstance(self.step_decay, str):
            return self.step * (1 - number / self.rounds)
        return self.step * self.step_decay**number


@dataclass(frozen=True)
class Round:
    seats: tuple[Seat, ...]
    """The seats that hold a territory, each with its fitted expert."""
    projection: frozenset[str] | None
    importances: Floats | None
    training_score: float
    validation_score: float | None

    @property
    def score(self) -> float:
        return self.training_score if self.validation_score is None else self.validation_score

    @property
    def experts(self) -> list[Expert]:
        return [seat.fitted for seat in self.seats if seat.fitted]

    @property
    def anchors(self) -> Floats:
        return np.array([expert.anchor for expert in self.experts])


def play(
    design: Design, seats: Sequence[Seat], plan: Plan, held_out: Indices, seed: int
) -> Iterator[Round]:
    """The league at each round. A seat that was fitted before starts from its anchor."""
    rng = np.random.default_rng(seed)
    task = Task.of(design)
    rows = np.setdiff1d(np.arange(len(task.y)), held_out)
    space = Space(design, plan.metric, plan.projection)
    anchors = space.first_anchors(len(seats), rows, task.weights, seed)
    if plan.init == "target":
        anchors = _target_bands(task, rows, anchors)
    for index, seat in enumerate(seats):
        if seat.fitted:
            anchors[index] = seat.fitted.anchor
    movable = np.array([not seat.frozen for seat in seats])
    projection, importances = plan.projection, None
    # Feature reduction needs one pass over all features before it has a projection to score.
    for number in range(-1 if plan.keep_features else 0, plan.rounds):
        nearest = space.assign(anchors, movable, rows, rng)
        filled = fill_seats(seats, anchors, task, nearest, rows, seed)
        performances = np.array([_performance(seat, design, plan) for seat in filled])
        if plan.keep_features:
            total = plan.importance.total(design, nearest, expert_importances(filled, design), rng)
            importances = plan.importance.smoothed(importances, total)
        if number >= 0:
            served = performances[nearest, np.arange(len(nearest))]
            training, validation = (
                float(np.average(served[part], weights=task.weights[part])) if len(part) else None
                for part in (rows, held_out)
            )
            taken = tuple(seat for seat in filled if seat.fitted)
            yield Round(taken, projection, importances, training or 0.0, validation)
            shift = _pull(anchors, performances, task, rows)
            anchors[np.ix_(movable, space.active)] += (
                plan.step_at(number) * shift[np.ix_(movable, space.active)]
            )
        if plan.keep_features and importances is not None:
            projection = most_important(design, importances, plan.keep_features)
            if projection != space.projection:
                space = Space(design, plan.metric, projection)


def fill_seats(
    seats: Sequence[Seat], anchors: Floats, task: Task, nearest: Indices, rows: Indices, seed: int
) -> list[Seat]:
    """Fits each seat on its own share of the rows. A seat with none is left without an expert."""
    filled = []
    for index, seat in enumerate(seats):
        own = rows[nearest[rows] == index]
        if seat.frozen and seat.fitted:
            filled.append(replace(seat, fitted=replace(seat.fitted, rows=len(own))))
        elif len(own):
            terms = task.design.terms_of(seat.features)
            expert, importances = fit_expert(seat.template, task, own, terms, seed)
            expert = replace(expert, anchor=tuple(anchors[index].tolist()))
            filled.append(replace(seat, fitted=expert, importances=importances))
        else:
            filled.append(replace(seat, fitted=None, importances=None))
    return filled


def expert_importances(seats: Sequence[Seat], design: Design) -> Floats:
    none = np.zeros(len(design.sample.features))
    return np.array([none if seat.importances is None else seat.importances for seat in seats])


def _target_bands(task: Task, rows: Indices, anchors: Floats) -> Floats:
    """Moves the anchors to the centres of equal bands of rows, in order of the (first) target."""
    ordered = rows[np.argsort(task.y.reshape(len(task.y), -1)[rows, 0], kind="stable")]
    for anchor, band in zip(anchors, np.array_split(ordered, len(anchors)), strict=True):
        if len(band):
            anchor[:] = np.average(task.design.encoded[band], axis=0, weights=task.weights[band])
    return anchors


def _pull(anchors: Floats, performances: Floats, task: Task, rows: Indices) -> Floats:
    """Equation 9's sum: each anchor is drawn to the rows that its expert gets right."""
    shares = np.zeros(len(task.y))
    shares[rows] = task.weights[rows] / task.weights[rows].sum()
    pulls = performances * shares
    drawn = np.einsum("er,rt->et", pulls, task.design.encoded)
    return np.asarray(drawn - pulls.sum(axis=1, keepdims=True) * anchors)


def _performance(seat: Seat, design: Design, plan: Plan) -> Floats:
    sample = design.sample
    if seat.fitted is None:
        return np.zeros(len(sample))
    outputs = seat.fitted.outputs(sample.columns, design.encoded, sample.target.width)
    if plan.performance:
        return _users_performance(plan.performance, sample, outputs)
    if sample.target.classes:
        return np.asarray(outputs.argmax(axis=1) == sample.y, dtype=float)
    # The paper's negative squared error would push anchors away, by an amount in the target's unit.
    variances = np.array([variance or 1.0 for variance in sample.target.totals.variances])
    return np.asarray(np.exp(-((outputs - sample.y) ** 2 / variances).mean(axis=1)))


def _users_performance(performance: Performance, sample: Sample, outputs: Floats) -> Floats:
    target = sample.target
    truth = target.labels[sample.y] if target.classes else target.predictions(sample.y)
    values = np.asarray(performance(truth, target.predictions(outputs)), dtype=float)
    if values.shape != (len(sample),) or not ((values >= 0) & (values <= 1)).all():
        raise DataError("performance(y_true, y_pred) must return one value in [0, 1] for each row")
    return values
