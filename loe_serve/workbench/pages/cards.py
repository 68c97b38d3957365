"""The Cards page: reads its forms as changes to a scorecard."""

from loe_serve.errors import DataError
from loe_serve.lending.review.scorecard.changes import (
    AddCharacteristic,
    Recalibrate,
    RemoveCharacteristic,
)
from loe_serve.lending.review.scorecard.chosen_bins import ChosenCharacteristic, refit_keeping
from loe_serve.lending.review.thresholds import MoveThreshold, RoundThresholds
from loe_serve.model.predictor import ModelKind
from loe_serve.model.scorecard.cards import Card
from loe_serve.workbench.card_view import cards_view
from loe_serve.workbench.forms import Form
from loe_serve.workbench.page import Page, Reply, Visit
from loe_serve.workbench.typed_numbers import typed_numbers

page = Page(
    "cards",
    "Cards",
    view=cards_view,
    shown=lambda workbench: workbench.draft.original.kind is ModelKind.SCORECARD,
)


@page.edit("points")
def set_points(visit: Visit, form: Form) -> None:
    """Set the points of each bin whose field was changed."""
    chosen, changed = _characteristic(visit, form), {}
    for position, one in enumerate(chosen.characteristic.bins):
        if (name := f"points-{position}") in form:
            points = form.integer(name, f"the points of bin {position + 1}")
            if points != one.points:
                changed[position] = points
    if not changed:
        raise DataError("type new points for one or more bins first")
    visit.draft.edit(chosen.setting(changed))


@page.edit("merge")
def merge(visit: Visit, form: Form) -> Reply:
    """Join the ticked bins."""
    chosen = _characteristic(visit, form)
    visit.draft.edit([chosen.merging(_ticked(form, "bin"))])
    return _showing(chosen.number, chosen.feature.name)


@page.edit("cut")
def cut(visit: Visit, form: Form) -> Reply:
    """Cut a bin's range in two."""
    chosen = _characteristic(visit, form)
    new = form.number("new", "the cut")
    visit.draft.edit([chosen.cutting(form.integer("bin", "the bin"), new)])
    new_boundary = sum(own.threshold < new for own in chosen.boundaries)
    return _showing(chosen.number, chosen.feature.name, boundary=str(new_boundary))


@page.edit("separate")
def separate(visit: Visit, form: Form) -> Reply:
    """Move the ticked values of a bin to a new one."""
    chosen = _characteristic(visit, form)
    visit.draft.edit([chosen.separating(form.integer("bin", "the bin"), _ticked(form, "value"))])
    return _showing(chosen.number, chosen.feature.name)


@page.edit("threshold")
def move_threshold(visit: Visit, form: Form) -> None:
    """Move a threshold of a route or between two bins, on this card or on all that have it."""
    number, _ = _card(visit, form)
    old, new = form.number("old", "the old threshold"), form.number("new", "the threshold")
    card = None if "everywhere" in form else str(number)
    visit.draft.edit([MoveThreshold(form.text("feature"), old, new, card)])


@page.edit("round")
def round_thresholds(visit: Visit, form: Form) -> None:
    """Round a feature's thresholds on this card."""
    number, _ = _card(visit, form)
    step = form.number("step", "the step")
    visit.draft.edit([RoundThresholds(form.text("feature"), step, str(number))])


@page.edit("add")
def add(visit: Visit, form: Form) -> Reply:
    """Put a feature on the card."""
    (number, _), feature = _card(visit, form), form.text("feature")
    cuts = typed_numbers(form.text("cuts"), "each cut")
    visit.draft.edit([AddCharacteristic(feature, cuts, str(number))])
    return _showing(number, feature)


@page.edit("remove")
def remove(visit: Visit, form: Form) -> Reply:
    """Take a characteristic off the card."""
    chosen = _characteristic(visit, form)
    visit.draft.edit([RemoveCharacteristic(chosen.feature.name, str(chosen.number))])
    return Reply(query={"card": str(chosen.number)})


@page.edit("refit")
def refit(visit: Visit, form: Form) -> None:
    """Fit the card's points again, except those of the ticked characteristics."""
    number, card = _card(visit, form)
    visit.draft.edit(refit_keeping(number, card, visit.draft.current.by_name, form.texts("keep")))


@page.edit("recalibrate")
def recalibrate(visit: Visit, form: Form) -> None:
    """Move the card's base points to match the bad rate of its rows."""
    number, _ = _card(visit, form)
    visit.draft.edit([Recalibrate(str(number))])


def _card(visit: Visit, form: Form) -> tuple[int, Card]:
    scorecard, number = visit.draft.current.scorecard, form.integer("card", "the card")
    assert scorecard
    if not 1 <= number <= len(scorecard.cards):
        raise DataError(f"there is no card {number}")
    return number, scorecard.cards[number - 1]


def _characteristic(visit: Visit, form: Form) -> ChosenCharacteristic:
    (number, card), name = _card(visit, form), form.text("feature")
    for own in card.characteristics:
        if own.feature == name:
            return ChosenCharacteristic(number, own, visit.draft.current.by_name[name])
    raise DataError(f"card {number} has no characteristic {name!r}")


def _ticked(form: Form, name: str) -> list[int]:
    return [Form([(name, text)]).integer(name, f"a {name}") for text in form.texts(name)]


def _showing(number: int, feature: str, **more: str) -> Reply:
    return Reply(query={"card": str(number), "feature": feature, **more})
