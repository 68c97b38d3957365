"""The lending policy as an expression, for any kind of model that gives a risk."""

from xml.etree.ElementTree import Element

from loe_exporters.pmml.elements import apply, first_of, ref
from loe_exporters.pmml.features import FeatureFields
from loe_exporters.pmml.fields import Outputs
from loe_serve.model.policy import Action, PolicyEngine


def add_action(
    engine: PolicyEngine,
    features: FeatureFields,
    outputs: Outputs,
    by_cut_offs: Element,
    is_partial: Element | None = None,
) -> Element:
    """Add the output `action`, as `PolicyEngine.actions` gives it, and return a reference to it.

    `by_cut_offs` gives the action of the row's rule or score. Those actions are worked out
    beforehand, so rounding in the engine cannot move a row across a cut-off.
    """
    own_action = ref(outputs.step("action by the cut-offs", by_cut_offs))
    cases = []
    # The last override that applies wins, so it is tested first.
    for action, clauses, when, only_approvals in reversed(engine.overrides):
        holds = is_partial if clauses is None else features.all_hold(clauses)
        if holds is None:
            continue
        applies = holds if when else apply("not", holds)
        if only_approvals:
            # Only the referrals are such steps, and nothing but the cut-offs comes before them.
            applies = apply("and", applies, apply("equal", own_action, Action.APPROVE.value))
        cases.append((applies, action.value))
    return outputs.result("action", "string", first_of(cases, own_action))
