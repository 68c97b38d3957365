"""Class probabilities that agree with the PD, for measuring and explaining a model."""

import numpy as np

from loe_serve.model.decisions import Decisions
from loe_serve.model.model import Model
from loe_serve.model.predictor import ModelKind
from loe_serve.model.values import Floats


def outputs_by_pd(model: Model, decisions: Decisions) -> Floats:
    """Each row's outputs, with the PD as the probability of the bad class.

    A rule's own probabilities follow the class weights and its label, so they can differ from the
    PD that the cut-offs act on. The other classes share what is left in their own proportions. A
    rule with no PD, and every other kind of model, keeps its outputs.
    """
    bad = model.target.bad_class
    if bad is None or model.kind is not ModelKind.RULE_SET:
        return decisions.outputs
    outputs, risks = decisions.answer_outputs.copy(), decisions.answer_risks
    pds = np.where(np.isnan(risks), outputs[:, bad], risks)
    outputs[:, bad] = 0
    others = outputs.sum(axis=1, keepdims=True)
    even = np.full_like(outputs, 1 / max(outputs.shape[1] - 1, 1))
    outputs = np.divide(outputs, others, out=even, where=others > 0) * (1 - pds[:, None])
    outputs[:, bad] = pds
    return np.asarray(outputs.take(decisions.answer, axis=0))
