"""Moves a model's cut-offs, and leaves its rules, cards and PDs as they are."""

from dataclasses import dataclass, replace

import numpy as np

from loe_serve.lending.policy.evidence import with_evidence
from loe_serve.lending.policy.facts import policy_changes
from loe_serve.model.columns import Columns
from loe_serve.model.history import Edit, last_fingerprint
from loe_serve.model.model import Model
from loe_serve.model.policy import Policy
from loe_serve.model.sample import Sample
from loe_serve.model.scorecard.counting import with_cut_off_baselines
from loe_serve.model.values import Floats


@dataclass(frozen=True)
class CutOffs:
    """A policy's two cut-offs as PDs, and as scores where a scorecard states them so."""

    approve_up_to: float
    decline_from: float
    approve_from_score: int | None = None
    decline_up_to_score: int | None = None

    @classmethod
    def of(cls, policy: Policy) -> "CutOffs":
        """The cut-offs that a policy has."""
        return cls(
            policy.approve_up_to,
            policy.decline_from,
            policy.approve_from_score,
            policy.decline_up_to_score,
        )

    def put_in(self, policy: Policy | None) -> Policy:
        """The policy with these cut-offs. Without a policy, the default referrals apply."""
        return replace(policy or Policy(0, 1), **vars(self))


def with_cut_offs(
    parent: Model,
    cut_offs: CutOffs,
    columns: Columns,
    bad: Floats,
    weights: Floats,
    *,
    author: str = "",
    note: str = "",
) -> Model:
    """Give a model other cut-offs, and record that in its history.

    Unlike an edit, this does not count the model again, because new counts would move the PDs that
    the cut-offs were chosen for. The rows serve only the reasons: a first policy takes its evidence
    from them, and a scorecard its baseline at the cut-off. `bad` is 1, 0, or NaN if unknown.
    """
    policy = cut_offs.put_in(parent.policy)
    model = replace(parent, policy=policy)
    if parent.scorecard and policy.baseline_at_cut_off:
        cards = with_cut_off_baselines(parent.scorecard, columns, weights, policy.approve_up_to)
        model = replace(model, scorecard=cards)
    if not parent.policy and (known := ~np.isnan(bad)).any():
        bad_class = parent.target.bad_class
        assert bad_class is not None
        # The evidence only tells bad from not bad, so any other class stands for the good rows.
        y = np.where(bad == 1, bad_class, int(bad_class == 0))
        model = with_evidence(model, Sample(columns, y, weights, parent.target).take(known))
    changes = tuple(change.text for change in policy_changes(parent, model))
    counted_on = last_fingerprint(parent.training, parent.edits)
    record = Edit(parent.digest, author, note, changes, counted_on)
    return replace(model, edits=(*parent.edits, record))
