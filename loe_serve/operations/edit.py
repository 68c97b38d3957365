"""Edits a model file, or builds a model from written rules, and counts it on a data file."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from loe_serve.errors import DataError
from loe_serve.files import read_text
from loe_serve.lending.json_input import parse_json
from loe_serve.lending.policy.editing import PolicyEdit
from loe_serve.lending.review.edits import Change, EditResult, ModelEditor
from loe_serve.lending.review.forms import parse_form
from loe_serve.lending.review.rule_set.changes import ReplaceRules
from loe_serve.lending.review.rule_set.forms import ModelForm, RulesForm
from loe_serve.lending.review.rule_set.written_rules import (
    empty_rule_set,
    with_classes,
    with_formulas,
)
from loe_serve.lending.review.scorecard.changes import ReplaceCards
from loe_serve.lending.review.scorecard.forms import ScorecardForm
from loe_serve.model.model import Model, load
from loe_serve.model.rule_set.rules import Rule
from loe_serve.model.sample import Sample
from loe_serve.model.target import Target
from loe_serve.operations.reading import read_labelled
from loe_serve.tables.options import ReadOptions
from loe_serve.tables.table import TableFile

_SPREADSHEET_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")


def edit_file(
    source: Path,
    changes: Sequence[Change],
    data: Path,
    reading: ReadOptions,
    *,
    policy: PolicyEdit | None = None,
    target_column: str | None = None,
    weight_column: str | None = None,
    author: str = "",
    note: str = "",
    count_held_out: bool = False,
) -> EditResult:
    """Do what `edit_model` does, with the model and the rows read from files. Nothing is written.

    Parameters
    ----------
    source : Path
        A model file, or a ``.json`` file of features and rules that have no model yet.
    changes : sequence of Change
        The changes to make, in order.
    data : Path
        The labelled rows to count on. Rows with no outcome are left out, with a warning.
    reading : ReadOptions
        How to read `data`.
    policy : PolicyEdit, optional
        Changes to the lending policy. By default it is kept.
    target_column : str, optional
        The outcome's column, if it is not the one that `source` names.
    weight_column : str, optional
        The column of sample weights. A model that was counted with weights needs one.
    author, note : str
        Who made the edit and why, for the model's history.
    count_held_out : bool, default=False
        Whether to count on rows that training held out. The new model then has no hold-out.

    Returns
    -------
    EditResult
        The new `model`, the `changes` that were made, and their `effects` on ranks and actions.
    """
    policy = policy or PolicyEdit()
    written = None
    if source.suffix.lower() in _SPREADSHEET_SUFFIXES:
        raise DataError(
            f"{source} is a workbook, which is applied to the model that it came from; "
            "run `loe edit MODEL DATA --rules FILE.xlsx`"
        )
    if source.suffix.lower() == ".json":
        text = read_text(source)
        if _holds_cards(text, source):
            raise DataError(
                f"{source} holds a scorecard, which is edited through its model; "
                "run `loe edit MODEL DATA --rules FILE.json`"
            )
        written = parse_form(ModelForm, text, str(source))
        parent, parent_digest = empty_rule_set(written, target_column), written.digest
        changes = [ReplaceRules(tuple(written.rules)), *changes]
        if policy.replacement is None:
            policy = replace(policy, bad_label=policy.bad_label or written.bad_label)
        else:
            policy = replace(policy, replacement=with_formulas(policy.replacement, written))
    else:
        parent = load(source)
        parent_digest = parent.digest
    editor = ModelEditor(parent, policy, TableFile(data, reading).names, str(source), estimate_pds)
    require_weights(parent, weight_column, str(source))
    target = renamed_target(parent.target, target_column)
    table, weights = read_labelled(
        editor.inputs, target, data, reading, weight_column, hold_out=parent.training.hold_out
    )
    if written:
        target = with_classes(target, table, editor.statuses)
    return editor.apply(
        changes,
        table,
        weights,
        target,
        parent_digest=parent_digest,
        author=author,
        note=note,
        count_held_out=count_held_out,
    )


def estimate_pds(rules: Sequence[Rule], sample: Sample) -> tuple[Rule, ...]:
    """Estimate counted rules' PDs as training does."""
    return pd_estimator(sample)(rules)


def pd_estimator(sample: Sample) -> Callable[[Sequence[Rule]], tuple[Rule, ...]]:
    """Do the slow part of `estimate_pds`, and return a function that does the rest."""
    # Imported here, so that an edit which estimates nothing loads no training library.
    from loe_serve.train.column_order import in_learning_order
    from loe_serve.train.rules.estimates import SmoothSample, estimated

    # In another order of columns than training's, the same rows would give slightly other PDs.
    return partial(estimated, smooth=SmoothSample.of(in_learning_order(sample)))


def read_rules(path: Path) -> Change:
    """Read an edited workbook or `loe show --json` as the change that replaces rules or cards."""
    if path.suffix.lower() in _SPREADSHEET_SUFFIXES:
        # Imported here, because openpyxl is slow to import.
        from loe_serve.lending.review.workbook import read_workbook

        return read_workbook(path)
    text = read_text(path)
    if _holds_cards(text, path):
        return ReplaceCards(parse_form(ScorecardForm, text, str(path)))
    return ReplaceRules(tuple(parse_form(RulesForm, text, str(path)).rules))


def _holds_cards(text: str, path: Path) -> bool:
    form = parse_json(text, str(path))
    return isinstance(form, dict) and "cards" in form and not form.get("rules")


def require_weights(model: Model, weight_column: str | None, name: str) -> None:
    """Refuse to count a model without weights if it had them. Errors call the model `name`."""
    if not weight_column and model.target.totals.weights != model.target.totals.rows:
        raise DataError(f"{name} was counted with sample weights; name their column with --weight")


def renamed_target(target: Target, column: str | None) -> Target:
    """The target under the name that a data file gives it, if that is another."""
    if column and target.names[1:]:
        raise DataError("the model has several targets; name DATA's columns with --rename")
    return replace(target, names=(column,)) if column else target
