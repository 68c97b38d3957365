"""Writes a model as a workbook, and reads an edited one as changes to that model."""

import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import assert_never

from loe_serve.errors import DataError
from loe_serve.lending.review.edits import Change, DeferredChanges
from loe_serve.lending.review.workbook import cards, rules
from loe_serve.lending.review.workbook.cells import Sheet, read_sheets
from loe_serve.lending.review.workbook.drawing import Column, Page, packed
from loe_serve.lending.review.workbook.summary import (
    FEATURES,
    SUMMARY,
    check_summary,
    features_page,
    summary_page,
)
from loe_serve.model.league.predictor import LeaguePredictor
from loe_serve.model.model import Model
from loe_serve.model.rule_set.predictor import RuleSetPredictor
from loe_serve.model.sample import Sample
from loe_serve.model.scorecard.predictor import ScorecardPredictor


def to_workbook(model: Model) -> bytes:
    """Write a model's cards or rules as an xlsx workbook, which `loe edit --rules` reads back.

    Parameters
    ----------
    model : Model
        A scorecard or a rule set.

    Returns
    -------
    bytes
        The file's content. The same model always gives the same bytes.

    Raises
    ------
    DataError
        If the model is a league, or a list of its categories is too long for a cell.
    """
    return packed([*_pages(model), features_page(model)], f"Model {model.digest[:12]}")


def _pages(model: Model) -> list[Page]:
    """The summary, and then the pages that can be edited."""
    match model.predictor:
        case RuleSetPredictor():
            summary = summary_page(model, "Rule set", rules.how_to_edit(model))
            return [summary, rules.rules_page(model)]
        case ScorecardPredictor() as predictor:
            summary = summary_page(model, "Scorecard", cards.HOW_TO_EDIT)
            return [summary, *cards.card_pages(predictor)]
        case LeaguePredictor():
            raise DataError("a league has no table to edit; xlsx is for a rule set or a scorecard")
        case _:
            assert_never(model.predictor)


def read_workbook(path: Path) -> DeferredChanges:
    """Read an edited workbook as a change that replaces all rules, or all cards.

    Parameters
    ----------
    path : Path
        A workbook that `to_workbook` wrote, and that a person may have edited.

    Returns
    -------
    DeferredChanges
        A change for `edit_model`. The edit refuses it if the workbook is of another model, or if a
        cell holds a mistake.
    """
    return DeferredChanges(partial(_changes, read_sheets(path), str(path)))


def _changes(sheets: list[Sheet], file: str, parent: Model, sample: Sample) -> Sequence[Change]:
    check_summary(sheets, _pages(parent)[0], file)
    if isinstance(predictor := parent.predictor, ScorecardPredictor):
        tables = _tables(sheets, "Card", cards.READ_COLUMNS, file)
        return cards.read_cards(tables, predictor, sample.columns.features)
    return rules.read_rules(_tables(sheets, "Rules", rules.SHARED_COLUMNS, file), parent, sample)


def _tables(sheets: list[Sheet], word: str, columns: Sequence[Column], file: str) -> list[Sheet]:
    """The sheets that have these columns, or whose name starts with `word` and so should have."""
    found = []
    for sheet in sheets:
        if sheet.name in (SUMMARY, FEATURES):
            continue
        if sheet.name.partition(" ")[0] == word or sheet.header_row(columns):
            found.append(sheet)
        elif sheet.cells:
            warnings.warn(f"{sheet.place} has no table to apply, so it is not read", stacklevel=2)
    if not found:
        raise DataError(f"{file} has no {word!r} sheet left")
    return found
