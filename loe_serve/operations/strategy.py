"""Tries a model's cut-offs on a file of applicants, and makes a model with the chosen ones."""

from dataclasses import dataclass
from pathlib import Path

from loe_serve.evaluation.strategy_study import Goal, StrategyStudy, study_strategy
from loe_serve.lending.policy.cut_offs import with_cut_offs
from loe_serve.model.model import Model
from loe_serve.operations.applicants import BookSettings, read_applicants
from loe_serve.tables.options import ReadOptions


@dataclass(frozen=True)
class StrategyResult:
    """The figures, and the model with the chosen cut-offs if the goal chose any."""

    study: StrategyStudy
    model: Model | None


def strategy_file(
    model: Model,
    data: Path,
    reading: ReadOptions,
    settings: BookSettings | None = None,
    goal: Goal | None = None,
    *,
    every_cut_off: bool = False,
    author: str = "",
    note: str = "",
) -> StrategyResult:
    """Give the rates and the profit at each cut-off, and choose one for a goal. Nothing is written.

    `author` and `note` go into the new model's history. The note is by default the goal.
    """
    applicants = read_applicants(model, data, reading, settings or BookSettings())
    columns, book = applicants.columns, applicants.book
    study = study_strategy(
        model, columns, book, goal, applicants.incumbent, every_cut_off=every_cut_off
    )
    if not study.chosen:
        return StrategyResult(study, None)
    note = note or f"cut-offs for {study.goal.text} on {study.rows:,} rows"
    cut_offs = study.chosen.cut_offs
    chosen = with_cut_offs(
        model, cut_offs, columns, book.bad, book.weights, author=author, note=note
    )
    return StrategyResult(study, chosen)
