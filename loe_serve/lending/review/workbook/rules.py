"""A rule set as a sheet, with a shaded row for each rule and a row below it for each condition."""

import re
import warnings
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

from loe_serve.errors import DataError
from loe_serve.lending.review.rule_set.changes import ReplaceRules
from loe_serve.lending.review.rule_set.clause_edits import pinned_clause_error
from loe_serve.lending.review.rule_set.forms import RuleForm
from loe_serve.lending.review.rule_set.ranking import supports
from loe_serve.lending.review.value_lists import quoted
from loe_serve.lending.review.workbook.cards import BAD_RATE, ROWS, SHARE
from loe_serve.lending.review.workbook.cells import Cell, Row, Sheet, require_empty
from loe_serve.lending.review.workbook.conditions import (
    FEATURE,
    TESTS,
    clause_cells,
    read_conjunction,
    read_feature,
)
from loe_serve.lending.review.workbook.drawing import RATE, Column, Line, Page
from loe_serve.model.clauses import Clause, all_hold
from loe_serve.model.model import Model
from loe_serve.model.policy import Action
from loe_serve.model.rule_set.rules import Rule
from loe_serve.model.sample import Sample

_ACTIONS = tuple(action.lower() for action in (Action.APPROVE, Action.REFER, Action.DECLINE))
_ALWAYS = "always "
LINE = Column("Line", 12, is_read=True)
ACTION = Column(
    "Action", 16, is_read=True, choices=(*_ACTIONS, *(_ALWAYS + own for own in _ACTIONS))
)
LABEL = Column("Label", 10, is_read=True)
PINNED = Column("Pinned", 9, is_read=True, choices=("yes", "no"))
PD, PRECISION = Column("PD", 9, RATE), Column("Precision", 11, RATE)
PREDICTION, ID = Column("Prediction"), Column("ID")
SHARED_COLUMNS = (LINE, FEATURE, *TESTS, PINNED)
"""The columns that every rule set's sheet has."""


def how_to_edit(model: Model) -> Iterator[tuple[str, str]]:
    """The notes on editing a rule set, each with its subject."""
    yield "Conditions", "Change, insert or delete the rows below a rule. All of them must hold."
    yield "New rule", "Add a row that says Rule under Line, and put its conditions below it."
    yield "Removing a rule", "Delete its shaded row and its conditions."
    yield "Order", "The data ranks the rules. Say yes under Pinned to hold a rule where it stands."
    yield "Pinned condition", "A condition cannot change while it says yes under Pinned."
    if model.policy:
        yield (
            "Action",
            "Choose another action to fix it. Clear the cell to let the cut-offs decide.",
        )


def _read_columns(model: Model) -> list[Column]:
    action, label = [ACTION] if model.policy else [], [LABEL] if model.target.classes else []
    return [LINE, FEATURE, *TESTS, *action, *label, PINNED]


def rules_page(model: Model) -> Page:
    """The page of the rules, in firing order."""
    if model.gives_pd:
        figures = [PD, ROWS, SHARE, BAD_RATE]
    else:
        figures = [PRECISION if model.target.classes else PREDICTION, ROWS, SHARE]
    lines = []
    for rank, rule in enumerate(model.rules, 1):
        lines.append(_heading(model, rule, rank))
        for position, clause in enumerate(rule.clauses):
            cells = {LINE: "and" if position else "if", **clause_cells(clause)}
            pinned = "yes" if clause.feature in rule.pinned_clauses else None
            lines.append(Line({**cells, PINNED: pinned}))
    fallback = "If none does, the closest one decides."
    if model.rules[-1].is_otherwise:
        fallback = "Otherwise takes the rest, but for an unseen value the closest rule decides."
    subtitle = f"The first rule whose conditions all hold decides. {fallback}"
    return Page("Rules", "Rules", subtitle, [*_read_columns(model), *figures, ID], lines)


def _heading(model: Model, rule: Rule, rank: int) -> Line:
    target = model.target
    cells: dict[Column, str | float | None] = {
        LINE: "Otherwise" if rule.is_otherwise else f"Rule {rank}",
        LABEL if target.classes else PREDICTION: quoted(rule.prediction_text(target)),
        PINNED: "yes" if rule.pinned else None,
        PRECISION: rule.precision,
        ROWS: rule.decided.total_rows,
        SHARE: sum(rule.decided.weights) / sum(target.totals.weights),
        ID: rule.id,
    }
    if model.gives_pd:
        cells |= {PD: rule.risk(target), BAD_RATE: target.bad_rate(rule.decided)}
    if model.policy:
        action = model.policy.action_at(rule.risk(target), rule.action).lower()
        cells[ACTION] = _ALWAYS + action if rule.action else action
    return Line(cells, starts_group=True)


class _WrittenRule(NamedTuple):
    heading: Row
    conditions: list[Row]


def read_rules(sheets: Sequence[Sheet], parent: Model, sample: Sample) -> list[ReplaceRules]:
    """The change that makes the model's rules those of the sheet."""
    sheet, *others = sheets
    if others:
        raise DataError(f"{others[0].place} is a second table of rules; keep only one")
    written = _grouped(sheet.table([*_read_columns(parent), ID]))
    if not any(own.conditions for own in written):
        raise DataError(f"{sheet.place} has no rule with conditions")
    forms, places = [], dict[tuple[frozenset[Clause], str | None], Cell]()
    for own in written:
        cell, clauses = own.heading[LINE], read_conjunction(own.conditions, sample.columns.features)
        if not clauses and cell.word != "otherwise":
            raise cell.mistake("the rule has no condition; add one below it, or delete this row")
        forms.append(_form(own, clauses, parent, sample))
        twin = places.setdefault((frozenset(clauses), forms[-1].label if clauses else None), cell)
        if twin is not cell:
            raise cell.mistake(f"the rule is the same as that of cell {twin.address}")
    _require_pinned_conditions(written, parent, sample)
    _warn_of_moves(written, forms, parent)
    return [ReplaceRules(tuple(forms))]


