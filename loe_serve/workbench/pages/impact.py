"""The Impact page: the figures in detail, who gets another answer, and what `loe check` finds."""

from loe_serve.errors import DataError
from loe_serve.workbench.headline import all_figures, group_figures
from loe_serve.workbench.page import Context, Page, Visit


def impact_view(visit: Visit) -> Context:
    """The figures on the rows that the address's `among` names, or else on the strip's rows."""
    both = visit.draft.figures()
    candidates = {
        "held_out": ("Held-out rows", both.held_out),
        "others": ("Other rows", both.others),
        "everyone": ("All rows", both.everyone),
    }
    populations = {key: (title, own) for key, (title, own) in candidates.items() if own}
    among = visit.query.text("among", next(iter(populations)))
    if among not in populations:
        raise DataError(f"the data has no rows called {among!r}")
    _, population = populations[among]
    return {
        "populations": populations,
        "among": among,
        "population": population,
        "figures": all_figures(population),
        "groups": group_figures(population),
    }


page = Page("impact", "Impact", view=impact_view)
