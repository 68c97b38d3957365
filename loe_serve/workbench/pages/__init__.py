"""The workbench's pages, in the order of its navigation. The first that is shown opens first."""

from loe_serve.workbench.pages import applicant, cards, history, impact, league, rules

PAGES = (
    # The order: rules, cards, league, policy, impact, applicant, decisions, history.
    rules.page,
    cards.page,
    league.page,
    impact.page,
    applicant.page,
    history.page,
)
