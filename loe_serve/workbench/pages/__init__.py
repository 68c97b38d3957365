"""The workbench's pages, in the order of its navigation. The first that is shown opens first."""

from loe_serve.workbench.pages import (
    applicant,
    cards,
    decisions,
    history,
    impact,
    league,
    policy,
    rules,
)

PAGES = (
    rules.page,
    cards.page,
    league.page,
    policy.page,
    impact.page,
    applicant.page,
    decisions.page,
    history.page,
)