def _grouped(rows: Sequence[Row]) -> list[_WrittenRule]:
    """Put each condition with the rule above it. A row that states no kind is a condition."""
    rules: list[_WrittenRule] = []
    for row in rows:
        cell = row[LINE]
        if re.fullmatch(r"rule ?\d*|otherwise", cell.word):
            require_empty(row, (FEATURE, *TESTS), "a rule's own row")
            rules.append(_WrittenRule(row, []))
            continue
        if cell.word not in ("", "if", "and"):
            raise cell.mistake(f"{cell.text!r} is not one of Rule, Otherwise, if, and")
        # Without this, deleting only a rule's own row would join its conditions to the rule above.
        starts_another = rules and cell.word == "if" and _has_named_condition(rules[-1])
        if not rules or starts_another or rules[-1].heading[LINE].word == "otherwise":
            raise cell.mistake("this condition needs a row above it that says Rule")
        require_empty(row, (ACTION, LABEL), "a condition")
        rules[-1].conditions.append(row)
    return rules


def _has_named_condition(rule: _WrittenRule) -> bool:
    return any(row[LINE].word in ("if", "and") for row in rule.conditions)


def _is_pinned(row: Row) -> bool:
    cell = row[PINNED]
    if cell.word not in ("", "yes", "no"):
        raise cell.mistake(f"say yes or no, not {cell.text!r}")
    return cell.word == "yes"


def _form(
    written: _WrittenRule, clauses: tuple[Clause, ...], parent: Model, sample: Sample
) -> RuleForm:
    row, features = written.heading, sample.columns.features
    if _is_pinned(row) and not clauses:
        raise row[PINNED].mistake("the otherwise rule is always last, so it cannot be pinned")
    alike = next((rule for rule in parent.rules if set(rule.clauses) == set(clauses)), None)
    former = next((rule for rule in parent.rules if rule.id == row[ID].value), alike)
    matched = sample.tally(all_hold(clauses, sample.columns))
    if not (alike or matched.total_rows):
        raise row[LINE].mistake("the rule matches no row of the data")
    keys: dict[str, Any] = {
        "clauses": [clause.to_json() for clause in clauses],
        "id": row[ID].value,
        "pinned": _is_pinned(row),
        "pinned_clauses": [
            read_feature(own, features).name for own in written.conditions if _is_pinned(own)
        ],
    }
    if LABEL in row:
        cell, classes = row[LABEL], sample.target.classes
        majority = (own for at, own in enumerate(classes) if supports(matched, at, sample.target))
        keys["label"] = cell.name or next(majority, "")
        if keys["label"] not in classes:
            raise cell.mistake(f"{cell.name!r} is not one of {', '.join(map(repr, classes))}")
        if (
            not clauses
            and alike
            and cell.text
            and cell.name != alike.prediction_text(parent.target)
        ):
            raise cell.mistake("the otherwise rule's label comes from the data; clear the cell")
    if ACTION in row:
        keys["fixed_action"] = _fixed_action(row[ACTION], former, parent)
    return RuleForm.model_validate(keys)


def _require_pinned_conditions(
    written: Sequence[_WrittenRule], parent: Model, sample: Sample
) -> None:
    """Refuse a change to a condition that still says it is pinned, and the deletion of its row."""
    features = sample.columns.features
    for rule in (own for own in parent.rules if own.pinned_clauses):
        versions = [own for own in written if own.heading[ID].value == rule.id]
        stated = [read_conjunction(own.conditions, features) for own in versions]
        if set(rule.clauses) in map(set, stated):
            continue  # The rule stands as it was, so any other with its ID is a copy.
        pinned = [own for own in rule.clauses if own.feature in rule.pinned_clauses]
        for (version, clauses), clause in product(zip(versions, stated, strict=True), pinned):
            rows = [own for own in version.conditions if own[FEATURE].name == clause.feature]
            cells = [own[PINNED] for own in rows if _is_pinned(own)]
            if clause not in clauses and (cells or not rows):
                with (cells[0] if cells else version.heading[LINE]).blamed():
                    raise pinned_clause_error(rule.id, clause.feature)


def _fixed_action(cell: Cell, former: Rule | None, parent: Model) -> Action | None:
    """The cell's action, unless it only repeats what the cut-offs gave the rule."""
    assert parent.policy
    if not cell.word:
        return None
    if cell.word not in ACTION.choices:
        raise cell.mistake(f"{cell.text!r} is not one of {', '.join(ACTION.choices)}")
    if former and cell.word == parent.policy.action_at(former.risk(parent.target)).lower():
        return None
    return Action(cell.word.removeprefix(_ALWAYS).upper())


def _warn_of_moves(
    written: Sequence[_WrittenRule], forms: Sequence[RuleForm], parent: Model
) -> None:
    ranks = {rule.id: rank for rank, rule in enumerate(parent.rules)}
    highest = 0
    for own, form in zip(written, forms, strict=True):
        if form.clauses and not form.pinned:
            rank = ranks.get(own.heading[ID].value, highest)
            if rank < highest:
                text = "a moved rule keeps its new place only if it is pinned, or on recalibrating"
                warnings.warn(f"{own.heading[LINE].place}: {text}", stacklevel=2)
                return
            highest = rank
