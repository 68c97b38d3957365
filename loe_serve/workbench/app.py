"""Routes the browser's requests to the pages."""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from urllib.parse import parse_qsl, urlencode

from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import (
    HTMLResponse,
    JSONResponse,
    PlainTextResponse,
    RedirectResponse,
    Response,
)
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from loe_serve.errors import LoeError
from loe_serve.workbench.draft import StaleRevisionError
from loe_serve.workbench.findings import findings_form
from loe_serve.workbench.forms import Form
from loe_serve.workbench.page import Page, Reply, Visit, Workbench
from loe_serve.workbench.pages import PAGES
from loe_serve.workbench.rendering import Message, render, render_page
from loe_serve.workbench.sentences import reworded, sentence, summary

MAX_FORM_BYTES = 1 << 20
_STALE = (
    "Nothing was done, because the model changed after this form was shown, perhaps in another "
    "tab. The page now shows the latest model."
)
_FAULT = "The workbench has a fault, and its terminal shows the details. Earlier edits are kept."


class _Post(BaseModel):
    """A form as workbench.js sends it."""

    fields: list[tuple[str, str]] = []
    revision: int
    """The draft's revision on the page that the form was on."""
    page: str = ""
    """The path of the page to render afterwards. By default it is the handler's own."""
    query: str = ""


def build_app(workbench: Workbench) -> Starlette:
    """The workbench as an ASGI application. It checks no caller, so put a `Guard` before it."""
    site = _Site(workbench)
    return Starlette(
        routes=[
            Route("/", site.home),
            Route("/findings", site.findings),
            Mount("/static", StaticFiles(directory=Path(__file__).parent / "static")),
            Route("/{page}", site.page),
            Route("/{page}/{name}", site.fragment),
            Route("/{page}/{name}", site.post, methods=["POST"]),
        ],
        exception_handlers={
            StaleRevisionError: _refusal(409, lambda _: _STALE),
            LoeError: _refusal(422, lambda error: sentence(str(error), workbench.draft.current)),
            OSError: _refusal(422, _system_error_text),
            Exception: _refusal(500, lambda _: _FAULT),
        },
    )


class _Site:
    """The endpoints. Starlette runs those that are not `async` on its threads."""

    def __init__(self, workbench: Workbench) -> None:
        self._workbench = workbench

    def home(self, _: Request) -> Response:
        return RedirectResponse(f"/{self._pages()[0].name}", 303)

    def findings(self, _: Request) -> Response:
        return JSONResponse(findings_form(self._workbench.draft))

    def page(self, request: Request) -> Response:
        page = self._page_named(request.path_params["page"])
        return HTMLResponse(render_page(page, self._pages(), self._visit(request.url.query)))

    def fragment(self, request: Request) -> Response:
        page = self._page_named(request.path_params["page"])
        if request.path_params["name"] not in page.fragments:
            raise HTTPException(404, "The page has no such part.")
        template, view = page.fragments[request.path_params["name"]]
        visit = self._visit(request.url.query)
        return HTMLResponse(render(template, visit, view(visit)))

    async def post(self, request: Request) -> Response:
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_FORM_BYTES:
                raise HTTPException(413, f"A form may hold {MAX_FORM_BYTES:,} bytes at most.")
        try:
            post = _Post.model_validate_json(body)
        except ValidationError:
            raise HTTPException(400, "The form could not be read. Reload the page.") from None
        names = request.path_params
        return await run_in_threadpool(self._handle, names["page"], names["name"], post)

    def _handle(self, page_name: str, name: str, post: _Post) -> Response:
        owner, draft = self._page_named(page_name), self._workbench.draft
        shown = self._page_named(post.page.removeprefix("/")) if post.page else owner
        if name not in owner.handlers:
            raise HTTPException(404, "The page has no such form.")
        query = post.query.removeprefix("?")
        with draft.at_revision(post.revision) if name in owner.edits else nullcontext():
            revision, before = draft.revision, draft.current
            reply = owner.handlers[name](self._visit(query), Form(post.fields)) or Reply()
            made_step = draft.revision != revision and draft.can_undo and not reply.message
            message = Message(reply.message, reply.warnings)
            if made_step:
                step = reworded(draft.steps[-1], before)
                message = Message(summary(step), step.warnings)
        if reply.query is not None:
            query = urlencode(reply.query)
        return JSONResponse(
            {
                "html": render_page(shown, self._pages(), self._visit(query), message),
                "address": f"/{shown.name}?{query}".removesuffix("?"),
                "announcement": " ".join([message.text, *message.warnings]),
            }
        )

    def _pages(self) -> list[Page]:
        return [page for page in PAGES if page.shown(self._workbench)]

    def _page_named(self, name: str) -> Page:
        for page in self._pages():
            if page.name == name:
                return page
        raise HTTPException(404, "This workbench has no such page.")

    def _visit(self, query: str) -> Visit:
        return Visit(self._workbench, Form(parse_qsl(query, keep_blank_values=True)))


def _refusal(
    status: int, text_of: Callable[[Exception], str]
) -> Callable[[Request, Exception], Response]:
    return lambda _, error: PlainTextResponse(text_of(error).encode(errors="replace"), status)


def _system_error_text(error: Exception) -> str:
    assert isinstance(error, OSError)
    cause = error.strerror or str(error)
    return f"{error.filename}: {cause}" if error.filename else cause
