"""`loe interpret`: rank the features of a model."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from loe_serve.cli.options import DataFile, ModelFile
from loe_serve.cli.output import console, escaped, note, table
from loe_serve.cli.table_command import read_options

if TYPE_CHECKING:
    from loe_serve.operations.interpret import FileInterpretation


def interpret(
    model: ModelFile,
    data: DataFile,
    *,
    explainer: Annotated[
        list[str] | None, typer.Option(help="An explainer to run. Default: all that apply.")
    ] = None,
    row: Annotated[int | None, typer.Option(min=1, help="Explain this row; 1 is first.")] = None,
    runs: Annotated[int, typer.Option(min=1, help="Runs of each explainer to combine.")] = 1,
    reference: Annotated[
        list[str] | None, typer.Option(help="Each feature in turn, in the order you expect.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="The seed of all sampling.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Write JSON.")] = False,
    context: typer.Context,
) -> None:
    """Rank a model's features by several explainers, and combine their lists."""
    from loe_serve.model.model import load
    from loe_serve.operations.interpret import interpret_file

    result = interpret_file(
        load(model),
        data,
        read_options(context),
        explainers=explainer,
        row_number=row,
        runs=runs,
        reference=reference,
        seed=seed,
    )
    for name, reason in result.interpretation.skipped.items():
        note(f"left out: {name} {reason}")
    if as_json:
        _print_json(result)
    else:
        _print_tables(result)


def _print_json(result: "FileInterpretation") -> None:
    found = result.interpretation
    form: dict[str, object] = {
        "ranking": found.ranking,
        "points": found.points,
        "lists": found.lists,
        "disagreement": found.disagreement,
        "skipped": found.skipped,
    }
    if found.contributions:
        form["contributions"] = found.contributions
    if agreements := result.agreements.items():
        form["l_score"] = {label: agreement.l_score for label, agreement in agreements}
        form["kendall_tau"] = {label: agreement.kendall_tau for label, agreement in agreements}
    print(json.dumps(form, indent=2))


def _print_tables(result: "FileInterpretation") -> None:
    """Print each feature's place in each list, and then each list's match with the reference."""
    found = result.interpretation
    lists = found.lists
    places = table("Feature", "Points", *lists)
    if found.contributions:
        places.add_column("Effect on the score", justify="right")
    for name, points in found.points.items():
        ranks = (str(names.index(name) + 1) for names in lists.values())
        effect = [f"{found.contributions[name]:+z.1f}"] if found.contributions else []
        places.add_row(escaped(name), str(points), *ranks, *effect)
    screen = console()
    screen.print(places)
    if found.contributions:
        total = sum(found.contributions.values())
        side = "below" if total < 0 else "above"
        screen.print(f"\nThe row scores {abs(total):.1f} points {side} training's mean score.")
    screen.print(f"\nDisagreement: {found.disagreement:.2f} (0 is none, 0.5 is chance)")
    if result.agreements:
        scores = table("List", "L-score", "Kendall's tau")
        for label, agreement in result.agreements.items():
            scores.add_row(label, f"{agreement.l_score:.2f}", f"{agreement.kendall_tau:.2f}")
        screen.print()
        screen.print(scores)
