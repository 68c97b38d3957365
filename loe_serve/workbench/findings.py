"""Says where on the pages each of `loe check`'s findings belongs.

A template marks a place with `ui.findings(SUBJECT)`. The subjects are:

    rule:ID         a rule
    card:N          a card, counted from 0
    feature:NAME    a feature's direction or wording
    rules           a rule set as a whole, such as a gap
    wording:NAME    the reason that is given for a feature
    cut-offs        the policy's cut-offs
    all             every finding
    count           the number of findings, if there are any
    summary         a sentence, if there are none
"""

from typing import Any

from loe_serve.lending.review.findings import (
    Finding,
    FormulaBreach,
    MissingWording,
    UnprovenDirection,
)
from loe_serve.lending.review.rule_set.findings import (
    ActionBreach,
    DirectionBreach,
    Gap,
    UnreachableRule,
)
from loe_serve.lending.review.scorecard.findings import (
    ScoreBreach,
    UnreachableCard,
    UnreachableCutOff,
)
from loe_serve.workbench.applicant_address import applicant_address
from loe_serve.workbench.draft import ModelDraft
from loe_serve.workbench.rendering import templates

_NONE_FOUND = "None: no gap, unreachable part, breached direction or missing wording."


def findings_form(draft: ModelDraft) -> dict[str, Any]:
    """The current model's findings as workbench.js reads them: HTML, and where to put it."""
    revision, model, findings = draft.revision, draft.current, draft.findings()
    template = templates().get_template("finding.html")
    placed = [
        (
            ["all", *_subjects(own)],
            template.render(finding=own, model=model, applicant_address=applicant_address),
        )
        for own in findings
    ]
    if findings:
        words = "finding" if len(findings) == 1 else "findings"
        placed.append((["count"], f'{len(findings)}<span class="visually-hidden"> {words}</span>'))
    else:
        placed.append((["summary"], _NONE_FOUND))
    return {
        "revision": revision,
        "findings": [{"subjects": subjects, "html": html} for subjects, html in placed],
    }


def _subjects(finding: Finding) -> list[str]:
    match finding:
        case Gap():
            return ["rules"]
        case UnreachableRule():
            return [f"rule:{finding.rule_id}"]
        case DirectionBreach() | ActionBreach():
            return [f"feature:{finding.feature}", *(f"rule:{own}" for own in finding.rule_ids)]
        case UnreachableCard():
            return [f"card:{finding.card}"]
        case ScoreBreach():
            return [f"feature:{finding.feature}", *(f"card:{own}" for own in finding.cards)]
        case FormulaBreach() | UnprovenDirection():
            return [f"feature:{name}" for name in (finding.feature, *finding.through)]
        case MissingWording():
            return [f"feature:{finding.feature}", f"wording:{finding.feature}"]
        case UnreachableCutOff():
            return ["cut-offs"]
        case _:
            return []
