"""`loe train`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from loe_serve.cli.modelling.policy_flags import (
    ApproveUpTo,
    BadLabel,
    ConfigFile,
    DeclineFrom,
    policy_form,
)
from loe_serve.cli.modelling.train_choices import (
    Task,
    add_feature_flags,
    point_out_codes,
    special_values_of,
    task_of,
    without_columns,
)
from loe_serve.cli.options import DataFile, check_output, reads_a_table
from loe_serve.cli.output import note, progress_bars, warn
from loe_serve.errors import DataError
from loe_serve.tables.options import ReadOptions


class Learner(StrEnum):
    RULES = "rules"
    TREE_LEAGUE = "tree-league"
    LINEAR_LEAGUE = "linear-league"


Names = list[str] | None


@reads_a_table
def train(
    data: DataFile,
    *,
    target: Annotated[str, typer.Option(help="The column to predict.")],
    out: Annotated[Path | None, typer.Option(help="The model file to write.")] = None,
    frontier: Annotated[
        bool, typer.Option("--frontier", help="Show held-out scores by number of rules.")
    ] = False,
    kind: Annotated[Learner, typer.Option(help="What the model answers by.")] = Learner.RULES,
    task: Annotated[Task | None, typer.Option(help="By default, told from the target.")] = None,
    special_values: Annotated[
        Names,
        typer.Option(help="Codes that are not quantities: -7,-8 for all, or COLUMN=-7,-8 for one."),
    ] = None,
    config: ConfigFile = None,
    bad_label: BadLabel = None,
    approve_up_to: ApproveUpTo = None,
    decline_from: DeclineFrom = None,
    prohibit: Annotated[Names, typer.Option(help="A column that must not be used.")] = None,
    weight: Annotated[str | None, typer.Option(help="A column of sample weights.")] = None,
    balanced: Annotated[bool, typer.Option("--balanced", help="Weigh classes equally.")] = False,
    ignore: Annotated[Names, typer.Option(help="A column not to learn from.")] = None,
    keep: Annotated[Names, typer.Option(help="Learn from this ID-like or date column.")] = None,
    max_rules: Annotated[int, typer.Option(min=1, help="The most rules.")] = 12,
    max_clauses: Annotated[int, typer.Option(min=1, help="The most clauses in a rule.")] = 4,
    min_rows: Annotated[int | None, typer.Option(min=1, help="Rows a rule must decide.")] = None,
    refine: Annotated[bool, typer.Option(help="Search for better rules than the paper's.")] = True,
    rises_with: Annotated[Names, typer.Option(help="Risk must not fall as this rises.")] = None,
    falls_with: Annotated[Names, typer.Option(help="Risk must not rise as this rises.")] = None,
    experts: Annotated[int | None, typer.Option(min=1, help="Experts [default: 3].")] = None,
    depth: Annotated[int | None, typer.Option(min=1, help="Their depth [default: 2].")] = None,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same model.")] = 0,
    reading: ReadOptions,
) -> None:
    """Learn a model from a table, and print it."""
    import pandas as pd

    import loe_serve
    from loe_serve.cli.modelling.describe import print_frontier, print_model
    from loe_serve.tables.training import read_training_table
    from loe_serve.train.frontier import held_out_frontier

    if out:
        check_output(out, data)
    elif not frontier:
        raise DataError("give --out for the model file, or --frontier to choose a size first")
    policy = policy_form(
        config, bad_label=bad_label, approve_up_to=approve_up_to, decline_from=decline_from
    )
    add_feature_flags(policy, rises_with or (), falls_with or (), prohibit or ())
    if kind is not Learner.RULES and frontier:
        raise DataError("--frontier needs --kind rules")
    table = read_training_table(
        data, reading, target=target, weight=weight, ignore=ignore or (), keep=keep or ()
    )
    for warning in table.warnings:
        warn(warning)
    classifies = task_of(table.target, target, task) is Task.CLASSIFICATION
    if balanced and not classifies:
        raise DataError("--balanced needs a target of classes")
    categorical = [name for name, column in table.columns.items() if column.dtype == object]
    numbers = {name: column for name, column in table.columns.items() if column.dtype != object}
    codes = special_values_of(special_values or [], list(numbers))
    point_out_codes(numbers, codes, policy)
    shared: dict[str, Any] = {
        "special_values": codes,
        "categorical": categorical,
        "policy": without_columns(policy, table.left_out) or None,
        "random_state": seed,
        "n_jobs": -1,
        **({"class_weight": "balanced"} if balanced else {}),
    }
    league_class = loe_serve.LoEClassifier if classifies else loe_serve.LoERegressor
    league = league_class(n_experts=experts or 3, max_depth=depth or 2)
    if kind is Learner.RULES:
        rule_class = loe_serve.RuleLoEClassifier if classifies else loe_serve.RuleLoERegressor
        estimator = rule_class(
            max_rules=max_rules,
            max_clauses=max_clauses,
            min_rows=min_rows,
            refine=refine,
            league=league if experts or depth else None,
            **shared,
        )
    else:
        estimator = league.set_params(expert=kind.removesuffix("-league"), **shared)
    frame, y = pd.DataFrame(table.columns, copy=False), pd.Series(table.target, name=target)
    if frontier:
        with progress_bars():
            points = held_out_frontier(estimator, frame, y, table.weights)
        print_frontier(points)
    if out:
        with progress_bars():
            estimator.fit(frame, y, table.weights)
        estimator.save(out)
        print_model(estimator.model_)
        note(f"wrote {out}")
