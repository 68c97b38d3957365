"""A card as a sheet, with a row for each condition of its route and for each bin."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

from loe_serve.errors import DataError
from loe_serve.lending.review.scorecard.changes import ReplaceCards
from loe_serve.lending.review.scorecard.covering import uncovered
from loe_serve.lending.review.scorecard.forms import ScorecardForm
from loe_serve.lending.review.value_lists import quoted
from loe_serve.lending.review.workbook.cells import Row, Sheet, require_empty
from loe_serve.lending.review.workbook.conditions import (
    ABOVE,
    AT_MOST,
    FEATURE,
    TESTS,
    clause_cells,
    read_clause,
    read_conjunction,
    read_feature,
)
from loe_serve.lending.review.workbook.drawing import COUNT, RATE, Column, Line, Page
from loe_serve.model.clauses import Clause
from loe_serve.model.features import Feature
from loe_serve.model.scorecard.cards import Bin, Card, Characteristic, weight_of_evidence
from loe_serve.model.scorecard.predictor import ScorecardPredictor
from loe_serve.model.scorecard.validation import MAX_BINS, MAX_CARDS, MAX_SCORE
from loe_serve.model.target import Tally, Target

_KINDS = _NAME, _ROUTE, _BASE, _BIN, _UNSEEN = "Name", "Applies if", "Base points", "Bin", "Unseen"
LINE = Column("Line", 13, is_read=True, choices=_KINDS)
POINTS = Column("Points", 10, "General", is_read=True)
ROWS, SHARE = Column("Rows", 11, COUNT), Column("Share", 10, RATE)
BAD_RATE, WOE = Column("Bad rate", 11, RATE), Column("WoE", 9, "+0.00;-0.00;0.00")
READ_COLUMNS = (LINE, FEATURE, *TESTS, POINTS)
HOW_TO_EDIT = (
    ("Points", "Type whole numbers. The Unseen row is for values that training never saw."),
    ("Thresholds", "Change both the top of one bin and the bottom of the next."),
    ("Bins", "Insert or delete rows. Bins may not overlap, and their ranges may leave no gap."),
    ("Cards", "Copy, move or delete sheets. Every card but the last needs an Applies if row."),
)


def card_pages(predictor: ScorecardPredictor) -> Iterator[Page]:
    """A page for each card, in routing order."""
    columns = (*READ_COLUMNS, ROWS, SHARE, BAD_RATE, WOE)
    for number, card in enumerate(predictor.cards, 1):
        whom = "applicants who meet every Applies if row" if card.clauses else "every applicant"
        whom += ", unless an earlier card takes them" if number > 1 else ""
        subtitle = f"For {whom}. The score is the base points plus one bin of each feature."
        lines = list(_lines(card, predictor.target))
        yield Page(f"Card {number}", f"Card {number} ({card.id})", subtitle, columns, lines)


def _lines(card: Card, target: Target) -> Iterator[Line]:
    def figures(counts: Tally) -> dict[Column, str | float | None]:
        whole = sum(card.counts.weights)
        share = sum(counts.weights) / whole if whole else None
        return {ROWS: counts.total_rows, SHARE: share, BAD_RATE: target.bad_rate(counts)}

    if card.name:
        yield Line({LINE: _NAME, FEATURE: quoted(card.name)})
    yield from (Line({LINE: _ROUTE, **clause_cells(clause)}) for clause in card.clauses)
    yield Line({LINE: _BASE, POINTS: card.base_points, **figures(card.counts)}, starts_group=True)
    for own in card.characteristics:
        for position, one in enumerate(own.bins):
            evidence = weight_of_evidence(one.counts, card.counts, target)
            cells = {LINE: _BIN, **clause_cells(one.clause), POINTS: one.points, WOE: evidence}
            yield Line(cells | figures(one.counts), starts_group=not position)
        yield Line({LINE: _UNSEEN, FEATURE: quoted(own.feature), POINTS: own.unseen_points})


def read_cards(
    sheets: Sequence[Sheet], parent: ScorecardPredictor, features: Mapping[str, Feature]
) -> list[ReplaceCards]:
    """The change that makes the model's cards those of the sheets, or none if they are alike."""
    if len(sheets) > MAX_CARDS:
        raise DataError(f"{sheets[MAX_CARDS].place}: a scorecard has at most {MAX_CARDS} cards")
    readers = [_CardReader(sheet, features) for sheet in sheets]
    forms = [reader.form() for reader in readers]
    if forms == [_form(card) for card in parent.cards]:
        return []
    routes: list[tuple[Clause, ...]] = []
    for reader in readers:
        if bool(reader.card.clauses) == (reader is readers[-1]):
            raise DataError(
                f"{reader.place}: every card needs an {_ROUTE!r} row except the last, "
                "which takes everyone else"
            )
        if any(set(route) == set(reader.card.clauses) for route in routes):
            raise DataError(f"{reader.place}: an earlier card has the same {_ROUTE!r} rows")
        routes.append(reader.card.clauses)
        reader.refuse_gaps(routes)
    return [ReplaceCards(ScorecardForm.model_validate({"cards": forms}))]


