"""Checks the declared direction of each input that also acts through a derived feature.

The direction is proved if each feature that the input moves goes the right way and has no breach of
its own. Otherwise random applicants are tried with the real model, and if none shows a breach, the
direction is reported as not proven.
"""

from collections.abc import Collection, Iterator

import numpy as np

from loe_serve.lending.reasons.boxes import ApplicantSpace
from loe_serve.lending.reasons.derived.trials import variants
from loe_serve.lending.review.examples import Examples
from loe_serve.lending.review.findings import Finding, FormulaBreach, UnprovenDirection
from loe_serve.lending.review.slopes import slope
from loe_serve.model.features import Feature
from loe_serve.model.model import Model

_DRAWS = 50_000


def linked_direction_findings(
    model: Model, space: ApplicantSpace, examples: Examples, sound: Collection[str]
) -> Iterator[Finding]:
    """`sound` names the features that keep to a declared direction when they alone change."""
    used = model.predictor.used_features
    for name in examples.linked:
        feature = model.by_name[name]
        fed = [own for own in model.inputs.derived if name in own.inputs and own.name in used]
        if not (feature.direction and feature.is_number and fed):
            continue
        if name in sound and all(own.name in sound and _agrees(model, feature, own) for own in fed):
            continue
        through = tuple(own.name for own in fed)
        breach = _largest_breach(model, space, examples, feature, through)
        yield breach or UnprovenDirection(name, feature.direction, through)


def _agrees(model: Model, feature: Feature, derived: Feature) -> bool:
    assert derived.expression
    moves = slope(derived.expression, feature.name, model.policy) or 0
    return moves * derived.direction == feature.direction


def _largest_breach(
    model: Model,
    space: ApplicantSpace,
    examples: Examples,
    feature: Feature,
    through: tuple[str, ...],
) -> FormulaBreach | None:
    expected, name = space.seen & space.valid, feature.name
    if space.is_empty(expected):
        return None
    inputs = [own for own, axis in space.axes.items() if not axis.feature.expression]
    drawn, again = examples.draw(expected, inputs, _DRAWS), examples.draw(expected, [name], _DRAWS)
    shared = {own: drawn[own] for own in inputs}
    ends = np.minimum(drawn[name], again[name]), np.maximum(drawn[name], again[name])
    tables = [variants(model, {}, shared | {name: end}) for end in ends]
    counts, risks = np.ones(_DRAWS, dtype=bool), []
    for table in tables:
        decisions = model.decide_table(table)
        counts &= feature.ordinary(table[name]) & examples.inside(table, expected)
        counts &= ~decisions.partial
        risks.append(decisions.risks if model.target.classes else decisions.outputs[:, 0])
    sizes = np.where(counts, np.nan_to_num((risks[0] - risks[1]) * feature.direction), 0)
    if sizes[at := int(sizes.argmax())] <= 0:
        return None
    return FormulaBreach(
        name,
        feature.direction,
        (float(ends[0][at]), float(ends[1][at])),
        (float(risks[0][at]), float(risks[1][at])),
        through,
        examples=tuple(examples.row(table, at) for table in tables),
    )
