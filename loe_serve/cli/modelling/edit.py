"""`loe edit`: change a model's rules or policy by hand."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from loe_serve.cli import output
from loe_serve.cli.modelling.policy_flags import ApproveUpTo, BadLabel, ConfigFile, DeclineFrom
from loe_serve.cli.options import DataFile, check_output
from loe_serve.cli.table_command import read_options
from loe_serve.errors import DataError

if TYPE_CHECKING:
    from loe_serve.lending.review.edits import Change

Repeated = list[str] | None
"""The values of a flag that may be given several times."""

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?"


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
    context: typer.Context,
) -> None:
    """Change rules or policy, recount and re-rank on DATA, and write a new model."""
    from loe_serve.lending.policy.config import read_toml
    from loe_serve.lending.policy.editing import PolicyEdit
    from loe_serve.operations.edit import edit_file

    check_output(out, source, data, rules, config)
    policy_keys = read_toml(config) if config else None
    result = edit_file(
        source,
        _parse_changes(rules, remove_rule, threshold, round_to, add_rule),
        data,
        read_options(context),
        policy=PolicyEdit(policy_keys, bad_label, approve_up_to, decline_from),
        target_column=target,
        weight_column=weight,
        author=author,
        note=note,
    )
    result.model.save(out)
    for change in result.changes:
        print(output.escaped(change.text))
    output.note(f"wrote {out}")


def _parse_changes(
    rules: Path | None,
    removals: Repeated,
    thresholds: Repeated,
    roundings: Repeated,
    additions: Repeated,
) -> list["Change"]:
    """Turn the flags into changes. They apply in this order, whatever order they were given in."""
    from loe_serve.lending.review.rule_set.changes import (
        AddRule,
        MoveThreshold,
        RemoveRule,
        RoundThresholds,
    )
    from loe_serve.lending.review.rule_set.forms import RuleForm, parse_form
    from loe_serve.operations.edit import read_rules

    changes: list[Change] = [read_rules(rules)] if rules else []
    changes += [RemoveRule(rule_id) for rule_id in removals or ()]
    for entry in thresholds or ():
        pattern = rf"(?:(r[0-9a-f]{{9}}):)?(.+):({_NUMBER})=({_NUMBER})"
        rule_id, feature, old, new = _groups(pattern, entry, "--threshold takes FEATURE:OLD=NEW")
        changes.append(MoveThreshold(feature, float(old), float(new), rule_id))
    for entry in roundings or ():
        feature, step = _groups(rf"(.+)=({_NUMBER})", entry, "--round-to takes FEATURE=STEP")
        if float(step) <= 0:
            raise DataError(f"--round-to needs a step above 0, not {step}")
        changes.append(RoundThresholds(feature, float(step)))
    changes += [AddRule(parse_form(RuleForm, text, "--add-rule")) for text in additions or ()]
    return changes


def _groups(pattern: str, entry: str, usage: str) -> tuple[str, ...]:
    """The pattern's groups in a flag's value, or a DataError that shows the usage."""
    if found := re.fullmatch(pattern, entry):
        return found.groups()
    raise DataError(f"{usage}, not {entry!r}")
