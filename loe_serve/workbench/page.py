"""How a page of the workbench is defined.

A page's module makes one `Page`, and `pages/__init__.py` lists it::

    page = Page("policy", "Policy", view=policy_view)    # GET /policy renders policy.html

    @page.edit("reword")                                 # POST /policy/reword
    def reword(visit: Visit, form: Form) -> None:
        visit.draft.edit(...)

After a post the page is rendered again. A `LoeError` is shown beside the form instead.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

from loe_serve.workbench.draft import ModelDraft
from loe_serve.workbench.forms import Form

_Kept = TypeVar("_Kept")


@dataclass(frozen=True)
class Workbench:
    """What all the pages of one running workbench share."""

    draft: ModelDraft
    audit: str | None = None
    """Where the audit log is, if one was given."""
    _kept: dict[Callable[[], Any], Any] = field(default_factory=dict, init=False, repr=False)

    def kept(self, make: Callable[[], _Kept]) -> _Kept:
        """The one object that `make` gave, for a page's state that outlives a request."""
        kept: _Kept = self._kept.get(make) or self._kept.setdefault(make, make())
        return kept


@dataclass(frozen=True)
class Visit:
    """One request for a page."""

    workbench: Workbench
    query: Form
    """The fields in the page's address, such as the selected rule. A post keeps them."""

    @property
    def draft(self) -> ModelDraft:
        """The model that is being edited."""
        return self.workbench.draft


@dataclass(frozen=True)
class Reply:
    """What to show after a post, where the usual does not fit."""

    message: str = ""
    """What happened. By default, the words of the step that the post made."""
    query: Mapping[str, str] | None = None
    """New fields for the page's address. By default they stay."""
    warnings: Sequence[str] = ()


Context: TypeAlias = Mapping[str, object]
View: TypeAlias = Callable[[Visit], Context]
Handler: TypeAlias = Callable[[Visit, Form], Reply | None]


@dataclass(frozen=True)
class Page:
    """A page at /NAME, rendered from templates/NAME.html with the variables that `view` gives."""

    name: str
    title: str
    view: View
    shown: Callable[[Workbench], bool] = lambda _: True
    """Whether this workbench has the page. It may depend on the kind of model."""
    handlers: dict[str, Handler] = field(default_factory=dict, init=False)
    edits: set[str] = field(default_factory=set, init=False)
    fragments: dict[str, tuple[str, View]] = field(default_factory=dict, init=False)

    def action(self, name: str) -> Callable[[Handler], Handler]:
        """Handle a post to /PAGE/NAME that does not depend on the draft's revision."""
        return lambda handler: self.handlers.setdefault(name, handler)

    def edit(self, name: str) -> Callable[[Handler], Handler]:
        """Handle a post to /PAGE/NAME that changes the draft. One from a stale tab is refused."""
        self.edits.add(name)
        return self.action(name)

    def fragment(self, name: str, template: str) -> Callable[[View], View]:
        """Serve a part of the page at /PAGE/NAME, for an element with `data-load`."""
        return lambda view: self.fragments.setdefault(name, (template, view))[1]
