"""`loe report`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from loe_serve.cli.options import DataFile, ModelFile, check_output, reads_a_table
from loe_serve.cli.output import note
from loe_serve.errors import DataError
from loe_serve.files import atomic_write
from loe_serve.tables.options import ReadOptions


@reads_a_table
def report(
    model: ModelFile,
    data: DataFile,
    *,
    out: Annotated[Path, typer.Option(help="The HTML; the JSON goes beside it.")] = Path(
        "report.html"
    ),
    group: Annotated[str | None, typer.Option(help="A column, not an input, to split by.")] = None,
    weight: Annotated[str | None, typer.Option(help="A column of sample weights.")] = None,
    reading: ReadOptions,
) -> None:
    """Evaluate a model on labelled rows, as one HTML page and the same figures as JSON."""
    from loe_serve.evaluation.evaluation import Evaluation
    from loe_serve.evaluation.ranking import combined_ranking
    from loe_serve.model.columns import read_columns
    from loe_serve.model.features import Feature, Kind
    from loe_serve.model.model import load
    from loe_serve.model.recounting import outcomes
    from loe_serve.model.sample import Sample
    from loe_serve.operations.reading import read_labelled
    from loe_serve.report.html import render

    if out.suffix.lower() not in (".html", ".htm"):
        raise DataError(f"--out must end in .html, so that the JSON can go beside it: {out}")
    for path in (out, out.with_suffix(".json")):
        check_output(path, model, data)
    loaded = load(model)
    features, target = loaded.features, loaded.target
    if group in (*loaded.by_name, *target.names, weight or ""):
        raise DataError(f"--group {group!r} is an input or the outcome; name another column")
    grouping = [Feature(group, Kind.CATEGORY)] if group else []
    table, weights = read_labelled([*features, *grouping], target, data, reading, weight)
    sample = Sample(
        read_columns(table, features, features), outcomes(target, table), weights, target
    )
    figures = Evaluation(loaded, sample).figures((group, table[group]) if group else None)
    figures |= combined_ranking(loaded, table, sample)
    as_json = json.dumps(figures, indent=1, ensure_ascii=False, allow_nan=False)
    for path, text in ((out, render(figures)), (out.with_suffix(".json"), as_json)):
        with atomic_write(path) as stream:
            stream.write(text.encode())
    note(f"wrote {out} and {out.with_suffix('.json')}")
