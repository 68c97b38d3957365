"""`loe edit`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from loe_serve.cli import output
from loe_serve.cli.options import DataFile, check_output, reads_a_table
from loe_serve.cli.policy_flags import ApproveUpTo, BadLabel, ConfigFile, DeclineFrom
from loe_serve.errors import DataError
from loe_serve.tables.options import ReadOptions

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
    from loe_serve.cli.editing import EditJob
    from loe_serve.files import read_text
    from loe_serve.lending.rule_forms import RuleForm, RulesForm, parse

    check_output(out, source, data, rules, config)
    flags = {"bad_label": bad_label, "approve_up_to": approve_up_to, "decline_from": decline_from}
    job = EditJob(source, config, flags, data, reading, target, weight)
    editor = job.editor
    if rules:
        editor.replace_all(map(job.draft, parse(RulesForm, read_text(rules), str(rules)).rules))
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
        editor.add(job.draft(parse(RuleForm, text, "--add-rule")))
    model = job.finish(author, note)
    model.save(out)
    for change in model.edits[-1].changes:
        print(output.plain(change))
    output.note(f"wrote {out}")


def _parts(pattern: str, entry: str, usage: str) -> tuple[str, ...]:
    if found := re.fullmatch(pattern, entry):
        return found.groups()
    raise DataError(f"{usage}, not {entry!r}")
