"""`loe edit`: change a model's rules, cards or policy by hand."""

from pathlib import Path
from typing import Annotated, Any

import typer

from loe_serve.cli import output
from loe_serve.cli.modelling.policy_flags import (
    ApproveFromScore,
    ApproveUpTo,
    BadLabel,
    ConfigFile,
    DeclineFrom,
    DeclineUpToScore,
)
from loe_serve.cli.options import DataFile, check_output
from loe_serve.cli.table_command import read_options

Repeated = list[str] | None
"""The values of a flag that may be given several times."""


def _for_scorecards(text: str, metavar: str | None = None) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel="Scorecards")


def _for_rule_sets(text: str, metavar: str) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel="Rule sets")


def edit(
    source: Annotated[Path, typer.Argument(metavar="MODEL", help="A model, or rules as .json.")],
    data: DataFile,
    *,
    out: Annotated[Path, typer.Option(help="The new model file.")],
    author: Annotated[
        str, typer.Option(envvar=["LOE_AUTHOR", "USER"], help="Who made the edit.")
    ] = "",
    note: Annotated[str, typer.Option(help="Why.")] = "",
    rules: Annotated[
        Path | None,
        typer.Option(help="All rules or cards: an edited xlsx export or `loe show --json`."),
    ] = None,
    remove_rule: Annotated[
        Repeated, _for_rule_sets("A rule to remove, or otherwise.", "ID")
    ] = None,
    add_rule: Annotated[
        Repeated, _for_rule_sets("Its conditions (when) and label.", "JSON")
    ] = None,
    add_otherwise: Annotated[
        bool,
        typer.Option(
            "--add-otherwise",
            help="Add a last rule for everyone else.",
            rich_help_panel="Rule sets",
        ),
    ] = False,
    add_clause: Annotated[Repeated, _for_rule_sets("Add a condition to a rule.", "ID=JSON")] = None,
    remove_clause: Annotated[
        Repeated, _for_rule_sets("Remove a rule's clause on a feature.", "ID:FEATURE")
    ] = None,
    pin_clause: Annotated[
        Repeated, _for_rule_sets("Keep later edits from changing a clause.", "ID:FEATURE")
    ] = None,
    unpin_clause: Annotated[
        Repeated, _for_rule_sets("Let edits change a clause again.", "ID:FEATURE")
    ] = None,
    pin: Annotated[
        Repeated, _for_rule_sets("Hold a rule at a rank, or where it stands.", "ID[=RANK]")
    ] = None,
    unpin: Annotated[Repeated, _for_rule_sets("Let the data rank a rule again.", "ID")] = None,
    fix_action: Annotated[
        Repeated, _for_rule_sets("Approve, refer or decline, whatever the PD.", "ID=ACTION")
    ] = None,
    unfix_action: Annotated[
        Repeated, _for_rule_sets("Let the cut-offs give a rule's action again.", "ID")
    ] = None,
    refer_if: Annotated[
        Repeated,
        typer.Option(metavar="JSON", help="Conditions (when) and a reason to refer an approval."),
    ] = None,
    threshold: Annotated[Repeated, typer.Option(help="[ID:]FEATURE:OLD=NEW")] = None,
    round_to: Annotated[Repeated, typer.Option(help="FEATURE=STEP, such as income=100.")] = None,
    merge_bins: Annotated[
        Repeated, _for_scorecards("FEATURE:VALUE,VALUE joins the bins that hold these values.")
    ] = None,
    split_bin: Annotated[
        Repeated,
        _for_scorecards(
            "FEATURE:VALUE cuts at a number, or takes out a category, a code or missing."
        ),
    ] = None,
    set_points: Annotated[
        Repeated, _for_scorecards("FEATURE:VALUE=POINTS, for the bin that holds the value.")
    ] = None,
    add_characteristic: Annotated[
        Repeated, _for_scorecards("FEATURE, or FEATURE:CUT,CUT. Its points are fitted.")
    ] = None,
    remove_characteristic: Annotated[
        Repeated, _for_scorecards("Take a feature off the card.", "FEATURE")
    ] = None,
    card: Annotated[
        str | None, _for_scorecards("Change only the card with this number, name or ID.")
    ] = None,
    refit: Annotated[
        bool,
        typer.Option(
            "--refit", help="Then fit all points that were not set.", rich_help_panel="Scorecards"
        ),
    ] = False,
    recalibrate: Annotated[
        bool,
        typer.Option(
            "--recalibrate",
            help="Keep the rules' order and estimate their PDs, or fit only cards' base points.",
        ),
    ] = False,
    config: ConfigFile = None,
    bad_label: BadLabel = None,
    approve_up_to: ApproveUpTo = None,
    decline_from: DeclineFrom = None,
    approve_from_score: ApproveFromScore = None,
    decline_up_to_score: DeclineUpToScore = None,
    target: Annotated[str | None, typer.Option(help="The outcome's column, if renamed.")] = None,
    weight: Annotated[str | None, typer.Option(help="A column of sample weights.")] = None,
    count_held_out: Annotated[
        bool,
        typer.Option("--count-held-out", help="Count on held-out rows too, and end the hold-out."),
    ] = False,
    context: typer.Context,
) -> None:
    """Change rules, cards or policy, count them again on DATA, and write a new model."""
    from loe_serve.cli.modelling.edit_flags import EditFlags
    from loe_serve.lending.policy.config import read_toml
    from loe_serve.lending.policy.editing import PolicyEdit
    from loe_serve.operations.edit import edit_file

    check_output(out, source, data, rules, config)
    policy_keys = read_toml(config) if config else None
    flags = EditFlags(
        rules=rules,
        remove_rule=remove_rule or [],
        add_rule=add_rule or [],
        add_otherwise=add_otherwise,
        add_clause=add_clause or [],
        remove_clause=remove_clause or [],
        pin_clause=pin_clause or [],
        unpin_clause=unpin_clause or [],
        pin=pin or [],
        unpin=unpin or [],
        fix_action=fix_action or [],
        unfix_action=unfix_action or [],
        refer_if=refer_if or [],
        threshold=threshold or [],
        round_to=round_to or [],
        remove_characteristic=remove_characteristic or [],
        add_characteristic=add_characteristic or [],
        split_bin=split_bin or [],
        merge_bins=merge_bins or [],
        set_points=set_points or [],
        card=card,
        refit=refit,
        recalibrate=recalibrate,
    )
    cut_offs = (approve_up_to, decline_from, approve_from_score, decline_up_to_score)
    result = edit_file(
        source,
        flags.changes(),
        data,
        read_options(context),
        policy=PolicyEdit(policy_keys, bad_label, *cut_offs),
        target_column=target,
        weight_column=weight,
        author=author,
        note=note,
        count_held_out=count_held_out,
    )
    result.model.save(out)
    for change in (*result.changes, *result.effects):
        print(output.escaped(change.text))
    output.note(f"wrote {out}")
