"""`loe edit`."""

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from loe_serve.cli import output
from loe_serve.cli.modelling.policy_flags import ApproveUpTo, BadLabel, ConfigFile, DeclineFrom
from loe_serve.cli.options import DataFile, check_output, reads_a_table
from loe_serve.errors import DataError
from loe_serve.tables.options import ReadOptions

if TYPE_CHECKING:
    from loe_serve.model.model import Model
    from loe_serve.model.target import Target

Repeated = list[str] | None

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?"


@reads_a_table
def edit(
    source: Annotated[Path, typer.Argument(metavar="MODEL", help="A model, or rules as .json.")],
    data: DataFile,
    *,
    out: Annotated[Path, typer.Option(help="The new model file.")],
    author: Annotated[
        str, typer.Option(envvar=["LOE_AUTHOR", "USER"], help="Who made the edit.")
    ] = "",
    note: Annotated[str, typer.Option(help="Why.")] = "",
    rules: Annotated[Path | None, typer.Option(help="All rules, as `loe show --json`.")] = None,
    remove_rule: Annotated[Repeated, typer.Option(metavar="ID", help="A rule to remove.")] = None,
    add_rule: Annotated[
        Repeated, typer.Option(metavar="JSON", help="Its clauses and label.")
    ] = None,
    threshold: Annotated[Repeated, typer.Option(help="[RULE_ID:]FEATURE:OLD=NEW")] = None,
    round_to: Annotated[Repeated, typer.Option(help="FEATURE=STEP, such as income=100.")] = None,
    config: ConfigFile = None,
    bad_label: BadLabel = None,
    approve_up_to: ApproveUpTo = None,
    decline_from: DeclineFrom = None,
    target: Annotated[str | None, typer.Option(help="The outcome's column, if renamed.")] = None,
    weight: Annotated[str | None, typer.Option(help="A column of sample weights.")] = None,
    reading: ReadOptions,
) -> None:
    """Change rules or policy, recount and re-rank on DATA, and write a new model."""
    from loe_serve.files import read_text
    from loe_serve.lending.policy.config import read_toml
    from loe_serve.lending.review.amendment import Amendment
    from loe_serve.lending.review.edits import Editor
    from loe_serve.lending.review.rule_forms import ModelForm, RuleForm, RulesForm, parse
    from loe_serve.lending.review.written_rules import outline
    from loe_serve.operations.reading import read_labelled
    from loe_serve.tables.table import Table

    check_output(out, source, data, rules, config)
    is_json = source.suffix.lower() == ".json"
    form = parse(ModelForm, read_text(source), str(source)) if is_json else None
    parent = outline(form, target) if form else _rule_set(source, weight)
    if form and not config:
        bad_label = bad_label or form.bad_label
    flags = {"bad_label": bad_label, "approve_up_to": approve_up_to, "decline_from": decline_from}
    amendment = Amendment(
        parent,
        read_toml(config) if config else None,
        {name: value for name, value in flags.items() if value is not None},
        Table(data, reading).names,
    )
    outcome = _renamed(parent.target, target)
    labelled = read_labelled(amendment.features, outcome, data, reading, weight)
    editor = Editor(parent, amendment.sample(outcome, *labelled))
    if form:
        editor.replace_all(form.rules)
    if rules:
        editor.replace_all(parse(RulesForm, read_text(rules), str(rules)).rules)
    for identifier in remove_rule or ():
        editor.remove(identifier)
    for entry in threshold or ():
        pattern = rf"(?:(r[0-9a-f]{{9}}):)?(.+):({_NUMBER})=({_NUMBER})"
        only, feature, old, new = _parts(pattern, entry, "--threshold takes FEATURE:OLD=NEW")
        editor.move_threshold(feature, float(old), float(new), only)
    for entry in round_to or ():
        feature, step = _parts(rf"(.+)=({_NUMBER})", entry, "--round-to takes FEATURE=STEP")
        if float(step) <= 0:
            raise DataError(f"--round-to needs a step above 0, not {step}")
        editor.round_thresholds(feature, float(step))
    for text in add_rule or ():
        editor.add(parse(RuleForm, text, "--add-rule"))
    model = amendment.finish(editor, form.digest if form else parent.digest, author, note)
    model.save(out)
    for change in model.edits[-1].changes:
        print(output.plain(change))
    output.note(f"wrote {out}")


def _rule_set(path: Path, weight: str | None) -> "Model":
    from loe_serve.model.model import load

    model = load(path)
    if not model.rules:
        raise DataError(f"{path} is a league; only a rule set can be edited")
    if not weight and model.target.totals.weights != model.target.totals.rows:
        raise DataError(f"{path} was counted with sample weights; name their column with --weight")
    return model


def _renamed(target: "Target", column: str | None) -> "Target":
    if column and target.names[1:]:
        raise DataError("the model has several targets; name DATA's columns with --rename")
    return replace(target, names=(column,)) if column else target


def _parts(pattern: str, entry: str, usage: str) -> tuple[str, ...]:
    if found := re.fullmatch(pattern, entry):
        return found.groups()
    raise DataError(f"{usage}, not {entry!r}")
