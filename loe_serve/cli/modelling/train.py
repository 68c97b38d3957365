"""`loe train`: learn a model from a table."""

from pathlib import Path
from typing import Annotated

import typer

from loe_serve.cli.modelling.policy_flags import (
    ApproveFromScore,
    ApproveUpTo,
    BadLabel,
    ConfigFile,
    DeclineFrom,
    DeclineUpToScore,
    Unresolved,
    read_policy,
)
from loe_serve.cli.modelling.scorecard_flags import (
    BaseOdds,
    BaseScore,
    Cuts,
    Force,
    MaxBins,
    MaxFeatures,
    MinBinShare,
    NoRouting,
    Pdo,
    parse_cuts,
)
from loe_serve.cli.options import DataFile, check_output
from loe_serve.cli.output import note, progress_bars
from loe_serve.cli.table_command import read_options
from loe_serve.errors import DataError
from loe_serve.operations.train_settings import (
    ColumnRoles,
    EstimatorKind,
    HoldOutPlan,
    PredictionTask,
    SpecialCodes,
    TrainSettings,
)

Repeated = list[str] | None


def train(
    data: DataFile,
    *,
    target: Annotated[str, typer.Option(help="The column to predict.")],
    out: Annotated[Path | None, typer.Option(help="The model file to write.")] = None,
    frontier: Annotated[
        bool, typer.Option("--frontier", help="Show held-out scores by the model's size.")
    ] = False,
    kind: Annotated[
        EstimatorKind, typer.Option(help="What the model answers by.")
    ] = EstimatorKind.RULES,
    task: Annotated[
        PredictionTask | None, typer.Option(help="By default, told from the target.")
    ] = None,
    hold_out: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Test on this random share of the rows, such as 0.3."),
    ] = None,
    date: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The dates for --hold-out-from. Never a feature."),
    ] = None,
    hold_out_from: Annotated[
        str | None,
        typer.Option(metavar="DATE", help="Test on the rows from this day on, such as 2024-07-01."),
    ] = None,
    date_format: Annotated[
        str | None,
        typer.Option(metavar="CODES", help="How ambiguous dates are written, such as %d/%m/%y."),
    ] = None,
    special_values: Annotated[
        Repeated,
        typer.Option(help="Codes that are not quantities: -7,-8 for all, or COLUMN=-7,-8 for one."),
    ] = None,
    config: ConfigFile = None,
    bad_label: BadLabel = None,
    unresolved: Unresolved = None,
    approve_up_to: ApproveUpTo = None,
    decline_from: DeclineFrom = None,
    approve_from_score: ApproveFromScore = None,
    decline_up_to_score: DeclineUpToScore = None,
    prohibit: Annotated[Repeated, typer.Option(help="A column that must not be used.")] = None,
    weight: Annotated[str | None, typer.Option(help="A column of sample weights.")] = None,
    balanced: Annotated[bool, typer.Option("--balanced", help="Weigh classes equally.")] = False,
    ignore: Annotated[Repeated, typer.Option(help="A column not to learn from.")] = None,
    keep: Annotated[Repeated, typer.Option(help="Learn from this ID-like or date column.")] = None,
    max_rules: Annotated[
        int | None, typer.Option(min=1, help="The most rules [default: 12].")
    ] = None,
    max_clauses: Annotated[
        int | None, typer.Option(min=1, help="The most clauses in a rule [default: 4].")
    ] = None,
    min_rows: Annotated[int | None, typer.Option(min=1, help="Rows a rule must decide.")] = None,
    refine: Annotated[
        bool | None,
        typer.Option(help="Search for better rules than the paper's [default: refine]."),
    ] = None,
    max_features: MaxFeatures = None,
    max_bins: MaxBins = None,
    min_bin_share: MinBinShare = None,
    force: Force = None,
    cuts: Cuts = None,
    no_routing: NoRouting = None,
    pdo: Pdo = None,
    base_score: BaseScore = None,
    base_odds: BaseOdds = None,
    rises_with: Annotated[Repeated, typer.Option(help="Risk must not fall as this rises.")] = None,
    falls_with: Annotated[Repeated, typer.Option(help="Risk must not rise as this rises.")] = None,
    experts: Annotated[
        int | None,
        typer.Option(
            "--experts", "--max-experts", min=1, help="Experts, or the most cards [default: 3]."
        ),
    ] = None,
    depth: Annotated[
        int | None, typer.Option(min=1, help="Each tree's depth [default: 2].")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same model.")] = 0,
    context: typer.Context,
) -> None:
    """Learn a model from a table, and print it."""
    from loe_serve.cli.modelling.describe import print_model
    from loe_serve.cli.modelling.describe_frontier import print_frontier
    from loe_serve.cli.modelling.describe_screening import warn_of_codes, warn_of_columns
    from loe_serve.cli.modelling.describe_sides import print_sides
    from loe_serve.operations.train import Trainer, read_training_data

    if out:
        check_output(out, data)
    elif not frontier:
        raise DataError("give --out for the model file, or --frontier to choose a size first")
    is_scorecard = kind is EstimatorKind.SCORECARD
    if not is_scorecard and (approve_from_score, decline_up_to_score) != (None, None):
        raise DataError("--approve-from-score and --decline-up-to-score need --kind scorecard")
    asked = (hold_out, date, hold_out_from, date_format)
    plan = HoldOutPlan(*asked) if any(flag is not None for flag in asked) else None
    roles = ColumnRoles(target, task, weight, tuple(ignore or ()), tuple(keep or ()), plan)
    settings = TrainSettings(
        kind=kind,
        policy=read_policy(
            config,
            bad_label=bad_label,
            unresolved=unresolved,
            approve_up_to=approve_up_to,
            decline_from=decline_from,
            approve_from_score=approve_from_score,
            decline_up_to_score=decline_up_to_score,
        ),
        special_values=tuple(map(_parse_special_codes, special_values or ())),
        balanced=balanced,
        seed=seed,
        rises_with=tuple(rises_with or ()),
        falls_with=tuple(falls_with or ()),
        prohibit=tuple(prohibit or ()),
        max_rules=max_rules,
        max_clauses=max_clauses,
        min_rows=min_rows,
        refine=refine,
        max_features=max_features,
        max_bins=max_bins,
        min_bin_share=min_bin_share,
        force=tuple(force) if force else None,
        cuts=parse_cuts(cuts) if cuts else None,
        no_routing=tuple(no_routing) if no_routing else None,
        pdo=pdo,
        base_score=base_score,
        base_odds=base_odds,
        experts=experts,
        depth=depth,
    )
    if frontier:
        settings.check_frontier()  # Refuse before a large file is read.

    training_data = read_training_data(
        data, read_options(context), roles, settings.policy, needs_two_classes=is_scorecard
    )
    if (distinct := training_data.task_guessed_from) and not is_scorecard:
        note(
            f"{target} has {distinct:,} different numbers, so this is a {training_data.task}; "
            "--task overrides"
        )
    for column, notation in training_data.table.notations.items():
        note(notation.reading_of(column))
    trainer = Trainer(training_data, settings)
    warn_of_columns(trainer.screening)
    warn_of_codes(trainer.screening)
    if frontier:
        with progress_bars():
            points = trainer.frontier()
        print_frontier(points)
    if out:
        with progress_bars():
            model = trainer.fit()
        model.save(out)
        print_model(model)
        if sides := trainer.test(model):
            print_sides(sides)
        note(f"wrote {out}")


def _parse_special_codes(entry: str) -> SpecialCodes:
    """Parse one `--special-values` flag, which is `-7,-8` or `COLUMN=-7,-8`."""
    column, _, listing = entry.rpartition("=")
    try:
        return SpecialCodes(tuple(map(float, listing.split(","))), column or None)
    except ValueError:
        raise DataError(f"--special-values takes numbers such as -7,-8: {entry!r}") from None
