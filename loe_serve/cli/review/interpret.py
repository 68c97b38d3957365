"""`loe interpret`."""

import json
from typing import Annotated, Any

import typer

from loe_serve.cli.options import DataFile, ModelFile, reads_a_table
from loe_serve.cli.output import console, note, plain, table, warn
from loe_serve.errors import DataError, UnseenValueWarning
from loe_serve.tables.options import ReadOptions


@reads_a_table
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
    reading: ReadOptions,
) -> None:
    """Rank a model's features by several explainers, and combine their lists."""
    import numpy as np
    import pandas as pd

    from loe_serve import interpret as ensemble
    from loe_serve.interpret.lists import check_permutation
    from loe_serve.model.model import load
    from loe_serve.operations.reading import feature_chunks, outcome_features

    loaded = load(model)
    if reference:
        check_permutation("--reference", reference, loaded.by_name)
    targets = list(loaded.target.names) if row is None else []
    wanted = [*loaded.required, *(outcome_features(loaded.target) if targets else ())]
    chunks = list(feature_chunks(wanted, data, reading, optional=targets))
    frame = pd.DataFrame({name: np.concatenate([c[name] for c in chunks]) for name in chunks[0]})
    if row is not None and row > len(frame):
        raise DataError(f"--row {row} is past the end: the table has {len(frame):,} rows")
    for name, rows in loaded.read(frame).count_unseen().items():
        warn(str(UnseenValueWarning.of(name, rows)))
    y = None
    known = frame.reindex(columns=targets).notna().all(axis=1)
    if targets and known.any():
        if not known.all():
            warn(f"{(~known).sum():,} of {len(known):,} rows have no outcome and are left out")
        frame = frame[known]
        y = frame[targets]
    found = ensemble.interpret(
        loaded,
        frame,
        y,
        explainers=explainer,
        row=None if row is None else row - 1,
        n_runs=runs,
        random_state=seed,
    )
    result: dict[str, Any] = {
        "ranking": found.ranking,
        "points": found.points,
        "lists": found.lists,
        "disagreement": found.disagreement,
        "skipped": found.skipped,
    }
    if reference:
        lists = {"combined": found.ranking} | found.lists
        for measure in (ensemble.l_score, ensemble.kendall_tau):
            result[measure.__name__] = {k: measure(v, reference) for k, v in lists.items()}
    for name, reason in found.skipped.items():
        note(f"left out: {name} {reason}")
    if as_json:
        print(json.dumps(result, indent=2))
    else:
        _show(result)


def _show(result: dict[str, Any]) -> None:
    lists = result["lists"]
    places = table("Feature", "Points", *lists)
    for name, points in result["points"].items():
        ranks = (str(names.index(name) + 1) for names in lists.values())
        places.add_row(plain(name), str(points), *ranks)
    screen = console()
    screen.print(places)
    screen.print(f"\nDisagreement: {result['disagreement']:.2f} (0 is none, 0.5 is chance)")
    if "l_score" in result:
        agreement = table("List", "L-score", "Kendall's tau")
        for name, score in result["l_score"].items():
            agreement.add_row(name, f"{score:.2f}", f"{result['kendall_tau'][name]:.2f}")
        screen.print()
        screen.print(agreement)
