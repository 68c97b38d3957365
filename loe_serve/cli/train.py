"""`loe train`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from loe_serve.cli.options import DataFile, check_output, reads_a_table
from loe_serve.cli.output import note, progress_bars, warn
from loe_serve.cli.policy_flags import ApproveUpTo, BadLabel, ConfigFile, DeclineFrom, policy_form
from loe_serve.errors import DataError
from loe_serve.tables.options import ReadOptions

# A target of whole numbers with more values than this is taken as a quantity.
_MOST_NUMBERED_CLASSES = 20


class Task(StrEnum):
    CLASSIFICATION = "classification"
    REGRESSION = "regression"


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
    from loe_serve.cli.describe import print_frontier, print_model
    from loe_serve.tables.training import read_training_table
    from loe_serve.train.frontier import held_out_frontier

    if out:
        check_output(out, data)
    elif not frontier:
        raise DataError("give --out for the model file, or --frontier to choose a size first")
    policy = policy_form(
        config, bad_label=bad_label, approve_up_to=approve_up_to, decline_from=decline_from
    )
    for names, setting in (
        (rises_with, {"risk": "rises"}),
        (falls_with, {"risk": "falls"}),
        (prohibit, {"prohibited": True}),
    ):
        for name in names or ():
            policy.setdefault("features", {}).setdefault(name, {}).update(setting)
    if kind is not Learner.RULES and frontier:
        raise DataError("--frontier needs --kind rules")
    table = read_training_table(
        data, reading, target=target, weight=weight, ignore=ignore or (), keep=keep or ()
    )
    for warning in table.warnings:
        warn(warning)
    classifies = _task(table.target, target, task) is Task.CLASSIFICATION
    if balanced and not classifies:
        raise DataError("--balanced needs a target of classes")
    categorical = [name for name, column in table.columns.items() if column.dtype == object]
    numbers = [name for name in table.columns if name not in categorical]
    shared: dict[str, Any] = {
        "special_values": _special_values(special_values or [], numbers),
        "categorical": categorical,
        "policy": _for_columns(policy, table.left_out) or None,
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


def _for_columns(policy: dict[str, Any], left_out: list[str]) -> dict[str, Any]:
    """A policy may describe a column that this run leaves out."""
    for name in left_out:
        policy.get("features", {}).pop(name, None)
    return policy


def _task(values: Any, name: str, asked: Task | None) -> Task:
    if values.dtype.kind not in "if":
        if asked is Task.REGRESSION:
            raise DataError(f"--task regression needs numbers in {name!r}, not {values[0]!r}")
        return Task.CLASSIFICATION
    if values.dtype.kind == "f" and asked is Task.CLASSIFICATION:
        raise DataError(f"{name!r} holds fractions; to use them as classes pass --text {name}")
    if asked:
        return asked
    distinct = len(set(values.tolist()))
    is_classes = values.dtype.kind == "i" and distinct <= _MOST_NUMBERED_CLASSES
    task = Task.CLASSIFICATION if is_classes else Task.REGRESSION
    if distinct > 2:
        note(f"{name} has {distinct:,} different numbers, so this is a {task}; --task overrides")
    return task


def _special_values(entries: list[str], numbers: list[str]) -> dict[str, list[float]]:
    by_column: dict[str, list[float]] = {}
    for entry in entries:
        name, _, listing = entry.rpartition("=")
        try:
            codes = [float(code) for code in listing.split(",")]
        except ValueError:
            raise DataError(f"--special-values takes numbers such as -7,-8: {entry!r}") from None
        for column in [name] if name else numbers:
            by_column.setdefault(column, []).extend(codes)
    return by_column
