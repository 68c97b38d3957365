"""Renders a page inside the frame that all pages share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from loe_serve.errors import LoeError
from loe_serve.workbench.formats import FILTERS
from loe_serve.workbench.forms import Form
from loe_serve.workbench.headline import strip_figures
from loe_serve.workbench.page import Context, Page, Visit
from loe_serve.workbench.sentences import difference, sentence

_STATIC = Path(__file__).parent / "static"


@dataclass(frozen=True)
class Message:
    """What the foot of the page says about the last request."""

    text: str = ""
    warnings: Sequence[str] = ()
    refusal: str = ""


@cache
def templates() -> Environment:
    """The workbench's templates. Every value that they write is escaped."""
    environment = Environment(
        loader=PackageLoader("loe_serve.workbench"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(FILTERS, sentence=sentence, difference=difference)
    environment.globals["ui"] = environment.get_template("ui.html").module
    return environment


def render(template: str, visit: Visit, context: Context) -> str:
    """Render a template, which also gets `draft`, the current `model` and the `query`."""
    shared = {"draft": visit.draft, "model": visit.draft.current, "query": visit.query}
    return templates().get_template(template).render({**shared, **context})


def render_page(
    page: Page, pages: Sequence[Page], visit: Visit, message: Message | None = None
) -> str:
    """Render a whole page. If its view refuses the address's fields, it is shown without them."""
    # Read first: if another tab edits meanwhile, this page counts as stale, which is the safe side.
    revision, message = visit.draft.revision, message or Message()
    template, context = "base.html", dict[str, object]()
    for attempt in (visit, replace(visit, query=Form())):
        try:
            template, context, visit = f"{page.name}.html", dict(page.view(attempt)), attempt
            break
        except LoeError as error:
            message = replace(message, refusal=sentence(str(error), visit.draft.current))
    figures = visit.draft.figures()
    frame = {
        "figures": figures,
        "headline": strip_figures(figures.main),
        "page": page,
        "pages": pages,
        "revision": revision,
        "message": message,
        "files": [own.name for own in _STATIC.glob(f"{page.name}.*")],
    }
    return render(template, visit, {**context, "frame": frame})
