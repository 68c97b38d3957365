"""The League page: each expert and its territory, and the paper's manual steps on them."""

from loe_serve.errors import DataError
from loe_serve.evaluation.experts import Formula, LeagueDescription, describe_league
from loe_serve.evaluation.portfolio import Portfolio
from loe_serve.evaluation.scored import bad_class_of
from loe_serve.model.model import Model
from loe_serve.model.predictor import ModelKind
from loe_serve.train.league.revision import Revision
from loe_serve.train.league.rounds import ExpertSlot
from loe_serve.train.league.stored import StoredLeague
from loe_serve.workbench.forms import Form
from loe_serve.workbench.page import Context, Page, Reply, Visit
from loe_serve.workbench.refit import Refitter
from loe_serve.workbench.territory_chart import territory_chart

_CHANGES = {"refit": "Refit", "freeze": "Freeze", "deepen": "Deepen", "remove": "Remove"}
_MOST_ADDED = 5


class _LatestDescription:
    """Keeps the last description, so that choosing another expert counts nothing again."""

    def __init__(self) -> None:
        self._latest: tuple[Model, LeagueDescription] | None = None

    def of(self, model: Model, portfolio: Portfolio) -> LeagueDescription:
        latest = self._latest
        if latest is None or latest[0] is not model:
            latest = self._latest = model, describe_league(model, portfolio)
        return latest[1]


def league_view(visit: Visit) -> Context:
    draft, refitter = visit.draft, visit.workbench.kept(Refitter)
    # Read before the model: a refit that ends in between then still makes the page reload.
    progress, ending = refitter.progress, refitter.ending
    model = draft.current
    description = visit.workbench.kept(_LatestDescription).of(model, draft.portfolio)
    try:
        slots, obstacle = StoredLeague(model).slots, ""
    except DataError as error:
        slots, obstacle = [], str(error)
    numbers = [str(index) for index in range(len(description.experts))]
    wanted = visit.query.text("expert")
    selected = numbers.index(wanted) if wanted in numbers else 0
    body = description.experts[selected].body
    bad_class = bad_class_of(model.target)
    return {
        "model": model,
        "description": description,
        "selected": selected,
        "formula": body if isinstance(body, Formula) else None,
        "bad_label": None if bad_class is None else model.target.classes[bad_class],
        "dots": territory_chart(description.map, selected),
        "slots": slots,
        "choices": [_choices(slot) for slot in slots],
        "most_added": _MOST_ADDED,
        "obstacle": obstacle,
        "progress": progress,
        "ending": ending if ending and ending.draft_revision == draft.revision else None,
    }


page = Page(
    "league",
    "League",
    view=league_view,
    shown=lambda workbench: workbench.draft.original.kind is ModelKind.LEAGUE,
)


@page.edit("refit")
def refit(visit: Visit, form: Form) -> Reply:
    league = visit.draft.current.league
    changes = form.texts("change")
    if not league or len(changes) != len(league.experts) or not set(changes) <= _CHANGES.keys():
        raise DataError("choose a change for each expert")
    added = form.integer("add", "New experts")
    if not 0 <= added <= _MOST_ADDED:
        raise DataError(f"one refit can add from 0 to {_MOST_ADDED} experts")

    def marked(change: str) -> list[int]:
        return [index for index, own in enumerate(changes) if own == change]

    revision = Revision(marked("remove"), added, marked("freeze"), marked("deepen"))
    visit.workbench.kept(Refitter).start(visit.draft, revision)
    return Reply("The refit has started.")


@page.action("cancel")
def cancel(visit: Visit, _: Form) -> Reply:
    visit.workbench.kept(Refitter).cancel()
    return Reply("The refit will stop at the end of this round.")


@page.fragment("progress", "league_progress.html")
def progress_view(visit: Visit) -> Context:
    return {"progress": visit.workbench.kept(Refitter).progress}


def _choices(slot: ExpertSlot) -> list[tuple[str, str]]:
    """The changes that one expert can take. Only a tree with a limit on its depth can deepen."""
    return [pair for pair in _CHANGES.items() if pair[0] != "deepen" or slot.max_depth is not None]