def _form(card: Card) -> dict[str, Any]:
    """What a sheet says of a card, in the keys of `CardForm`."""
    characteristics = [
        {
            "feature": own.feature,
            "bins": [one.clause.to_json() | {"points": one.points} for one in own.bins],
            "unseen_points": own.unseen_points,
        }
        for own in card.characteristics
    ]
    route = [clause.to_json() for clause in card.clauses]
    keys = {"name": card.name, "clauses": route, "base_points": card.base_points}
    return keys | {"characteristics": characteristics}


class _CardReader:
    """Reads one sheet as a `card`, and remembers each bin's row so that mistakes can name it."""

    def __init__(self, sheet: Sheet, features: Mapping[str, Feature]) -> None:
        self.place, self._features = sheet.place, features
        rows = _rows_by_kind(sheet)
        if not rows[_BASE]:
            raise DataError(f"{sheet.place} needs a {_BASE!r} row")
        self._bins: dict[str, list[tuple[Bin, Row]]] = {}
        for row in rows[_BIN]:
            one = Bin(read_clause(row, features), _points(row))
            self._bins.setdefault(one.clause.feature, []).append((one, row))
        self._unseen: dict[str, int] = {}
        for row in rows[_UNSEEN]:
            name = read_feature(row, features).name
            if name not in self._bins or name in self._unseen:
                raise row[FEATURE].mistake(
                    f"{name!r} has no bins or two such rows; delete this one"
                )
            if row[POINTS].text:
                self._unseen[name] = _points(row)
        self.card = Card(
            read_conjunction(rows[_ROUTE], features),
            _points(rows[_BASE][0]),
            tuple(map(self._characteristic, self._bins)),
            rows[_NAME][0][FEATURE].name if rows[_NAME] else "",
        )

    def form(self) -> dict[str, Any]:
        """The card's form. Unseen points that the sheet lacks are left for the edit to work out."""
        form = _form(self.card)
        for own in form["characteristics"]:
            own["unseen_points"] = self._unseen.get(own["feature"])
        return form

    def _characteristic(self, name: str) -> Characteristic:
        bins = self._bins[name]
        if len(bins) > MAX_BINS:
            raise bins[MAX_BINS][1][FEATURE].mistake(f"a feature has at most {MAX_BINS} bins")
        for (first, first_row), (second, row) in combinations(bins, 2):
            if not (shared := first.clause.intersect(second.clause)).is_empty:
                earlier, later = (AT_MOST, ABOVE) if shared.range else (TESTS[-1], TESTS[-1])
                raise row[later].mistake(
                    f"this bin overlaps that of cell {first_row[earlier].address}, "
                    f"where {shared.text(self._features[name])}"
                )
        return Characteristic(name, tuple(one for one, _ in bins))

    def refuse_gaps(self, routes: Sequence[Sequence[Clause]]) -> None:
        """Refuse numbers that can reach the card but are in no bin, and name the cells beside."""
        for own in self.card.characteristics:
            feature = self._features[own.feature]
            for gap in uncovered(own, feature, routes):
                beside = [
                    row[AT_MOST if span.high == gap.range.low else ABOVE]
                    for one, row in self._bins[own.feature]
                    if gap.range and (span := one.clause.range)
                    if gap.range.low == span.high or gap.range.high == span.low
                ]
                if beside:
                    other = f"; make it equal to cell {beside[1].address}" if beside[1:] else ""
                    raise beside[0].mistake(f"no bin holds {gap.text(feature)}{other}")


def _rows_by_kind(sheet: Sheet) -> dict[str, list[Row]]:
    """The rows of each kind. A row that states no kind is a bin."""
    unused = {
        _NAME: (*TESTS, POINTS),
        _ROUTE: (POINTS,),
        _BASE: (FEATURE, *TESTS),
        _BIN: (),
        _UNSEEN: TESTS,
    }
    rows: dict[str, list[Row]] = {kind: [] for kind in _KINDS}
    for row in sheet.table(READ_COLUMNS):
        cell = row[LINE]
        kind = cell.word.capitalize() or _BIN
        if kind not in rows:
            raise cell.mistake(f"{cell.text!r} is not one of {', '.join(_KINDS)}")
        if kind in (_NAME, _BASE) and rows[kind]:
            raise cell.mistake(f"a card has only one {kind!r} row")
        require_empty(row, unused[kind], f"the {kind!r} row")
        rows[kind].append(row)
    return rows


def _points(row: Row) -> int:
    points = row[POINTS].number()
    if not points.is_integer() or abs(points) > MAX_SCORE:
        raise row[POINTS].mistake(
            f"points must be a whole number within {MAX_SCORE:,} of zero, not {row[POINTS].text}"
        )
    return int(points)
