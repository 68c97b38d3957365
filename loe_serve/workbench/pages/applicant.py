"""The Applicant page: one applicant's answer and its working, before and after the edits.

Its address names the applicant:

    ?row=N                  a row of the data, counted from 1
    ?old=A&new=B            a swap set to step through, with among=held_out for its held-out rows
    ?typed=1&v.NAME=VALUE   typed values; those not given are the row's, or else missing
"""

from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlencode

import numpy as np

from loe_serve.errors import DataError
from loe_serve.model.clauses import conjunction_text
from loe_serve.model.features import Feature
from loe_serve.model.model import Model
from loe_serve.model.values import Indices, Row, Value, pd_text
from loe_serve.operations.trial import Trials, data_row
from loe_serve.workbench.applicant_address import TYPED, field_name, field_text
from loe_serve.workbench.draft import ModelDraft
from loe_serve.workbench.forms import Form
from loe_serve.workbench.page import Context, Page, Visit
from loe_serve.workbench.typed_numbers import typed_number

_SWAP_FIELDS = ("old", "new", "among")


class _Memory:
    """What the page keeps between requests."""

    def __init__(self) -> None:
        self.query = Form()
        """The last applicant, who is shown again after a visit to another page."""
        self._trials: tuple[Trials, ...] = ()

    def trials(self, models: list[Model]) -> tuple[Trials, ...]:
        """The `Trials` of each model. Those of the last request are used again."""
        kept = {id(own.model): own for own in self._trials}
        self._trials = trials = tuple(kept.get(id(model)) or Trials(model) for model in models)
        return trials


@dataclass(frozen=True)
class _Field:
    """One input in the form."""

    feature: Feature
    name: str
    text: str
    in_data: str | None
    """The data row's value, if another was typed over it."""


@dataclass(frozen=True)
class _Stepper:
    """Where a row stands among the rows that the user steps through. Numbers count from 1."""

    total: int
    place: int | None
    previous: str | None
    """This and `next` are addresses."""
    next: str | None


def applicant_view(visit: Visit) -> Context:
    draft, memory, query = visit.draft, visit.workbench.kept(_Memory), visit.query
    if not any(name in query for name in ("row", "old", TYPED)):
        query = memory.query
    original, current = draft.original, draft.current
    models = [original] if current is original else [original, current]
    numbers = _row_numbers(draft, query)
    number = _chosen_row(query, numbers, len(draft.portfolio))
    row = data_row(draft.portfolio, current, number - 1) if number else None
    in_data = row.values if row else {}
    fields = _fields(models, query, in_data)
    try:
        values = in_data | {own.feature.name: _typed_value(own) for own in fields}
        trials, problem = [own.run(values) for own in memory.trials(models)], ""
    except DataError as error:
        trials, problem = [], str(error)
    memory.query = query

    def address_with(changes: Mapping[str, Value]) -> str:
        typed = {own.name: own.text for own in fields}
        typed |= {field_name(name): field_text(value) for name, value in changes.items()}
        return "?" + urlencode(({"row": str(number)} if number else {}) | {TYPED: "1"} | typed)

    swap = {name: query.text(name) for name in _SWAP_FIELDS if name in query}
    return {
        "number": number,
        "row": row,
        "swap": swap if "old" in swap else None,
        "stepper": _stepper(numbers, number or 0, swap),
        "fields": fields,
        "problem": problem,
        "trials": trials,
        "address_with": address_with,
        "conjunction_text": conjunction_text,
        "pd_text": pd_text,
    }


page = Page("applicant", "Applicant", view=applicant_view)


def _row_numbers(draft: ModelDraft, query: Form) -> Indices:
    """The numbers of the rows to step through: those of a swap set, or else all."""
    portfolio = draft.portfolio
    if "old" not in query:
        return np.arange(len(portfolio)) + 1
    rows = draft.swap_rows(query.text("old"), query.text("new"))
    if query.text("among") == "held_out":
        rows = rows & portfolio.main.rows
    return np.flatnonzero(rows) + 1


def _chosen_row(query: Form, numbers: Indices, total: int) -> int | None:
    """The number of the row to show, or None for an applicant who was only typed in."""
    if "row" not in query:
        return None if TYPED in query else int(numbers[0]) if len(numbers) else 1
    number = query.integer("row", "The row")
    if not 1 <= number <= total:
        raise DataError(f"there is no row {number:,}; the rows are 1 to {total:,}")
    return number


def _stepper(numbers: Indices, number: int, swap: Mapping[str, str]) -> _Stepper:
    before, after = numbers[numbers < number], numbers[numbers > number]
    previous, following = (
        "?" + urlencode({**swap, "row": rows[0]}) if len(rows) else None
        for rows in (before[::-1], after)
    )
    place = len(before) + 1 if number in numbers else None
    return _Stepper(len(numbers), place, previous, following)


def _fields(models: list[Model], query: Form, in_data: Row) -> list[_Field]:
    """A field for each input that one of the models reads, or that the address gives."""
    read = {own.name for model in models for own in (*model.required, *model.inputs.optional)}
    fields = []
    for feature in models[-1].inputs.accepted:
        name, given = field_name(feature.name), field_text(in_data.get(feature.name))
        if feature.name in read or name in query:
            text = query.text(name, given)
            fields.append(_Field(feature, name, text, given if in_data and text != given else None))
    return fields


def _typed_value(field: _Field) -> Value:
    """An empty field is a missing value."""
    if not field.feature.is_number:
        return field.text or None
    return typed_number(field.text, field.feature.name) if field.text.strip() else None
